//! The action expert: all horizons in one pass, recorded once for each flow step.

use origami_policy::{Row, Spec};

use super::gemma::{self, Cache, Layer, Tokens};
use super::inbox::Inbox;
use super::stream::Stream;
use super::{Pass, Prefix};
use crate::Error;
use crate::axis::Axis;
use crate::device::{Device, Format, Pinned};
use crate::kernels::Affine;
use crate::weights::Loader;

const CHUNK: usize = 0;
const STEPS: usize = 1;
const POSITIONS: usize = 2;
const GROUPS: usize = 3;

pub(crate) struct Expert {
    /// They differ only in their rows of the modulation table.
    pub passes: Vec<Pass>,
    inbox: Inbox<4>,
    /// The last step writes straight to the host.
    output: Pinned,
    output_width: usize,
    rows: usize,
    chunk_steps: usize,
    positions: usize,
}

impl Expert {
    pub fn load(
        loader: &mut Loader<'_>,
        spec: &Spec,
        cache: &Cache,
        prefix: &Prefix,
    ) -> Result<Self, Error> {
        let (rows, chunk_steps, output_width) =
            (cache.action_rows, spec.chunk_steps(), spec.action_width + 1);
        let stack = gemma::stack(loader, cache, "expert", rows, true)?;
        let (width, norms) = (stack.width, 2 * cache.layers() + 1);
        let layers =
            (0..cache.layers()).map(|index| Layer::load(loader, stack, "expert", index, true));
        let layers = layers.collect::<Result<Vec<_>, _>>()?;
        let embed = loader.dense("expert.in", Axis::exact(spec.action_width), width)?;
        let head = loader.dense("expert.head", width, Axis::exact(output_width))?;
        let shape = [spec.flow_steps, norms, 3, width.size];
        let modulation =
            loader.padded(&loader.tensors.floats("expert.modulation", &shape)?, width)?;

        let device = &mut *loader.device;
        let inbox = Inbox::new(device, [chunk_steps * spec.action_width, rows, rows, rows])?;
        let embedded = device.allocate(chunk_steps * width.pitch * Format::F32.bytes())?;
        let output = device.pin(rows * output_width * Format::F32.bytes())?;
        let [chunk, steps, positions, groups] = inbox.addresses();
        let split = Some(cache.split(device, stack.heads.groups)?);
        let prefix_length = prefix.length();
        let tokens =
            Tokens { first_row: 0, own_keys: rows, prefix_length, positions, groups, split };

        let record = |flow_step: usize| {
            let affine = |norm: usize| {
                let first = (flow_step * norms + norm) * 3;
                let [scale, shift, gate] =
                    [0, 1, 2].map(|row| modulation.at((first + row) * width.pitch, Format::F32));
                Affine { scale, shift, gate }
            };
            let mut stream = Stream::new(device.chip(), stack, rows, embedded, steps);
            stream
                .steps
                .extend([inbox.delivery(), embed.step("embed", chunk, chunk_steps, embedded)]);
            for (index, layer) in layers.iter().enumerate() {
                layer.apply(&mut stream, cache, tokens, [affine(2 * index), affine(2 * index + 1)]);
            }
            let features = stream.features(affine(norms - 1));
            stream.steps.push(head.step("head", features, rows, output.address));
            Pass::record(device, stream.steps)
        };
        let passes = (0..spec.flow_steps).map(record).collect::<Result<_, _>>()?;
        Ok(Self {
            passes,
            inbox,
            output,
            output_width,
            rows,
            chunk_steps,
            positions: cache.positions,
        })
    }

    pub fn run(
        &self,
        device: &mut dyn Device,
        rows: &[Row],
        flow_step: usize,
        x: &[f32],
        output: &mut [f32],
    ) -> Result<(), Error> {
        Error::check_below("the flow step", flow_step, self.passes.len())?;
        Error::check_below("the number of rows", rows.len(), self.rows + 1)?;
        Error::check_length("the output's length", output.len(), rows.len() * self.output_width)?;
        for row in rows {
            Error::check_below("a row's step", row.step, self.chunk_steps)?;
            Error::check_below("a row's position", row.position, self.positions)?;
            Error::check_below("a row's group", row.group, u32::MAX as usize)?;
        }
        self.inbox.fill(device, CHUNK, "the chunk's length", x)?;
        // Rows that are not asked for form a group of their own.
        let spare = Row { group: u32::MAX as usize, ..Row::default() };
        let mut write = |array, field: fn(&Row) -> usize| {
            let values = rows.iter().chain(std::iter::repeat(&spare)).map(field);
            let places = self.inbox.array::<u32>(device, array).iter_mut();
            places.zip(values).for_each(|(place, value)| *place = value as u32);
        };
        write(STEPS, |row| row.step);
        write(POSITIONS, |row| row.position);
        write(GROUPS, |row| row.group);

        device.run(self.passes[flow_step].graph)?;
        output
            .copy_from_slice(&bytemuck::cast_slice(device.host_view(self.output))[..output.len()]);
        Ok(())
    }
}
