//! The expert's memories: their weights, and the states that an episode moves between.

use origami_policy::MemorySpec;

use super::Pass;
use super::stream::{Linear, Stack, Stream};
use crate::Error;
use crate::axis::Axis;
use crate::device::{Address, Device, Format, Pinned};
use crate::kernels::{self, Affine, Ending, FastWeights};
use crate::step::{Matrix, Output};
use crate::weights::Loader;

pub(super) struct Memories {
    layers: Vec<Layer>,
    frequencies: Vec<f32>,
    /// Graphs have fixed addresses, so a pass's state is first copied to where they read it.
    fetch_initial: Pass,
    fetch_committed: Pass,
    /// Which of the two was fetched last, unless it has changed since.
    fetched_initial: Option<bool>,
    stage: Pass,
    commit: Pass,
    spoiled: Pinned,
}

/// The arrays of the expert's inputs that a memory reads.
#[derive(Clone, Copy)]
pub(super) struct Cues {
    pub turns: Address,
    pub groups: Address,
    pub writes: Address,
}

pub(super) struct Layer {
    index: usize,
    projection: Matrix,
    fast: FastWeights,
    read: Address,
    post_norm: Affine,
    out: Linear,
}

impl Memories {
    /// Only the first `writing_rows` of a pass can write.
    pub fn load(
        loader: &mut Loader<'_>,
        spec: &MemorySpec,
        stack: Stack,
        cues: Cues,
        writing_rows: usize,
    ) -> Result<Self, Error> {
        let (heads, size) = (spec.heads, stack.width.size / spec.heads.max(1));
        let (actual, most) = (FastWeights::shared_bytes(size), loader.device.chip().shared_bytes);
        if actual > most {
            return Err(Error::TooLarge { what: "memory's shared bytes for a head", actual, most });
        }
        let mut initial = Vec::new();
        for index in &spec.layers {
            let start = |n, shape: [usize; 3]| {
                loader.tensors.floats(&format!("expert.{index}.memory.start{n}"), &shape)
            };
            let (first, second) =
                (start(1, [heads, size + 1, 4 * size])?, start(2, [heads, 4 * size + 1, size])?);
            let by_head =
                first.chunks(first.len() / heads).zip(second.chunks(second.len() / heads));
            initial.extend(by_head.flat_map(|(first, second)| [first, second].concat()));
        }
        initial.resize(initial.len().next_multiple_of(4), 0.0);
        let bytes = size_of_val(&initial[..]);
        let mut copy = || loader.device.upload(bytemuck::cast_slice(&initial));
        let [initial, working, staged, committed] = [copy()?, copy()?, copy()?, copy()?];
        let spoiled = loader.device.pin(16)?;

        let (mut layers, mut staging) = (Vec::new(), Vec::new());
        for (place, &index) in spec.layers.iter().enumerate() {
            let within =
                |all: Address| all.at(place * heads * FastWeights::head_values(size), Format::F32);
            let layer = Layer::load(loader, index, heads, stack, cues, within(working))?;
            staging.push(layer.fast.stage(
                writing_rows,
                cues.writes,
                within(staged),
                spoiled.address,
            ));
            layers.push(layer);
        }
        let device = &mut *loader.device;
        let mut copying = |from, to| Pass::record(device, vec![kernels::copy(from, to, bytes)]);
        Ok(Self {
            layers,
            frequencies: loader.tensors.floats("expert.memory.frequencies", &[size / 2])?,
            fetch_initial: copying(initial, working)?,
            fetch_committed: copying(committed, working)?,
            fetched_initial: None,
            commit: copying(staged, committed)?,
            stage: Pass::record(device, staging)?,
            spoiled,
        })
    }

    pub fn layer(&self, index: usize) -> Option<&Layer> {
        self.layers.iter().find(|layer| layer.index == index)
    }

    /// Puts the state that this chunk reads in place, and gives the values of [`Cues::turns`].
    pub fn prepare(&mut self, device: &mut dyn Device, chunk: usize) -> Result<Vec<f32>, Error> {
        let is_initial = chunk == 0;
        if self.fetched_initial.replace(is_initial) != Some(is_initial) {
            device
                .run(if is_initial { &self.fetch_initial } else { &self.fetch_committed }.graph)?;
        }
        let angles = self.frequencies.iter().map(|frequency| chunk as f32 * frequency);
        Ok(angles.flat_map(|angle| [angle.cos(), angle.sin()]).collect())
    }

    /// Keeps what the writing rows of the pass that has just run have learned.
    pub fn stage(&self, device: &mut dyn Device) -> Result<(), Error> {
        device.host_view(self.spoiled).fill(0);
        device.run(self.stage.graph)
    }

    pub fn commit(&mut self, device: &mut dyn Device) -> Result<bool, Error> {
        if device.host_view(self.spoiled).iter().any(|&byte| byte != 0) {
            return Ok(false);
        }
        self.fetched_initial = None;
        device.run(self.commit.graph).map(|()| true)
    }
}

impl Layer {
    fn load(
        loader: &mut Loader<'_>,
        index: usize,
        heads: usize,
        stack: Stack,
        cues: Cues,
        state: Address,
    ) -> Result<Self, Error> {
        let name = |part: &str| format!("expert.{index}.memory.{part}");
        let (width, size) = (stack.width, stack.width.size / heads);
        let (mut parts, mut bias) = (Vec::new(), Vec::new());
        for (part, outputs) in
            [("q", width.size), ("k", width.size), ("v", width.size), ("rate", heads)]
        {
            parts.push((name(part), Axis::exact(outputs).places(bias.len())));
            bias.extend(loader.tensors.floats(&name(&format!("{part}.bias")), &[outputs])?);
        }
        let projection = loader.merged(&parts, bias.len(), width)?;
        let mut rows_of =
            |values| loader.device.allocate(stack.most_rows * values * Format::F32.bytes());
        let [projected, notes, read] = [
            rows_of(projection.outputs)?,
            rows_of(FastWeights::note_values(heads, size))?,
            rows_of(width.pitch)?,
        ];
        let mut per_head =
            |part| loader.padded(&loader.tensors.floats(&name(part), &[heads, 1, size])?, width);
        let fast = FastWeights {
            heads,
            size,
            projected,
            projected_pitch: projection.outputs,
            turns: cues.turns,
            groups: cues.groups,
            state,
            gain: per_head("norm.weight")?,
            shift: per_head("norm.bias")?,
            bias: loader.device.upload(bytemuck::cast_slice(&bias))?,
            notes,
        };
        let mut vector = |part| loader.vector(&name(part), width);
        let (scale, shift, gate) =
            (vector("post_norm.weight")?, vector("post_norm.bias")?, vector("gate")?);
        let post_norm = Affine { scale, shift, gate, ..Affine::default() };
        let out = Linear {
            bias: vector("out.bias")?,
            weight: loader.matrix(&name("out"), width, width)?,
        };
        Ok(Self { index, projection, fast, read, post_norm, out })
    }

    pub fn apply(&self, stream: &mut Stream) {
        let projected = Output::unscaled(self.fast.projected, Format::F32);
        stream.project("memory", Affine::default(), self.projection, Ending::Keep, projected);
        stream.steps.extend(self.fast.read(stream.rows, self.read, stream.stack.width.pitch));
        stream.add_normalised(self.read, self.post_norm, self.out);
    }
}
