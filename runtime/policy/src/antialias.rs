//! Pillow's antialiased bilinear resize, to the bit.
//!
//! Libraries that round its weights to 16 bits are one level off in a few pixels per thousand,
//! which was enough to move actions by more than an fp32 export's tolerance.

use multiversion::multiversion;

/// Fractional bits of a weight.
const PRECISION: u32 = 22;
/// Rows that are narrowed together. Woven twice, each of their columns lies in one piece.
const STRIP: usize = 16;

/// The inputs that make one output: where they start, and the weight of each.
struct Window {
    first: usize,
    weights: Vec<i32>,
}

/// Changes the width of rows whose pixels have `channels` bytes.
pub(crate) fn resize_width(rows: &[u8], channels: usize, from: usize, to: usize) -> Vec<u8> {
    let windows = windows(from, to);
    let (wide, narrow) = (STRIP * from * channels, STRIP * to * channels);
    let mut resized = vec![0; rows.len().div_ceil(wide) * narrow];
    let (mut between, mut columns) = (vec![0; wide.max(narrow)], vec![0; wide]);
    for (strip, output) in rows.chunks(wide).zip(resized.chunks_exact_mut(narrow)) {
        if strip.len() == wide {
            weave(strip, &mut between[..wide]);
        } else {
            columns[..strip.len()].copy_from_slice(strip);
            weave(&columns, &mut between[..wide]);
        }
        weave(&between[..wide], &mut columns);
        blend(&windows, &columns, output);
        unweave(output, &mut between[..narrow]);
        unweave(&between[..narrow], output);
    }
    resized.truncate(rows.len() / from * to);
    resized
}

/// Changes the number of rows.
pub(crate) fn resize_height(rows: &[u8], from: usize, to: usize) -> Vec<u8> {
    let mut resized = vec![0; rows.len() / from * to];
    blend(&windows(from, to), rows, &mut resized);
    resized
}

/// Takes a byte from each quarter of `runs` in turn. Unlike a plain transposition, this vectorises.
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn weave(runs: &[u8], woven: &mut [u8]) {
    let woven = woven.as_chunks_mut::<4>().0;
    let length = woven.len();
    let quarter = |index: usize| &runs[index * length..][..length];
    let (a, b, c, d) = (quarter(0), quarter(1), quarter(2), quarter(3));
    for index in 0..length {
        woven[index] = [a[index], b[index], c[index], d[index]];
    }
}

/// The inverse of [`weave`].
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn unweave(woven: &[u8], runs: &mut [u8]) {
    let woven = woven.as_chunks::<4>().0;
    for (quarter, run) in runs.chunks_exact_mut(woven.len()).enumerate() {
        for (byte, &four) in run.iter_mut().zip(woven) {
            *byte = (u32::from_le_bytes(four) >> (8 * quarter)) as u8;
        }
    }
}

/// Makes a line of `output` for each window, by mixing `lines` of the same length.
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn blend(windows: &[Window], lines: &[u8], output: &mut [u8]) {
    let length = output.len() / windows.len();
    for (window, output) in windows.iter().zip(output.chunks_exact_mut(length)) {
        // A strip's column of RGB pixels, one of grey pixels, and whatever is left of other lines.
        let done = window.mix::<{ 3 * STRIP }>(lines, output, 0);
        let done = window.mix::<STRIP>(lines, output, done);
        window.mix::<1>(lines, output, done);
    }
}

impl Window {
    /// Fills `output` from `start` on, `N` bytes at a time so that their sums stay in registers.
    /// Returns how far it came.
    #[inline(always)]
    fn mix<const N: usize>(&self, lines: &[u8], output: &mut [u8], mut start: usize) -> usize {
        let length = output.len();
        for block in output[start..].as_chunks_mut::<N>().0 {
            let mut sums = [1 << (PRECISION - 1); N];
            for (line, &weight) in (self.first..).zip(&self.weights) {
                let bytes = &lines[line * length + start..][..N];
                for index in 0..N {
                    sums[index] += i32::from(bytes[index]) * weight;
                }
            }
            for index in 0..N {
                block[index] = (sums[index] >> PRECISION).min(255) as u8;
            }
            start += N;
        }
        start
    }
}

/// A triangle around each output's centre, widened by the factor of shrinking.
fn windows(from: usize, to: usize) -> Vec<Window> {
    let scale = from as f64 / to as f64;
    let reach = scale.max(1.0);
    let window = |output: usize| {
        let centre = (output as f64 + 0.5) * scale;
        let inputs = (centre - reach + 0.5) as usize..((centre + reach + 0.5) as usize).min(from);
        let height = |input| (1.0 - ((input as f64 - centre + 0.5) * reach.recip()).abs()).max(0.0);
        let total: f64 = inputs.clone().map(height).sum();
        let weight = |input| (height(input) / total * f64::from(1 << PRECISION) + 0.5) as i32;
        Window { first: inputs.start, weights: inputs.map(weight).collect() }
    };
    (0..to).map(window).collect()
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Resizes `count` values that lie `pitch` apart, one sum at a time.
    fn plainly(values: &[u8], pitch: usize, count: usize, to: usize) -> Vec<u8> {
        let output = |window: &Window| {
            let inputs = values.iter().step_by(pitch).skip(window.first);
            let sum: i32 = inputs.zip(&window.weights).map(|(&x, w)| i32::from(x) * w).sum();
            ((sum + (1 << 21)) >> 22).min(255) as u8
        };
        windows(count, to).iter().map(output).collect()
    }

    #[test]
    fn strips_and_blocks_give_the_plain_sums_at_any_size() {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        for channels in [1, 3].repeat(100) {
            let [width, height, to] = [(); 3].map(|()| random.random_range(1..70));
            let pitch = width * channels;
            let bytes: Vec<u8> = (0..height * pitch).map(|_| random.random()).collect();
            let case = format!("{width}x{height}x{channels} to {to}");

            let narrowed = resize_width(&bytes, channels, width, to);
            assert_eq!(narrowed.len(), height * to * channels, "{case}");
            for (row, resized) in bytes.chunks(pitch).zip(narrowed.chunks(to * channels)) {
                for channel in 0..channels {
                    let actual = resized[channel..].iter().step_by(channels);
                    assert!(actual.eq(&plainly(&row[channel..], channels, width, to)), "{case}");
                }
            }
            let lowered = resize_height(&bytes, height, to);
            for column in 0..pitch {
                let actual = lowered[column..].iter().step_by(pitch);
                assert!(actual.eq(&plainly(&bytes[column..], pitch, height, to)), "{case}");
            }
        }
    }
}
