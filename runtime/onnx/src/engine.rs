use std::borrow::Cow;

use origami_policy::{Bundle, Engine, EngineError, Inputs, Row, Spec};
use ort::session::{Session, SessionInputValue};
use ort::value::{DynValue, Tensor, TensorRef};

use crate::Runtime;

/// Added to the attention logit of a row that must not be seen. Its softmax is exactly zero.
const HIDDEN: f32 = -1e30;

type Feed<'a> = Vec<(Cow<'a, str>, SessionInputValue<'a>)>;

/// Runs a bundle's three graphs on the CPU.
pub struct OnnxEngine {
    spec: Spec,
    vision: Session,
    prefix: Session,
    expert: Session,
    pictures: Option<DynValue>,
    /// Each layer's keys and values, under the names that the expert's graph takes them by.
    cache: Vec<(String, DynValue)>,
    prefix_tokens: usize,
}

impl OnnxEngine {
    /// Its name in manifests and on the command line.
    pub const NAME: &str = "cpu";

    /// Loads the graphs and their weights.
    pub fn load(runtime: &Runtime, bundle: &Bundle) -> Result<Self, EngineError> {
        bundle.support(Self::NAME)?;
        let open = |graph: &str| -> Result<Session, EngineError> {
            let path = bundle.file(graph)?;
            let session = Session::builder(&runtime.environment)?
                // Without this, int8 products saturate on processors that lack VNNI.
                .with_precise_qmm()
                // The prompt's length varies, and a plan for each length would pile up.
                .and_then(|builder| builder.with_memory_pattern(false))
                .map_err(|error| error.to_string())?
                .commit_from_file(&path);
            Ok(session.map_err(|error| format!("{}: {error}", path.display()))?)
        };
        Ok(Self {
            spec: bundle.spec().clone(),
            // The largest first, so that its temporary copies do not add to the others' memory.
            prefix: open("prefix.onnx")?,
            vision: open("vision.onnx")?,
            expert: open("expert.onnx")?,
            pictures: None,
            cache: Vec::new(),
            prefix_tokens: 0,
        })
    }
}

impl Engine for OnnxEngine {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn encode(&mut self, pixels: &[f32]) -> Result<(), EngineError> {
        let side = self.spec.image_size;
        let pixels = floats("pixels", &[self.spec.cameras.len(), side, side, 3], pixels)?;
        self.pictures = self.vision.run(vec![pixels])?.remove("pictures");
        Ok(())
    }

    fn prefill(&mut self, inputs: &Inputs) -> Result<(), EngineError> {
        let pictures = self.pictures.as_ref().ok_or("no pictures have been encoded")?;
        self.prefix_tokens = self.spec.prefix_tokens(inputs.tokens.len());
        let mut feed: Feed<'_> = vec![
            ("pictures".into(), pictures.into()),
            indices("tokens", inputs.token_rows.iter().map(|&row| row as usize))?,
            indices("positions", 0..self.prefix_tokens)?,
        ];
        if self.spec.joint_token {
            feed.push(floats("joints", &[1, inputs.joints.len()], &inputs.joints)?);
        }
        if let fingertips @ 1.. = self.spec.touch_tokens() {
            let shape = [fingertips, inputs.touch.len() / fingertips];
            feed.push(floats("touch", &shape, &inputs.touch)?);
        }
        self.cache.clear();
        let outputs = self.prefix.run(feed)?;
        self.cache.extend(outputs.into_iter().map(|(name, value)| (name.to_owned(), value)));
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
        let mut feed: Feed<'_> = vec![
            floats("x", &[self.spec.chunk_steps(), self.spec.action_width], x)?,
            floats("mask", &[rows.len(), 1, keys], &mask)?,
            indices("steps", rows.iter().map(|row| row.step))?,
            indices("positions", rows.iter().map(|row| row.position))?,
            indices("flow_step", std::iter::once(flow_step))?,
        ];
        feed.extend(self.cache.iter().map(|(name, value)| (name.into(), value.into())));
        let outputs = self.expert.run(feed)?;
        let (_, values) = outputs[0].try_extract_tensor::<f32>()?;
        if values.len() != output.len() {
            return Err("the expert's graph does not have the policy's action width".into());
        }
        output.copy_from_slice(values);
        Ok(())
    }
}

type Fed<'a> = ort::Result<(Cow<'a, str>, SessionInputValue<'a>)>;

fn floats<'a>(name: &'a str, shape: &[usize], values: &'a [f32]) -> Fed<'a> {
    Ok((name.into(), TensorRef::from_array_view((shape.to_vec(), values))?.into()))
}

fn indices<'a>(name: &'a str, values: impl Iterator<Item = usize>) -> Fed<'a> {
    let values: Vec<_> = values.map(|value| value as i64).collect();
    Ok((name.into(), Tensor::from_array(([values.len()], values))?.into()))
}
