use std::borrow::Cow;

use origami_policy::{Bundle, Engine, EngineError, Inputs, Row, Spec};
use ort::session::{Session, SessionInputValue};
use ort::value::{DynValue, Tensor};

use crate::{Provider, Runtime};

/// Added to the attention logit of a row that must not be seen. Its softmax is exactly zero.
const HIDDEN: f32 = -1e30;

/// Values under the names that graphs give and take them by.
type Named = (String, DynValue);

/// Runs a bundle's three graphs. What one passes to the next stays on the provider's device.
pub struct OnnxEngine {
    spec: Spec,
    provider: Provider,
    vision: Session,
    prefix: Session,
    expert: Session,
    pictures: Vec<Named>,
    cache: Vec<Named>,
    prefix_tokens: usize,
}

impl OnnxEngine {
    /// Loads the graphs and their weights for the CPU.
    pub fn load(runtime: &Runtime, bundle: &Bundle) -> Result<Self, EngineError> {
        Self::load_on(Provider::Cpu, runtime, bundle, |_| {})
    }

    /// Loads them for any provider, and tells `on_graph` of each as it begins.
    pub fn load_on(
        provider: Provider,
        runtime: &Runtime,
        bundle: &Bundle,
        on_graph: impl Fn(&str),
    ) -> Result<Self, EngineError> {
        bundle.support(provider.name())?;
        let open = |graph| {
            on_graph(graph);
            provider.open(runtime, bundle, graph)
        };
        Ok(Self {
            spec: bundle.spec().clone(),
            // The largest first, so that its temporary copies do not add to the others' memory.
            prefix: open("prefix")?,
            vision: open("vision")?,
            expert: open("expert")?,
            provider,
            pictures: Vec::new(),
            cache: Vec::new(),
            prefix_tokens: 0,
        })
    }
}

impl Engine for OnnxEngine {
    fn name(&self) -> &'static str {
        self.provider.name()
    }

    fn encode(&mut self, pixels: &[f32]) -> Result<(), EngineError> {
        let side = self.spec.image_size;
        let pixels = floats("pixels", &[self.spec.cameras.len(), side, side, 3], pixels)?;
        self.pictures = run_on_device(&mut self.vision, &self.provider, [&pixels])?;
        Ok(())
    }

    fn prefill(&mut self, inputs: &Inputs) -> Result<(), EngineError> {
        self.prefix_tokens = self.spec.prefix_tokens(inputs.tokens.len());
        let mut feed = vec![
            indices("tokens", inputs.token_rows.iter().map(|&row| row as usize))?,
            indices("positions", 0..self.prefix_tokens)?,
        ];
        if self.spec.joint_token {
            feed.push(floats("joints", &[1, inputs.joints.len()], &inputs.joints[..])?);
        }
        if let fingertips @ 1.. = self.spec.touch_tokens() {
            let shape = [fingertips, inputs.touch.len() / fingertips];
            feed.push(floats("touch", &shape, &inputs.touch[..])?);
        }
        self.cache.clear();
        self.cache =
            run_on_device(&mut self.prefix, &self.provider, feed.iter().chain(&self.pictures))?;
        Ok(())
    }

    fn expert(
        &mut self,
        rows: &[Row],
        flow_step: usize,
        x: &[f32],
        output: &mut [f32],
    ) -> Result<(), EngineError> {
        let keys = self.prefix_tokens + rows.len();
        let mut mask = vec![0.0; rows.len() * keys];
        for (row, mask) in rows.iter().zip(mask.chunks_exact_mut(keys)) {
            for (other, bias) in rows.iter().zip(&mut mask[self.prefix_tokens..]) {
                *bias = if other.group == row.group { 0.0 } else { HIDDEN };
            }
        }
        let feed = [
            floats("x", &[self.spec.chunk_steps(), self.spec.action_width], x)?,
            floats("mask", &[rows.len(), 1, keys], mask)?,
            indices("steps", rows.iter().map(|row| row.step))?,
            indices("positions", rows.iter().map(|row| row.position))?,
            indices("flow_step", std::iter::once(flow_step))?,
        ];
        let feed: Vec<(Cow<'_, str>, SessionInputValue<'_>)> = feed
            .iter()
            .chain(&self.cache)
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let outputs = self.expert.run(feed)?;
        let (_, values) = outputs[0].try_extract_tensor::<f32>()?;
        if values.len() != output.len() {
            return Err("the expert's graph does not have the policy's action width".into());
        }
        output.copy_from_slice(values);
        Ok(())
    }
}

/// Runs a graph and leaves all its outputs where they were computed.
fn run_on_device<'a>(
    session: &mut Session,
    provider: &Provider,
    feed: impl IntoIterator<Item = &'a Named>,
) -> ort::Result<Vec<Named>> {
    let mut binding = session.create_binding()?;
    for (name, value) in feed {
        binding.bind_input(name, value)?;
    }
    let memory = provider.memory()?;
    for output in session.outputs() {
        binding.bind_output_to_device(output.name(), &memory)?;
    }
    let outputs = session.run_binding(&binding)?;
    Ok(outputs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

fn floats(name: &str, shape: &[usize], values: impl Into<Vec<f32>>) -> ort::Result<Named> {
    Ok((name.into(), Tensor::from_array((shape.to_vec(), values.into()))?.into_dyn()))
}

fn indices(name: &str, values: impl Iterator<Item = usize>) -> ort::Result<Named> {
    let values: Vec<_> = values.map(|value| value as i64).collect();
    Ok((name.into(), Tensor::from_array(([values.len()], values))?.into_dyn()))
}
