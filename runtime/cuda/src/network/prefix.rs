//! The prefix, recorded for several lengths so that a short prompt does not pay for a long one.

use std::iter::{once, repeat_n};

use origami_policy::{Inputs, Spec};

use super::gemma::{self, Cache, Layer, Tokens};
use super::inbox::Inbox;
use super::stream::Stream;
use super::{Pass, senses};
use crate::Error;
use crate::axis::Axis;
use crate::device::{Address, Device, Format};
use crate::kernels::Affine;
use crate::weights::Loader;

const LENGTHS: usize = 0;
const TABLE_ROWS: usize = 1;
const JOINTS: usize = 2;
const TOUCH: usize = 3;

/// Every token starts as a row of one table: the embedding, the projector's bias, then the senses.
pub(crate) struct Prefix {
    /// Added to the first tokens. It has a row for every token, and the others stay zero.
    pub pictures: Address,
    pub width: Axis,
    /// Each with the rows that it computes, ascending, and a pass for each slot of the cache.
    buckets: Vec<(usize, Vec<Pass>)>,
    latest_bucket: usize,
    inbox: Inbox<4>,
    vocabulary: usize,
    picture_tokens: usize,
    sense_tokens: usize,
    longest_prompt: usize,
}

impl Prefix {
    pub fn load(loader: &mut Loader<'_>, spec: &Spec, cache: &Cache) -> Result<Self, Error> {
        let (most_rows, depth) = (cache.prefix_rows, cache.layers());
        let stack = gemma::stack(loader, cache, "prefix", most_rows, depth > 1, None)?;
        let (width, vocabulary) = (stack.width, spec.tokens.vocabulary.len());
        let picture_tokens = spec.pictures() * spec.image_tokens;
        let sense_tokens = spec.prefix_tokens(0) - picture_tokens;
        let [joints, touch] = senses::lengths(spec);
        let mut prefix = Self {
            pictures: loader.device.allocate(most_rows * width.pitch * Format::Bf16.bytes())?,
            width,
            buckets: Vec::new(),
            latest_bucket: 0,
            inbox: Inbox::new(loader.device, [cache.slots(), most_rows, joints, touch])?,
            vocabulary,
            picture_tokens,
            sense_tokens,
            longest_prompt: spec.tokens.limit,
        };
        let [lengths, table_rows, joints, touch] = prefix.inbox.addresses();

        let table = token_table(loader, vocabulary, sense_tokens, width)?;
        let sense_rows = table.at((vocabulary + 1) * width.pitch, Format::F32);
        let senses = senses::load(loader, spec, [joints, touch], sense_rows, width)?;

        let mut layers = Vec::new();
        for index in 0..depth {
            let attends = index + 1 < depth;
            let mut norms = [Affine::default(); 2];
            for (number, norm) in (1..).zip(&mut norms[..1 + usize::from(attends)]) {
                norm.scale =
                    loader.vector(&format!("prefix.{index}.norm{number}.weight"), width)?;
            }
            layers.push((Layer::load(loader, stack, "prefix", index, attends)?, norms));
        }

        for rows in bucket_rows(spec.prefix_tokens(0), most_rows) {
            // With no keys, products would be tuned on zeros, which run faster than real data.
            prefix.inbox.array(loader.device, LENGTHS).fill(rows as u32);
            let record = |slot| {
                let prefix_length = lengths.at(slot, Format::F32);
                let tokens = Tokens {
                    slot,
                    first_row: cache.action_rows,
                    prefix_length,
                    ..Tokens::default()
                };
                let mut stream = Stream::new(loader.device.chip(), stack, rows, table, table_rows);
                stream.steps.extend(once(prefix.inbox.delivery()).chain(senses.iter().cloned()));
                stream.add(prefix.pictures);
                for (layer, [first, second]) in &layers {
                    layer.attend(&mut stream, cache, tokens, *first);
                    layer.feed_forward(&mut stream, *second);
                }
                Pass::record(loader.device, stream.steps)
            };
            let passes = (0..cache.slots()).map(record).collect::<Result<_, _>>()?;
            prefix.buckets.push((rows, passes));
        }
        Ok(prefix)
    }

    /// Where the device keeps the number of tokens that each slot of the cache holds.
    pub(super) fn lengths(&self) -> Address {
        self.inbox.addresses()[LENGTHS]
    }

    pub fn latest_pass(&self) -> &Pass {
        &self.buckets[self.latest_bucket].1[0]
    }

    pub fn run(
        &mut self,
        device: &mut dyn Device,
        slot: usize,
        inputs: &Inputs,
    ) -> Result<(), Error> {
        Error::check_below("the slot", slot, self.buckets[0].1.len())?;
        let prompt = &inputs.token_rows;
        Error::check_below("the prompt's length", prompt.len(), self.longest_prompt + 1)?;
        let highest = prompt.iter().max().map_or(0, |&row| row as usize);
        Error::check_below("a token's row", highest, self.vocabulary)?;
        self.inbox.fill(device, JOINTS, "the number of joint values", &inputs.joints)?;
        self.inbox.fill(device, TOUCH, "the number of touch values", &inputs.touch)?;

        // Rows past the length keep an earlier prompt's tokens. No query sees their keys.
        let bias_row = self.vocabulary as u32;
        let senses = (bias_row + 1..).take(self.sense_tokens);
        let rows =
            repeat_n(bias_row, self.picture_tokens).chain(prompt.iter().copied()).chain(senses);
        let places = self.inbox.array(device, TABLE_ROWS).iter_mut();
        places.zip(rows).for_each(|(place, row)| *place = row);
        let length = self.picture_tokens + prompt.len() + self.sense_tokens;
        self.inbox.array(device, LENGTHS)[slot] = length as u32;

        self.latest_bucket = self.buckets.partition_point(|(rows, _)| *rows < length);
        device.run(self.buckets[self.latest_bucket].1[slot].graph)
    }
}

/// The embedding, the projector's bias, and room for the senses, as fp32 rows.
fn token_table(
    loader: &mut Loader<'_>,
    vocabulary: usize,
    sense_tokens: usize,
    width: Axis,
) -> Result<Address, Error> {
    let (actual, most) = ((vocabulary + 1 + sense_tokens) * width.pitch, i32::MAX as usize);
    if actual > most {
        return Err(Error::TooLarge { what: "embedding's size", actual, most });
    }
    let table = loader.device.allocate(actual * Format::F32.bytes())?;
    loader.write_rows(table, "prefix.embedding", &[vocabulary, width.size], width)?;
    let bias = table.at(vocabulary * width.pitch, Format::F32);
    loader.write_rows(bias, "vision.projector.bias", &[width.size], width)?;
    Ok(table)
}

/// Steps of 32 rows waste 1% of a full-size prefix on average. Coarser ones bound the tuning time.
fn bucket_rows(fewest: usize, most: usize) -> impl Iterator<Item = usize> {
    let step = (most - fewest).div_ceil(20).max(1).next_multiple_of(32);
    ((fewest + 1).next_multiple_of(step)..most).step_by(step).chain([most])
}
