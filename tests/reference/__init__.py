"""Plain NumPy definitions: the oracles of the tests and the baselines of the benchmarks."""
