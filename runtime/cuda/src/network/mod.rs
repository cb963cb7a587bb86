//! The three passes, each recorded once as a list of steps over buffers that never move.

mod expert;
mod gemma;
mod inbox;
mod memory;
mod prefix;
mod senses;
mod stream;
mod vision;

pub(crate) use expert::Expert;
pub(crate) use gemma::Cache;
pub(crate) use prefix::Prefix;
pub(crate) use vision::Vision;

use crate::Error;
use crate::device::{Device, Graph};
use crate::kernels;
use crate::step::Step;

/// A recorded pass, and the steps that it was made of.
pub(crate) struct Pass {
    pub graph: Graph,
    pub steps: Vec<Step>,
}

impl Pass {
    fn record(device: &mut dyn Device, mut steps: Vec<Step>) -> Result<Self, Error> {
        kernels::look_ahead(&mut steps);
        Ok(Self { graph: device.record(&steps)?, steps })
    }
}
