"""One column's cells to labels, numbers or dates."""
