//! The procedures that fit a robot's calibration.
