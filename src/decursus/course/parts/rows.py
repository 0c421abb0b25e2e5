"""How a part puts its parameters in plain words and the table's units."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from decursus.base.arrays import Arrays, Tensor
from decursus.cohort import Layout
from decursus.cohort.layout import DAYS_IN
from decursus.course.parts.records import TYPICAL, Effects, Means
from decursus.course.setting.frame import Frame

STEP = 1e-3  # of an effect, for the derivative along it


class Quantity(NamedTuple):
    """A row of the parameters' table, at each of several θ. A positive one is judged on logs.

    An effect is tested against its `null`. An SD that `may_vanish` has an interval that reaches 0.
    """

    name: str
    values: Tensor
    unit: str = ""
    positive: bool = False
    null: float = 0.0
    may_vanish: bool = False


class Hypothesis(NamedTuple):
    """That a term has no effect `on` something: all these values, each at several θ, are zero."""

    term: str
    on: str
    values: list[Tensor]


class Estimates(NamedTuple):
    """A fit, as a part sees it when it writes its rows. The last axis holds several θ."""

    layout: Layout
    frame: Frame
    theta: Arrays
    velocity: Tensor
    stage: Tensor  # the one that is called onset
    axes: np.ndarray  # the principal sources, as unit vectors
    means: Callable[[Tensor, Tensor], Means]  # given sources and regressors
    expected: Callable[[Effects, Tensor], Tensor]  # at a time
    drawn: Callable[[np.ndarray, Arrays], Effects]  # from standard normal numbers, given traits
    classes: Callable[[Arrays], list[tuple[Tensor, Arrays]]]  # their shares, and traits for `drawn`
    noise_sd: Callable[[np.ndarray], np.ndarray]  # of a measurement about its expected value
    log_baseline: Callable[[Tensor, Arrays], Tensor]  # of each cause, at a time and given traits

    @property
    def medians(self) -> np.ndarray:
        """Those of the markers, in the model's units."""
        scales = [self.frame.scales[name] for name in self.frame.markers]
        return np.reshape([each.forward(np.array(each.centre)) for each in scales], (-1, 1, 1))

    @property
    def unit_at_median(self) -> np.ndarray:
        """What one of the model's units is there, in each marker's own."""
        scales = [self.frame.scales[name] for name in self.frame.markers]
        return 1 / np.reshape([each.slope(np.array(each.centre)) for each in scales], (-1, 1, 1))

    def at_onset(self, effects: Effects = TYPICAL) -> np.ndarray:
        """The markers, each in its own unit."""
        return self.in_own_units(self.expected(effects, self.stage))

    def in_own_units(self, scaled: np.ndarray, *, limited: bool = False) -> np.ndarray:
        """If `limited`, each stays between its marker's floor and ceiling."""
        frame, pairs = self.frame, zip(self.frame.markers, scaled, strict=True)
        found = {name: frame.scales[name].inverse(x) for name, x in pairs}
        if limited:
            found = {name: y.clip(*frame.supports[name].limits()) for name, y in found.items()}
        return np.array(list(found.values()))

    def response(self, effect: Literal["stage", "sources", "regressors"], axis: Tensor) -> Tensor:
        """Their derivative along one of the typical subject's effects."""
        up, down = (self.at_onset(TYPICAL._replace(**{effect: h * axis})) for h in (STEP, -STEP))
        return (up - down) / (2 * STEP)

    def by_cause(
        self, kind: str, values: Tensor, unit: str = "", *, of: str = "", positive: bool = False
    ) -> Iterator[Quantity]:
        """The rows kind[cause] or kind[cause, of]."""
        names = self.layout.causes(self.frame.causes.labels).values()
        for name, own in zip(names, values, strict=True):
            yield Quantity(
                f"{kind}[{name}, {of}]" if of else f"{kind}[{name}]", own, unit, positive
            )

    def hazard_ratios(
        self, kind: str, slopes: Tensor, usual: float, unit: str, *, of: str = ""
    ) -> Iterator[Quantity]:
        """From slopes of the log hazard, for a power of ten of a unit near a `usual` difference."""
        step = 10 ** np.floor(np.log10(usual) + 0.1)
        per = unit.removesuffix("s") if step == 1 and unit in DAYS_IN else f"{step:g} {unit}"
        return self.by_cause(kind, np.exp(step * slopes), f"ratio per {per}", of=of, positive=True)

    def by_marker(
        self,
        kind: str,
        values: Tensor,
        unit: str = "",
        *,
        per: str = "",
        of: str = "",
        positive: bool = False,
        only: Sequence[int] = (),
        may_vanish: bool = False,
    ) -> Iterator[Quantity]:
        """The rows kind[marker] or kind[of, marker], by default in each marker's own unit."""
        names = self.frame.markers
        rows = dict(zip([names[axis] for axis in only] or names, values, strict=True))
        for marker in (name for name in self.layout.markers if name in rows):
            own = unit or self.layout.unit_of(marker)
            name = f"{kind}[{of}, {marker}]" if of else f"{kind}[{marker}]"
            own = f"{own} / {per}" if per else own
            yield Quantity(name, rows[marker], own, positive, may_vanish=may_vanish)
