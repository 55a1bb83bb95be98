"""Data sets, oracles and simulated trials that tests share. Benchmarks use them too."""
