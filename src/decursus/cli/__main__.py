"""For `python -m decursus.cli`, where the `decursus` script is not on the path."""

from decursus.cli import main

main()
