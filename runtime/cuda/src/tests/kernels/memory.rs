//! The reference forms each group's updated weights, from a gradient by finite differences.

use crate::device::Format::F32;
use crate::kernels::FastWeights;
use crate::tests::rig::Rig;

/// One group is longer than the 32 rows that `recall` weighs at a time.
const LENGTHS: [usize; 3] = [2, 35, 6];
const HEADS: usize = 2;
const SIZE: usize = 4;
const WIDTH: usize = HEADS * SIZE;
const PITCH: usize = 3 * WIDTH + HEADS;

fn wide(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

fn layer(matrix: &[f64], input: &[f64]) -> Vec<f64> {
    let outputs = matrix.len() / (input.len() + 1);
    let sum =
        |o| input.iter().chain([&1.0]).enumerate().map(|(i, x)| x * matrix[i * outputs + o]).sum();
    (0..outputs).map(sum).collect()
}

fn recall(state: &[f64], [gain, shift]: [&[f64]; 2], input: &[f64]) -> Vec<f64> {
    let (first, second) = state.split_at((SIZE + 1) * 4 * SIZE);
    let gelu = |x: f64| 0.5 * x * (1.0 + (0.7978845608 * (x + 0.044715 * x.powi(3))).tanh());
    let z = layer(second, &layer(first, input).into_iter().map(gelu).collect::<Vec<_>>());
    let mean = z.iter().sum::<f64>() / SIZE as f64;
    let spread = (z.iter().map(|z| (z - mean).powi(2)).sum::<f64>() / SIZE as f64 + 1e-8).sqrt();
    (0..SIZE).map(|i| input[i] + (z[i] - mean) / spread * gain[i] + shift[i]).collect()
}

fn direction(values: &[f64], turns: &[f64]) -> Vec<f64> {
    let length = values.iter().map(|x| x * x).sum::<f64>().sqrt();
    let rotated = |i: usize| {
        let pair = i % (SIZE / 2);
        let (a, b, cos, sin) =
            (values[pair], values[pair + SIZE / 2], turns[2 * pair], turns[2 * pair + 1]);
        (if i == pair { a * cos - b * sin } else { b * cos + a * sin }) / length
    };
    (0..SIZE).map(rotated).collect()
}

#[test]
fn each_group_reads_after_its_own_gradient_step_and_the_marked_one_is_staged() {
    let mut rig = Rig::new();
    let groups: Vec<_> =
        LENGTHS.iter().enumerate().flat_map(|(group, &n)| vec![group; n]).collect();
    let (rows, head_values) = (groups.len(), FastWeights::head_values(SIZE));
    let (projected, bias) = (rig.random(rows * PITCH, 4.0, F32), rig.random(PITCH, 1.0, F32));
    let [gain, shift] = [(); 2].map(|()| rig.random(WIDTH, 2.0, F32));
    let state = rig.random(HEADS * head_values, 0.4, F32);
    let turns = rig.put([0.7_f32, 2.9].iter().flat_map(|a| [a.cos(), a.sin()]).collect(), F32);
    let fast = FastWeights {
        heads: HEADS,
        size: SIZE,
        projected: projected.address,
        projected_pitch: PITCH,
        bias: bias.address,
        turns: turns.address,
        groups: rig.indices(&groups),
        state: state.address,
        gain: gain.address,
        shift: shift.address,
        notes: rig.output(rows * FastWeights::note_values(HEADS, SIZE), F32).address,
    };
    let (read, next) = (rig.output(rows * WIDTH, F32), rig.output(state.values.len(), F32));
    let writes = rig.indices(&groups.iter().map(|&group| (group == 1).into()).collect::<Vec<_>>());
    let spoiled = rig.device.pin(16).unwrap();
    rig.run(&fast.read(rows, read.address, WIDTH));
    rig.run(&[fast.stage(rows, writes, next.address, spoiled.address)]);

    let (mut reads, mut staged) = (vec![0.0; rows * WIDTH], Vec::new());
    let (turns, gain, shift) = (wide(&turns.values), wide(&gain.values), wide(&shift.values));
    let at = |row: usize, column: usize| {
        f64::from(projected.values[row * PITCH + column] + bias.values[column])
    };
    for (head, old) in wide(&state.values).chunks(head_values).enumerate() {
        let affine = [&gain[head * SIZE..], &shift[head * SIZE..]];
        let part = |row, kind: usize| -> Vec<_> {
            (0..SIZE).map(|i| at(row, kind * WIDTH + head * SIZE + i)).collect()
        };
        for (group, length) in LENGTHS.into_iter().enumerate() {
            let members = || (0..rows).filter(|&row| groups[row] == group);
            let loss = |index: usize, nudge: f64| {
                let mut state = old.to_vec();
                state[index] += nudge;
                let of_row = |row| {
                    let rate =
                        0.1 / (1.0 + (-at(row, 3 * WIDTH + head)).exp()) / (SIZE * length) as f64;
                    let misses = recall(&state, affine, &direction(&part(row, 1), &turns))
                        .into_iter()
                        .zip(part(row, 2));
                    rate * misses.map(|(a, b)| (a - b).powi(2) / 2.0).sum::<f64>()
                };
                members().map(of_row).sum::<f64>()
            };
            let new: Vec<_> = (0..head_values)
                .map(|i| old[i] - (loss(i, 1e-6) - loss(i, -1e-6)) / 2e-6)
                .collect();
            for row in members() {
                let values = recall(&new, affine, &direction(&part(row, 0), &turns));
                reads[row * WIDTH + head * SIZE..]
                    .iter_mut()
                    .zip(values)
                    .for_each(|(to, from)| *to = from as f32);
            }
            staged.extend(new.iter().filter(|_| group == 1).map(|&weight| weight as f32));
        }
    }
    rig.expect(read, &reads, 1e-4, "the read");
    rig.expect(next, &staged, 1e-5, "the staged state");
    assert_eq!(rig.device.host_view(spoiled)[0], 0);

    let infinite = FastWeights { bias: rig.put(vec![f32::INFINITY; PITCH], F32).address, ..fast };
    rig.run(&infinite.read(rows, read.address, WIDTH));
    rig.run(&[infinite.stage(rows, writes, next.address, spoiled.address)]);
    assert_eq!(rig.device.host_view(spoiled)[0], 1);
}
