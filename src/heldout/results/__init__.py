"""Results, and what is said of them: comparisons, baselines and the gate."""
