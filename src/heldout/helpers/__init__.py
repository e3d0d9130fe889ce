"""Plumbing that several floors share: arrays, files and names."""
