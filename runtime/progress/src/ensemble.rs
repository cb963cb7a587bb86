//! The exported ensemble: its files, its self-test and its two graphs.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use origami_onnx::{Graph, Input, LibraryError, Runtime};
use origami_policy::{
    Bundle, BundleError, EngineError, FitError, Inputs, Observation, Preprocessor, Spec, Tensors,
};
use origami_robot::FINGERTIP_AXES;
use serde::Deserialize;

/// Predictors of how far apart an expert would take two observations to be.
pub struct Ensemble {
    manifest: Manifest,
    preprocessor: Preprocessor,
    encode: Graph,
    compare: Graph,
    inputs: Inputs,
}

#[derive(Deserialize)]
struct Manifest {
    /// The steps between two observations that score 1 at an expert's pace.
    max_offset: u16,
    /// Each member's score of the two stored observations, in PyTorch.
    reference: Vec<f32>,
    tolerance: f32,
    files: BTreeMap<String, String>,
}

impl Ensemble {
    /// The version of the folder's layout.
    pub const FORMAT: u64 = 1;

    /// Checks the folder's files, and that the graphs reproduce PyTorch's scores.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let manifest = read_manifest(&folder.join(Bundle::MANIFEST))?;
        Bundle::verify(folder, &manifest.files)?;
        let [spec, encode, compare, earlier, later] = [
            "inputs.json",
            "encode.onnx",
            "compare.onnx",
            "earlier.safetensors",
            "later.safetensors",
        ]
        .map(|name| match manifest.files.contains_key(name) {
            true => Ok(folder.join(name)),
            false => Err(BundleError::Unlisted(name.into())),
        });
        let path = spec?;
        let spec = Spec::from_json(&read(&path)?).map_err(at(&path))?;
        let stored = |path: PathBuf| {
            let mut tensors = Tensors::read(&read(&path)?[..]).map_err(at(&path))?;
            Observation::from_tensors(&mut tensors, &spec).map_err(at(&path))
        };
        let pair = [stored(earlier?)?, stored(later?)?];

        let runtime = Runtime::load()?;
        let mut ensemble = Self {
            encode: Graph::open(&runtime, &encode?).map_err(Error::Graph)?,
            compare: Graph::open(&runtime, &compare?).map_err(Error::Graph)?,
            manifest,
            preprocessor: Preprocessor::new(spec),
            inputs: Inputs::default(),
        };
        ensemble.self_test(&pair)?;
        Ok(ensemble)
    }

    /// The SHA-256 of each of its files.
    pub fn files(&self) -> &BTreeMap<String, String> {
        &self.manifest.files
    }

    pub(crate) fn spec(&self) -> &Spec {
        self.preprocessor.spec()
    }

    pub(crate) fn max_offset(&self) -> f64 {
        self.manifest.max_offset.into()
    }

    /// One that knows a single task takes it, since a policy may have been given other words.
    pub(crate) fn set_task(&mut self, task: &str) -> Result<(), Error> {
        let known: Vec<_> = self.spec().tokens.prompts.iter().map(|it| it.text.clone()).collect();
        if known.len() == 1 {
            return Ok(());
        }
        self.preprocessor.set_prompt(task).map_err(|_| Error::Task { asked: task.into(), known })
    }

    /// Each member's features of one observation.
    pub(crate) fn encode(&mut self, observation: &Observation) -> Result<Vec<f32>, EngineError> {
        self.preprocessor.prepare(observation, &mut self.inputs)?;
        let Inputs { pixels, tokens, joints, touch, .. } = &self.inputs;
        // Every other group is a change over a history, which one frame does not have.
        let touch = touch.chunks(FINGERTIP_AXES).step_by(2).flatten();
        let state: Vec<_> = joints.iter().chain(touch).copied().collect();
        let task: Vec<_> = tokens.iter().map(|&token| token.into()).collect();
        self.encode.run(&[
            ("pixels", Input::Floats(pixels)),
            ("state", Input::Floats(&state)),
            ("task", Input::Indices(&task)),
        ])
    }

    /// Each member's score of two observations, from their features.
    pub(crate) fn compare(
        &mut self,
        earlier: &[f32],
        later: &[f32],
    ) -> Result<Vec<f32>, EngineError> {
        let pair = [("earlier", Input::Floats(earlier)), ("later", Input::Floats(later))];
        match self.compare.run(&pair)? {
            scores if scores.is_empty() || scores.iter().any(|it| !it.is_finite()) => {
                Err(format!("it gave the scores {scores:?}").into())
            }
            scores => Ok(scores),
        }
    }

    fn self_test(&mut self, [earlier, later]: &[Observation; 2]) -> Result<(), Error> {
        let earlier = self.encode(earlier).map_err(Error::Graph)?;
        let later = self.encode(later).map_err(Error::Graph)?;
        let actual = self.compare(&earlier, &later).map_err(Error::Graph)?;
        let Manifest { reference, tolerance, .. } = &self.manifest;
        let is_near = |(actual, expected): (&f32, &f32)| (actual - expected).abs() <= *tolerance;
        match actual.len() == reference.len() && actual.iter().zip(reference).all(is_near) {
            true => Ok(()),
            false => Err(Error::SelfTest { actual, expected: reference.clone() }),
        }
    }
}

fn read_manifest(path: &Path) -> Result<Manifest, Error> {
    let json: serde_json::Value = serde_json::from_slice(&read(path)?).map_err(at(path))?;
    let fault = match json["monitor_format"].as_u64() {
        Some(Ensemble::FORMAT) => match Manifest::deserialize(json).map_err(at(path))? {
            Manifest { max_offset: 0, .. } => "`max_offset` is 0".into(),
            manifest => return Ok(manifest),
        },
        Some(other) => format!("it has format {other}; this version reads {}", Ensemble::FORMAT),
        None => "it is not a monitor's; `scripts/label steam` writes one in LABELS/monitor".into(),
    };
    Err(at::<String>(path)(fault))
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(path).map_err(at(path))
}

fn at<Cause: Display>(path: &Path) -> impl FnOnce(Cause) -> Error {
    move |cause| Error::File { path: path.into(), cause: cause.to_string() }
}

/// Why progress cannot be monitored.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error(transparent)]
    Files(#[from] BundleError),
    #[error("the monitor does not fit the robot: {0}")]
    Robot(#[from] FitError),
    #[error(
        "the monitor shares the policy's pictures, and the policy has no camera `{0}`; train it \
         with --cameras"
    )]
    Camera(String),
    #[error("the monitor reads pictures of {monitor} pixels, but the policy's have {policy}")]
    Pixels { monitor: usize, policy: usize },
    #[error("the monitor was trained at {monitor} Hz, but the policy at {policy} Hz")]
    Rate { monitor: f64, policy: f64 },
    #[error("the monitor does not know the task {asked:?}, only {known:?}")]
    Task { asked: String, known: Vec<String> },
    #[error(transparent)]
    Library(#[from] LibraryError),
    #[error("the monitor cannot run: {0}")]
    Graph(EngineError),
    #[error("the monitor fails its self-test: it scores {actual:?}, and PyTorch {expected:?}")]
    SelfTest { actual: Vec<f32>, expected: Vec<f32> },
    #[error("cannot start the monitor's thread: {0}")]
    Thread(#[from] std::io::Error),
}

impl Error {
    /// Whether the fault lies with what was given, and not with this machine.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Library(_) | Self::Graph(_) | Self::SelfTest { .. } | Self::Thread(_))
    }
}
