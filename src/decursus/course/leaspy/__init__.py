"""Models and subjects that Leaspy fitted."""
