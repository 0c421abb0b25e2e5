"""Regressions and mixed models."""
