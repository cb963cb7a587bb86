//! Runs a source of chunks and a robot together.
