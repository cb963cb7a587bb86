use origami_policy::{Bundle, Engine, EngineError, Inputs, Pass, Row, Spec};
use ort::memory::MemoryInfo;
use ort::session::Session;
use ort::value::{DynValue, Tensor};

use crate::tables::{COLUMNS, layer_tables};
use crate::{Provider, Runtime};

/// The expert's outputs that the host reads. The others are the next memory.
const OUTPUT: &str = "output";
const MAGNITUDES: &str = "magnitudes";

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
    caches: [Vec<Named>; 2],
    /// Each memory as its change since the episode began: none, the committed one, and the next.
    unchanged: Vec<Named>,
    memory: Vec<Named>,
    staged: Option<Vec<Named>>,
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
        // The largest first, so that its temporary copies do not add to the others' memory.
        let (prefix, vision, expert) = (open("prefix")?, open("vision")?, open("expert")?);
        let memories = expert.inputs().iter().filter(|input| input.name().starts_with("memory."));
        let zeros = |input: &ort::value::Outlet| {
            let shape = input.dtype().tensor_shape().map_or(vec![], |shape| shape.to_vec());
            let shape: Vec<_> = shape.into_iter().map(|size| size as usize).collect();
            floats(input.name(), &shape, vec![0.0; shape.iter().product()])
        };
        Ok(Self {
            spec: bundle.spec().clone(),
            unchanged: memories.map(zeros).collect::<Result<_, _>>()?,
            provider,
            vision,
            prefix,
            expert,
            pictures: Vec::new(),
            caches: Default::default(),
            memory: Vec::new(),
            staged: None,
        })
    }

    /// Runs the expert on rows that all attend to one prefix.
    fn run_rows(
        &mut self,
        pass: &Pass<'_>,
        rows: &[Row],
        x: &[f32],
        output: &mut [f32],
    ) -> Result<(), EngineError> {
        let mut feed = vec![floats("x", &[self.spec.chunk_steps(), self.spec.action_width], x)?];
        for (layer, table) in layer_tables(pass, rows, self.spec.layers).into_iter().enumerate() {
            let table = Tensor::from_array(([table.len() / COLUMNS, COLUMNS], table))?;
            feed.push((format!("rows.{layer}"), table.into_dyn()));
        }
        if self.spec.memory.is_some() {
            feed.push(floats("chunk", &[1], [pass.chunk as f32])?);
        }
        let memory = if pass.chunk == 0 { &self.unchanged } else { &self.memory };
        let feed = feed.iter().chain(&self.caches[rows[0].slot]).chain(memory);

        let (mut next, mut is_finite) = (Vec::new(), true);
        for (name, value) in run(&mut self.expert, &self.provider, feed)? {
            if let Some(input) = name.strip_prefix("next.") {
                next.push((input.to_owned(), value));
                continue;
            }
            match value.try_extract_tensor::<f32>()?.1 {
                sums if name == MAGNITUDES => is_finite = sums.iter().all(|sum| sum.is_finite()),
                values if values.len() == output.len() => output.copy_from_slice(values),
                _ => return Err("the expert's graph does not have the policy's width".into()),
            }
        }
        if rows.iter().any(|row| row.writes_memory) {
            self.staged = is_finite.then_some(next);
        }
        Ok(())
    }
}

impl Engine for OnnxEngine {
    fn name(&self) -> &'static str {
        self.provider.name()
    }

    fn encode(&mut self, pixels: &[f32]) -> Result<(), EngineError> {
        let side = self.spec.image_size;
        let pixels = floats("pixels", &[self.spec.pictures(), side, side, 3], pixels)?;
        self.pictures = run(&mut self.vision, &self.provider, [&pixels])?;
        Ok(())
    }

    fn prefill(&mut self, slot: usize, inputs: &Inputs) -> Result<(), EngineError> {
        let prefix_tokens = self.spec.prefix_tokens(inputs.tokens.len());
        let mut feed = vec![
            indices("tokens", inputs.token_rows.iter().map(|&row| row as usize))?,
            indices("positions", 0..prefix_tokens)?,
        ];
        if self.spec.joint_token {
            feed.push(floats("joints", &[1, inputs.joints.len()], &inputs.joints[..])?);
        }
        if let fingertips @ 1.. = self.spec.touch_tokens() {
            let shape = [fingertips, inputs.touch.len() / fingertips];
            feed.push(floats("touch", &shape, &inputs.touch[..])?);
        }
        self.caches[slot].clear();
        self.caches[slot] =
            run(&mut self.prefix, &self.provider, feed.iter().chain(&self.pictures))?;
        Ok(())
    }

    fn expert(
        &mut self,
        pass: &Pass<'_>,
        x: &[f32],
        mut output: &mut [f32],
    ) -> Result<(), EngineError> {
        for rows in pass.rows.chunk_by(|a, b| a.slot == b.slot) {
            let part = output.split_off_mut(..rows.len() * self.spec.row_outputs());
            self.run_rows(pass, rows, x, part.ok_or("the output is too short for the rows")?)?;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<bool, EngineError> {
        Ok(self.staged.take().map(|staged| self.memory = staged).is_some())
    }
}

/// Runs a graph. The outputs that only another pass reads stay where they were computed.
fn run<'a>(
    session: &mut Session,
    provider: &Provider,
    feed: impl IntoIterator<Item = &'a Named>,
) -> ort::Result<Vec<Named>> {
    let mut binding = session.create_binding()?;
    for (name, value) in feed {
        binding.bind_input(name, value)?;
    }
    let (device, host) = (provider.memory()?, MemoryInfo::default());
    for output in session.outputs() {
        let is_read = [OUTPUT, MAGNITUDES].contains(&output.name());
        binding.bind_output_to_device(output.name(), if is_read { &host } else { &device })?;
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
