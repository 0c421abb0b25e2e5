"""A table of visits to checked arrays, and marker scales there and back."""

from decursus.cohort.cohort import Cohort, check_trainable
from decursus.cohort.histories import read_history, read_times
from decursus.cohort.layout import Layout
from decursus.cohort.reading import read_cohort

__all__ = ["Cohort", "Layout", "check_trainable", "read_cohort", "read_history", "read_times"]
