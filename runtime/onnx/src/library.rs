//! Finds and loads ONNX Runtime's shared library.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ort::environment::{Environment, GlobalThreadPoolOptions};

/// The loaded library, and the threads that all of its sessions share.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) environment: Environment,
}

impl Runtime {
    /// The release that is tested, and that `origami demo` installs.
    pub const VERSION: &str = "1.32.0";
    /// The variable that names a library of the user's own.
    pub const PATH_VARIABLE: &str = "ORT_DYLIB_PATH";
    /// Where a package keeps the library, from the program's own folder.
    const PACKAGED: &str = "../lib/origami/libonnxruntime.so";

    /// The library that [`PATH_VARIABLE`](Self::PATH_VARIABLE) names, or else the package's, or
    /// else the user's cached one.
    pub fn locate() -> Result<PathBuf, LibraryError> {
        if let Some(path) = env::var_os(Self::PATH_VARIABLE).filter(|path| !path.is_empty()) {
            return Ok(path.into());
        }
        let packaged = env::current_exe().map(|program| program.with_file_name(Self::PACKAGED));
        if let Ok(path) = packaged.and_then(|path| path.canonicalize()) {
            return Ok(path);
        }
        let path = Self::cache_folder()?.join(format!("libonnxruntime.so.{}", Self::VERSION));
        if path.exists() { Ok(path) } else { Err(LibraryError::NotInstalled(path)) }
    }

    /// Where this user's downloaded library and built engines are kept.
    pub fn cache_folder() -> Result<PathBuf, LibraryError> {
        Ok(dirs::cache_dir().ok_or(LibraryError::NoCache)?.join("origami"))
    }

    /// Loads the library that [`locate`](Self::locate) finds.
    pub fn load() -> Result<Self, LibraryError> {
        Self::load_from(&Self::locate()?)
    }

    /// Loads this library. A process holds only one, so later calls return the first.
    pub fn load_from(path: &Path) -> Result<Self, LibraryError> {
        static LOADED: Mutex<Option<Runtime>> = Mutex::new(None);
        let mut loaded = LOADED.lock().expect("loading cannot panic");
        if let Some(runtime) = &*loaded {
            return Ok(runtime.clone());
        }
        let unusable = |cause: String| LibraryError::Unusable { path: path.into(), cause };
        let builder = ort::init_from(path).map_err(|error| unusable(error.to_string()))?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let environment = GlobalThreadPoolOptions::default()
            .with_intra_threads(threads)
            .and_then(|pool| pool.with_inter_threads(1))
            // A pool that spins between chunks would take a core from the control loop.
            .and_then(|pool| pool.with_spin_control(false))
            .and_then(|pool| builder.with_telemetry(false).with_global_thread_pool(pool).build())
            .map_err(|error| unusable(error.to_string()))?;
        Ok(loaded.insert(Self { environment }).clone())
    }
}

#[ctor::ctor(unsafe)]
fn disable_telemetry() {
    const SWITCH: &str = "ORT_DISABLE_TELEMETRY";
    if env::var_os(SWITCH).is_none_or(|value| value != "1") {
        // SAFETY: this runs before `main`, when no other thread can be reading the environment.
        // Python loads us later than that, so our package has set the variable already.
        unsafe { env::set_var(SWITCH, "1") };
    }
}

/// Why ONNX Runtime is not available.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum LibraryError {
    #[error(
        "ONNX Runtime is not at {}; run `origami demo` once to install it, or set {} to a \
         libonnxruntime.so of version {}",
        .0.display(), Runtime::PATH_VARIABLE, Runtime::VERSION
    )]
    NotInstalled(PathBuf),
    #[error("there is no home folder to keep ONNX Runtime in; set {}", Runtime::PATH_VARIABLE)]
    NoCache,
    #[error(
        "cannot use {} as ONNX Runtime: {cause}. Set {} to a libonnxruntime.so of version {}, or \
         unset it and run `origami demo` to install one",
        path.display(), Runtime::PATH_VARIABLE, Runtime::VERSION
    )]
    Unusable { path: PathBuf, cause: String },
}
