//! Holds an engine to a known answer, since a wrong engine can run without complaint.

use crate::{InputError, Observation, Spec, Tensors};

/// An observation and noise, with the actions that they should give for the first prompt.
#[derive(Clone, Debug)]
pub struct Reference {
    /// The input.
    pub observation: Observation,
    /// `[steps, action width]`.
    pub noise: Vec<f64>,
    /// `[steps, actions]`, in robot units.
    pub actions: Vec<f64>,
}

/// Where a chunk lay furthest from its reference.
#[derive(Clone, Debug, PartialEq)]
pub struct Agreement {
    /// The joint.
    pub joint: String,
    /// The step.
    pub step: usize,
    /// The distance in normalised units, in which tolerances are given.
    pub error: f64,
    /// The same distance in robot units.
    pub robot_error: f64,
    /// The root mean square over the whole chunk, in normalised units.
    pub rms: f64,
}

impl Reference {
    /// Reads a safetensors file that holds an observation, `noise` and `actions`.
    pub fn parse(bytes: &[u8], spec: &Spec) -> Result<Self, InputError> {
        let mut tensors = Tensors::read(bytes)?;
        let steps = spec.chunk_steps();
        Ok(Self {
            observation: Observation::from_tensors(&mut tensors, spec)?,
            noise: tensors.floats("noise", &[steps, spec.action_width])?,
            actions: tensors.floats("actions", &[steps, spec.actions.channels()])?,
        })
    }

    pub(crate) fn compare(&self, spec: &Spec, actual: &[f64]) -> Agreement {
        let expected = &self.actions;
        let count = spec.actions.channels();
        let error = |index: usize| {
            // A locked joint's whole range can be a few steps of an f32 reference.
            let rounding = expected[index].abs() * f64::from(f32::EPSILON);
            let distance = ((actual[index] - expected[index]).abs() - rounding).max(0.0);
            distance / spec.actions.unit(index % count)
        };
        let indices = 0..actual.len();
        let worst = indices.clone().max_by(|&a, &b| error(a).total_cmp(&error(b))).unwrap_or(0);
        Agreement {
            joint: spec.action_name(worst % count),
            step: worst / count,
            error: error(worst),
            robot_error: (actual[worst] - expected[worst]).abs(),
            rms: (indices.map(|index| error(index).powi(2)).sum::<f64>() / actual.len() as f64)
                .sqrt(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn a_finite_but_wrong_engine_is_refused_by_joint() {
        let reference = Reference {
            observation: testing::observation(),
            noise: vec![0.3; 30 * 65],
            actions: vec![0.25; 30 * 65],
        };
        let mut answer = vec![0.25; 30 * 65];
        let check = |answer: &[f32]| {
            testing::policy(testing::spec(), answer.to_vec()).check(&reference, 1e-3)
        };
        assert!(check(&answer).unwrap().error < 1e-5);
        answer[4 * 65 + 63] += 0.002;
        let error = check(&answer).unwrap_err().to_string();
        assert!(error.contains("neck_joint_1 at step 4"), "{error}");
    }
}
