use std::time::{Duration, Instant};

use origami_policy::{Bundle, ChunkingMode, Engine, EngineError, Inputs, Pass, Spec};

use crate::device::Device;
use crate::network::{Cache, Expert, Prefix, Vision};
use crate::weights::{Loader, Shards};
use crate::{Error, Gpu};

/// Runs a bundle on a GPU. Each pass is one launch of a CUDA graph, and returns when it is done.
pub struct CudaEngine {
    device: Box<dyn Device>,
    vision: Vision,
    prefix: Prefix,
    expert: Expert,
    encoded: bool,
    prefilled: bool,
}

/// The time of one kind of step, when all of its kind in a pass are run back to back.
#[derive(Clone, Copy, Debug)]
pub struct StepTime {
    /// `vision`, `prefix`, or `expert` for one flow step.
    pub pass: &'static str,
    /// The step's part in the network.
    pub label: &'static str,
    /// How many the pass has.
    pub count: usize,
    /// Their time together.
    pub time: Duration,
}

impl CudaEngine {
    /// Its name in manifests and on the command line.
    pub const NAME: &str = "cuda";

    /// Uploads the weights and records every pass. The first time, it also compiles and tunes.
    pub fn load(gpu: Gpu, bundle: &Bundle) -> Result<Self, Error> {
        gpu.accepts(bundle)?;
        Self::load_on(Box::new(gpu), bundle)
    }

    /// Refuses what it would otherwise leave out, or fail on only once the robot is running.
    pub(crate) fn serves(spec: &Spec) -> Result<(), Error> {
        let tuning = &spec.tuning;
        let parts = [
            (spec.mixture.is_some(), "a mixture of experts"),
            (spec.memory.is_some(), "a memory"),
            (tuning.guides_coherence() || tuning.guides_advantage(), "guidance"),
            (tuning.chunking.mode == ChunkingMode::Trained, "given steps"),
        ];
        let missing = parts.into_iter().find(|(needed, _)| *needed);
        missing.map_or(Ok(()), |(_, part)| Err(Error::Unsupported(part)))
    }

    pub(crate) fn load_on(mut device: Box<dyn Device>, bundle: &Bundle) -> Result<Self, Error> {
        let (spec, sizes) = (bundle.spec(), bundle.manifest().network);
        let shards = Shards::open(bundle)?;
        let tensors = shards.tensors()?;
        let loader = &mut Loader::new(&mut *device, &tensors);
        let cache = Cache::load(loader, spec, sizes)?;
        let prefix = Prefix::load(loader, spec, &cache)?;
        let vision = Vision::load(loader, spec, sizes, prefix.pictures, prefix.width)?;
        let expert = Expert::load(loader, spec, &cache, &prefix)?;
        Ok(Self { device, vision, prefix, expert, encoded: false, prefilled: false })
    }

    /// Shows where the time of the latest passes went. It spoils what they have left on the device.
    pub fn profile(&mut self, repeats: usize) -> Result<Vec<StepTime>, Error> {
        (self.encoded, self.prefilled) = (false, false);
        let passes = [
            ("vision", &self.vision.pass),
            ("prefix", self.prefix.latest_pass()),
            ("expert", &self.expert.passes[0]),
        ];
        let mut times: Vec<StepTime> = Vec::new();
        for (pass, recorded) in passes {
            for label in recorded.steps.iter().map(|step| step.label) {
                if times.iter().any(|known| (known.pass, known.label) == (pass, label)) {
                    continue;
                }
                let mut alike = recorded.steps.clone();
                alike.retain(|step| step.label == label);
                let repeated: Vec<_> = (0..repeats).flat_map(|_| alike.clone()).collect();
                let graph = self.device.record(&repeated)?;
                let start = Instant::now();
                self.device.run(graph)?;
                let time = start.elapsed().div_f64(repeats.max(1) as f64);
                times.push(StepTime { pass, label, count: alike.len(), time });
            }
        }
        Ok(times)
    }
}

impl Engine for CudaEngine {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn device_bytes(&self) -> Option<u64> {
        Some(self.device.allocated_bytes())
    }

    fn encode(&mut self, pixels: &[f32]) -> Result<(), EngineError> {
        self.vision.run(&mut *self.device, pixels)?;
        self.encoded = true;
        Ok(())
    }

    fn prefill(&mut self, _slot: usize, inputs: &Inputs) -> Result<(), EngineError> {
        self.encoded.then_some(()).ok_or(Error::Order("encoding the pictures"))?;
        self.prefix.run(&mut *self.device, inputs)?;
        self.prefilled = true;
        Ok(())
    }

    fn expert(
        &mut self,
        pass: &Pass<'_>,
        x: &[f32],
        output: &mut [f32],
    ) -> Result<(), EngineError> {
        self.prefilled.then_some(()).ok_or(Error::Order("the prefix"))?;
        let flow_step = pass.rows.first().map_or(0, |row| row.time);
        if pass.rows.iter().any(|row| row.twin.is_some() || row.slot > 0 || row.time != flow_step) {
            return Err(Error::Unsupported("guidance or given steps").into());
        }
        Ok(self.expert.run(&mut *self.device, pass.rows, flow_step, x, output)?)
    }

    fn commit(&mut self) -> Result<bool, EngineError> {
        Err(Error::Unsupported("a memory").into())
    }
}
