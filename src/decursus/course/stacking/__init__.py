"""Learning the second stage of forecasts, from the training subjects' later visits."""
