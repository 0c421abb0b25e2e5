"""Manifolds, diffeomorphisms and kernels."""
