//! Keeps compiled kernels and tuned choices from one run to the next.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// Files named by the hash of all that their content depends on. Losing one costs only time.
#[derive(Clone, Debug)]
pub(crate) struct DiskCache {
    folder: Option<PathBuf>,
}

impl DiskCache {
    pub fn of_user() -> Self {
        Self { folder: dirs::cache_dir().map(|cache| cache.join("origami/cuda")) }
    }

    /// Nothing where the entry is absent or damaged.
    pub fn read(&self, key: &str) -> Option<Vec<u8>> {
        let bytes = fs::read(self.path(key)?).ok()?;
        let (content, hash) = bytes.split_last_chunk::<32>()?;
        (Sha256::digest(content)[..] == hash[..]).then(|| content.into())
    }

    /// A robot's disk may be read-only, so a failure is not reported.
    pub fn write(&self, key: &str, content: &[u8]) {
        let (Some(folder), Some(path)) = (&self.folder, self.path(key)) else { return };
        let attempt = || -> io::Result<_> {
            fs::create_dir_all(folder)?;
            let mut file = NamedTempFile::new_in(folder)?;
            file.write_all(&[content, &Sha256::digest(content)].concat())?;
            Ok(file.persist(path)?)
        };
        let _ = attempt();
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(hex::encode(Sha256::digest(key))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache { folder: Some(folder.path().join("new")) };
        cache.write("kernel", b"machine code");
        assert_eq!(cache.read("kernel").unwrap(), b"machine code");
        assert_eq!(cache.read("another"), None);
        let path = cache.path("kernel").unwrap();
        fs::write(&path, &fs::read(&path).unwrap()[1..]).unwrap();
        assert_eq!(cache.read("kernel"), None);
    }
}
