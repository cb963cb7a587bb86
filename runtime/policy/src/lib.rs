//! Bundles, pre- and post-processing and the flow sampler.
