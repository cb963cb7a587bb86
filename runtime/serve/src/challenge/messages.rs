//! The challenge's requests and replies. Nothing here does I/O.

use origami_policy::{Keys, Spec};
use origami_robot::Description;

use crate::request::{self, RequestError};
use crate::service::{Answer, Refusal};
use crate::value::Value;

pub const PROTOCOL: &str = "origami-zenoh-v1";

const STATE: &str = "observation/state";
const TORQUE: &str = "observation/state/joint_torque";
const TACTILE: &str = "observation/tactile";
const OPTIONAL: &str = "observation/image/tactile_raw";
const CAMERA: &[usize] = &[224, 224, 3];
const ARRAYS: [(&str, &str, &[usize]); 9] = [
    ("observation/image/head_left", "|u1", CAMERA),
    ("observation/image/head_right", "|u1", CAMERA),
    ("observation/image/wrist_left", "|u1", CAMERA),
    ("observation/image/wrist_right", "|u1", CAMERA),
    (STATE, "<f4", &[65]),
    (TORQUE, "<f4", &[65]),
    (TACTILE, "<f4", &[60]),
    ("observation/image/tactile_deform", "|u1", &[480, 1200, 3]),
    (OPTIONAL, "|u1", &[480, 1600, 3]),
];
/// The pictures that come beside North's cameras.
pub const TACTILE_PICTURES: [&str; 2] = ["tactile_deform", "tactile_raw"];
const MAX_ID_BYTES: usize = 4096;

/// Where the challenge's observations hold a bundle's inputs.
pub fn keys(spec: &Spec) -> Keys {
    Keys {
        cameras: spec.cameras.iter().map(|camera| format!("observation/image/{camera}")).collect(),
        state: vec![STATE.into()],
        tactile: vec![TACTILE.into()],
        torque: vec![TORQUE.into()],
        convention: None,
    }
}

/// Holds an observation to the protocol, including the parts that a bundle does not read.
pub fn check_observation(observation: &Value<'_>) -> Result<(), RequestError> {
    for (key, dtype, shape) in ARRAYS {
        if key == OPTIONAL && observation.get(key).is_none() {
            continue;
        }
        let array = request::array(observation, key)?;
        if array.dtype != dtype || array.shape != shape {
            return Err(RequestError::wrong(key, format!("{dtype} {shape:?}, not {array}")));
        }
        if dtype == "<f4" {
            request::numbers(observation, key)?;
        }
    }
    match request::entry(observation, "prompt")? {
        Value::Text(_) => Ok(()),
        _ => Err(RequestError::wrong("prompt", "a string")),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Metadata,
    Reset,
    Infer,
}

impl Operation {
    pub const ALL: [Self; 3] = [Self::Metadata, Self::Reset, Self::Infer];

    pub fn name(self) -> &'static str {
        ["metadata", "reset", "infer"][self as usize]
    }

    pub fn key(self) -> String {
        format!("{PROTOCOL}/{}", self.name())
    }
}

/// The fields that every reply echoes. One that could not be read is empty, never filled in from
/// our own: a stranger must not learn the session's id.
pub struct Envelope([String; 4]);

impl Envelope {
    const FIELDS: [&str; 4] = ["protocol_version", "operation", "request_id", "session_id"];

    pub fn of(request: &Value<'_>) -> Self {
        Self(Self::FIELDS.map(|field| match request.get(field) {
            Some(Value::Text(text)) if text.len() <= MAX_ID_BYTES => text.to_string(),
            _ => String::new(),
        }))
    }

    pub fn check(&self, operation: Operation, session: &str) -> Result<(), RequestError> {
        let [version, named, id, claimed] = &self.0;
        let rules = [
            (version == PROTOCOL, PROTOCOL),
            (named == operation.name(), operation.name()),
            (!id.is_empty(), "a short string that is not empty"),
            (claimed == session, "the id of this session"),
        ];
        match Self::FIELDS.into_iter().zip(rules).find(|(_, (holds, _))| !holds) {
            Some((field, (_, expected))) => Err(RequestError::wrong(field, expected)),
            None => Ok(()),
        }
    }

    pub fn metadata(&self, north: &Description, horizon: usize) -> Vec<u8> {
        let names = north.joints.iter().map(|joint| Value::text(&joint.name));
        let metadata = Value::map([
            ("protocol_version", Value::text("origami-v1")),
            ("action_dim", Value::count(north.joints.len())),
            ("action_horizon", Value::count(horizon)),
            ("action_type", Value::text("absolute_joint_position")),
            ("action_units", Value::text("radians")),
            ("joint_names", Value::List(names.collect())),
            ("execution_mode", Value::text("async")),
        ]);
        self.reply([("metadata", metadata)])
    }

    pub fn reset(&self) -> Vec<u8> {
        self.reply([("ok", Value::Bool(true))])
    }

    pub fn actions(&self, answer: &Answer) -> Vec<u8> {
        let timing = Value::map([("infer_ms", Value::Float(answer.infer_ms))]);
        self.reply([("actions", answer.actions()), ("server_timing", timing)])
    }

    pub fn error(&self, error: &Error) -> Vec<u8> {
        let (code, retryable) = match error {
            Error::Refused(Refusal::Request(_)) => ("INVALID_REQUEST", false),
            Error::Refused(Refusal::Inference) => ("INFERENCE_FAILED", false),
            Error::Refused(Refusal::Internal) => ("INTERNAL", false),
            Error::NotReady => ("NOT_READY", true),
            Error::Overloaded => ("OVERLOADED", true),
        };
        let message = error.to_string();
        let fields = [
            ("code", Value::text(code)),
            ("message", Value::text(&message)),
            ("retryable", Value::Bool(retryable)),
        ];
        self.reply([("error", Value::map(fields))])
    }

    fn reply<'a>(&'a self, body: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Vec<u8> {
        let echo = Self::FIELDS.into_iter().zip(self.0.iter().map(|text| Value::text(text)));
        Value::map(echo.chain(body)).encode()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the model is still loading")]
    NotReady,
    #[error("too many requests are waiting")]
    Overloaded,
}

impl From<RequestError> for Error {
    fn from(error: RequestError) -> Self {
        Self::Refused(error.into())
    }
}
