//! Each ending is checked after our own product and after cuBLASLt's.

use std::f32::consts::FRAC_2_PI;

use crate::device::Format::{self, Bf16, F32};
use crate::device::{Address, Chip};
use crate::kernels::{Affine, Ending, Norm, Projection, Rotation, Tiling, look_ahead};
use crate::step::{Matrix, Output};
use crate::tests::numbers::multiply;
use crate::tests::rig::Rig;

struct Case {
    chip: Chip,
    projection: Projection,
    /// In real units, before any ending.
    expected: Vec<f32>,
    slack: f32,
}

impl Case {
    /// One for each format and each kernel that can do the product.
    fn all(rig: &mut Rig, rows: usize, outputs: usize, inputs: usize) -> Vec<Self> {
        let [own, small] = rig.chips();
        let mut cases = Vec::new();
        for format in rig.formats() {
            let (scale, input_scale) = if format == Bf16 { (1.0, 1.0) } else { (0.125, 3.0) };
            let input = rig.random(rows * inputs, 2.0, format);
            let weight = rig.random(outputs * inputs, 2.0 / (inputs as f32).sqrt(), format);
            let matrix =
                Matrix { address: weight.address, format, outputs, inputs, scale, input_scale };
            let projection =
                Projection { label: "product", weight: matrix, input: input.address, rows };
            let mut expected = multiply(&input.values, &weight.values, inputs);
            expected.iter_mut().for_each(|sum| *sum *= scale * input_scale);
            // cuBLASLt's result is rounded to bf16 before its ending. FP8 tensor cores keep fewer
            // bits of their sums than fp32 has.
            let own_slack = if format == Bf16 { 1e-4 } else { 5e-3 };
            let library = Chip { skinny_products: false, ..own };
            let hoppers = rig.hoppers().into_iter().map(|chip| (chip, own_slack));
            let portable = [(own, own_slack), (small, own_slack), (library, 5e-2)];
            for (chip, slack) in portable.into_iter().chain(hoppers) {
                cases.push(Self { chip, projection, expected: expected.clone(), slack });
            }
        }
        cases
    }

    fn run(&self, rig: &mut Rig, ending: Ending, count: usize, format: Format) -> Output {
        let (output, scratch) = (rig.output(count, format), rig.output(self.expected.len(), Bf16));
        rig.run(&self.projection.ended(self.chip, ending, output, scratch.address));
        output
    }

    #[track_caller]
    fn expect(&self, rig: &mut Rig, output: Output, expected: &[f32]) {
        rig.expect(
            output,
            expected,
            self.slack,
            &format!("{:?} on {:?}", self.projection, self.chip),
        );
    }
}

fn gelu(x: f32) -> f32 {
    0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

#[test]
fn gelu_with_a_bias_matches() {
    let mut rig = Rig::new();
    for case in Case::all(&mut rig, 7, 192, 80) {
        let bias = rig.random(192, 1.0, F32);
        let sums = case.expected.iter().zip(bias.values.iter().cycle());
        let expected: Vec<_> = sums.map(|(sum, bias)| gelu(sum + bias)).collect();
        let ending = Ending::Gelu { bias: bias.address };
        let output = case.run(&mut rig, ending, expected.len(), case.projection.weight.format);
        case.expect(&mut rig, output, &expected);
    }
}

#[test]
fn gated_gelu_matches() {
    let mut rig = Rig::new();
    for case in Case::all(&mut rig, 105, 192, 1024) {
        let expected: Vec<_> =
            case.expected.chunks(2).map(|pair| gelu(pair[0]) * pair[1]).collect();
        let output =
            case.run(&mut rig, Ending::GatedGelu, expected.len(), case.projection.weight.format);
        case.expect(&mut rig, output, &expected);
    }
}

#[test]
fn hoppers_tiles_cover_a_ragged_product_in_every_kind_of_cluster() {
    let (mut rig, rows, outputs) = (Rig::new(), 200, 320);
    // With two processors, each block goes round its ring over several tiles.
    let mut cases = Case::all(&mut rig, rows, outputs, 336);
    cases.retain(|case| case.chip.hopper_kernels && case.chip.processors == 2);
    for case in cases {
        let shapes = [(1, 32, 1, 2), (2, 256, 2, 1), (2, 96, 1, 2), (3, 128, 1, 1)];
        let tilings = shapes.map(|(teams, columns, down, across)| {
            (Tiling { teams, columns, parts: 1, down, across }, rig.output(rows * outputs, F32))
        });
        let mut steps = tilings
            .map(|(tiling, output)| tiling.step(&case.projection, case.chip, Ending::Keep, output));
        look_ahead(&mut steps);
        rig.run(&steps);
        tilings.iter().for_each(|&(_, output)| case.expect(&mut rig, output, &case.expected));
    }
}

#[test]
fn rope_turns_keys_and_queries_and_leaves_values() {
    let (mut rig, rows, head, heads, columns) = (Rig::new(), 50, 48, 3, 256);
    let positions: Vec<_> = (0..rows).map(|row| row * 7 % 20).collect();
    for case in Case::all(&mut rig, rows, columns, 64) {
        let (table, cache) = (rig.random(20 * head, 1.0, F32), rig.output(rows * 2 * head, Bf16));
        let (mut cached, mut queries) = (Vec::new(), Vec::new());
        for (row, position) in case.expected.chunks(columns).zip(&positions) {
            let turns = table.values[position * head..][..head].chunks(2).cycle();
            let turn = |(x, turn): (&[f32], &[f32])| {
                [x[0] * turn[0] - x[1] * turn[1], x[1] * turn[0] + x[0] * turn[1]]
            };
            let turned: Vec<_> = row.chunks(2).zip(turns).flat_map(turn).collect();
            cached.extend([&turned[..head], &row[head..2 * head]].concat());
            queries.extend_from_slice(&turned[2 * head..][..heads * head]);
        }
        let ending = Ending::Rotate(Rotation {
            head,
            query_columns: heads * head,
            table: table.address,
            positions: rig.indices(&positions),
            cache: cache.address,
        });
        let output = case.run(&mut rig, ending, queries.len(), Bf16);
        case.expect(&mut rig, output, &queries);
        case.expect(&mut rig, cache, &cached);
    }
}

#[test]
fn the_parts_of_a_branch_add_up_to_the_product() {
    let (mut rig, rows, width) = (Rig::new(), 105, 64);
    // Long enough to go round the ring of stages, and to leave the last part short.
    for mut case in Case::all(&mut rig, rows, width, 4304) {
        let parts = rig.output(Projection::branch_bytes(rows, width) / 4, F32);
        let (product, branch) = case.projection.branch(case.chip, parts.address);
        if case.chip.hopper_kernels {
            // Its parts are bf16: values of up to four times the RMS, each off by up to 1 in 256.
            case.slack += 4.0 / 256.0;
        }
        let [sums, output] = [(); 2].map(|()| rig.output(rows * width, F32));
        let norm = Norm {
            rows,
            width,
            pitch: width,
            centred: false,
            source: rig.put(vec![0.0; rows * width], F32).address,
            source_rows: Address::NULL,
            branch,
            residual: sums.address,
            affine: Affine::default(),
            output,
        };
        rig.run(&[product, norm.step()]);
        case.expect(&mut rig, sums, &case.expected);
    }
}
