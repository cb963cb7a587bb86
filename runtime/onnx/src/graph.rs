//! A small model that runs beside the policy.

use std::path::Path;

use origami_policy::EngineError;
use ort::session::Session;
use ort::value::{DynValue, Outlet, Tensor};

use crate::Runtime;
use crate::provider::text;

/// A graph of fixed shapes and one output. It runs on the calling thread alone, so it has that
/// thread's priority and never occupies the policy's pool.
pub struct Graph(Session);

/// The values of one input, in the order of its shape.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Input<'a> {
    Floats(&'a [f32]),
    Indices(&'a [i64]),
}

impl Graph {
    /// Loads it for the CPU.
    pub fn open(runtime: &Runtime, path: &Path) -> Result<Self, EngineError> {
        let builder = Session::builder(&runtime.environment)?.with_independent_thread_pool();
        let mut builder = builder.map_err(text)?.with_intra_threads(1).map_err(text)?;
        let session = builder.commit_from_file(path);
        Ok(Self(session.map_err(|error| format!("{}: {error}", path.display()))?))
    }

    /// Inputs that the graph does not take are ignored.
    pub fn run(&mut self, inputs: &[(&str, Input<'_>)]) -> Result<Vec<f32>, EngineError> {
        let fill = |wanted: &Outlet| -> Result<(String, DynValue), EngineError> {
            let name = wanted.name();
            let shape = wanted.dtype().tensor_shape().map_or(vec![], |shape| shape.to_vec());
            let value = match inputs.iter().find(|input| input.0 == name).map(|input| input.1) {
                Some(Input::Floats(it)) => Tensor::from_array((shape, it.to_vec()))?.into_dyn(),
                Some(Input::Indices(it)) => Tensor::from_array((shape, it.to_vec()))?.into_dyn(),
                None => return Err(format!("the graph has an unknown input `{name}`").into()),
            };
            Ok((name.into(), value))
        };
        let feed = self.0.inputs().iter().map(fill).collect::<Result<Vec<_>, _>>()?;
        let outputs = self.0.run(feed)?;
        let (_, output) = outputs.into_iter().next().ok_or("the graph has no output")?;
        Ok(output.try_extract_tensor::<f32>()?.1.to_vec())
    }
}
