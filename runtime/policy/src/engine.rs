use crate::{CoherenceMode, Inputs};

/// Runs the network's heavy passes, and keeps what they share on its own device.
///
/// For each observation the calls are `encode`, `prefill` for each slot in use, then `expert` once
/// for each flow step.
pub trait Engine: Send {
    /// Its name among the manifest's engines, such as `cpu`.
    fn name(&self) -> &'static str;

    /// The memory that it has allocated on a GPU, if it knows.
    fn device_bytes(&self) -> Option<u64> {
        None
    }

    /// Runs the vision tower on [`Inputs::pixels`] and keeps the picture tokens.
    fn encode(&mut self, pixels: &[f32]) -> Result<(), EngineError>;

    /// Runs the prefix over the picture tokens and the rest of `inputs`, and keeps its cache in
    /// `slot`: 0, or 1 for advantage guidance's second prompt.
    fn prefill(&mut self, slot: usize, inputs: &Inputs) -> Result<(), EngineError>;

    /// Runs the action expert on the noisy chunk `x`, `[steps, action width]`.
    ///
    /// `output` has [`Spec::row_outputs`](crate::Spec::row_outputs) values for each row: its
    /// velocity, its gate logit, and the share of each expert of each mixture.
    fn expert(&mut self, pass: &Pass<'_>, x: &[f32], output: &mut [f32])
    -> Result<(), EngineError>;

    /// Makes what the last [writing](Row::writes_memory) rows learned the memory that later chunks
    /// read. If that is not finite, it keeps the old memory and returns false.
    ///
    /// It is called only for a network that has a memory, and only after such a pass.
    fn commit(&mut self) -> Result<bool, EngineError>;
}

/// One call of the expert, shared by all horizons and all kinds of guidance.
#[derive(Clone, Copy, Debug)]
pub struct Pass<'a> {
    /// The clean rows of slot 0 come first, then any incoherent ones, then any of slot 1.
    pub rows: &'a [Row],
    /// The layers in which an incoherent row attends to no other row, ascending.
    pub perturbed_layers: &'a [usize],
    /// Whether it still attends to the prefix there.
    pub mode: CoherenceMode,
    /// The chunk's index in its episode. Chunk 0 reads the network's initial memory, and any other
    /// the committed one.
    pub chunk: usize,
}

/// One action token of an expert pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Row {
    /// The step of the chunk that it reads.
    pub step: usize,
    /// Its RoPE position.
    pub position: usize,
    /// It attends to, and learns together with, the rows that share this number.
    pub group: usize,
    /// The prefix that it attends to.
    pub slot: usize,
    /// The flow step whose time it is conditioned on. One past the last is time 0, for a step that
    /// is given.
    pub time: usize,
    /// For an incoherent row, the clean row that it equals up to the first perturbed layer.
    pub twin: Option<usize>,
    /// Whether its group's update of the memory is kept for [`Engine::commit`].
    pub writes_memory: bool,
}

/// Why an engine could not finish a pass.
pub type EngineError = Box<dyn std::error::Error + Send + Sync>;
