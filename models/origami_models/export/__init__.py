"""Turns a checkpoint into a bundle, and proves the bundle before it appears."""
