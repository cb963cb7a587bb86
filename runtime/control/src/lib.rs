//! Scheduler, spline and limiter.
