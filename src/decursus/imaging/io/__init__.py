"""NIfTI files to arrays and back, in the conventions of each tool."""
