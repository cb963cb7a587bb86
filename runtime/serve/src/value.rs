//! MessagePack that borrows from the pieces that a message arrived in, so that they need not be
//! joined, and a picture is not copied to be parsed.

use std::borrow::Cow;

use rmp::Marker;
use rmp::encode::{self, ValueWriteError};

/// A request is four levels deep. The limit keeps the parser's stack small.
const MAX_DEPTH: usize = 16;
/// A request has about a hundred values. One byte can stand for a value, which takes 32 here.
const MAX_VALUES: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Nil,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Cow<'a, str>),
    Binary(Pieces<'a>),
    List(Vec<Self>),
    Map(Vec<(Self, Self)>),
}

/// Bytes that may lie in several places.
#[derive(Clone, Debug)]
pub struct Pieces<'a>(Vec<&'a [u8]>);

impl<'a> Pieces<'a> {
    pub fn len(&self) -> usize {
        self.0.iter().map(|piece| piece.len()).sum()
    }

    pub fn joined(&self) -> Cow<'a, [u8]> {
        if let [only] = self.0[..] { only.into() } else { self.0.concat().into() }
    }
}

impl PartialEq for Pieces<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.joined() == other.joined()
    }
}

impl<'a> Value<'a> {
    /// Parses a message that must be one map. After an error, the map has the entries before it.
    pub fn parse_map(pieces: &[&'a [u8]]) -> (Self, Result<(), ParseError>) {
        let mut parser = Parser { rest: &[], later: pieces, values_left: MAX_VALUES };
        let mut entries = Vec::new();
        let result = parser.message(&mut entries);
        (Self::Map(entries), result)
    }

    pub fn map(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (Self::text(key), value)).collect())
    }

    pub fn text(text: &'a str) -> Self {
        Self::Text(text.into())
    }

    pub fn binary(bytes: &'a [u8]) -> Self {
        Self::Binary(Pieces(vec![bytes]))
    }

    pub fn count(count: usize) -> Self {
        Self::Integer(count as i64)
    }

    /// A map's entry, whether its key is text or binary.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        let is_key = |name: &Self| match name {
            Self::Text(text) => text == key,
            Self::Binary(bytes) => bytes.len() == key.len() && bytes.joined() == key.as_bytes(),
            _ => false,
        };
        entries.iter().rfind(|(name, _)| is_key(name)).map(|(_, value)| value)
    }

    /// The entry with this key, or else the one that it reaches as a path through nested maps.
    pub fn find(&self, key: &str) -> Option<&Self> {
        self.get(key).or_else(|| {
            let mut cuts = key.match_indices('/').map(|(cut, _)| cut);
            cuts.find_map(|cut| self.get(&key[..cut])?.find(&key[cut + 1..]))
        })
    }

    /// Text, whether it came as a string or as binary.
    pub fn utf8(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Binary(bytes) => decode(bytes),
            _ => None,
        }
    }

    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            _ => None,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes).expect("a vector takes every write");
        bytes
    }

    fn write(&self, out: &mut Vec<u8>) -> Result<(), ValueWriteError> {
        match self {
            Self::Nil => encode::write_nil(out).map_err(ValueWriteError::InvalidMarkerWrite),
            Self::Bool(value) => {
                encode::write_bool(out, *value).map_err(ValueWriteError::InvalidMarkerWrite)
            }
            Self::Integer(value) => encode::write_sint(out, *value).map(drop),
            Self::Float(value) => encode::write_f64(out, *value),
            Self::Text(text) => encode::write_str(out, text),
            Self::Binary(bytes) => encode::write_bin(out, &bytes.joined()),
            Self::List(items) => {
                encode::write_array_len(out, items.len() as u32)?;
                items.iter().try_for_each(|item| item.write(out))
            }
            Self::Map(entries) => {
                encode::write_map_len(out, entries.len() as u32)?;
                entries.iter().flat_map(|(key, value)| [key, value]).try_for_each(|v| v.write(out))
            }
        }
    }
}

fn decode<'a>(bytes: &Pieces<'a>) -> Option<Cow<'a, str>> {
    match bytes.joined() {
        Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::from),
        Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::from),
    }
}

/// Why some bytes are not a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("the request is not a MessagePack map")]
    NotMap,
    #[error("the request is cut off")]
    CutOff,
    #[error("the request has bytes after its end")]
    Trailing,
    #[error("the request is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the request has more than {MAX_VALUES} values; send arrays as NumPy arrays")]
    TooMany,
    #[error("the request has a string that is not UTF-8")]
    NotUtf8,
    #[error("the request has a MessagePack extension or reserved type")]
    Extension,
}

struct Parser<'a, 'list> {
    /// What is left of the piece that is being read.
    rest: &'a [u8],
    later: &'list [&'a [u8]],
    values_left: usize,
}

impl<'a> Parser<'a, '_> {
    fn message(&mut self, entries: &mut Vec<(Value<'a>, Value<'a>)>) -> Result<(), ParseError> {
        let length = match self.byte().map(Marker::from_u8) {
            Ok(map @ (Marker::FixMap(_) | Marker::Map16 | Marker::Map32)) => self.field(map)?,
            _ => return Err(ParseError::NotMap),
        };
        for _ in 0..length {
            entries.push((self.value(1)?, self.value(1)?));
        }
        if self.byte().is_err() { Ok(()) } else { Err(ParseError::Trailing) }
    }

    fn value(&mut self, depth: usize) -> Result<Value<'a>, ParseError> {
        if depth > MAX_DEPTH {
            return Err(ParseError::TooDeep);
        }
        self.values_left = self.values_left.checked_sub(1).ok_or(ParseError::TooMany)?;
        let marker = Marker::from_u8(self.byte()?);
        let field = self.field(marker)?;
        let length = field as usize;
        Ok(match marker {
            Marker::Null => Value::Nil,
            Marker::True | Marker::False => Value::Bool(marker == Marker::True),
            Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => {
                i64::try_from(field).map_or(Value::Float(field as f64), Value::Integer)
            }
            Marker::FixNeg(value) => Value::Integer(value.into()),
            Marker::I8 => Value::Integer((field as i8).into()),
            Marker::I16 => Value::Integer((field as i16).into()),
            Marker::I32 => Value::Integer((field as i32).into()),
            Marker::I64 => Value::Integer(field as i64),
            Marker::F32 => Value::Float(f32::from_bits(field as u32).into()),
            Marker::F64 => Value::Float(f64::from_bits(field)),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                Value::Text(decode(&self.take(length)?).ok_or(ParseError::NotUtf8)?)
            }
            Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => Value::Binary(self.take(length)?),
            // A length is only a claim, so nothing is reserved for it.
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
                Value::List((0..length).map(|_| self.value(depth + 1)).collect::<Result<_, _>>()?)
            }
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
                let entry = |_| Ok((self.value(depth + 1)?, self.value(depth + 1)?));
                Value::Map((0..length).map(entry).collect::<Result<_, _>>()?)
            }
            _ => return Err(ParseError::Extension),
        })
    }

    /// The number that a marker holds or is followed by: a length, or a value's bits.
    fn field(&mut self, marker: Marker) -> Result<u64, ParseError> {
        use Marker::*;
        let width = match marker {
            FixPos(field) | FixStr(field) | FixArray(field) | FixMap(field) => {
                return Ok(field.into());
            }
            U8 | I8 | Str8 | Bin8 => 1,
            U16 | I16 | Str16 | Bin16 | Array16 | Map16 => 2,
            U32 | I32 | F32 | Str32 | Bin32 | Array32 | Map32 => 4,
            U64 | I64 | F64 => 8,
            _ => 0,
        };
        (0..width).try_fold(0, |field, _| Ok(field << 8 | u64::from(self.byte()?)))
    }

    fn byte(&mut self) -> Result<u8, ParseError> {
        Ok(self.piece(1)?[0])
    }

    fn take(&mut self, mut length: usize) -> Result<Pieces<'a>, ParseError> {
        let mut pieces = Vec::new();
        while length > 0 {
            let piece = self.piece(length)?;
            length -= piece.len();
            pieces.push(piece);
        }
        Ok(Pieces(pieces))
    }

    /// The next bytes that lie together: at least one, and at most `most`.
    fn piece(&mut self, most: usize) -> Result<&'a [u8], ParseError> {
        while self.rest.is_empty() {
            self.rest = self.later.split_off_first().ok_or(ParseError::CutOff)?;
        }
        let piece;
        (piece, self.rest) = self.rest.split_at(most.min(self.rest.len()));
        Ok(piece)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_message_comes_back_from_any_pieces_and_no_part_of_it_passes_for_one(
            bits: i64, shift in 0..64, float in -1e300..1e300, text: String, binary: Vec<u8>,
            piece in 1..40_usize,
        ) {
            let numbers = vec![Value::Integer(bits >> shift), Value::Float(float), Value::Nil];
            let inner = Value::map([(&text[..], Value::binary(&binary)), ("", Value::Bool(true))]);
            let message = Value::map([("numbers", Value::List(numbers)), ("inner", inner)]);
            let bytes = message.encode();
            let mut pieces: Vec<_> = bytes.chunks(piece).flat_map(|piece| [piece, &[]]).collect();
            prop_assert_eq!(Value::parse_map(&pieces), (message, Ok(())));
            pieces.push(&[0]);
            prop_assert_eq!(Value::parse_map(&pieces).1, Err(ParseError::Trailing));
            for end in 1..bytes.len() {
                prop_assert_eq!(Value::parse_map(&[&bytes[..end]]).1, Err(ParseError::CutOff));
            }
        }
    }

    #[test]
    fn what_came_before_an_excess_can_still_be_read() {
        let deep = vec![0x91; 1 << 20];
        let long = [&[0xdd, 0xff, 0xff, 0xff, 0xff][..], &vec![0xc0; 1 << 20]].concat();
        for (excess, error) in [(deep, ParseError::TooDeep), (long, ParseError::TooMany)] {
            let bytes = [b"\x82\xa2id\x07\xa1x", &excess[..]].concat();
            let (message, result) = Value::parse_map(&[&bytes]);
            assert_eq!((message.get("id"), result), (Some(&Value::Integer(7)), Err(error)));
        }
    }

    #[test]
    fn a_key_is_found_whole_or_as_a_path() {
        let inner = Value::map([("b/c", Value::Nil)]);
        let message = Value::map([("a", inner), ("a/d", Value::Bool(true))]);
        assert_eq!(message.find("a/b/c"), Some(&Value::Nil));
        assert_eq!(message.find("a/d"), Some(&Value::Bool(true)));
        assert_eq!(message.find("a/b"), None);
    }
}
