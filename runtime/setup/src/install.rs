//! Installs the tested ONNX Runtime from its official wheel.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use origami_onnx::{LibraryError, Runtime};

/// The wheel and its hashes, which scripts/package reads too.
const REQUIREMENT: &str = include_str!("../onnxruntime.txt");

/// Where ONNX Runtime belongs, if it is not there and the user has named no other.
pub fn missing_runtime() -> Option<PathBuf> {
    match Runtime::locate() {
        Err(LibraryError::NotInstalled(path)) => Some(path),
        _ => None,
    }
}

/// Fetches the wheel and moves its library to `path`.
///
/// pip does the fetching, so the user's mirror, proxy and certificates apply.
pub fn install_runtime(path: &Path) -> Result<(), InstallError> {
    let failed = |cause| InstallError::Write { path: path.into(), cause };
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(failed)?;
    let scratch = tempfile::tempdir_in(folder).map_err(failed)?;
    let (requirement, wheel) = (scratch.path().join("wheel.txt"), scratch.path().join("wheel"));
    fs::write(&requirement, REQUIREMENT).map_err(failed)?;

    // Not `python3 -m pip`: an active environment made by uv has no pip, and hides those that do.
    let pip = Command::new("pip3")
        .args(["install", "--quiet", "--disable-pip-version-check", "--no-input"])
        .args(["--no-deps", "--no-compile", "--only-binary=:all:", "--python-version=3.12"])
        .arg(format!("--platform=manylinux_2_28_{ARCH}"))
        .args(["--requirement".as_ref(), requirement.as_os_str()])
        .args(["--target".as_ref(), wheel.as_os_str()])
        .current_dir(scratch.path())
        .stdin(Stdio::null())
        .output()
        .map_err(|error| InstallError::Pip(format!("pip3: {error}")))?;
    if !pip.status.success() {
        return Err(InstallError::Pip(String::from_utf8_lossy(&pip.stderr).trim().into()));
    }
    let library = wheel.join(format!("onnxruntime/capi/libonnxruntime.so.{}", Runtime::VERSION));
    fs::File::open(&library).and_then(|file| file.sync_all()).map_err(failed)?;
    fs::rename(library, path).map_err(failed)
}

/// Why ONNX Runtime could not be installed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum InstallError {
    #[error(
        "pip could not fetch ONNX Runtime {}: {_0}\nInstall pip, or set {} to a libonnxruntime.so",
        Runtime::VERSION,
        Runtime::PATH_VARIABLE
    )]
    Pip(String),
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
}
