"""What a fitted model says of subjects: their effects, forecasts and simulations."""
