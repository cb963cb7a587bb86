use serde::Deserialize;

/// Where an openpi client's observation holds a policy's inputs.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    /// One for each of the spec's cameras.
    pub cameras: Vec<String>,
    /// The vectors that make up the joint state, end to end.
    pub state: Vec<String>,
    /// The same for the fingertips.
    pub tactile: Vec<String>,
    /// The same for the joint torques.
    pub torque: Vec<String>,
    /// Set where the client's joint values are not those that the network was trained on.
    pub convention: Option<Convention>,
}

/// A robot's own way of giving joint values.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Convention {
    /// Shoulders and elbows turn the other way, and grippers have another scale.
    Aloha,
}
