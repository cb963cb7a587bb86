//! Where ONNX Runtime runs a graph: on the CPU, or as a TensorRT engine.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use origami_policy::{Bundle, EngineError};
use ort::ep::{ExecutionProvider, TensorRT};
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use serde::Deserialize;

use crate::Runtime;

/// One of ONNX Runtime's execution providers.
#[derive(Clone, Debug)]
pub enum Provider {
    /// All of the machine's cores.
    Cpu,
    /// The first GPU. It needs a build of ONNX Runtime that has this provider.
    TensorRt {
        /// Where built engines are kept. It must be used for one bundle, GPU and set of libraries.
        cache: PathBuf,
    },
}

impl Provider {
    /// The CPU engine's name in manifests and on the command line.
    pub const CPU: &str = "cpu";
    /// The TensorRT engine's.
    pub const TENSORRT: &str = "tensorrt";

    /// The name of the engine that it makes.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Cpu => Self::CPU,
            Self::TensorRt { .. } => Self::TENSORRT,
        }
    }

    /// Where results that the next graph reads are left.
    pub(crate) fn memory(&self) -> ort::Result<MemoryInfo<'static>> {
        let device = match self {
            Self::Cpu => AllocationDevice::CPU,
            Self::TensorRt { .. } => AllocationDevice::CUDA,
        };
        MemoryInfo::new(device, 0, AllocatorType::Device, MemoryType::Default)
    }

    pub(crate) fn open(
        &self,
        runtime: &Runtime,
        bundle: &Bundle,
        graph: &str,
    ) -> Result<Session, EngineError> {
        // The prompt's length varies, and a memory plan for each length would pile up.
        let builder =
            Session::builder(&runtime.environment)?.with_memory_pattern(false).map_err(text)?;
        let (mut builder, file) = match self {
            // This halves the speed of int8 products, on any x86 processor.
            Self::Cpu if int8_saturates() => {
                (builder.with_precise_qmm().map_err(text)?, format!("{graph}.onnx"))
            }
            Self::Cpu => (builder, format!("{graph}.onnx")),
            Self::TensorRt { cache } => {
                let cache = cache.join(graph);
                (
                    on_tensorrt(builder, &Profile::read(bundle, graph)?, cache)?,
                    format!("{graph}.tensorrt.onnx"),
                )
            }
        };
        let path = bundle.file(&file)?;
        Ok(builder
            .commit_from_file(&path)
            .map_err(|error| format!("{}: {error}", path.display()))?)
    }
}

impl Runtime {
    /// Whether this build of the library has the TensorRT provider. The PyPI wheel does not.
    pub fn has_tensorrt(&self) -> bool {
        TensorRT::is_available().unwrap_or(false)
    }

    /// Identifies this build of the library.
    pub fn build(&self) -> &'static str {
        ort::info()
    }
}

/// Without VNNI, the fast kernels sum pairs of products in 16 bits.
fn int8_saturates() -> bool {
    #[cfg(target_arch = "x86_64")]
    return !(is_x86_feature_detected!("avx512vnni") || is_x86_feature_detected!("avxvnni"));
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// With no precision option set, the provider builds a strongly typed network, which follows the
/// graph's own types. Setting one would let TensorRT choose them.
fn on_tensorrt(
    builder: SessionBuilder,
    profile: &Profile,
    cache: PathBuf,
) -> Result<SessionBuilder, EngineError> {
    fs::create_dir_all(&cache).map_err(|error| format!("{}: {error}", cache.display()))?;
    let mut provider =
        TensorRT::default().with_engine_cache(true).with_engine_cache_path(cache.display());
    // With every varying shape given, the engine is built now, and never again in the middle of a run.
    if !profile.min.is_empty() {
        provider = provider
            .with_profile_min_shapes(option(&profile.min))
            .with_profile_opt_shapes(option(&profile.opt))
            .with_profile_max_shapes(option(&profile.max));
    }
    let builder = builder
        // The optimiser would fold weights into the model, which cannot pass 2 GB.
        .with_optimization_level(GraphOptimizationLevel::Disable)
        .map_err(text)?
        .with_disable_cpu_fallback()
        .map_err(text)?;
    Ok(builder.with_execution_providers([provider.build().error_on_failure()]).map_err(text)?)
}

type Shapes = BTreeMap<String, Vec<usize>>;

/// The range of each input whose shape varies.
#[derive(Deserialize)]
struct Profile {
    min: Shapes,
    opt: Shapes,
    max: Shapes,
}

impl Profile {
    fn read(bundle: &Bundle, graph: &str) -> Result<Self, EngineError> {
        let json = fs::read(bundle.file("tensorrt.json")?)?;
        let mut profiles: BTreeMap<String, Self> = serde_json::from_slice(&json)?;
        Ok(profiles.remove(graph).ok_or(format!("tensorrt.json has no shapes for `{graph}`"))?)
    }
}

/// The provider's syntax: `name:2x3,other:4`.
fn option(shapes: &Shapes) -> String {
    let shape = |(name, sizes): (&String, &Vec<usize>)| {
        format!("{name}:{}", sizes.iter().map(usize::to_string).collect::<Vec<_>>().join("x"))
    };
    shapes.iter().map(shape).collect::<Vec<_>>().join(",")
}

/// A builder's error holds the builder, which cannot cross threads.
pub(crate) fn text(error: ort::Error<SessionBuilder>) -> String {
    error.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_are_written_in_the_providers_syntax() {
        let shapes = [("key.0".into(), vec![1552, 256]), ("tokens".into(), vec![528])];
        assert_eq!(option(&shapes.into()), "key.0:1552x256,tokens:528");
    }
}
