//! The datasets under one root. Descriptions travel as JSON, and columns as the bytes of f32s.

use std::path::PathBuf;

use origami_dataset::{Season, Statistics, north_joints};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::{failed, refused};

#[pyclass(frozen)]
pub struct Collection(origami_dataset::Collection);

#[pymethods]
impl Collection {
    #[new]
    fn new(root: PathBuf, exclude: Vec<String>) -> PyResult<Self> {
        origami_dataset::Collection::open(&root, &exclude).map(Self).map_err(refused)
    }

    fn describe(&self) -> PyResult<String> {
        serde_json::to_string(&self.0).map_err(failed)
    }

    fn statistics(&self, recipe: &str) -> PyResult<String> {
        let recipe = serde_json::from_str(recipe).map_err(refused)?;
        let statistics = Statistics::compute(&self.0, recipe, || ()).map_err(refused)?;
        Ok(format!("{:#}\n", statistics.to_json()))
    }

    fn channels(&self, feature: &str) -> PyResult<Vec<(Option<String>, Option<&'static str>)>> {
        let feature = self.0.feature(feature).map_err(refused)?;
        Ok(match (north_joints(feature), feature.names()) {
            (Some(north), _) => {
                north.into_iter().map(|it| (Some(it.0), Some(it.1.name()))).collect()
            }
            (None, Some(names)) => names.into_iter().map(|name| (Some(name), None)).collect(),
            (None, None) => vec![(None, None); feature.width()],
        })
    }

    fn read(&self, py: Python<'_>, season: usize, feature: &str) -> PyResult<Py<PyBytes>> {
        Ok(bytes(py, &self.season(season)?.read(feature).map_err(refused)?))
    }

    fn read_labels(&self, py: Python<'_>, season: usize, width: usize) -> PyResult<Py<PyBytes>> {
        Ok(bytes(py, &self.season(season)?.read_labels(width).map_err(refused)?))
    }
}

impl Collection {
    fn season(&self, index: usize) -> PyResult<&Season> {
        self.0.seasons.get(index).ok_or_else(|| refused(format!("there is no season {index}")))
    }
}

fn bytes(py: Python<'_>, values: &[f32]) -> Py<PyBytes> {
    PyBytes::new(py, bytemuck::cast_slice(values)).unbind()
}
