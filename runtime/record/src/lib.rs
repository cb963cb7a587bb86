//! Recordings of runs, and the pages that show them.
//!
//! A recording is an MCAP file of JSON messages: a [`Header`], and then a [`Moment`] for each tick.
//! [`Writer`] and [`Reader`] stream it, and [`report`] draws it with the [`html`] kit.

mod header;
mod histogram;
pub mod html;
mod messages;
mod moment;
mod pending;
mod picture;
mod reader;
mod report;
mod survey;
mod tally;
mod topics;
mod writer;

pub use header::Header;
pub use histogram::{Histogram, Latency};
pub use moment::{Capture, Level, Moment, Note, Planned, Score, Tick};
pub use pending::PendingFile;
pub use picture::Picture;
pub use reader::{End, Extent, ReadError, Reader};
pub use report::report;
pub use tally::Tally;
pub use writer::Writer;
