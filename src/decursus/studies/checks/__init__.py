"""Judging a fit: its curves with their bands, and whether it could have made the table."""
