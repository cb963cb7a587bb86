//! `meta/info.json`, and the names that LeRobot and the Origami dataset give to things.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{At, Error};

pub const INFO: &str = "meta/info.json";
pub const MARKS: &str = "meta/marks.json";
pub const TASKS: &str = "meta/tasks.parquet";
pub const CAMERA_PREFIX: &str = "observation.images.";

pub const JOINTS: &str = "observation.state";
pub const TORQUE: &str = "observation.state.joint_torque";
pub const TACTILE: &str = "observation.tactile";
pub const ACTION: &str = "action";
/// True where the pictures were taken at that very step, and do not repeat earlier ones.
pub const FRESH: &str = "fresh_frames";
/// A teacher's whole chunk for each fresh step, to learn in place of the actions that followed.
pub const LABEL: &str = "action_chunk";
pub const LABELS: &str = "labels/file-000.parquet";

/// A layout of LeRobot's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[allow(missing_docs)]
pub enum Version {
    #[serde(rename = "v2.1")]
    V21,
    #[serde(rename = "v3.0")]
    V30,
}

#[derive(Deserialize)]
pub struct Info {
    pub fps: f64,
    pub features: BTreeMap<String, Feature>,
    pub data_path: String,
    pub video_path: Option<String>,
    pub chunks_size: Option<u64>,
    #[serde(default)]
    pub total_episodes: usize,
}

impl Info {
    pub fn read(folder: &Path) -> Result<(Version, Self), Error> {
        let path = folder.join(INFO);
        let text = fs::read_to_string(&path).at(&path)?;
        let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).at(&path)?;
        let version = match json["codebase_version"].as_str() {
            Some("v2.1") => Version::V21,
            Some("v3.0") => Version::V30,
            _ => {
                return Err(Error::Version { path, version: json["codebase_version"].to_string() });
            }
        };
        let info: Self = serde_json::from_value(json).at(&path)?;
        if info.fps <= 0.0 {
            return Err(format!("`fps` is {}, not a positive number", info.fps)).at(&path);
        }
        Ok((version, info))
    }

    /// The key of each video feature.
    pub fn videos(&self) -> impl Iterator<Item = &str> {
        self.features.iter().filter(|(_, it)| it.dtype == "video").map(|(key, _)| key.as_str())
    }
}

/// One column or video.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Feature {
    /// NumPy's name for its values, or `video`.
    pub dtype: String,
    /// Its shape in one frame.
    pub shape: Vec<usize>,
    #[serde(default)]
    names: Value,
}

impl Feature {
    /// Its values in one frame.
    pub fn width(&self) -> usize {
        self.shape.iter().fold(1, |width, &side| side.saturating_mul(width))
    }

    /// Each value's name, if all have one. Writers nest the list in several ways.
    pub fn names(&self) -> Option<Vec<String>> {
        fn flatten(value: &Value) -> Vec<String> {
            match value {
                Value::String(name) => vec![name.clone()],
                Value::Array(values) => values.iter().flat_map(flatten).collect(),
                Value::Object(values) if values.len() == 1 => {
                    values.values().flat_map(flatten).collect()
                }
                _ => Vec::new(),
            }
        }
        Some(flatten(&self.names)).filter(|names| names.len() == self.width())
    }
}

/// Fills a Python template such as `data/chunk-{chunk_index:03d}`. An unknown field stays as it is.
pub fn fill(template: &str, video_key: &str, numbers: &[(&str, u64)]) -> String {
    let filled = |part: &str| {
        let (field, rest) = part.split_once('}')?;
        if field == "video_key" {
            return Some([video_key, rest].concat());
        }
        let (name, format) = field.split_once(':').unwrap_or((field, "0d"));
        let digits = usize::from(format.strip_suffix('d')?.parse::<u8>().ok()?);
        let (_, number) = numbers.iter().find(|(known, _)| *known == name)?;
        Some(format!("{number:0digits$}{rest}"))
    };
    let mut parts = template.split('{');
    let mut path = String::from(parts.next().unwrap_or_default());
    path.extend(parts.map(|part| filled(part).unwrap_or_else(|| format!("{{{part}"))));
    path
}

#[test]
fn a_template_is_filled_as_python_fills_it() {
    let path = fill("v/{video_key}/{a:03d}-{b}-{b:02d}.{c}", "top", &[("a", 7), ("b", 123)]);
    assert_eq!(path, "v/top/007-123-123.{c}");
}
