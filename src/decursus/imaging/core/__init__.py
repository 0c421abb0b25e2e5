"""Grids, displacement fields and images of matrices, as arrays."""
