//! The normalisation statistics of a collection's training seasons, pooled over their frames.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde::Serialize;
use serde_json::{Value, json};

use crate::collection::Collection;
use crate::error::Error;
use crate::info::{ACTION, FRESH, Feature, JOINTS};
use crate::pool::{Moments, Pool, Summary};
use crate::recipe::{Recipe, Signal};
use crate::season::Season;
use crate::table::Table;

/// No value that was seen lies more than this many ranges beyond another. It matters for a channel
/// that is idle 99% of the time, whose quantiles say nothing of the rest.
const MAX_EXTENT_IN_RANGES: f64 = 50.0;
/// Each thread holds an episode's columns, and more of them would only wait for the disk.
const MAX_THREADS: usize = 8;

/// What a policy's inputs and outputs are scaled by, and where that came from.
#[derive(Debug, Serialize)]
pub struct Statistics {
    /// Of the state's parts, one after another.
    #[serde(skip)]
    pub state: Summary,
    /// Of the actions, after any change to offsets.
    #[serde(skip)]
    pub actions: Summary,
    /// What was asked for.
    pub recipe: Recipe,
    /// For each action, whether it is an offset.
    pub relative: Vec<bool>,
    /// The seasons that were pooled.
    pub training: Vec<String>,
    /// The seasons that were not.
    pub held_out: Vec<String>,
    /// The frames that were pooled.
    pub frames: usize,
    /// The channels whose quantiles were moved apart.
    pub floored: Vec<String>,
}

impl Statistics {
    /// The version of the `origami` part of [`to_json`](Self::to_json).
    pub const FORMAT: u32 = 1;

    /// Reads each training season's tables once, and no video. `on_season` is told of progress.
    pub fn compute(
        collection: &Collection,
        recipe: Recipe,
        on_season: impl Fn() + Sync,
    ) -> Result<Self, Error> {
        recipe.floors.validate()?;
        if recipe.state.first() != Some(&Signal::Joints) || !recipe.state.is_sorted_by(|a, b| a < b)
        {
            return Err(Error::StateOrder);
        }
        let [training, held_out] = collection.split(recipe.hold_out)?;
        let pass = Pass::new(collection, &recipe, &training)?;
        let moments = in_parallel(&training, |season| pass.add(season).inspect(|_| on_season()))?;

        let Pass { columns, pools, relative, .. } = pass;
        let floors = recipe.state.iter().map(|&it| recipe.floors.of(it));
        let floors: Vec<_> = floors.chain([recipe.floors.actions]).collect();
        let (mut state, mut actions, mut floored) = Default::default();
        for (index, (column, pool)) in columns.into_iter().zip(pools).enumerate() {
            let mut summary = pool.finish(moments.iter().map(|season| &season[index]));
            let channels = widen(&mut summary, floors[index]);
            Vec::extend(&mut floored, label(column, collection.feature(column)?, channels));
            Summary::append(if column == ACTION { &mut actions } else { &mut state }, summary);
        }
        let frames = training.iter().map(|season| season.frames()).sum();
        let [training, held_out] = [training, held_out]
            .map(|seasons| seasons.into_iter().map(|season| season.name.clone()).collect());
        Ok(Self { state, actions, recipe, relative, training, held_out, frames, floored })
    }

    /// openpi's `norm_stats.json`, with the extremes, and the rest under a key that openpi ignores.
    pub fn to_json(&self) -> Value {
        let mut ours = json!(self);
        ours["format"] = Self::FORMAT.into();
        json!({ "norm_stats": { "state": self.state, "actions": self.actions }, "origami": ours })
    }
}

/// One pool for each part of the state, and a last one for the actions.
struct Pass {
    columns: Vec<&'static str>,
    pools: Vec<Pool>,
    relative: Vec<bool>,
    /// Steps in a chunk, if the actions are relative.
    steps: Option<usize>,
}

impl Pass {
    fn new(collection: &Collection, recipe: &Recipe, seasons: &[&Season]) -> Result<Self, Error> {
        let (joints, actions) = (collection.feature(JOINTS)?.width(), collection.feature(ACTION)?);
        let relative = match &recipe.relative {
            Some(relative) => relative.mask(actions)?,
            None => vec![false; actions.width()],
        };
        if relative.iter().skip(joints).any(|&is_relative| is_relative) {
            return Err(Error::Relative { actions: actions.width(), joints });
        }
        let steps = recipe.relative.as_ref().map(|relative| relative.steps.get());
        let (mut frames, mut action_rows) = (0, 0);
        for season in seasons {
            frames += season.frames();
            action_rows += match (steps, &season.labels) {
                (Some(steps), Some(path)) => steps * Table::open(path)?.rows(),
                _ => steps.unwrap_or(1) * season.frames(),
            };
        }
        let columns: Vec<_> = recipe.state.iter().map(|it| it.feature()).chain([ACTION]).collect();
        let pool = |&column| {
            let rows = if column == ACTION { action_rows } else { frames };
            Ok(Pool::new(collection.feature(column)?.width(), rows))
        };
        let pools = columns.iter().map(pool).collect::<Result<_, Error>>()?;
        Ok(Self { columns, pools, relative, steps })
    }

    fn add(&self, season: &Season) -> Result<Vec<Moments>, Error> {
        let mut moments = vec![Moments::default(); self.pools.len()];
        let (last, width) = (self.pools.len() - 1, self.relative.len());
        let labelled_steps = self.steps.filter(|_| season.labels.is_some());
        let mut offsets = Vec::new();
        let mut add_chunk = |joints: &[f32],
                             steps: &mut dyn Iterator<Item = &[f32]>,
                             sums: &mut _| {
            let origin = |(&is_relative, &joint)| if is_relative { joint } else { 0.0 };
            let mut origin: Vec<f32> = self.relative.iter().zip(joints).map(origin).collect();
            origin.resize(width, 0.0);
            offsets.clear();
            for step in steps {
                offsets.extend(step.iter().zip(&origin).map(|(action, origin)| action - origin));
            }
            self.pools[last].add(&offsets, sums);
        };

        season.scan(&self.columns, |episode| {
            for index in 0..last + usize::from(self.steps.is_none()) {
                self.pools[index].add(&episode[index], &mut moments[index]);
            }
            let Some(steps) = self.steps.filter(|_| labelled_steps.is_none()) else { return };
            let actions: Vec<_> = episode[last].chunks_exact(width).collect();
            for (frame, joints) in episode[0].chunks_exact(self.pools[0].width()).enumerate() {
                let mut chunk = (frame..frame + steps).map(|at| actions[at.min(actions.len() - 1)]);
                add_chunk(joints, &mut chunk, &mut moments[last]);
            }
        })?;
        if let Some(steps) = labelled_steps {
            let (joints, fresh) = (season.read(JOINTS)?, season.read(FRESH)?);
            let looks =
                joints.chunks_exact(self.pools[0].width()).zip(fresh).filter(|it| it.1 > 0.0);
            let labels = season.read_labels(steps * width)?;
            if labels.len() != steps * width * looks.clone().count() {
                return Err(Error::Labels(season.name.clone()));
            }
            for ((joints, _), chunk) in looks.zip(labels.chunks(steps * width)) {
                add_chunk(joints, &mut chunk.chunks(width), &mut moments[last]);
            }
        }
        Ok(moments)
    }
}

/// The results are in the order of `seasons`, whichever thread took each.
fn in_parallel<T: Send>(
    seasons: &[&Season],
    work: impl Fn(&Season) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    let next = AtomicUsize::new(0);
    let worker = || -> Vec<_> {
        let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&at| at < seasons.len());
        std::iter::from_fn(claim).map(|index| (index, work(seasons[index]))).collect()
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let mut results: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|it| it.join().expect("no worker panics")).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Gives each narrow channel its floor, and returns those channels.
fn widen(summary: &mut Summary, floor: f64) -> Vec<usize> {
    let mut widened = Vec::new();
    for channel in 0..summary.mean.len() {
        let extent = summary.max[channel] - summary.min[channel];
        let least = floor.max(extent / MAX_EXTENT_IN_RANGES);
        let margin = (least - (summary.q99[channel] - summary.q01[channel])) / 2.0;
        if margin > 0.0 {
            summary.q01[channel] -= margin;
            summary.q99[channel] += margin;
            summary.std[channel] = summary.std[channel].max(least / 2.0);
            widened.push(channel);
        }
    }
    widened
}

fn label(column: &str, feature: &Feature, channels: Vec<usize>) -> impl Iterator<Item = String> {
    let names = feature.names();
    channels.into_iter().map(move |channel| match &names {
        Some(names) => format!("{column}[{}]", names[channel]),
        None => format!("{column}[{channel}]"),
    })
}
