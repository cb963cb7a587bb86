//! A spec for North, and an engine whose answer is known.

use origami_robot::{Description, Image, PixelFormat};
use serde_json::{Value, json};

use crate::{Engine, EngineError, Inputs, Observation, Pass, Policy, Spec};

pub fn north_names() -> Vec<String> {
    Description::north().joints.into_iter().map(|joint| joint.name).collect()
}

pub fn identity(channels: usize) -> Value {
    let (offset, scale) = (vec![0.0; channels], vec![1.0; channels]);
    json!({ "method": "standard", "offset": offset, "scale": scale, "single_precision": false })
}

pub fn spec() -> Spec {
    spec_with(json!({}))
}

/// The tokens are the prompt's bytes.
pub fn spec_with(changes: Value) -> Spec {
    let values: Vec<_> = (-1..256).map(|bin| format!(" {bin}").into_bytes()).collect();
    let mut spec = json!({
        "cameras": ["head_left"], "image_size": 2, "image_tokens": 1, "resize": "pad",
        "joints": 65, "joint_names": north_names(), "state": identity(65),
        "tactile": false, "joint_token": false, "touch_frames": 0,
        "tokens": {
            "prompts": [{ "text": "fold", "head": b"F:", "tail": b";" }], "values": values,
            "vocabulary": (0..128).collect::<Vec<_>>(), "limit": 528, "truncate": false,
        },
        "actions": identity(65), "relative": vec![false; 65], "action_width": 65,
        "horizons": [5, 10, 15, 20, 25, 30], "layers": 4, "flow_steps": 10, "rate_hz": 30.0,
    });
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Spec::from_json(spec.to_string().as_bytes()).unwrap()
}

pub fn observation() -> Observation {
    let image = Image::new(2, 2, PixelFormat::Grey, vec![0; 4]).unwrap();
    Observation { images: vec![image], joints: vec![0.0; 65], ..Observation::default() }
}

/// A policy that arrives at `answer`, in normalised units, from any noise.
pub fn policy(spec: Spec, answer: Vec<f32>) -> Policy {
    Policy::new(spec, Box::new(StraightFlow(answer)), 0)
}

struct StraightFlow(Vec<f32>);

impl Engine for StraightFlow {
    fn name(&self) -> &'static str {
        "test"
    }

    fn encode(&mut self, _: &[f32]) -> Result<(), EngineError> {
        Ok(())
    }

    fn prefill(&mut self, _: usize, _: &Inputs) -> Result<(), EngineError> {
        Ok(())
    }

    fn expert(
        &mut self,
        pass: &Pass<'_>,
        x: &[f32],
        output: &mut [f32],
    ) -> Result<(), EngineError> {
        for (row, output) in pass.rows.iter().zip(output.chunks_mut(66)) {
            let time = (1.0 - row.time as f32 / 10.0).max(0.1);
            for (index, velocity) in (row.step * 65..).zip(&mut output[..65]) {
                *velocity = (x[index] - self.0[index]) / time;
            }
            output[65] = 0.0;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<bool, EngineError> {
        Err("this engine has no memory".into())
    }
}
