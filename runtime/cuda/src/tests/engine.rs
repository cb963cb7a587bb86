//! The whole engine, on bundles that `scripts/gpu-check cases` writes with PyTorch's answers.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use origami_policy::{Bundle, Engine, Inputs, Policy, Preprocessor, Reference, Row, Spec, Tensors};

use super::emulator::Emulator;
use super::rig::{self, CHIPS, HOPPER};
use crate::CudaEngine;
use crate::device::Chip;

/// How much further from fp32 we may be than PyTorch is at the same precision.
const PYTORCH_RATIO: f64 = 1.5;
/// The same, where PyTorch rounds only its large products. We also round around attention, but
/// keep the rest in fp32 too, so this is the tighter limit, and the one that shows a small mistake.
const PRODUCTS_RATIO: f64 = 2.5;
/// What export allows a bf16 bundle, in normalised action units.
const BF16_TOLERANCE: f64 = 0.05;

pub static CASES: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(folder) = env::var_os("ORIGAMI_CUDA_CASES") {
        return folder.into();
    }
    let folder = env::current_exe().unwrap().with_file_name("cuda-cases");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/gpu-check");
    assert!(Command::new(script).arg("cases").arg(&folder).status().unwrap().success());
    folder
});

pub fn bundle(case: &str) -> Bundle {
    Bundle::open(&CASES.join(case).join("bundle")).unwrap()
}

fn prefill(engine: &mut CudaEngine, bundle: &Bundle) -> Inputs {
    let (mut inputs, observation) = (Inputs::default(), bundle.reference().unwrap().observation);
    Preprocessor::new(bundle.spec().clone()).prepare(&observation, &mut inputs).unwrap();
    engine.encode(&inputs.pixels).unwrap();
    engine.prefill(0, &inputs).unwrap();
    inputs
}

fn rows(spec: &Spec, inputs: &Inputs) -> Vec<Row> {
    let first = spec.action_position.unwrap_or(spec.prefix_tokens(inputs.tokens.len()));
    let steps = spec
        .horizons
        .iter()
        .enumerate()
        .flat_map(|(group, &end)| (0..end).map(move |step| (group, step)));
    steps
        .map(|(group, step)| Row { step, position: first + step, group, ..Row::default() })
        .collect()
}

fn run(
    engine: &mut CudaEngine,
    rows: &[Row],
    time: usize,
    x: &[f32],
    output: &mut [f32],
) -> Result<(), origami_policy::EngineError> {
    let rows: Vec<_> = rows.iter().map(|&row| Row { time, ..row }).collect();
    let mode = origami_policy::CoherenceMode::KeepPrefix;
    engine.expert(
        &origami_policy::Pass { rows: &rows, perturbed_layers: &[], mode, chunk: 0 },
        x,
        output,
    )
}

fn expert(engine: &mut CudaEngine, spec: &Spec, rows: &[Row], step: usize, x: &[f32]) -> Vec<f32> {
    let mut output = vec![f32::NAN; rows.len() * (spec.action_width + 1)];
    run(engine, rows, step, x, &mut output).unwrap();
    output
}

fn noise(bundle: &Bundle) -> Vec<f32> {
    bundle.reference().unwrap().noise.into_iter().map(|value| value as f32).collect()
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    (a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / a.len() as f64).sqrt()
}

/// Follows the fp32 network's path from noise to actions, and compares every step's output.
fn check_flow(case: &str, mut engine: CudaEngine) {
    let bundle = bundle(case);
    let (spec, inputs) = (bundle.spec(), prefill(&mut engine, &bundle));
    let (rows, file) =
        (rows(spec, &inputs), fs::read(CASES.join(case).join("flow.safetensors")).unwrap());
    let flow = Tensors::read(&file[..]).unwrap();
    let chunks =
        flow.floats("chunks", &[spec.flow_steps, spec.chunk_steps(), spec.action_width]).unwrap();
    let mut ours = Vec::new();
    for (step, x) in chunks.chunks(chunks.len() / spec.flow_steps).enumerate() {
        let x: Vec<_> = x.iter().map(|&value| value as f32).collect();
        ours.extend(expert(&mut engine, spec, &rows, step, &x).into_iter().map(f64::from));
    }
    let shape = [spec.flow_steps, rows.len(), spec.action_width + 1];
    let exact = flow.floats("exact", &shape).unwrap();
    let error = distance(&ours, &exact);
    let [pytorch, products] = ["rounded", "rounded_products"]
        .map(|name| distance(&flow.floats(name, &shape).unwrap(), &exact));
    println!("\nerror: {case} {error:.2e}; PyTorch {pytorch:.2e}; its products {products:.2e}");
    assert!(error <= PYTORCH_RATIO * pytorch && error <= PRODUCTS_RATIO * products, "{case}");
}

#[test]
fn velocities_are_about_as_close_to_fp32_as_pytorchs_own() {
    let mut checked = 0;
    for folder in fs::read_dir(&*CASES).unwrap().map(|entry| entry.unwrap()) {
        let (case, device) = (folder.file_name().into_string().unwrap(), rig::device());
        let usable = !case.ends_with("fp8") || device.chip().require_fp8().is_ok();
        if usable && folder.path().join("flow.safetensors").exists() {
            check_flow(&case, CudaEngine::load_on(device, &bundle(&case)).unwrap());
            checked += 1;
        }
    }
    assert!(checked > 0, "{} holds no cases", CASES.display());
}

#[test]
fn an_emulated_small_chip_without_our_own_product_agrees_too() {
    check_emulated(Chip { processors: 2, skinny_products: false, ..CHIPS[1] });
}

#[test]
fn an_emulated_chip_with_hoppers_kernels_agrees_too() {
    check_emulated(HOPPER);
}

fn check_emulated(chip: Chip) {
    for case in ["senses-bf16", "senses-fp8"] {
        let device = Box::new(Emulator::new(chip));
        check_flow(case, CudaEngine::load_on(device, &bundle(case)).unwrap());
    }
}

#[test]
fn moh_tiny_gives_its_authors_actions() {
    if !CASES.join("moh-tiny").exists() {
        return println!("skipped: ../shared/data/moh-tiny is absent");
    }
    let bundle = bundle("moh-tiny");
    let engine = CudaEngine::load_on(rig::device(), &bundle).unwrap();
    let mut policy = Policy::new(bundle.spec().clone(), Box::new(engine), 0);
    for number in 0..3 {
        let file = fs::read(CASES.join(format!("moh-tiny/{number}.safetensors"))).unwrap();
        let reference = Reference::parse(&file, bundle.spec()).unwrap();
        let agreement = policy.check(&reference, BF16_TOLERANCE).unwrap_or_else(|e| panic!("{e}"));
        println!(
            "\nerror: moh-tiny {number} is at most {:.2e} from its authors' actions",
            agreement.error
        );
    }
}

#[test]
fn an_answer_owes_nothing_to_earlier_calls_or_to_other_horizons() {
    let bundle = bundle("digits-bf16");
    let (spec, x) = (bundle.spec(), noise(&bundle));
    let mut engine = CudaEngine::load_on(rig::device(), &bundle).unwrap();
    let inputs = prefill(&mut engine, &bundle);
    let rows = rows(spec, &inputs);
    let first = expert(&mut engine, spec, &rows, 0, &x);

    for length in [spec.tokens.limit, 0] {
        engine.prefill(0, &Inputs { token_rows: vec![1; length], ..inputs.clone() }).unwrap();
        assert_ne!(expert(&mut engine, spec, &rows, 0, &x), first);
    }
    expert(&mut engine, spec, &rows, 1, &vec![f32::NAN; x.len()]);
    assert!(engine.profile(1).unwrap().iter().any(|step| step.label == "attention"));
    prefill(&mut engine, &bundle);
    assert_eq!(expert(&mut engine, spec, &rows, 0, &x), first);
    let shortest = expert(&mut engine, spec, &rows[..spec.horizons[0]], 0, &x);
    assert_eq!(shortest, first[..shortest.len()]);
}

#[test]
fn inputs_that_would_index_out_of_bounds_are_refused() {
    let bundle = bundle("digits-bf16");
    let (spec, x) = (bundle.spec(), noise(&bundle));
    let mut engine = CudaEngine::load_on(rig::device(), &bundle).unwrap();
    let refused = |result: Result<(), origami_policy::EngineError>, words: &str| {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    };
    let (row, mut output) = (Row::default(), vec![0.0; spec.action_width + 1]);
    refused(engine.prefill(0, &Inputs::default()), "encoding the pictures must come first");
    refused(run(&mut engine, &[row], 0, &x, &mut output), "the prefix must come first");
    refused(engine.encode(&[0.0; 3]), "pixel values is 3");

    let inputs = prefill(&mut engine, &bundle);
    let prompt = |token_rows| Inputs { token_rows, ..inputs.clone() };
    refused(engine.prefill(0, &prompt(vec![0; spec.tokens.limit + 1])), "the prompt's length");
    refused(engine.prefill(0, &prompt(vec![spec.tokens.vocabulary.len() as u32])), "a token's row");
    refused(run(&mut engine, &[row], spec.flow_steps, &x, &mut output), "the flow step");
    refused(run(&mut engine, &[row], 0, &x[1..], &mut output), "the chunk's length");
    refused(
        run(&mut engine, &[Row { step: spec.chunk_steps(), ..row }], 0, &x, &mut output),
        "step",
    );
    refused(run(&mut engine, &[Row { position: 1 << 20, ..row }], 0, &x, &mut output), "position");
}

#[test]
fn fp8_is_refused_on_an_emulated_orin() {
    let result = CudaEngine::load_on(Box::new(Emulator::new(CHIPS[0])), &bundle("digits-fp8"));
    let message = result.err().unwrap().to_string();
    assert_eq!(message, "FP8 needs a GPU of sm_89 or later, and this one is sm_87");
}
