"""What a fitted model says of the disease: its parameters, in tables and in words."""
