//! Makes steps: for each kernel, its sizes on this chip, its grid and its arguments.

mod attention;
mod memory;
mod norm;
mod product;
mod small;

pub(crate) use attention::{Attention, Split};
pub(crate) use memory::FastWeights;
pub(crate) use norm::{Affine, Branch, Norm, Times};
pub(crate) use product::{Ending, Projection, Rotation};
pub(crate) use small::{Dense, Router, copy};

use crate::step::{Argument, Kernel, Launch, Step, Work};

fn launch(label: &'static str, kernel: Kernel, blocks: [usize; 3], arguments: &[Argument]) -> Step {
    Step { label, work: Work::Launch(Launch { kernel, blocks, arguments: arguments.into() }) }
}
