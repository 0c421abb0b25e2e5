"""Tasks that resume, and the folders that their results go to."""
