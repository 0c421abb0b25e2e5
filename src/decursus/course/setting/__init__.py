"""What is fixed before a fit: the options, and the units of time and markers."""
