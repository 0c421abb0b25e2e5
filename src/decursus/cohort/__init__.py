"""A table of visits to checked arrays, and marker scales there and back."""
