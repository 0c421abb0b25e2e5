"""What a marker's values are like: their scale, their support and their trend."""
