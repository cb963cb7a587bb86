use std::str::FromStr;

use origami_cuda::{CudaEngine, Gpu};
use origami_onnx::{LibraryError, OnnxEngine, Provider, Runtime};
use origami_policy::{Agreement, Bundle, BundleError, Engine, EngineError, Policy, Precision};

use crate::tensorrt;

/// The engine that the user asked for. One that is named is never replaced by another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineChoice {
    /// The fastest that both the bundle and this machine support.
    #[default]
    Auto,
    /// ONNX Runtime on the CPU.
    Cpu,
    /// Our own kernels on an NVIDIA GPU.
    Cuda,
    /// TensorRT, through ONNX Runtime.
    TensorRt,
}

impl EngineChoice {
    /// Each choice under its name on the command line and in manifests.
    pub const NAMED: [(&str, Self); 4] = [
        ("auto", Self::Auto),
        (Provider::CPU, Self::Cpu),
        (CudaEngine::NAME, Self::Cuda),
        (Provider::TENSORRT, Self::TensorRt),
    ];
}

impl FromStr for EngineChoice {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        known.map(|&(_, choice)| choice).ok_or_else(|| {
            format!("the engines are {}", Self::NAMED.map(|(name, _)| name).join(", "))
        })
    }
}

/// A policy on the engine of [`open_engine`]. `seed` decides its noise.
pub fn open_policy(
    bundle: &Bundle,
    choice: EngineChoice,
    seed: u64,
    note: impl Fn(&str),
) -> Result<Policy, OpenError> {
    Ok(Policy::new(bundle.spec().clone(), open_engine(bundle, choice, note)?, seed))
}

/// Loads a bundle's network on an engine.
///
/// `note` is told what the user should know meanwhile, such as why the GPU is not used.
pub fn open_engine(
    bundle: &Bundle,
    choice: EngineChoice,
    note: impl Fn(&str),
) -> Result<Box<dyn Engine>, OpenError> {
    match choice {
        EngineChoice::Auto => open_fastest(bundle, &note),
        EngineChoice::Cpu => open_cpu(bundle),
        EngineChoice::Cuda => open_cuda(usable_gpu(bundle)?, bundle),
        EngineChoice::TensorRt => open_tensorrt(bundle, &note),
    }
}

fn open_fastest(bundle: &Bundle, note: &dyn Fn(&str)) -> Result<Box<dyn Engine>, OpenError> {
    // Our own kernels have no int8.
    let on_gpu = match bundle.manifest().precision {
        Precision::Int8 => open_tensorrt(bundle, note),
        _ => match usable_gpu(bundle) {
            Ok(gpu) => return open_cuda(gpu, bundle),
            Err(reason) => Err(reason),
        },
    };
    on_gpu.or_else(|reason| {
        note(&format!("not using the GPU: {reason}"));
        open_cpu(bundle)
    })
}

fn open_tensorrt(bundle: &Bundle, note: &dyn Fn(&str)) -> Result<Box<dyn Engine>, OpenError> {
    bundle.support(Provider::TENSORRT)?;
    let loaded = tensorrt::open(bundle, note);
    Ok(Box::new(loaded.map_err(|cause| OpenError::Load { engine: Provider::TENSORRT, cause })?))
}

fn open_cpu(bundle: &Bundle) -> Result<Box<dyn Engine>, OpenError> {
    bundle.support(Provider::CPU)?;
    let loaded = OnnxEngine::load(&Runtime::load()?, bundle);
    Ok(Box::new(loaded.map_err(|cause| OpenError::Load { engine: Provider::CPU, cause })?))
}

fn open_cuda(gpu: Gpu, bundle: &Bundle) -> Result<Box<dyn Engine>, OpenError> {
    Ok(Box::new(CudaEngine::load(gpu, bundle)?))
}

fn usable_gpu(bundle: &Bundle) -> Result<Gpu, OpenError> {
    bundle.support(CudaEngine::NAME)?;
    let gpu = Gpu::open()?;
    gpu.accepts(bundle)?;
    Ok(gpu)
}

/// Has the policy's engine reproduce the bundle's reference. This also warms the engine up.
pub fn self_test(policy: &mut Policy, bundle: &Bundle) -> Result<Agreement, OpenError> {
    let tolerance = bundle.support(policy.engine_name())?.tolerance;
    let reference = bundle.reference()?;
    let agreement = policy.check(&reference, tolerance)?;
    policy.warm_up(&reference)?;
    Ok(agreement)
}

/// Why a policy is not ready.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum OpenError {
    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error(transparent)]
    Library(#[from] LibraryError),
    #[error("the cuda engine cannot start: {0}")]
    Cuda(#[from] origami_cuda::Error),
    #[error("the {engine} engine cannot start: {cause}")]
    Load { engine: &'static str, cause: EngineError },
    #[error("the self-test failed: {0}")]
    SelfTest(#[from] origami_policy::Error),
}
