"""Reports, all built from one run record: the contents of `results.json`."""
