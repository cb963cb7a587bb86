//! The options of every command that runs a network.

use clap::Args;
use origami_policy::{Bundle, Policy};
use origami_setup::EngineChoice;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::report::Failure;

#[derive(Args)]
pub struct ModelOptions {
    /// auto, cpu, cuda or tensorrt. One that is named is never replaced by another
    #[arg(long, default_value = "auto")]
    engine: EngineChoice,
    /// Picks the policy's noise and, on the simulator, the sheet's pose
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
    /// One of the tasks that the bundle was exported with [default: the first]
    #[arg(long, value_name = "TEXT")]
    pub prompt: Option<String>,
    /// Change a setting that needs no retraining, such as coherence.scale=2; `inspect` lists them
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

impl ModelOptions {
    pub fn open(&self, bundle: &Bundle) -> Result<Policy, Failure> {
        let note = |text: &str| eprintln!("{text}");
        let mut policy = origami_setup::open_policy(bundle, self.engine, self.seed, note)?;
        self.adjust(&mut policy)?;
        eprintln!("engine: {}", policy.engine_name());
        Ok(policy)
    }

    /// What a result depends on, beside the bundle.
    pub fn facts(&self) -> Value {
        json!({ "seed": self.seed, "prompt": self.prompt, "set": self.settings })
    }

    fn adjust(&self, policy: &mut Policy) -> Result<(), Failure> {
        if let Some(prompt) = &self.prompt {
            policy.set_prompt(prompt).map_err(Failure::refused)?;
        }
        let mut tuning = policy.spec().tuning.clone();
        self.settings
            .iter()
            .try_for_each(|setting| tuning.set(setting))
            .map_err(Failure::refused)?;
        policy.set_tuning(tuning).map_err(Failure::refused)
    }

    /// Opens a policy whose engine has reproduced the bundle's reference.
    pub fn open_tested(&self, bundle: &Bundle) -> Result<Policy, Failure> {
        let mut policy = self.open(bundle)?;
        let agreement = origami_setup::self_test(&mut policy, bundle)?;
        eprintln!("self-test: passed, within {:.1e} of the reference", agreement.error);
        Ok(policy)
    }
}

/// Unpacks the built-in policy, and fetches ONNX Runtime for it if that is missing.
pub fn built_in() -> Result<TempDir, Failure> {
    if let Some(path) = origami_setup::missing_runtime() {
        eprintln!("ONNX Runtime is missing; installing it from its wheel as {}", path.display());
        origami_setup::install_runtime(&path).map_err(Failure::failed)?;
    }
    tempfile::tempdir()
        .and_then(|folder| origami_demo::unpack(folder.path()).map(|()| folder))
        .map_err(|error| Failure::failed(format!("cannot unpack the built-in policy: {error}")))
}
