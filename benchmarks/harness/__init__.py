"""What the benchmarks share: load, the systems under it, and the results."""
