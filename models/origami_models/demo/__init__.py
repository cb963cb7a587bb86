"""Trains the built-in policy on the simulator's teacher. `scripts/train-demo` runs it."""
