"""The list of a study's scans, from a table or a BIDS folder."""
