"""The choices behind a fit."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

MOST_SOURCES, MOST_SUBTYPES = 10, 8
FORMULAS = ("onset_formula", "pace_formula", "shift_formula", "hazard_formula")

type Formula = Annotated[str, Field(max_length=1000)]


class Options(BaseModel):
    """The defaults are Disease Course Mapping's; the data settle any `None`.

    Each part's switch is one more option. `noise` names the noise law of some markers. `formula`
    has all the covariates' terms, of which the `FORMULAS` may each keep some.
    """

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)
    __pydantic_extra__: dict[str, bool | None]

    preset: str
    curve: Literal["logistic", "linear"] = "logistic"
    sources: int | None = Field(ge=0, le=MOST_SOURCES)
    shared_speed: bool = False
    subtypes: Annotated[int, Field(ge=1, le=MOST_SUBTYPES)] | Literal["auto"] = 1
    stable: bool = False
    rescale: bool = True
    clip: bool = True
    layers: int = Field(default=0, ge=0, le=30)
    width: float = Field(default=0.24, ge=0.001, le=100)
    kernel: Literal["gaussian", "sobolev"] = "gaussian"
    control: Literal["grid", "subsample"] = "grid"
    formula: Formula = ""
    onset_formula: Formula | None = None
    pace_formula: Formula | None = None
    shift_formula: Formula | None = None
    hazard_formula: Formula | None = None
    baseline: Literal["smooth", "weibull", "onset"] = "smooth"
    links: bool = True
    recruitment: bool | None = False
    discrete: bool = False
    noise: dict[str, str] = {}
    uncertainty: bool = False
    ensemble: bool = False
    onset_at: dict[str, float] | None = Field(default=None, min_length=1, max_length=1)
    iterations: int = Field(default=1000, ge=1)
    seed: int = Field(default=0, ge=0)

    @property
    def switches(self) -> dict[str, bool | None]:
        """Those that were given. Any other is off."""
        return self.__pydantic_extra__

    @property
    def formulas(self) -> dict[str, str | None]:
        """Those of onset, pace, shifts and hazards."""
        return {name: getattr(self, name) for name in FORMULAS}

    @property
    def mixed(self) -> bool:
        """Whether subjects fall into classes."""
        return self.stable or self.subtypes not in (1, "auto")

    def wants(self, switch: str) -> bool:
        """Whether a switch is on."""
        return bool(self.switches.get(switch))

    def but(self, **changes: object) -> Self:
        """The same, with some choices changed."""
        return self.model_copy(update=changes)
