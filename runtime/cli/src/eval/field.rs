//! Opens the policies that a campaign compares.

use std::path::{Path, PathBuf};

use origami_eval::trials::Contender;
use origami_policy::Bundle;
use origami_robot::Description;
use origami_setup::{InUse, Slots};
use tempfile::TempDir;

use crate::model::{ModelOptions, built_in};
use crate::report::Failure;

/// The policies, and what keeps their files in place.
#[derive(Default)]
pub struct Field {
    pub contenders: Vec<Contender>,
    built_in: Option<TempDir>,
    in_use: Vec<InUse>,
}

impl Field {
    /// With no bundle and no teacher, it holds the built-in policy.
    pub fn open(
        bundles: &[PathBuf],
        has_teacher: bool,
        model: &ModelOptions,
        robot: &Description,
    ) -> Result<Self, Failure> {
        let mut field = Self::default();
        let mut named: Vec<_> = names(bundles).into_iter().zip(bundles.iter().cloned()).collect();
        if bundles.is_empty() && !has_teacher {
            named.push(("built-in".into(), field.built_in.insert(built_in()?).path().into()));
        }
        field.contenders.extend(has_teacher.then(Contender::teacher));
        for (name, folder) in named {
            if field.contenders.iter().any(|other| other.name.to_lowercase() == name.to_lowercase())
            {
                return Err(Failure::refused(format!("two of the policies are called `{name}`")));
            }
            field.in_use.extend(Slots::hold(&folder)?);
            let bundle = Bundle::open(&folder)?;
            if robot.hardware && bundle.manifest().timing_only {
                return Err(Failure::refused_file(
                    &folder,
                    "it is not for hardware, only for timing",
                ));
            }
            bundle.spec().fit(robot).map_err(|error| Failure::refused_file(&folder, error))?;
            let policy = model.open(&bundle)?;
            field.contenders.push(Contender::new(name, bundle, &policy));
        }
        Ok(field)
    }
}

/// The folders' own names if those tell them apart, and otherwise their paths. Every run of
/// fine-tuning ends in a `bundle`, and `compare` would pool two campaigns' policies of that name.
fn names(bundles: &[PathBuf]) -> Vec<String> {
    let is_clear = |path: &PathBuf| {
        let name = |path: &Path| path.file_name().map(|it| it.to_string_lossy().to_lowercase());
        let namesakes = bundles.iter().filter(|other| name(other) == name(path)).count();
        namesakes == 1 && !path.ends_with("bundle")
    };
    let are_clear = bundles.iter().all(is_clear);
    let name = |path: &PathBuf| match path.file_name().filter(|_| are_clear) {
        Some(name) => Path::new(name).display().to_string(),
        None => path.components().as_path().display().to_string(),
    };
    bundles.iter().map(name).collect()
}
