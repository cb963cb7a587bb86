use std::fmt::Display;
use std::path::{Path, PathBuf};

use origami_executor::SetupError;
use origami_policy::FitError;
use origami_setup::OpenError;

/// Why trials cannot be run, read or kept.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error(transparent)]
    Table(#[from] origami_table::Error),
    #[error(transparent)]
    Dataset(#[from] origami_dataset::Error),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Fit(#[from] FitError),
    #[error(transparent)]
    Setup(#[from] SetupError),
}

impl Error {
    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self::File { path: path.into(), cause: cause.to_string() }
    }
}

/// Turns any failure into one that names its file.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Display> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::file(path, cause))
    }
}
