//! A simulated North at a crease bench.
