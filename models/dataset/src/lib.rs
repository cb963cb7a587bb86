//! LeRobot datasets, v2.1 and v3.0: finding them, reading their tables, and writing new ones.
//!
//! A [`Collection`] is every [`Season`] under one root, used where it lies. [`Statistics`] pools
//! its training seasons. A [`Writer`] turns [`Take`]s, such as a recording's, into a new season.
//! Video is coded in Python, and nothing here decodes any.

mod collection;
mod encoder;
mod error;
mod index;
mod info;
mod marks;
mod pool;
mod recipe;
mod recording;
mod season;
mod statistics;
mod table;
mod table_writer;
mod take;
mod writer;

pub use collection::Collection;
pub use error::Error;
pub use index::{Clip, Episode};
pub use info::{Feature, Version};
pub use marks::Marks;
pub use pool::Summary;
pub use recipe::{Floors, Recipe, Relative, Signal, north_joints};
pub use recording::takes;
pub use season::Season;
pub use statistics::Statistics;
pub use take::{Look, Reading, Take};
pub use writer::{Layout, Writer};
