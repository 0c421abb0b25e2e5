"""Things done with many fits or forecasts."""
