//! The runtime's own preprocessing and engine checks, for Python. Arrays travel as safetensors
//! bytes; `origami_bindings.pyi` describes each call.

mod dataset;

use std::fmt::Display;
use std::path::PathBuf;

use origami_onnx::{OnnxEngine, Runtime};
use origami_policy::{Bundle, Inputs, Label, Observation, Reference, Spec, Tensors};
use origami_robot::{Description, FINGERTIP_AXES};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

#[pymodule]
fn origami_bindings(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Preprocessor>()?;
    module.add_class::<Policy>()?;
    module.add_class::<dataset::Collection>()?;
    module.add_function(wrap_pyfunction!(default_joint_names, module)?)?;
    module.add("BUNDLE_FORMAT", Bundle::FORMAT)
}

#[pyfunction]
fn default_joint_names(count: usize) -> Option<Vec<String>> {
    let joints = Description::north().joints;
    (joints.len() == count).then(|| joints.into_iter().map(|joint| joint.name).collect())
}

#[pyclass]
struct Preprocessor(origami_policy::Preprocessor);

#[pymethods]
impl Preprocessor {
    #[new]
    fn new(spec: &str) -> PyResult<Self> {
        let spec = Spec::from_json(spec.as_bytes()).map_err(refused)?;
        Ok(Self(origami_policy::Preprocessor::new(spec)))
    }

    fn set_prompt(&mut self, task: &str) -> PyResult<()> {
        self.0.set_prompt(task).map_err(refused)
    }

    #[pyo3(signature = (observation, label = "positive"))]
    fn prepare(&self, observation: &[u8], label: &str) -> PyResult<Vec<u8>> {
        let label = match label {
            "positive" => Label::Positive,
            "negative" => Label::Negative,
            "none" => Label::None,
            _ => return Err(refused(format!("`{label}` is not positive, negative or none"))),
        };
        let spec = self.0.spec();
        let mut tensors = Tensors::read(observation).map_err(refused)?;
        let observation = Observation::from_tensors(&mut tensors, spec).map_err(refused)?;
        let mut inputs = Inputs::default();
        self.0.prepare(&observation, &mut inputs).map_err(refused)?;
        self.0.write_prompt(&observation, label, &mut inputs);

        let tokens: Vec<i64> = inputs.tokens.iter().map(|&token| token.into()).collect();
        let side = spec.image_size;
        let mut arrays = vec![
            ("pixels", array(Dtype::F32, &[spec.pictures(), side, side, 3], &inputs.pixels)),
            ("tokens", array(Dtype::I64, &[tokens.len()], &tokens)),
        ];
        if spec.joint_token {
            arrays.push(("joints", array(Dtype::F32, &[inputs.joints.len()], &inputs.joints)));
        }
        if spec.touch_tokens() > 0 {
            let shape = [spec.touch_tokens(), spec.touch_frames * 2 * FINGERTIP_AXES];
            arrays.push(("touch", array(Dtype::F32, &shape, &inputs.touch)));
        }
        let target;
        if tensors.shape("actions").is_some() {
            let shape = [spec.chunk_steps(), spec.actions.channels()];
            let actions = tensors.floats("actions", &shape).map_err(refused)?;
            target = self.0.normalize_actions(&actions, observation.newest_joints(spec));
            arrays.push(("actions", array(Dtype::F32, &[shape[0], spec.action_width], &target)));
        }
        safetensors::serialize(arrays, None).map_err(failed)
    }

    fn validate_reference(&self, reference: &[u8]) -> PyResult<()> {
        Reference::parse(reference, self.0.spec()).map(drop).map_err(refused)
    }

    fn restore_state(&self, normalized: Vec<f64>) -> PyResult<Vec<f64>> {
        let scaling = &self.0.spec().state;
        expect_length("the state", normalized.len(), scaling.channels())?;
        Ok(normalized.iter().enumerate().map(|(channel, &x)| scaling.restore(channel, x)).collect())
    }

    fn restore_actions(&self, normalized: Vec<f32>, joints: Vec<f64>) -> PyResult<Vec<f64>> {
        let spec = self.0.spec();
        expect_length("the chunk", normalized.len(), spec.chunk_steps() * spec.action_width)?;
        expect_length("the joints", joints.len(), spec.joints)?;
        Ok(self.0.restore_actions(&normalized, &joints))
    }
}

#[pyclass(unsendable)]
struct Policy(origami_policy::Policy);

#[pymethods]
impl Policy {
    #[new]
    fn new(bundle: PathBuf, library: PathBuf) -> PyResult<Self> {
        let bundle = Bundle::open(&bundle).map_err(refused)?;
        let runtime = Runtime::load_from(&library).map_err(failed)?;
        let engine = OnnxEngine::load(&runtime, &bundle).map_err(failed)?;
        Ok(Self(origami_policy::Policy::new(bundle.spec().clone(), Box::new(engine), 0)))
    }

    fn set(&mut self, setting: &str) -> PyResult<()> {
        let mut tuning = self.0.spec().tuning.clone();
        tuning.set(setting).and_then(|()| self.0.set_tuning(tuning)).map_err(refused)
    }

    fn infer(&mut self, input: &[u8], delay_steps: usize) -> PyResult<Vec<f64>> {
        let (mut tensors, spec) = (Tensors::read(input).map_err(refused)?, self.0.spec());
        let observation = Observation::from_tensors(&mut tensors, spec).map_err(refused)?;
        let noise = tensors.noise(spec).map_err(refused)?;
        Ok(self.0.infer(&observation, noise.as_deref(), delay_steps).map_err(failed)?.actions)
    }

    fn commit(&mut self) -> PyResult<()> {
        self.0.commit().map_err(failed)
    }

    fn reset(&mut self) {
        self.0.reset();
    }

    fn check(&mut self, reference: &[u8], tolerance: f64) -> PyResult<(f64, f64)> {
        let reference = Reference::parse(reference, self.0.spec()).map_err(refused)?;
        let agreement = self.0.check(&reference, tolerance).map_err(failed)?;
        Ok((agreement.error, agreement.rms))
    }
}

fn array<'a>(dtype: Dtype, shape: &[usize], values: &'a [impl bytemuck::Pod]) -> TensorView<'a> {
    TensorView::new(dtype, shape.into(), bytemuck::cast_slice(values))
        .expect("the spec gives both the shape and the length")
}

fn expect_length(name: &str, actual: usize, expected: usize) -> PyResult<()> {
    if actual == expected {
        return Ok(());
    }
    Err(refused(format!("{name} has {actual} values, not {expected}")))
}

fn refused(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn failed(error: impl Display) -> PyErr {
    PyRuntimeError::new_err(error.to_string())
}
