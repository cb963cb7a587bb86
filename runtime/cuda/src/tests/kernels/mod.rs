//! Each kernel against a plain reference, at full width and at awkward sizes.

mod attention;
mod memory;
mod norm;
mod product;
mod route;

use super::numbers::multiply;
use super::rig::Rig;
use crate::device::Format::F32;
use crate::kernels::Dense;

#[test]
fn dense_layers_match_with_shared_and_separate_biases() {
    let mut rig = Rig::new();
    for (rows, inputs, outputs, bias_pitch, silu) in [
        (3, 65, 1024, 0, false),
        (5, 1024, 66, 0, false),
        (4, 7, 33, 40, true),
        (1, 1100, 5, 0, true),
    ] {
        let input_pitch = inputs + 3;
        let input = rig.random(rows * input_pitch, 1.0, F32);
        let weight = rig.random(inputs * outputs, 1.0, F32);
        let bias = rig.random((rows - 1) * bias_pitch + outputs, 1.0, F32);
        let output = rig.output(rows * outputs, F32);
        let layer = Dense {
            weight: weight.address,
            bias: bias.address,
            bias_pitch,
            inputs,
            input_pitch,
            outputs,
            output_pitch: outputs,
            silu,
        };
        rig.run(&[layer.step("dense", input.address, rows, output.address)]);

        let column = |index| weight.values.iter().skip(index).step_by(outputs).copied();
        let columns: Vec<_> = (0..outputs).flat_map(column).collect();
        let mut expected = Vec::new();
        for (row, input) in input.values.chunks(input_pitch).enumerate() {
            let sums = multiply(&input[..inputs], &columns, inputs).into_iter();
            let sums = sums.zip(&bias.values[row * bias_pitch..]).map(|(sum, bias)| sum + bias);
            expected.extend(sums.map(|x| if silu { x / (1.0 + (-x).exp()) } else { x }));
        }
        rig.expect(output, &expected, 1e-5, &format!("{layer:?}"));
    }
}
