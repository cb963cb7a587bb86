//! A bundle: the folder that export writes and every engine loads.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Component, Path, PathBuf};
use std::{fmt, thread};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{InputError, Reference, Spec, SpecError};

const SPEC: &str = "policy.json";
const REFERENCE: &str = "reference.safetensors";

/// An exported policy whose files have all been checked against their hashes.
#[derive(Clone, Debug)]
pub struct Bundle {
    folder: PathBuf,
    manifest: Manifest,
    spec: Spec,
}

/// A bundle's table of contents.
#[derive(Clone, Debug, Deserialize)]
pub struct Manifest {
    /// The version of the bundle format.
    pub format: u32,
    /// The layout of the checkpoint that it was exported from.
    pub source: String,
    /// How the large matrices are stored.
    pub precision: Precision,
    /// Whether it was exported from random weights without being held to a tolerance.
    #[serde(default)]
    pub timing_only: bool,
    /// The network's sizes.
    pub network: NetworkSizes,
    /// The engines that can run it, by name.
    pub engines: BTreeMap<String, EngineSupport>,
    /// The SHA-256 of every other file, by name.
    pub files: BTreeMap<String, String>,
}

/// How the large matrices are stored. Everything else is always fp32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Precision {
    Fp32,
    Bf16,
    Fp8,
    Int8,
}

impl fmt::Display for Precision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What an engine needs to know beyond the shapes of the tensors.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[allow(missing_docs)]
pub struct NetworkSizes {
    pub parameters: u64,
    pub vision_layers: usize,
    pub vision_heads: usize,
    pub layers: usize,
    pub head_size: usize,
    pub gated: bool,
}

/// What is expected of one engine.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct EngineSupport {
    /// How far its self-test may lie from the reference, in normalised action units.
    pub tolerance: f64,
}

impl Bundle {
    /// The newest bundle format that this build reads.
    pub const FORMAT: u32 = 1;
    /// The one file that the manifest does not list.
    pub const MANIFEST: &str = "manifest.json";

    /// Reads the manifest and checks every file.
    pub fn open(folder: &Path) -> Result<Self, BundleError> {
        let manifest = read_manifest(&folder.join(Self::MANIFEST))?;
        Self::verify(folder, &manifest.files)?;
        let path = listed(folder, &manifest, SPEC)?;
        let spec =
            Spec::from_json(&read(&path)?).map_err(|cause| BundleError::Spec { path, cause })?;
        Ok(Self { folder: folder.into(), manifest, spec })
    }

    /// Checks the files of any folder against the SHA-256 that its manifest has for each.
    pub fn verify(folder: &Path, files: &BTreeMap<String, String>) -> Result<(), BundleError> {
        let outside =
            |name: &&String| !Path::new(name).components().eq([Component::Normal(name.as_ref())]);
        if let Some(name) = files.keys().find(outside) {
            return Err(BundleError::Outside(name.clone()));
        }
        thread::scope(|scope| {
            let check = |(name, hash): (&'_ String, &'_ String)| {
                let (path, hash) = (folder.join(name), hash.clone());
                scope.spawn(move || verify(path, &hash))
            };
            let checks: Vec<_> = files.iter().map(check).collect();
            checks.into_iter().try_for_each(|check| check.join().expect("hashing cannot panic"))
        })
    }

    /// Its table of contents.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// How its network must be served.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The path of one of its checked files.
    pub fn file(&self, name: &str) -> Result<PathBuf, BundleError> {
        listed(&self.folder, &self.manifest, name)
    }

    /// The observation, and the unquantised network's answer, that an engine must reproduce.
    pub fn reference(&self) -> Result<Reference, BundleError> {
        let path = self.file(REFERENCE)?;
        Reference::parse(&read(&path)?, &self.spec)
            .map_err(|cause| BundleError::Reference { path, cause })
    }

    /// What is expected of an engine, if the bundle can run on it.
    pub fn support(&self, engine: &str) -> Result<EngineSupport, BundleError> {
        self.manifest.engines.get(engine).copied().ok_or_else(|| BundleError::Engine {
            asked: engine.into(),
            supported: self.manifest.engines.keys().cloned().collect(),
        })
    }
}

fn read_manifest(path: &Path) -> Result<Manifest, BundleError> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    let json = read(path)?;
    let syntax = |cause| BundleError::Manifest { path: path.into(), cause };
    // The version comes first, since a later format may not parse as this one.
    let Versioned { format } = serde_json::from_slice(&json).map_err(syntax)?;
    if format != Bundle::FORMAT {
        return Err(BundleError::Format { path: path.into(), format });
    }
    serde_json::from_slice(&json).map_err(syntax)
}

fn listed(folder: &Path, manifest: &Manifest, name: &str) -> Result<PathBuf, BundleError> {
    match manifest.files.contains_key(name) {
        true => Ok(folder.join(name)),
        false => Err(BundleError::Unlisted(name.into())),
    }
}

fn read(path: &Path) -> Result<Vec<u8>, BundleError> {
    fs::read(path).map_err(|cause| BundleError::Read { path: path.into(), cause })
}

fn verify(path: PathBuf, expected: &str) -> Result<(), BundleError> {
    match sha256(&path) {
        Ok(actual) if actual == expected => Ok(()),
        Ok(_) => Err(BundleError::Corrupt(path)),
        Err(cause) => Err(BundleError::Read { path, cause }),
    }
}

fn sha256(path: &Path) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 18, File::open(path)?);
    let mut hasher = Sha256::new();
    while let block @ [_, ..] = reader.fill_buf()? {
        hasher.update(block);
        let length = block.len();
        reader.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}

/// Why a folder cannot be used as a bundle.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum BundleError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    Manifest { path: PathBuf, cause: serde_json::Error },
    #[error("{} is of format {format}; this version reads format {}", path.display(), Bundle::FORMAT)]
    Format { path: PathBuf, format: u32 },
    #[error("the manifest lists `{0}`, which is not a file of the bundle's own folder")]
    Outside(String),
    #[error("the manifest does not list `{0}`")]
    Unlisted(String),
    #[error("{} is corrupt: its SHA-256 is not the manifest's; copy or export it again", .0.display())]
    Corrupt(PathBuf),
    #[error("{}: {cause}", path.display())]
    Spec { path: PathBuf, cause: SpecError },
    #[error("{}: {cause}", path.display())]
    Reference { path: PathBuf, cause: InputError },
    #[error("the bundle cannot run on the `{asked}` engine, only on {supported:?}")]
    Engine { asked: String, supported: Vec<String> },
}
