"""The parts joined into one model: its density, its Kalman filter, and a fit of it."""
