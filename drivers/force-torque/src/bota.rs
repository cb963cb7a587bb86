//! Bota's serial protocol: ASCII to set up, then 37-byte little-endian frames.

use std::array;

use crc::{CRC_16_IBM_SDLC, Crc};

use crate::Sample;

/// Bits in a second.
pub const BAUD: u32 = 460_800;
/// Bytes in a frame.
pub const SIZE: usize = 37;
/// Configure; calibrated binary frames at [`BAUD`]; 200 Hz; run.
pub const SET_UP: [&str; 4] = ["C", "c,0,1,0,4", "f,256,0,0,1", "R"];

const START: u8 = 0xAA;
/// The status bits for overrange, invalid and raw. The one for an overrun leaves the values good.
const UNUSABLE: u8 = 0b1110;
/// Also known as X-25.
const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_IBM_SDLC);

/// What the sensor answers to a command that it has accepted.
pub fn acknowledgement(command: &str) -> String {
    format!("r,0,{},0", &command[..1])
}

/// `None` if these bytes are no frame.
pub fn decode(frame: &[u8; SIZE]) -> Option<Sample> {
    if frame[0] != START || CRC.checksum(&frame[1..35]).to_le_bytes() != frame[35..] {
        return None;
    }
    let words = frame[3..].as_chunks::<4>().0;
    let wrench: [f64; 6] = array::from_fn(|axis| f32::from_le_bytes(words[axis]).into());
    let is_valid = frame[1] & UNUSABLE == 0 && wrench.iter().all(|value| value.is_finite());
    Some(Sample { wrench, is_valid, stamp: Some(u32::from_le_bytes(words[6])) })
}

/// The sensor's side of [`decode`].
pub fn encode(sample: &Sample) -> [u8; SIZE] {
    let mut frame = [0; SIZE];
    (frame[0], frame[1]) = (START, if sample.is_valid { 0 } else { 0b10 });
    frame[3..27].copy_from_slice(sample.wrench.map(|it| (it as f32).to_le_bytes()).as_flattened());
    frame[27..31].copy_from_slice(&sample.stamp.unwrap_or_default().to_le_bytes());
    let checksum = CRC.checksum(&frame[1..35]);
    frame[35..].copy_from_slice(&checksum.to_le_bytes());
    frame
}
