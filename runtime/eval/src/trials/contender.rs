//! The policies of a campaign. Each trial gets a fresh policy, on an engine that stays loaded.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use origami_policy::{Bundle, Engine, EngineError, Inputs, Pass, Policy, Tuning};
use origami_setup::{OpenError, open_engine, self_test};
use serde_json::{Value, json};

/// One of the policies under comparison.
pub struct Contender {
    /// What the results call it.
    pub name: String,
    /// `None` for the simulator's scripted teacher.
    network: Option<Network>,
}

struct Network {
    bundle: Bundle,
    engine: &'static str,
    prompt: String,
    tuning: Tuning,
}

/// A [`Contender`] that is ready for one trial at a time.
pub struct Loaded<'a> {
    /// Who it is.
    pub contender: &'a Contender,
    engine: Option<Shared>,
}

impl Contender {
    /// The simulator's scripted teacher.
    pub fn teacher() -> Self {
        Self { name: "teacher".into(), network: None }
    }

    /// A bundle, with the engine, prompt and tuning of `model`, which was opened from it.
    pub fn new(name: String, bundle: Bundle, model: &Policy) -> Self {
        let (engine, prompt) = (model.engine_name(), model.prompt().into());
        let tuning = model.spec().tuning.clone();
        Self { name, network: Some(Network { bundle, engine, prompt, tuning }) }
    }

    /// Its bundle, unless it is the teacher.
    pub fn bundle(&self) -> Option<&Bundle> {
        self.network.as_ref().map(|network| &network.bundle)
    }

    /// What tells it from any other policy.
    pub fn facts(&self) -> Value {
        let engine = self.network.as_ref().map(|network| network.engine);
        let files = self.bundle().map(|bundle| &bundle.manifest().files);
        json!({ "name": self.name, "engine": engine, "sha256": files })
    }

    /// Loads its engine, and has that reproduce the bundle's reference.
    pub fn load(&self) -> Result<Loaded<'_>, OpenError> {
        let engine = self.network.as_ref().map(Network::share).transpose()?;
        Ok(Loaded { contender: self, engine })
    }
}

impl Network {
    fn share(&self) -> Result<Shared, OpenError> {
        let Self { bundle, engine: name, .. } = self;
        let choice = name.parse().expect("every engine can be chosen by its name");
        let engine = open_engine(bundle, choice, |_| {})?;
        let shared = Shared { name, engine: Arc::new(Mutex::new(engine)) };
        self_test(&mut Policy::new(bundle.spec().clone(), Box::new(shared.clone()), 0), bundle)?;
        Ok(shared)
    }
}

impl Loaded<'_> {
    /// A policy with no past, whose noise `seed` decides. `None` for the teacher.
    pub fn policy(&self, seed: u64) -> Option<Policy> {
        let Network { bundle, prompt, tuning, .. } = self.contender.network.as_ref()?;
        let mut policy = Policy::new(bundle.spec().clone(), Box::new(self.engine.clone()?), seed);
        policy.set_prompt(prompt).expect("a policy of this bundle had it");
        policy.set_tuning(tuning.clone()).expect("a policy of this bundle had it");
        Some(policy)
    }
}

/// An engine that outlives the policies that use it, one after another.
#[derive(Clone)]
struct Shared {
    name: &'static str,
    engine: Arc<Mutex<Box<dyn Engine>>>,
}

impl Shared {
    /// Each prediction fills the engine's buffers anew, so one that panicked leaves no trace.
    fn lock(&self) -> MutexGuard<'_, Box<dyn Engine>> {
        self.engine.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Engine for Shared {
    fn name(&self) -> &'static str {
        self.name
    }

    fn encode(&mut self, pixels: &[f32]) -> Result<(), EngineError> {
        self.lock().encode(pixels)
    }

    fn prefill(&mut self, slot: usize, inputs: &Inputs) -> Result<(), EngineError> {
        self.lock().prefill(slot, inputs)
    }

    fn expert(&mut self, pass: &Pass<'_>, x: &[f32], out: &mut [f32]) -> Result<(), EngineError> {
        self.lock().expert(pass, x, out)
    }

    fn commit(&mut self) -> Result<bool, EngineError> {
        self.lock().commit()
    }
}
