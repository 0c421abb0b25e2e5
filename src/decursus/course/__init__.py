"""The course model: its parts, its fit, the fitted model and its file."""
