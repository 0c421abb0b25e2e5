"""The parts of a course model."""
