//! The trained policies of the comparison: their data, their common base and their budgets.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Map, json};

use crate::Result;
use crate::distil::{Distillation, Sampling, Survey};
use crate::seasons::{Kind, demonstrate};
use crate::trainer::{self, Training};

const RECIPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/recipes");
const ROUNDS: u32 = 3;

/// A folder in which everything is made once, when it is first needed.
pub struct Workshop {
    pub folder: PathBuf,
    /// Each policy's training steps after the base.
    pub steps: u32,
    /// Episodes in each season of data.
    pub episodes: u32,
}

/// How a policy comes about.
#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    /// This recipe, on the teacher's labels.
    Taught(&'static str),
    /// This recipe, on the teacher's labels at the look-alike bench.
    LookAlike(&'static str),
    /// Half the budget on the teacher's demonstrations.
    Student,
    /// The student, with the other half spent on its own rollouts.
    Distilled(Sampling),
    /// The successful episodes in data of mixed quality.
    Imitation,
    /// All of that data, with this method's advantage labels in the prompt.
    Conditioned(&'static str),
    /// Those of its frames that this method calls positive.
    Filtered(&'static str),
}

/// A contender that is ready.
pub struct Trained {
    pub bundle: PathBuf,
    /// Seconds of processor time after the base.
    pub seconds: f64,
    pub survey: Option<Survey>,
}

impl Contender {
    /// Of its run's folder.
    pub fn name(self) -> String {
        match self {
            Self::Taught(name) | Self::LookAlike(name) | Self::Conditioned(name) => name.into(),
            Self::Student => "student".into(),
            Self::Distilled(Sampling::Guided) => "guided".into(),
            Self::Distilled(Sampling::Uniform) => "uniform".into(),
            Self::Imitation => "imitation".into(),
            Self::Filtered(method) => format!("{method}-filtered"),
        }
    }
}

impl Workshop {
    /// Makes all that contenders share, after which they can be trained side by side.
    pub fn prepare(&self) -> Result<()> {
        self.look_alike()?;
        self.labels("recap")?;
        self.labels("steam")?;
        self.train(Contender::Student).map(drop)
    }

    pub fn train(&self, contender: Contender) -> Result<Trained> {
        let run = self.run(&contender.name());
        let training = match contender {
            Contender::Taught(name) => self.training(name, self.taught()?)?,
            Contender::LookAlike(name) => self.training(name, self.look_alike()?)?,
            Contender::Student => {
                Training { steps: self.steps / 2, ..self.training("p1", self.taught()?)? }
            }
            Contender::Distilled(sampling) => return self.distil(sampling, run),
            Contender::Imitation => self.training("p1", self.mixed()?)?,
            Contender::Conditioned(method) => self.labelled("advantage", method)?,
            Contender::Filtered(method) => self.labelled("filtered", method)?,
        };
        training.run(&run)?;
        Ok(Trained { bundle: run.join("bundle"), seconds: trainer::spent(&run)?, survey: None })
    }

    /// Like π0.5, it reads the joints as part of its prompt, and has no touch.
    fn base(&self) -> Result<PathBuf> {
        let (run, steps) = (self.run("base"), self.steps);
        let tokenizer = self.folder.join("tokenizer.json");
        if !run.join("bundle").exists() {
            fs::write(&tokenizer, word_tokenizer().to_string())?;
        }
        let settings = vec![
            format!("policy.tokenizer={}", tokenizer.display()),
            format!("training.longest_horizon_steps={steps}"),
        ];
        let (recipe, data) = (recipe("base"), self.taught()?);
        Training { recipe, data, base: None, steps, settings }.run(&run)?;
        Ok(run)
    }

    fn run(&self, name: &str) -> PathBuf {
        self.folder.join("runs").join(name)
    }

    fn training(&self, name: &str, data: PathBuf) -> Result<Training> {
        let base = Some(self.base()?);
        Ok(Training { recipe: recipe(name), data, base, steps: self.steps, settings: Vec::new() })
    }

    fn labelled(&self, name: &str, method: &str) -> Result<Training> {
        let settings = vec![format!("data.labels={}", self.labels(method)?.display())];
        Ok(Training { settings, ..self.training(name, self.mixed()?)? })
    }

    fn data(&self, name: &str, kind: Kind, seasons: Range<u64>) -> Result<PathBuf> {
        let root = self.folder.join("data").join(name);
        demonstrate(&root, kind, seasons, self.episodes.into())?;
        Ok(root)
    }

    fn taught(&self) -> Result<PathBuf> {
        self.data("taught", Kind::Taught, 0..9)
    }

    fn look_alike(&self) -> Result<PathBuf> {
        self.data("look-alike", Kind::LookAlike, 0..9)
    }

    fn mixed(&self) -> Result<PathBuf> {
        self.data("mixed/expert", Kind::Expert, 0..3)?;
        self.data("mixed/rollout", Kind::Rollout, 3..9)?;
        Ok(self.folder.join("data/mixed"))
    }

    fn labels(&self, method: &str) -> Result<PathBuf> {
        let labels = self.folder.join("labels").join(method);
        if !labels.join("labels.safetensors").exists() {
            let mut command = trainer::python("advantage");
            command.arg(method).arg(self.mixed()?).arg("--output").arg(&labels);
            command.args(["--expert", "expert/*", "--rollouts", "rollout/*"]);
            command.args(["--steps", &(self.steps / 3).to_string()]);
            trainer::charge(command, &labels)?;
        }
        Ok(labels)
    }

    fn distil(&self, sampling: Sampling, output: PathBuf) -> Result<Trained> {
        let distillation = Distillation {
            recipe: recipe("distil"),
            student: self.run(&Contender::Student.name()),
            output,
            sampling,
            environments: (self.episodes * 3 / 5).max(15) as u16,
            rounds: ROUNDS,
            episodes: self.episodes,
            steps: self.steps / 2 / ROUNDS,
        };
        let survey = Some(distillation.run()?);
        Ok(Trained { bundle: distillation.bundle(), seconds: distillation.spent()?, survey })
    }
}

fn recipe(name: &str) -> PathBuf {
    Path::new(RECIPES).join(name).with_extension("toml")
}

/// One token for each word of the prompts, and for each value of a state.
fn word_tokenizer() -> serde_json::Value {
    let words =
        "<bos> <unk> Task State Action Advantage positive negative press the creases : , ; -";
    let words = words.split(' ').map(String::from).chain((0..256).map(|value| value.to_string()));
    let vocabulary: Map<_, _> = words.zip(0..).map(|(word, id)| (word, json!(id))).collect();
    json!({
        "pre_tokenizer": { "type": "Whitespace" },
        "model": { "type": "WordLevel", "vocab": vocabulary, "unk_token": "<unk>" },
    })
}
