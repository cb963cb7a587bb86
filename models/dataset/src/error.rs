use std::fmt::Display;
use std::path::{Path, PathBuf};

/// Why data cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("{}: the format is LeRobot {version}; only v2.1 and v3.0 can be read", path.display())]
    Version { path: PathBuf, version: String },
    #[error("{} holds no LeRobot dataset with any data{}", root.display(), listed(problems))]
    Empty { root: PathBuf, problems: Vec<String> },
    #[error("there is no season `{0}` to exclude")]
    UnknownSeason(String),
    #[error("holding out {held_out} of {seasons} seasons leaves none to train on")]
    HoldOut { held_out: usize, seasons: usize },
    #[error("season `{season}` has no feature `{feature}`; exclude the season, or do without it")]
    Feature { season: String, feature: String },
    #[error("seasons `{first}` and `{second}` differ in {what}; exclude one of them")]
    Unlike { first: String, second: String, what: String },
    #[error("season `{season}`, episode {episode}, frame {frame}: `{feature}` is not finite")]
    NotFinite { season: String, episode: u64, frame: usize, feature: String },
    #[error("season `{0}` does not have a teacher's chunk for each fresh frame")]
    Labels(String),
    #[error("`{0}` is not an action's name, index or group")]
    UnknownJoint(String),
    #[error("{actions} actions cannot be relative to a state of {joints} joints")]
    Relative { actions: usize, joints: usize },
    #[error("the state must list joints, tactile and torque in that order, from joints on")]
    StateOrder,
    #[error("a floor must be a positive number, not {0}")]
    Floor(f64),
    #[error("the episodes of one dataset must agree in {0}")]
    Mixed(&'static str),
    #[error("video coding failed: {0}")]
    Encoder(String),
}

/// Turns any failure into one that names its file.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Display> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::File { path: path.into(), cause: cause.to_string() })
    }
}

fn listed(problems: &[String]) -> String {
    problems.iter().flat_map(|problem| ["\n  ", problem]).collect()
}
