"""From a cohort in the model's units to estimates, and the verdict on them."""
