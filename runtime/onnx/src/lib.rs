//! The policy engine on ONNX Runtime, which is loaded when first needed and never linked.
//!
//! Its official builds send telemetry unless told not to before they load. Any program that links
//! this crate tells them so as it starts.

mod engine;
mod graph;
mod library;
mod provider;
mod tables;

pub use engine::OnnxEngine;
pub use graph::{Graph, Input};
pub use library::{LibraryError, Runtime};
pub use provider::Provider;
