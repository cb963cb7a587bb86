//! Picks cuBLASLt's fastest algorithm for a shape by timing them, and remembers it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::CudaStream;

use super::blas::{Algorithm, Blas, Description};
use super::cache::DiskCache;
use super::{During, driver};
use crate::Error;
use crate::step::Product;

/// Timed together, each with its own weights, which are then as cold as in a real pass.
const SAMPLE: usize = 8;
const ROUNDS: usize = 3;

pub(super) struct Tuner<'a> {
    pub stream: &'a Arc<CudaStream>,
    pub blas: &'a Blas,
    pub cache: &'a DiskCache,
    /// All that a choice depends on, besides the shape.
    pub platform: &'a str,
}

impl Tuner<'_> {
    /// `products` all have the described shape.
    pub fn choose(
        &self,
        description: &Description,
        products: &[Product],
    ) -> Result<Algorithm, Error> {
        let shape = products[0].shape();
        let key = format!("{}: {shape}", self.platform);
        let works = |algorithm: &Algorithm| {
            self.blas.multiply(self.stream, description, *algorithm, &products[0]).is_ok()
        };
        let stored =
            self.cache.read(&key).and_then(|bytes| bytemuck::try_pod_read_unaligned(&bytes).ok());
        if let Some(algorithm) = stored.filter(works) {
            return Ok(algorithm);
        }

        let none = |cause| Error::NoAlgorithm { shape: shape.to_string(), cause };
        let candidates =
            self.blas.candidates(description).map_err(|error| none(error.to_string()))?;
        let mut trials = Vec::new();
        for algorithm in candidates.into_iter().filter(works) {
            let multiply =
                |product| self.blas.multiply(self.stream, description, algorithm, product);
            let issue = || products.iter().take(SAMPLE).try_for_each(multiply).during("tuning");
            trials.push((Duration::MAX, algorithm, driver::capture(self.stream, issue)?));
        }
        // In turns, so that a clock that is still rising or falling favours none of them.
        for _ in 0..ROUNDS {
            for (shortest, _, graph) in &mut trials {
                let start = Instant::now();
                graph.launch().and_then(|()| self.stream.synchronize()).during("tuning")?;
                *shortest = start.elapsed().min(*shortest);
            }
        }
        let fastest = trials.into_iter().min_by_key(|(shortest, ..)| *shortest);
        let (_, algorithm, _) =
            fastest.ok_or_else(|| none("none that it offers will start".into()))?;
        self.cache.write(&key, bytemuck::bytes_of(&algorithm));
        Ok(algorithm)
    }
}
