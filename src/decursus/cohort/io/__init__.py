"""Bytes to a frame, whose cells are still as they were typed."""
