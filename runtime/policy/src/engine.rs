use crate::Inputs;

/// Runs the network's heavy passes, and keeps what they share on its own device.
///
/// For each observation the calls are `encode`, `prefill`, then `expert` once for each flow step.
pub trait Engine: Send {
    /// Its name among the manifest's engines, such as `cpu`.
    fn name(&self) -> &'static str;

    /// The memory that it has allocated on a GPU, if it knows.
    fn device_bytes(&self) -> Option<u64> {
        None
    }

    /// Runs the vision tower on [`Inputs::pixels`] and keeps the picture tokens.
    fn encode(&mut self, pixels: &[f32]) -> Result<(), EngineError>;

    /// Runs the prefix over the picture tokens and the rest of `inputs`, and keeps its cache.
    fn prefill(&mut self, inputs: &Inputs) -> Result<(), EngineError>;

    /// Runs the action expert on the noisy chunk `x`, `[steps, action width]`, at one flow step.
    ///
    /// `output` is `[rows, action width + 1]`: each row's velocity, then its gate logit.
    fn expert(
        &mut self,
        rows: &[Row],
        flow_step: usize,
        x: &[f32],
        output: &mut [f32],
    ) -> Result<(), EngineError>;
}

/// One action token of an expert pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// The step of the chunk that it reads.
    pub step: usize,
    /// Its RoPE position.
    pub position: usize,
    /// It attends to the whole prefix, and to the rows that share this number.
    pub group: usize,
}

/// Why an engine could not finish a pass.
pub type EngineError = Box<dyn std::error::Error + Send + Sync>;
