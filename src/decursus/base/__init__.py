"""Errors, atomic writes and progress."""
