//! Runs a π0.5 policy on a robot.
