"""What the tests and benchmarks of the whole product share."""
