"""Placing by dot product, tile by tile, and stopping when the answer is known.

A pair is settled once the cutoff's number of items are above it, or once no remaining item can
reach its score, since a score is at most the product of two lengths. That bound ends a list too.
Trained factors have a few long vectors and many short ones, so long ones go first.
"""
