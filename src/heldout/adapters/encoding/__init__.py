"""Encoders, which turn texts and images into vectors, and the cache of those vectors."""
