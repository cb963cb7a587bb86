use crate::device::Format::{self, Bf16, F32};
use crate::kernels::{Affine, Branch, Norm};
use crate::tests::numbers::dot;
use crate::tests::rig::{Array, Rig};

const SOURCE_ROWS: [usize; 5] = [4, 0, 0, 2, 1];

#[test]
fn layer_norm_matches() {
    let mut rig = Rig::new();
    for output in rig.formats() {
        check(&mut rig, 1152, true, (Bf16, 1), output);
    }
    check(&mut rig, 50, true, (F32, 3), F32);
}

#[test]
fn rms_norm_matches() {
    let mut rig = Rig::new();
    check(&mut rig, 2048, false, (Bf16, 1), Bf16);
    check(&mut rig, 1024, false, (F32, 8), Bf16);
    check(&mut rig, 48, false, (Bf16, 0), F32);
}

fn check(rig: &mut Rig, width: usize, centred: bool, (format, parts): (Format, usize), to: Format) {
    let (rows, pitch) = (SOURCE_ROWS.len(), width.next_multiple_of(64));
    let mut padded = |rows: usize, bound, offset: f32, format| {
        let values = rig.draw(rows * pitch, bound, format).into_iter().enumerate();
        let values = values.map(|(i, value)| if i % pitch < width { value + offset } else { 0.0 });
        rig.put(values.collect(), format)
    };
    let (source, branch) =
        (padded(rows, 2.0, 3.0, F32), padded(parts.max(1) * rows, 1.0, 0.0, format));
    // The scale is large enough to saturate FP8.
    let [bias, gate, scale, shift] = [1.0, 1.0, 12.0, 1.0].map(|bound| padded(1, bound, 0.0, F32));
    let (residual, output) = (rig.output(rows * pitch, F32), rig.output(rows * pitch, to));
    let norm = Norm {
        rows,
        width,
        pitch,
        centred,
        source: source.address,
        source_rows: rig.indices(&SOURCE_ROWS),
        branch: Branch {
            address: branch.address,
            format,
            parts,
            bias: bias.address,
            gate: gate.address,
            times: None,
        },
        residual: residual.address,
        affine: Affine { scale: scale.address, shift: shift.address, ..Affine::default() },
        output,
    };
    rig.run(&[norm.step()]);

    let (mut sums, mut normed) = (Vec::new(), Vec::new());
    for (row, source_row) in SOURCE_ROWS.into_iter().enumerate() {
        let at = |array: &Array, row: usize, column: usize| array.values[row * pitch + column];
        let sum = |column| {
            let added: f32 = (0..parts).map(|part| at(&branch, part * rows + row, column)).sum();
            at(&source, source_row, column) + gate.values[column] * (added + bias.values[column])
        };
        let mut x: Vec<_> = (0..pitch).map(sum).collect();
        sums.extend_from_slice(&x);
        let mean = if centred { x.iter().sum::<f32>() / width as f32 } else { 0.0 };
        x[..width].iter_mut().for_each(|x| *x -= mean);
        let spread = (dot(&x, &x) / width as f32 + 1e-6).sqrt();
        normed.extend((0..pitch).map(|i| x[i] / spread * scale.values[i] + shift.values[i]));
    }
    rig.expect(residual, &sums, 1e-6, &format!("the residual of {norm:?}"));
    rig.expect(output, &normed, 1e-4, &format!("{norm:?}"));
}
