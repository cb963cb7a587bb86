//! Makes steps: for each kernel, its sizes on this chip, its grid and its arguments.

mod attention;
mod hopper;
mod memory;
mod norm;
mod product;
mod small;

pub(crate) use attention::{Attention, Split};
pub(crate) use hopper::look_ahead;
#[cfg(test)]
pub(crate) use hopper::product::Tiling;
pub(crate) use memory::FastWeights;
pub(crate) use norm::{Affine, Branch, Norm, Times};
pub(crate) use product::{Ending, Projection, Rotation};
pub(crate) use small::{Dense, Router, copy};

use crate::step::{Argument, Kernel, Launch, Step, Work};

fn launch(label: &'static str, kernel: Kernel, blocks: [usize; 3], arguments: &[Argument]) -> Step {
    let launch = Launch { kernel, blocks, cluster: 1, arguments: arguments.into(), cold: None };
    Step { label, work: Work::Launch(launch) }
}
