//! Compiles the full-size network's kernels with the real NVRTC, for every chip that we name.

use std::collections::HashSet;
use std::path::Path;

use libloading::Library;

use super::emulator::Emulator;
use super::rig::{CHIPS, HOPPER};
use crate::axis::Axis;
use crate::device::Format::{self, Bf16, E4m3, F32};
use crate::device::{Address, Chip};
use crate::gpu::compiler::Compiler;
use crate::kernels::{
    self, Affine, Attention, Branch, Dense, Ending, FastWeights, Norm, Projection, Rotation,
    Router, Split, Times,
};
use crate::step::{Matrix, Output, Step, Work};

const SOMEWHERE: Address = Address(256);

#[test]
fn full_size_kernels_compile_for_every_chip_and_spill_nothing() {
    let _libraries = load_wheel();
    for chip in CHIPS.into_iter().chain([HOPPER]) {
        let compiler = Compiler::open(chip.architecture).unwrap();
        let formats = if chip.require_fp8().is_ok() { &[Bf16, E4m3][..] } else { &[Bf16] };
        let mut seen = HashSet::new();
        for step in formats.iter().flat_map(|&format| full_size(chip, format)) {
            let Work::Launch(launch) = step.work else { continue };
            let kernel = launch.kernel;
            if !seen.insert(kernel.clone()) {
                continue;
            }
            let log = compiler.compile(&kernel).unwrap_or_else(|error| panic!("{error}")).log;
            let case =
                format!("sm_{} {} {:?}:\n{log}", chip.architecture, kernel.name, kernel.constants);
            println!("{case}");
            assert!(log.contains(" 0 bytes stack frame, 0 bytes spill stores"), "{case}");
            // The assembler reports a loss where it makes a team wait for each product.
            assert!(!log.contains("warning") && !log.contains("Loss"), "{case}");
            assert!(kernel.shared_bytes <= chip.shared_bytes, "{case}");
        }
    }
}

/// Loads the NVRTC that PyTorch's wheel brings, if `scripts/test` has installed it. The loader then
/// finds it by name.
fn load_wheel() -> Vec<Library> {
    let folder = "../../.venv/python/lib/python3.12/site-packages/nvidia/cu13/lib";
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().into_iter().flatten();
    let paths = files.map(|file| file.unwrap().path());
    let nvrtc = paths.filter(|path| path.to_string_lossy().contains("/libnvrtc"));
    // SAFETY: these are NVIDIA's libraries.
    nvrtc.map(|path| unsafe { Library::new(&path) }.unwrap()).collect()
}

/// One step of each kind that four cameras and six horizons need.
fn full_size(chip: Chip, format: Format) -> Vec<Step> {
    let at = SOMEWHERE;
    let (output, bf16) = (Output::unscaled(at, format), Output::unscaled(at, Bf16));
    let projection = |rows, outputs, inputs| {
        let weight = Matrix { address: at, format, outputs, inputs, scale: 1.0, input_scale: 1.0 };
        Projection { label: "", weight, input: at, rows }
    };
    let norm = |width, centred, branch, output| {
        let (source, source_rows, residual, affine) = (at, at, at, Affine::default());
        Norm {
            rows: 1,
            width,
            pitch: width,
            centred,
            source,
            source_rows,
            branch,
            residual,
            affine,
            output,
        }
        .step()
    };
    let dense = |inputs, outputs| {
        let (input_pitch, output_pitch) = (inputs, outputs);
        let layer = Dense {
            weight: at,
            bias: at,
            bias_pitch: 0,
            inputs,
            input_pitch,
            outputs,
            output_pitch,
            silu: false,
        };
        layer.step("", at, 1, at)
    };
    let (heads, whole) = (Axis::heads(8, 256), Branch::whole(at));
    let rotation = Ending::Rotate(Rotation {
        head: 256,
        query_columns: 2048,
        table: at,
        positions: at,
        cache: at,
    });
    let split = Split::allocate(&mut Emulator::new(chip), 840, 256, 1657).ok();
    let vision = Attention {
        query_bias: at,
        ..Attention::of_pictures(at, 3456, Axis::heads(16, 72), 4, 256)
    };
    let on_cache =
        |tokens| Attention { more_keys: at, ..Attention::on_cache(at, at, heads, tokens) };
    let expert = Attention { groups: at, split, ..on_cache(105) };
    let (out, out_branch) = projection(105, 1024, 2048).branch(chip, at);
    let (down, down_branch) = projection(105, 1024, 4096).branch(chip, at);
    [
        vec![kernels::copy(at, at, 16), dense(65, 1024), dense(1024, 66), out, down],
        vec![
            projection(1024, 1152, 4352).branch(chip, at).0,
            projection(1504, 2048, 16384).branch(chip, at).0,
        ],
        vec![norm(1152, true, whole, output), norm(2048, false, whole, output)],
        vec![
            norm(1024, false, out_branch, output),
            norm(1024, false, down_branch, Output::unscaled(at, F32)),
        ],
        vision.steps(chip, output),
        on_cache(1504).steps(chip, output),
        expert.steps(chip, output),
        projection(1024, 4352, 1152).ended(chip, Ending::Gelu { bias: at }, output, at),
        projection(1504, 2560, 2048).ended(chip, rotation, bf16, at),
        projection(1504, 32768, 2048).ended(chip, Ending::GatedGelu, output, at),
        projection(105, 2560, 1024).ended(chip, rotation, bf16, at),
        projection(105, 8192, 1024).ended(chip, Ending::GatedGelu, output, at),
        Attention { has_blind_groups: true, ..expert }.steps(chip, output),
        projection(105, 32768, 1024).ended(
            chip,
            Ending::RoutedGelu { shares: at, experts: 4 },
            output,
            at,
        ),
        vec![norm(
            1024,
            false,
            Branch { times: Some(Times { rows: at, pitch: 113_664 }), ..out_branch },
            output,
        )],
        mixture_and_memory(),
    ]
    .concat()
}

fn mixture_and_memory() -> Vec<Step> {
    let at = SOMEWHERE;
    let router =
        Router { weight: at, experts: 4, pitch: 1024, shares: at, output: at, output_pitch: 82 };
    let fast = FastWeights {
        heads: 16,
        size: 64,
        projected: at,
        projected_pitch: 3136,
        bias: at,
        turns: at,
        groups: at,
        state: at,
        gain: at,
        shift: at,
        notes: at,
    };
    [[router.step(at, 105), fast.stage(105, at, at, at)], fast.read(105, at, 1024)].concat()
}
