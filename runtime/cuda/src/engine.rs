use std::time::{Duration, Instant};

use origami_policy::{Bundle, Engine, EngineError, Inputs, Pass};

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
    cache: Cache,
    row_outputs: usize,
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

    pub(crate) fn load_on(mut device: Box<dyn Device>, bundle: &Bundle) -> Result<Self, Error> {
        let (spec, sizes) = (bundle.spec(), bundle.manifest().network);
        let shards = Shards::open(bundle)?;
        let tensors = shards.tensors()?;
        let loader = &mut Loader::new(&mut *device, &tensors);
        let cache = Cache::load(loader, spec, sizes)?;
        let prefix = Prefix::load(loader, spec, &cache)?;
        let vision = Vision::load(loader, spec, sizes, prefix.pictures, prefix.width)?;
        let expert = Expert::load(loader, spec, &cache, &prefix)?;
        Ok(Self {
            device,
            vision,
            prefix,
            expert,
            cache,
            row_outputs: spec.row_outputs(),
            encoded: false,
            prefilled: false,
        })
    }

    /// Shows where the time of the latest passes went. It spoils what they have left on the device.
    pub fn profile(&mut self, repeats: usize) -> Result<Vec<StepTime>, Error> {
        (self.encoded, self.prefilled) = (false, false);
        let passes = [
            ("vision", &self.vision.pass),
            ("prefix", self.prefix.latest_pass()),
            ("expert", self.expert.plain_pass()),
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

    fn prefill(&mut self, slot: usize, inputs: &Inputs) -> Result<(), EngineError> {
        self.encoded.then_some(()).ok_or(Error::Order("encoding the pictures"))?;
        self.prefix.run(&mut *self.device, slot, inputs)?;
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
        Error::check_length(
            "the output's length",
            output.len(),
            pass.rows.len() * self.row_outputs,
        )?;
        let mut rest = output;
        for rows in pass.rows.chunk_by(|a, b| a.slot == b.slot) {
            let (part, later) = rest.split_at_mut(rows.len() * self.row_outputs);
            self.expert.run(&mut *self.device, &self.cache, &Pass { rows, ..*pass }, x, part)?;
            rest = later;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<bool, EngineError> {
        Ok(self.expert.commit(&mut *self.device)?)
    }
}
