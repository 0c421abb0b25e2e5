"""Permutation tests of two groups."""
