"""What in a cohort is likely a mistake: refused if it would distort a fit, or else noted."""
