"""Public benchmarks, which load by name."""
