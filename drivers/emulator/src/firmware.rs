//! A Wave hand's settings, and how its control port answers.

use origami_robot::FINGERTIP_AXES;
use origami_wave::wire::{FINGERS, FaultCode, Frame, Order, Refusal, Side, parameter};

use crate::SERIALS;

const FLOATING_MODE: u8 = 10;
const IDLE_SOURCE: u8 = 7;

#[derive(Clone, Debug)]
pub struct Firmware {
    pub is_running: bool,
    pub is_streaming: bool,
    pub mode: u8,
    pub source: u8,
    /// It stands until it is cleared.
    pub fault: FaultCode,
    /// What each fingertip showed at the last tare.
    pub zeros: [[f64; FINGERTIP_AXES]; FINGERS],
}

impl Default for Firmware {
    fn default() -> Self {
        Self {
            is_running: false,
            is_streaming: true,
            mode: FLOATING_MODE,
            source: IDLE_SOURCE,
            fault: FaultCode::default(),
            zeros: Default::default(),
        }
    }
}

impl Firmware {
    pub fn answer(&mut self, side: Side, Frame { order, payload, .. }: Frame) -> Frame {
        match self.ask(side, order, &payload).map_or_else(|| self.set(order, &payload), Ok) {
            Ok(payload) => Frame { order, result: 0, payload },
            Err(Refusal(result)) => Frame { order, result, payload: Vec::new() },
        }
    }

    fn ask(&self, side: Side, order: Order, payload: &[u8]) -> Option<Vec<u8>> {
        let has_fault = self.fault != FaultCode::default();
        Some(match order {
            Order::READY => vec![1],
            Order::SERIAL => SERIALS[side as usize].into(),
            Order::GET_RUNNING => vec![self.is_running.into()],
            Order::GET_STREAM => vec![self.is_streaming.into()],
            Order::GET_MODE => vec![self.mode],
            Order::FAULTS if has_fault => [&self.fault.0.to_be_bytes()[..], &[0, 0, 0, 1]].concat(),
            Order::FAULTS => Vec::new(),
            Order::GET_PARAMETER if payload == parameter::LOWER || payload == parameter::UPPER => {
                let is_lower = payload == parameter::LOWER;
                let limits = origami_wave::describe(side).joints.into_iter().map(|it| it.limits);
                let ends = limits.map(|it| if is_lower { it.lower } else { it.upper });
                ends.flat_map(|end| (end as f32).to_be_bytes()).collect()
            }
            _ => return None,
        })
    }

    fn set(&mut self, order: Order, payload: &[u8]) -> Result<Vec<u8>, Refusal> {
        let coefficient = |bytes: &[u8], least: f32| {
            let value = bytes.try_into().map(f32::from_be_bytes).ok();
            value.filter(|value| (least..=1.0).contains(value)).map(drop).ok_or(Refusal::BAD_INPUT)
        };
        match (order, payload) {
            (Order::SET_RUNNING, [0]) => self.is_running = false,
            (Order::CLEAR_FAULTS, [_, _, _, _]) => {
                (self.is_running, self.fault) = (false, FaultCode::default());
            }
            _ if self.is_running || self.fault.is_serious() => return Err(Refusal::NOT_ALLOWED),
            (Order::SET_RUNNING, [1]) => self.is_running = true,
            (Order::SET_STREAM, &[is_on]) => self.is_streaming = is_on == 1,
            (Order::SET_MODE, &[mode]) => self.mode = mode,
            (Order::SET_SOURCE, &[source]) => self.source = source,
            // Both are checked and then ignored, since the simulator's servos have neither limit.
            (Order::SET_CURRENT, value) => coefficient(value, 0.2)?,
            (Order::SET_PARAMETER, _) if payload.starts_with(&parameter::SPEED) => {
                coefficient(&payload[2..], 0.01)?;
            }
            _ => return Err(Refusal::UNSUPPORTED),
        }
        Ok(Vec::new())
    }
}
