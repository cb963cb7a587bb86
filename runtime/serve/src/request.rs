//! Takes typed entries out of a request, and says what is wrong with one that will not do.

use origami_policy::InputError;
use origami_robot::Image;

use crate::MAX_REQUEST_BYTES;
use crate::array::{Array, unwrap_scalar};
use crate::value::{ParseError, Value};

const MAX_PROMPT_BYTES: usize = 4096;
const MAX_NUMBERS: usize = 1 << 16;

/// The client's mistake. Its text is sent back, so it tells nothing of this machine.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the request is larger than {} MiB", MAX_REQUEST_BYTES >> 20)]
    TooLarge,
    #[error(transparent)]
    Syntax(#[from] ParseError),
    #[error("`{0}` is missing")]
    Missing(String),
    #[error("`{key}` must be {expected}")]
    Wrong { key: String, expected: String },
    #[error("`{key}` is not finite at index {index}")]
    NotFinite { key: String, index: usize },
    #[error(transparent)]
    Policy(#[from] InputError),
}

impl RequestError {
    pub fn wrong(key: &str, expected: impl Into<String>) -> Self {
        Self::Wrong { key: key.into(), expected: expected.into() }
    }
}

pub fn entry<'v, 'a>(map: &'v Value<'a>, key: &str) -> Result<&'v Value<'a>, RequestError> {
    map.find(key).ok_or_else(|| RequestError::Missing(key.into()))
}

pub fn array<'a>(map: &'a Value<'a>, key: &str) -> Result<Array<'a>, RequestError> {
    Array::parse(entry(map, key)?).ok_or_else(|| {
        RequestError::wrong(key, "a NumPy array of numbers whose bytes fit its dtype and shape")
    })
}

pub fn image(map: &Value<'_>, key: &str) -> Result<Image, RequestError> {
    let array = array(map, key)?;
    array.image().ok_or_else(|| {
        let expected = format!(
            "an RGB picture of 1 to {} pixels a side, in uint8 or floats from 0 to 1, not {array}",
            Image::MAX_SIDE
        );
        RequestError::wrong(key, expected)
    })
}

/// Finite numbers, from an array, a list or a single number.
pub fn numbers(map: &Value<'_>, key: &str) -> Result<Vec<f64>, RequestError> {
    let number = |value| unwrap_scalar(value).number();
    let numbers = match entry(map, key)? {
        Value::List(items) => items.iter().map(number).collect(),
        value => match Array::parse(value) {
            Some(array) if array.len() <= MAX_NUMBERS => array.numbers(),
            _ => number(value).map(|number| vec![number]),
        },
    };
    let numbers =
        numbers.ok_or_else(|| RequestError::wrong(key, "a vector of float32 or float64"))?;
    match numbers.iter().position(|number| !number.is_finite()) {
        Some(index) => Err(RequestError::NotFinite { key: key.into(), index }),
        None => Ok(numbers),
    }
}

pub fn prompt(map: &Value<'_>) -> Result<Option<String>, RequestError> {
    let Some(value) = map.get("prompt").filter(|value| **value != Value::Nil) else {
        return Ok(None);
    };
    let plain = unwrap_scalar(value).utf8().map(String::from);
    let text = plain.or_else(|| Array::parse(value)?.text());
    let expected = || format!("text of at most {MAX_PROMPT_BYTES} bytes");
    let text = text.filter(|text| text.len() <= MAX_PROMPT_BYTES);
    text.map(Some).ok_or_else(|| RequestError::wrong("prompt", expected()))
}
