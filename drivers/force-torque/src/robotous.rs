//! Robotous's RFT protocol: 11-byte commands and 19-byte replies, each closed by a sum.

use std::array;

use crate::Sample;

/// Bits in a second.
pub const BAUD: u32 = 115_200;
/// Bytes in a reply.
pub const SIZE: usize = 19;
/// Starts samples at the sensor's stored rate.
pub const STREAM: u8 = 11;
/// Counts in a newton, and in a newton-metre on most models.
pub const DIVISORS: [f64; 2] = [50.0, 2000.0];

const START: u8 = 0x55;
const END: u8 = 0xAA;
/// One bit for each axis.
const OVERLOAD: u8 = 0x3F;

/// A command that has no arguments.
pub fn command(id: u8) -> [u8; 11] {
    [START, id, 0, 0, 0, 0, 0, 0, 0, id, END]
}

/// `None` if these bytes are no streamed sample.
pub fn decode(frame: &[u8; SIZE], divisors: [f64; 2]) -> Option<Sample> {
    let data = &frame[1..17];
    if [frame[0], frame[1], frame[17], frame[18]] != [START, STREAM, sum(data), END] {
        return None;
    }
    let counts = data[1..].as_chunks::<2>().0;
    let wrench = array::from_fn(|it| f64::from(i16::from_be_bytes(counts[it])) / divisors[it / 3]);
    Some(Sample { wrench, is_valid: data[13] & OVERLOAD == 0, stamp: None })
}

/// The sensor's side of [`decode`].
pub fn encode(sample: &Sample, divisors: [f64; 2]) -> [u8; SIZE] {
    let counts: [_; 6] = array::from_fn(|it| (sample.wrench[it] * divisors[it / 3]).round() as i16);
    let mut frame = [0; SIZE];
    frame[2..14].copy_from_slice(counts.map(i16::to_be_bytes).as_flattened());
    (frame[0], frame[1], frame[18]) = (START, STREAM, END);
    frame[14] = if sample.is_valid { 0 } else { OVERLOAD };
    frame[17] = sum(&frame[1..17]);
    frame
}

fn sum(data: &[u8]) -> u8 {
    data.iter().fold(0, |sum, &byte| sum.wrapping_add(byte))
}
