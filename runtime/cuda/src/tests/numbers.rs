//! Plain arithmetic for the references.

use std::array;
use std::sync::LazyLock;

use crate::device::{Format, to_bf16};

/// E4M3's values from zero up to 448, by code.
static E4M3: LazyLock<[f32; 127]> = LazyLock::new(|| {
    array::from_fn(|code| match (code as i32 / 8, (code % 8) as f32 / 8.0) {
        (0, fraction) => fraction / 64.0,
        (exponent, fraction) => (1.0 + fraction) * 2.0_f32.powi(exponent - 7),
    })
});

pub fn encode(values: &[f32], format: Format) -> Vec<u8> {
    let nearest_e4m3 = |&value: &f32| {
        let above = E4M3.partition_point(|&known| known < value.abs()).clamp(1, 126);
        let down = value.abs() - E4M3[above - 1] < E4M3[above] - value.abs();
        (above - usize::from(down)) as u8 | u8::from(value < 0.0) << 7
    };
    match format {
        Format::F32 => bytemuck::cast_slice(values).into(),
        Format::Bf16 => values.iter().flat_map(|&value| to_bf16(value).to_le_bytes()).collect(),
        Format::E4m3 => values.iter().map(nearest_e4m3).collect(),
    }
}

pub fn decode(bytes: &[u8], format: Format) -> Vec<f32> {
    let value = |bytes: &[u8]| match *bytes {
        [byte] => {
            let magnitude = E4M3.get(usize::from(byte & 0x7f)).copied().unwrap_or(f32::NAN);
            if byte < 0x80 { magnitude } else { -magnitude }
        }
        [low, high] => f32::from_le_bytes([0, 0, low, high]),
        _ => f32::from_le_bytes(bytes.try_into().unwrap()),
    };
    bytes.chunks_exact(format.bytes()).map(value).collect()
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>() as f32
}

/// `input × weightᵀ`, where the rows of both have `inputs` values.
pub fn multiply(input: &[f32], weight: &[f32], inputs: usize) -> Vec<f32> {
    input
        .chunks(inputs)
        .flat_map(|row| weight.chunks(inputs).map(|other| dot(row, other)))
        .collect()
}

pub fn rms(values: &[f32]) -> f32 {
    (dot(values, values) / values.len() as f32).sqrt()
}
