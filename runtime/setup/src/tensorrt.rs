//! Opens the TensorRT engine, whose builds take minutes and so are cached.

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};

use origami_cuda::Gpu;
use origami_onnx::{OnnxEngine, Provider, Runtime};
use origami_policy::{Bundle, EngineError};

/// Newest first, as a JetPack or a package installs them.
const LIBRARIES: [&str; 2] = ["libnvinfer.so.11", "libnvinfer.so.10"];

pub fn open(bundle: &Bundle, on_progress: impl Fn(&str)) -> Result<OnnxEngine, EngineError> {
    let gpu = Gpu::name()?;
    let runtime = Runtime::load()?;
    if !runtime.has_tensorrt() {
        let variable = Runtime::PATH_VARIABLE;
        return Err(format!(
            "this ONNX Runtime has no TensorRT provider; set {variable} to a build that has"
        )
        .into());
    }
    // The provider would load a cached engine without noticing that its weights have changed.
    let mut key = DefaultHasher::new();
    (&bundle.manifest().files, gpu, version()?, runtime.build()).hash(&mut key);
    let cache = Runtime::cache_folder()?.join(format!("tensorrt/{:016x}", key.finish()));
    let verb = if cache.exists() { "loading" } else { "building, which can take minutes," };
    let on_graph = |graph: &str| on_progress(&format!("{verb} the {graph} engine"));
    OnnxEngine::load_on(Provider::TensorRt { cache }, &runtime, bundle, on_graph)
}

fn version() -> Result<c_int, EngineError> {
    // SAFETY: this is the library that the provider loads next, and the function has this C type.
    unsafe {
        let library = LIBRARIES.iter().find_map(|name| libloading::Library::new(*name).ok());
        let library =
            library.ok_or(format!("TensorRT is not installed: none of {LIBRARIES:?} loads"))?;
        Ok(library.get::<unsafe extern "C" fn() -> c_int>("getInferLibVersion")?())
    }
}
