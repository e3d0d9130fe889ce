"""Committed baselines, and the gate that holds results to them."""
