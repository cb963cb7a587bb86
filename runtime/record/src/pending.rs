use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file that appears whole or not at all. Making one proves early that it can be written.
pub struct PendingFile {
    partial: NamedTempFile,
    path: PathBuf,
}

impl PendingFile {
    /// Starts on a file that is to become `path`.
    pub fn create(path: &Path) -> io::Result<Self> {
        if path.exists() && !path.is_file() {
            return Err(io::Error::other("it is not an ordinary file"));
        }
        let partial = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
        Ok(Self { partial, path: path.into() })
    }

    /// Where to write.
    pub fn file(&self) -> &File {
        self.partial.as_file()
    }

    /// Writes `bytes` and commits.
    pub fn commit_with(self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.file().write_all(bytes.as_ref())?;
        self.commit()
    }

    /// Gives it its name, in place of any file that had it.
    pub fn commit(self) -> io::Result<()> {
        self.file().sync_all()?;
        self.partial.persist(&self.path)?;
        Ok(())
    }
}
