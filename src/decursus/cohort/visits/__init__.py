"""A frame and its layout to a cohort's arrays."""
