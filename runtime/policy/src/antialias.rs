//! Pillow's antialiased bilinear resize, to the bit.
//!
//! Libraries that round its weights to 16 bits are one level off in a few pixels per thousand,
//! which was enough to move actions by more than an fp32 export's tolerance.

use multiversion::multiversion;

/// Fractional bits of a weight.
const PRECISION: u32 = 22;
/// Rows that are narrowed together, so that each weight is fetched once for all of them.
const STRIP: usize = 64;
/// Columns that are transposed together.
const BLOCK: usize = 16;

/// The inputs that make one output: where they start, and the weight of each.
struct Window {
    first: usize,
    weights: Vec<i32>,
}

/// Changes the width of RGB rows.
pub(crate) fn resize_width(rgb: &[u8], from: usize, to: usize) -> Vec<u8> {
    let windows = windows(from, to);
    let mut resized = vec![0; rgb.len() / from * to];
    // A strip's pixels, column after column, each widened to four bytes.
    let mut columns = vec![[[0_u8; 4]; STRIP]; from];
    let (mut sums, mut bytes) = (vec![0; STRIP * 4], vec![0; STRIP * 4]);
    for (strip, output) in rgb.chunks(STRIP * from * 3).zip(resized.chunks_mut(STRIP * to * 3)) {
        transpose(strip, &mut columns);
        for (x, window) in windows.iter().enumerate() {
            blend(window, columns.as_flattened().as_flattened(), &mut sums, &mut bytes);
            for (line, pixel) in output.chunks_exact_mut(to * 3).zip(bytes.chunks_exact(4)) {
                line[x * 3..][..3].copy_from_slice(&pixel[..3]);
            }
        }
    }
    resized
}

/// Changes the number of rows.
pub(crate) fn resize_height(rows: &[u8], from: usize, to: usize) -> Vec<u8> {
    let length = rows.len() / from;
    let mut resized = vec![0; to * length];
    let mut sums = vec![0; length];
    for (window, output) in windows(from, to).iter().zip(resized.chunks_exact_mut(length)) {
        blend(window, rows, &mut sums, output);
    }
    resized
}

/// Turns rows into columns. Each pixel moves as four bytes, the last of which means nothing.
fn transpose(strip: &[u8], columns: &mut [[[u8; 4]; STRIP]]) {
    let length = columns.len() * 3;
    // In blocks, so that the columns being written stay in the first-level cache.
    let (blocks, rest) = columns.as_chunks_mut::<BLOCK>();
    for (index, block) in blocks.iter_mut().enumerate() {
        for (row, line) in strip.chunks_exact(length).enumerate().take(STRIP) {
            let pixels = &line[index * BLOCK * 3..][..BLOCK * 3];
            for (x, column) in block[..BLOCK - 1].iter_mut().enumerate() {
                column[row].copy_from_slice(&pixels[x * 3..][..4]);
            }
            block[BLOCK - 1][row][..3].copy_from_slice(&pixels[BLOCK * 3 - 3..]);
        }
    }
    for (row, line) in strip.chunks_exact(length).enumerate() {
        for (column, pixel) in rest.iter_mut().rev().zip(line.rchunks_exact(3)) {
            column[row][..3].copy_from_slice(pixel);
        }
    }
}

/// Mixes a window's `lines`, each as long as `output`.
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn blend(window: &Window, lines: &[u8], sums: &mut [i32], output: &mut [u8]) {
    let length = output.len();
    sums.fill(1 << (PRECISION - 1));
    for (line, &weight) in lines[window.first * length..].chunks(length).zip(&window.weights) {
        for (sum, &byte) in sums.iter_mut().zip(line) {
            *sum += i32::from(byte) * weight;
        }
    }
    for (byte, sum) in output.iter_mut().zip(sums) {
        *byte = (*sum >> PRECISION).min(255) as u8;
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
