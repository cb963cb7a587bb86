//! The hand's result and fault codes, in words.

use std::fmt;

/// The result of a request that the hand did not carry out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Refusal(pub u8);

#[allow(missing_docs)]
impl Refusal {
    pub const BAD_INPUT: Self = Self(1);
    pub const UNSUPPORTED: Self = Self(5);
    pub const NOT_ALLOWED: Self = Self(0x0D);
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match self.0 {
            0x01 => "a value is out of range",
            0x02 => "it cannot connect",
            0x03 => "it has no data",
            0x04 => "it is out of memory",
            0x05 => "it does not support that",
            0x06 => "it has lost a motor driver",
            0x07 => "it has an internal error",
            0x08 => "its flash memory failed",
            0x09 => "the header is wrong",
            0x0A => "the request is too large",
            0x0B => "the request is incomplete",
            0x0C => "the checksum is wrong",
            0x0D => "that is not allowed while it runs or has a fault",
            0x10 | 0x11 => "its TCP link failed",
            0x12 => "it got a bad response",
            0x13 => "it has no fingertip sensors",
            _ => "the reason is not documented",
        };
        write!(formatter, "{meaning} (result {:#04X})", self.0)
    }
}

/// A fault as the hand reports it: the module in the high byte, the severity in the low. 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FaultCode(pub u16);

impl FaultCode {
    /// Whether the hand must not be driven. Older firmware's 8-bit codes have no severity, so each
    /// of them counts. So does the warning of 90 °C, the last that the hand gives.
    pub fn is_serious(self) -> bool {
        match self.0.to_be_bytes() {
            [0, code] => code != 0,
            [_, severity] => severity >= 0x40 || self.0 == 0x0603,
        }
    }

    /// What it means, or at least where it lies.
    pub fn meaning(self) -> &'static str {
        match self.0.to_be_bytes() {
            [0, 0] => "no fault",
            [0, _] => "older firmware reports a fault",
            [1, _] => "the hand has a system fault",
            [2, 0x40] => "the supply voltage is too low",
            [2, _] => "the hand has a power fault",
            [3, 0x43] => "a motor is too hot",
            [3, 0x51] => "a motor is offline",
            [3, _] => "a motor has a fault",
            [4, _] => "a strain sensor has a fault",
            [5, 1] => "a joint is past its angle limit",
            [5, 2] => "a joint is past its speed limit",
            [5, 3] => "a joint is past its torque limit",
            [5, _] => "the hand has a motion fault",
            [6, 1] => "the hand is above 70 °C",
            [6, 2] => "the hand is above 80 °C",
            [6, 3] => "the hand is above 90 °C",
            [6, _] => "the hand has a temperature fault",
            [7, 0x40] => "a fingertip sensor is missing",
            [7, _] => "a fingertip sensor has a fault",
            [8, _] => "the hand reports a fault in the host's software",
            _ => "the hand reports a fault that is not documented",
        }
    }
}
