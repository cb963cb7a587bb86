use std::io;
use std::path::PathBuf;

use origami_policy::BundleError;

/// Why the CUDA engine cannot start, or cannot finish a pass.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("there is no NVIDIA driver: libcuda.so cannot be loaded")]
    NoDriver,
    #[error("the NVIDIA driver has no usable GPU: {0}")]
    NoGpu(String),
    #[error(
        "{0} cannot be loaded; install CUDA 12.6 or later, or add its folder to LD_LIBRARY_PATH"
    )]
    NoLibrary(&'static str),
    #[error("the NVIDIA driver is for CUDA {0}, and 12.6 or later is needed")]
    OldDriver(String),
    #[error(
        "the {library} that was found is version {own}, and the driver is for CUDA {driver}; put one \
         of 12.6 or later, and of no later major release than the driver, first on LD_LIBRARY_PATH"
    )]
    LibraryRelease { library: &'static str, own: String, driver: String },
    #[error("{needs} needs a GPU of sm_{least} or later, and this one is sm_{architecture}")]
    OldGpu { needs: &'static str, least: usize, architecture: usize },
    #[error("NVRTC {version} cannot compile for this GPU, which is sm_{architecture}")]
    OldCompiler { version: String, architecture: usize },
    #[error("{variable} names `{name}`, which is not one of {known:?}")]
    UnknownTechnique { variable: &'static str, name: String, known: [&'static str; 2] },

    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("the bundle has no tensor `{0}`")]
    MissingTensor(String),
    #[error("tensor `{name}` is {actual}, where {expected} is needed")]
    Tensor { name: String, expected: String, actual: String },
    #[error("the network's {what} is {actual}, and this engine serves at most {most}")]
    TooLarge { what: &'static str, actual: usize, most: usize },

    #[error("the `{kernel}` kernel does not compile: {log}")]
    Compile { kernel: &'static str, log: String },
    #[error("cuBLASLt has no kernel for a product of {shape}: {cause}")]
    NoAlgorithm { shape: String, cause: String },
    #[error("{action} failed: {cause}")]
    Cuda { action: &'static str, cause: String },

    #[error("{0} must come first")]
    Order(&'static str),
    #[error("{what} is {actual}, but the bundle allows {allowed}")]
    Input { what: &'static str, actual: usize, allowed: String },
}

impl Error {
    pub(crate) fn check_length(what: &'static str, actual: usize, only: usize) -> Result<(), Self> {
        let refuse = || Self::Input { what, actual, allowed: format!("only {only}") };
        if actual == only { Ok(()) } else { Err(refuse()) }
    }

    /// Kernels index with what they are given, so nothing unchecked may reach them.
    pub(crate) fn check_below(what: &'static str, actual: usize, end: usize) -> Result<(), Self> {
        let refuse = || Self::Input { what, actual, allowed: format!("less than {end}") };
        if actual < end { Ok(()) } else { Err(refuse()) }
    }
}
