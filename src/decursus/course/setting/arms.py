"""What a model remembers of how its cohort was treated."""

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from decursus.base.errors import InputError, listed
from decursus.cohort import Cohort
from decursus.cohort.screening.arms import FEWEST, check_arms

MOST_ARMS = 10
SOON = 0.1  # of the time on treatment: less than that shows nothing
COMPLETED = 0.75  # the quantile of time on treatment that counts as the trial's length


class Arms(BaseModel):
    """The treated arms, of which a single one has no name.

    In the table's time, treatment usually began `wait` after entry, and was followed for `length`.
    The trial is `controlled` if some subjects were still followed without it after that wait.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    labels: tuple[str, ...] = Field(min_length=1, max_length=MOST_ARMS)
    wait: float
    length: PositiveFloat
    controlled: bool = False

    @property
    def arms(self) -> tuple[str, ...]:
        """As rows name them."""
        return self.labels if len(self.labels) > 1 else ("",)

    def indicators(self, arm: np.ndarray, treated: np.ndarray) -> np.ndarray:
        """(arms, subjects)."""
        if new := sorted(set(arm[treated]) - set(self.labels)):
            raise InputError(
                f"Training had no treated arm {new[0]!r}. Recode it as one of "
                f"{listed(self.labels)}, or fit again with it."
            )
        return np.array([treated & (arm == label) for label in self.labels], np.float32)


def learn_arms(cohort: Cohort) -> Arms | None:
    """Times are rounded, so that they are nobody's."""
    if not cohort.layout.treatment_columns:
        return None
    treated = cohort.treatment.dropna(subset="start")
    if treated.arm.nunique() > MOST_ARMS:
        raise InputError(f"Column {cohort.layout.arm!r} has over {MOST_ARMS} arms. Group some.")
    check_arms(cohort)
    wait = np.nanmedian(treated.start - cohort.entry[treated.index])
    followed = cohort.last_visit[treated.index] - treated.start
    length = np.quantile(followed[followed > 0], COMPLETED)
    untreated_until = np.fmin(cohort.last_visit, cohort.treatment.start) - cohort.entry
    return Arms(
        labels=tuple(sorted(set(treated.arm))),
        wait=float(f"{wait:.3g}"),
        length=float(f"{length:.3g}"),
        controlled=np.sum(untreated_until > max(wait, 0) + SOON * length) >= FEWEST,
    )
