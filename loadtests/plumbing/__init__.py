"""What the load tests and benchmarks are made of."""
