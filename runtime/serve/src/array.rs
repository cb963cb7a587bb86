//! NumPy's arrays and scalars, in the MessagePack form that both protocols take from openpi.

use std::borrow::Cow;
use std::fmt;

use origami_robot::{Image, PixelFormat};

use crate::value::{Pieces, Value};

const MAX_RANK: usize = 8;

/// An array whose bytes agree with its type and shape.
pub struct Array<'a> {
    pub dtype: Cow<'a, str>,
    pub shape: Vec<usize>,
    data: &'a Pieces<'a>,
}

impl<'a> Array<'a> {
    pub fn parse(value: &'a Value<'a>) -> Option<Self> {
        let (Value::Bool(true), Value::List(sides), Value::Binary(data)) =
            (value.get("__ndarray__")?, value.get("shape")?, value.get("data")?)
        else {
            return None;
        };
        let side = |side: &Value<'_>| match *side {
            Value::Integer(side) => usize::try_from(side).ok(),
            _ => None,
        };
        let shape: Vec<_> = sides.iter().map(side).collect::<Option<_>>()?;
        let dtype = value.get("dtype")?.utf8()?;
        let bytes =
            shape.iter().try_fold(item_size(&dtype)?, |size, &side| size.checked_mul(side))?;
        (shape.len() <= MAX_RANK && bytes == data.len()).then_some(Self { dtype, shape, data })
    }

    /// Its values, if they are numbers. Its length must have been checked, since this copies them.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        fn read<const N: usize>(data: &Pieces<'_>, number: fn([u8; N]) -> f64) -> Vec<f64> {
            data.joined().as_chunks().0.iter().copied().map(number).collect()
        }
        Some(match &*self.dtype {
            "<f4" => read(self.data, |bytes| f32::from_le_bytes(bytes).into()),
            "<f8" => read(self.data, f64::from_le_bytes),
            "<i4" => read(self.data, |bytes| i32::from_le_bytes(bytes).into()),
            "<i8" => read(self.data, |bytes| i64::from_le_bytes(bytes) as f64),
            _ => return None,
        })
    }

    /// An RGB picture, channels last or first, in bytes or in floats from 0 to 1.
    pub fn image(&self) -> Option<Image> {
        let values = match &*self.dtype {
            "|u1" => self.data.joined().into_owned(),
            // openpi multiplies in the array's own precision, and rounds down.
            "<f4" => self.levels(|value| (255.0 * value as f32).into())?,
            "<f8" => self.levels(|value| 255.0 * value)?,
            _ => return None,
        };
        let (height, width, bytes) = match self.shape[..] {
            [height, width, 3] => (height, width, values),
            [3, height, width] => {
                let plane = values.len() / 3;
                let pixel = |index: usize| [0, 1, 2].map(|channel| values[channel * plane + index]);
                (height, width, (0..plane).flat_map(pixel).collect())
            }
            _ => return None,
        };
        Image::new(width, height, PixelFormat::Rgb, bytes).ok()
    }

    /// The string that a `<U` array of one item holds.
    pub fn text(&self) -> Option<String> {
        if !self.dtype.starts_with("<U") || self.len() != 1 {
            return None;
        }
        let bytes = self.data.joined();
        let codes = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        codes.take_while(|&code| code != 0).map(char::from_u32).collect()
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn levels(&self, scale: fn(f64) -> f64) -> Option<Vec<u8>> {
        let level = |level: f64| (0.0..256.0).contains(&level).then_some(level as u8);
        self.numbers()?.into_iter().map(scale).map(level).collect()
    }
}

impl fmt::Display for Array<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.8} {:?}", self.dtype, self.shape)
    }
}

/// The plain value inside a NumPy scalar, or else `value` itself.
pub fn unwrap_scalar<'v, 'a>(value: &'v Value<'a>) -> &'v Value<'a> {
    value.get("__npgeneric__").and(value.get("data")).unwrap_or(value)
}

/// Rows of `<f4`. The keys are binary, or a Python client would see a plain dictionary.
pub fn float_table(data: &[u8], columns: usize) -> Value<'_> {
    let shape = [data.len() / size_of::<f32>() / columns, columns].map(Value::count);
    Value::Map(vec![
        (Value::binary(b"__ndarray__"), Value::Bool(true)),
        (Value::binary(b"data"), Value::binary(data)),
        (Value::binary(b"dtype"), Value::text("<f4")),
        (Value::binary(b"shape"), Value::List(shape.into())),
    ])
}

/// A type's code is its byte order, its kind and its size, such as `<f4`.
fn item_size(dtype: &str) -> Option<usize> {
    let size: usize = dtype.get(2..)?.parse().ok().filter(|&size| size > 0)?;
    match dtype.as_bytes()[1] {
        b'b' | b'i' | b'u' | b'f' => Some(size),
        b'U' => size.checked_mul(size_of::<char>()),
        _ => None,
    }
}
