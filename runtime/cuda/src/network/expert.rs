//! The action expert: all horizons, and their incoherent twins, in one pass.

use std::collections::HashMap;

use origami_policy::{self as policy, CoherenceMode, Row, Spec};

use super::gemma::{self, Cache, Layer, Tokens};
use super::inbox::Inbox;
use super::memory::{Cues, Memories};
use super::stream::{Stack, Stream};
use super::{Pass, Prefix};
use crate::Error;
use crate::axis::Axis;
use crate::device::{Address, Device, Format, Pinned};
use crate::kernels::{Affine, Dense, Split, Times};
use crate::weights::Loader;

const CHUNK: usize = 0;
const STEPS: usize = 1;
const POSITIONS: usize = 2;
const GROUPS: usize = 3;
/// The groups in a perturbed layer. A negative one does not see the prefix.
const LONE_GROUPS: usize = 4;
const TWINS: usize = 5;
const TIMES: usize = 6;
const WRITES: usize = 7;
const TURNS: usize = 8;

/// The group of rows that were not asked for. Incoherent rows are given those above it.
const SPARE_GROUP: usize = 1 << 20;

pub(crate) struct Expert {
    /// For each flow step, unless rows have times of their own. They are recorded when first used.
    passes: HashMap<Shape, Vec<Pass>>,
    inbox: Inbox<9>,
    /// The last step writes straight to the host.
    output: Pinned,
    /// Of one block of rows.
    rows: usize,
    chunk_steps: usize,
    flow_steps: usize,
    has_row_times: bool,
    stack: Stack,
    layers: Vec<Layer>,
    memories: Option<Memories>,
    embed: Dense,
    embedded: Address,
    head: Dense,
    modulation: Address,
    split: Split,
    prefix_lengths: Address,
}

/// What a recorded pass is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Shape {
    slot: usize,
    /// Empty where there are no incoherent rows.
    perturbed: Vec<usize>,
    is_blind: bool,
}

impl Expert {
    pub fn load(
        loader: &mut Loader<'_>,
        spec: &Spec,
        cache: &Cache,
        prefix: &Prefix,
    ) -> Result<Self, Error> {
        let (most_rows, chunk_steps, output_width) =
            (cache.action_rows, spec.chunk_steps(), spec.row_outputs());
        let mixture = spec.mixture.as_ref();
        let stack = gemma::stack(loader, cache, "expert", most_rows, true, mixture)?;
        let (width, rows) = (stack.width, most_rows / 2);
        let output = loader.device.pin(most_rows * output_width * Format::F32.bytes())?;
        let mut shares = output.address.at(spec.action_width + 1, Format::F32);
        let mut layers = Vec::new();
        for index in 0..cache.layers() {
            layers.push(match mixture.filter(|mixture| mixture.layers.contains(&index)) {
                None => Layer::load(loader, stack, "expert", index, true)?,
                Some(mixture) => {
                    let own = shares;
                    shares = own.at(mixture.experts, Format::F32);
                    Layer::load_mixture(loader, stack, index, mixture.experts, (own, output_width))?
                }
            });
        }
        let has_row_times = spec.max_delay > 0;
        let shape =
            [spec.flow_steps + usize::from(has_row_times), 2 * cache.layers() + 1, 3, width.size];
        let turns = spec.memory.as_ref().map_or(0, |memory| width.size / memory.heads.max(1));
        let mut lengths = [most_rows; 9];
        (lengths[CHUNK], lengths[TURNS]) = (chunk_steps * spec.action_width, turns);
        let inbox = Inbox::new(loader.device, lengths)?;
        let [turns, groups, writes] = [TURNS, GROUPS, WRITES].map(|array| inbox.addresses()[array]);
        let load =
            |memory| Memories::load(loader, memory, stack, Cues { turns, groups, writes }, rows);
        let mut expert = Self {
            memories: spec.memory.as_ref().map(load).transpose()?,
            passes: HashMap::new(),
            inbox,
            output,
            rows,
            chunk_steps,
            flow_steps: spec.flow_steps,
            has_row_times,
            stack,
            layers,
            embed: loader.dense("expert.in", Axis::exact(spec.action_width), width)?,
            embedded: loader.device.allocate(chunk_steps * width.pitch * Format::F32.bytes())?,
            head: loader.dense(
                "expert.head",
                width,
                Axis { pitch: output_width, ..Axis::exact(spec.action_width + 1) },
            )?,
            modulation: loader
                .padded(&loader.tensors.floats("expert.modulation", &shape)?, width)?,
            split: cache.split(loader.device, stack.heads.groups)?,
            prefix_lengths: prefix.lengths(),
        };
        expert.record(loader.device, cache, &Shape::default())?;
        Ok(expert)
    }

    /// The first flow step, with no guidance.
    pub fn plain_pass(&self) -> &Pass {
        &self.passes[&Shape::default()][0]
    }

    /// Runs `rows`, which all attend to one prefix: a block of clean ones, then perhaps their twins.
    pub fn run(
        &mut self,
        device: &mut dyn Device,
        cache: &Cache,
        pass: &policy::Pass<'_>,
        x: &[f32],
        output: &mut [f32],
    ) -> Result<(), Error> {
        let rows = pass.rows;
        self.check(rows, cache)?;
        let perturbed =
            if rows.len() > self.rows { pass.perturbed_layers.to_vec() } else { Vec::new() };
        Error::check_below(
            "the number of rows",
            rows.len(),
            self.rows * (1 + perturbed.len().min(1)) + 1,
        )?;
        let is_blind = !perturbed.is_empty() && pass.mode == CoherenceMode::Identity;
        let shape = Shape { slot: rows[0].slot, perturbed, is_blind };
        if !self.passes.contains_key(&shape) {
            self.record(device, cache, &shape)?;
        }

        self.inbox.fill(device, CHUNK, "the chunk's length", x)?;
        if let Some(memories) = &mut self.memories {
            let turns = memories.prepare(device, pass.chunk)?;
            self.inbox.fill(device, TURNS, "the number of angles", &turns)?;
        }
        let spare = Row { group: SPARE_GROUP, ..Row::default() };
        let mut write = |array, field: &dyn Fn(usize, &Row) -> usize| {
            let values = rows.iter().chain(std::iter::repeat(&spare)).enumerate();
            let places = self.inbox.array::<u32>(device, array).iter_mut();
            places.zip(values).for_each(|(place, (index, row))| *place = field(index, row) as u32);
        };
        write(STEPS, &|_, row| row.step);
        write(POSITIONS, &|_, row| row.position);
        write(GROUPS, &|_, row| row.group);
        let lone = |index: usize| if is_blind { !index } else { SPARE_GROUP + 1 + index };
        write(LONE_GROUPS, &|index, row| row.twin.map_or(row.group, |_| lone(index)));
        write(TWINS, &|index, row| row.twin.unwrap_or(index % self.rows));
        write(TIMES, &|_, row| row.time);
        write(WRITES, &|_, row| row.writes_memory.into());

        device.run(self.passes[&shape][if self.has_row_times { 0 } else { rows[0].time }].graph)?;
        output
            .copy_from_slice(&bytemuck::cast_slice(device.host_view(self.output))[..output.len()]);
        match &self.memories {
            Some(memories) if rows.iter().any(|row| row.writes_memory) => memories.stage(device),
            _ => Ok(()),
        }
    }

    pub fn commit(&mut self, device: &mut dyn Device) -> Result<bool, Error> {
        self.memories.as_mut().map_or(Ok(true), |memories| memories.commit(device))
    }

    fn check(&self, rows: &[Row], cache: &Cache) -> Result<(), Error> {
        for row in rows {
            Error::check_below("a row's step", row.step, self.chunk_steps)?;
            Error::check_below("a row's position", row.position, cache.positions)?;
            Error::check_below("a row's group", row.group, SPARE_GROUP)?;
            Error::check_below("a row's slot", row.slot, cache.slots())?;
            Error::check_below("a row's twin", row.twin.unwrap_or(0), self.rows)?;
            Error::check_below(
                "the flow step",
                row.time,
                self.flow_steps + usize::from(self.has_row_times),
            )?;
            if !self.has_row_times {
                Error::check_length("a row's flow step", row.time, rows[0].time)?;
            }
        }
        Ok(())
    }

    fn record(
        &mut self,
        device: &mut dyn Device,
        cache: &Cache,
        shape: &Shape,
    ) -> Result<(), Error> {
        let last = shape.perturbed.iter().max().copied();
        Error::check_below("a perturbed layer", last.unwrap_or(0), self.layers.len())?;
        let count = if self.has_row_times { 1 } else { self.flow_steps };
        let passes = (0..count).map(|flow_step| {
            let steps = self.stream(device, cache, shape, flow_step).steps;
            Pass::record(device, steps)
        });
        let passes = passes.collect::<Result<_, _>>()?;
        self.passes.insert(shape.clone(), passes);
        Ok(())
    }

    fn stream(
        &self,
        device: &dyn Device,
        cache: &Cache,
        shape: &Shape,
        flow_step: usize,
    ) -> Stream {
        let [chunk, steps, positions, groups, lone_groups, twins, times, ..] =
            self.inbox.addresses();
        let (norms, pitch) = (2 * self.layers.len() + 1, self.stack.width.pitch);
        let affine = |norm: usize| {
            let first = (flow_step * norms + norm) * 3;
            let [scale, shift, gate] =
                [0, 1, 2].map(|row| self.modulation.at((first + row) * pitch, Format::F32));
            let times =
                self.has_row_times.then_some(Times { rows: times, pitch: norms * 3 * pitch });
            Affine { scale, shift, gate, times }
        };
        let mut stream = Stream::new(device.chip(), self.stack, self.rows, self.embedded, steps);
        stream.steps.extend([
            self.inbox.delivery(),
            self.embed.step("embed", chunk, self.chunk_steps, self.embedded),
        ]);
        for (index, layer) in self.layers.iter().enumerate() {
            if shape.perturbed.iter().min() == Some(&index) {
                stream.fork(2 * self.rows, twins);
            }
            let is_perturbed = shape.perturbed.contains(&index);
            let tokens = Tokens {
                slot: shape.slot,
                // Their keys end where the prefix's begin.
                first_row: cache.action_rows - stream.rows,
                own_keys: stream.rows,
                prefix_length: self.prefix_lengths.at(shape.slot, Format::F32),
                positions,
                groups: if is_perturbed { lone_groups } else { groups },
                has_blind_groups: is_perturbed && shape.is_blind,
                split: Some(self.split),
            };
            layer.attend(&mut stream, cache, tokens, affine(2 * index));
            if let Some(memory) = self.memories.as_ref().and_then(|memories| memories.layer(index))
            {
                memory.apply(&mut stream);
            }
            layer.feed_forward(&mut stream, affine(2 * index + 1));
        }
        let features = stream.features(affine(norms - 1));
        stream.steps.push(self.head.step("head", features, stream.rows, self.output.address));
        stream
    }
}
