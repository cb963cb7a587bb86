//! How values that JSON has no form for are stored, for use with `#[serde(with = …)]`.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A duration as whole nanoseconds. The greatest number stands for [`Duration::MAX`].
pub mod nanos {
    use super::*;

    /// Writes one.
    pub fn serialize<S: Serializer>(duration: &Duration, to: S) -> Result<S::Ok, S::Error> {
        u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX).serialize(to)
    }

    /// Reads one.
    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Duration, D::Error> {
        Ok(match u64::deserialize(from)? {
            u64::MAX => Duration::MAX,
            nanos => Duration::from_nanos(nanos),
        })
    }
}

/// A list of durations, each as in [`nanos`].
pub(crate) mod ages {
    use serde::de::Error;

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Age(#[serde(with = "nanos")] Duration);

    pub fn serialize<S: Serializer>(ages: &[Duration], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(ages.iter().copied().map(Age))
    }

    pub fn deserialize<'a, D, T>(from: D) -> Result<T, D::Error>
    where
        D: Deserializer<'a>,
        T: TryFrom<Vec<Duration>>,
    {
        let ages: Vec<_> = Vec::deserialize(from)?.into_iter().map(|Age(age)| age).collect();
        ages.try_into().map_err(|_| D::Error::custom("a list of ages has the wrong length"))
    }
}

/// Reads numbers among which those that were not finite have become `null`, and gives NaN for them.
pub fn floats<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<f64>, D::Error> {
    // A list of options would take twice the memory.
    struct Float(f64);

    impl<'a> Deserialize<'a> for Float {
        fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
            Ok(Self(Option::deserialize(from)?.unwrap_or(f64::NAN)))
        }
    }

    Ok(Vec::deserialize(from)?.into_iter().map(|Float(value)| value).collect())
}
