"""Permutation tests: of two groups as in the paper, and of any linear design."""
