"""Grades and queries from a language model."""
