//! Everything between an observation and a chunk of actions, except the network's heavy passes.
//!
//! A [`Bundle`] says how its network was trained, and an [`Engine`] runs that network. A [`Policy`]
//! joins the two, and a [`PolicySource`] lets it drive a robot.

mod antialias;
mod bundle;
mod check;
mod chunking;
mod engine;
mod fit;
mod history;
mod keys;
mod observation;
mod pixels;
mod policy;
mod preprocess;
mod prompt;
mod replan;
mod sampler;
mod scaling;
mod source;
mod spec;
mod tensors;
#[cfg(test)]
mod testing;
mod tokenizer;
mod tuning;

pub use bundle::{Bundle, BundleError, EngineSupport, Manifest, NetworkSizes, Precision};
pub use check::{Agreement, Reference};
pub use engine::{Engine, EngineError, Pass, Row};
pub use fit::{Fit, FitError, JointFit, NO_TORQUE};
pub use history::History;
pub use keys::{Convention, Keys};
pub use observation::{InputError, Observation};
pub use pixels::Resize;
pub use policy::{Error, Policy, Prediction, Stages};
pub use preprocess::{Inputs, Preprocessor};
pub use prompt::{Label, Prompt, TokenTable};
pub use replan::ReplanRule;
pub use scaling::Scaling;
pub use source::{PolicySource, Witness};
pub use spec::{HistorySpec, MemorySpec, MixtureSpec, Spec, SpecError};
pub use tensors::Tensors;
pub use tuning::{
    Advantage, Chunking, ChunkingMode, Coherence, CoherenceMode, MemoryTuning, Replanning, Tuning,
    TuningError,
};
