"""Interaction logs and their item tables."""
