//! The built-in policy: a small π0.5 that presses the simulator's creases.
//!
//! `scripts/train-demo` makes the bundle, and `origami eval` measures it.

use std::path::Path;
use std::{fs, io};

use include_dir::{Dir, include_dir};

static BUNDLE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/bundle");

/// Writes the bundle's files into `folder`, creating it if need be.
pub fn unpack(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    BUNDLE.extract(folder)
}

#[test]
fn the_unpacked_bundle_passes_its_own_hashes() {
    let folder = tempfile::tempdir().unwrap();
    let nested = folder.path().join("not/there/yet");
    unpack(&nested).unwrap();
    origami_policy::Bundle::open(&nested).unwrap();
}
