"""Disease progression modelling: the typical course, each person's place on it, and forecasts."""
