"""The choices behind a fit. A preset is only a set of defaults for them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from decursus.base.errors import InputError, unknown
from decursus.cohort import Cohort
from decursus.cohort.formulas import additive

MOST_SOURCES = 10
MOST_FOR_GRID = 6  # markers: with more, a grid has too many nodes near the data
MOST_FOR_JOINT = 6  # markers: the weights of joint layers grow as their square
SUBJECTS_A_MARKER = 5

PARTS = ("warp", "tempo", "discrete", "tails", "spread", "drift", "uncertainty")
PRESETS: dict[str, dict[str, Any]] = {
    "dcm": {},
    "bending": {"layers": 6},
    "auto": {"curve": "linear", "clip": False, "sources": None, "joint": None, "recruitment": None}
    | dict.fromkeys(PARTS, True),
}
SPARING = {"clip": False, "discrete": True, "uncertainty": True}


class Options(BaseModel):
    """Every choice. The defaults are Disease Course Mapping's; the data settle any `None`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: str
    curve: Literal["logistic", "linear"] = "logistic"
    sources: int | None = Field(ge=0, le=MOST_SOURCES)
    rescale: bool = True
    clip: bool = True
    layers: int = Field(default=0, ge=0, le=30)
    width: float = Field(default=0.24, ge=0.001, le=100)
    kernel: Literal["gaussian", "sobolev"] = "gaussian"
    control: Literal["grid", "subsample"] = "grid"
    warp: bool = False
    joint: bool | None = False
    tempo: bool = False
    formula: str = Field(default="", max_length=1000)
    recruitment: bool | None = False
    discrete: bool = False
    tails: bool = False
    spread: bool = False
    drift: bool = False
    uncertainty: bool = False
    onset_at: dict[str, float] | None = Field(default=None, min_length=1, max_length=1)
    iterations: int = Field(default=600, ge=1)
    seed: int = Field(default=0, ge=0)


def resolve(preset: str, given: dict[str, Any], cohort: Cohort) -> Options:
    """The user's choices over the preset's. `None` leaves a choice to the preset."""
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    for name in given.keys() - Options.model_fields.keys():
        raise unknown("option", name, Options.model_fields)
    layout, markers = cohort.layout, len(cohort.markers)
    defaults = {
        "preset": preset,
        "sources": min(markers - 1, round(markers**0.5), 6),
        "control": "grid" if markers <= MOST_FOR_GRID else "subsample",
        "formula": additive(layout.covariates),
    }
    # Learned curves and noise cost 25 parameters a marker. Few subjects cannot settle hundreds.
    scarce = markers > MOST_FOR_JOINT and len(cohort.ids) < SUBJECTS_A_MARKER * markers
    defaults |= SPARING if preset == "auto" and scarce else PRESETS[preset]
    chosen = {name: value for name, value in given.items() if value is not None}
    try:
        options = Options.model_validate(defaults | chosen)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{first['loc'][0]}={first['input']!r} is not valid. {first['msg']}"
        raise InputError(f"Option {problem}.") from None
    if (options.sources or 0) >= markers:
        raise InputError(
            f"With {markers} marker(s) there is room for {markers - 1} source(s), since one "
            f"direction belongs to the course itself. Lower sources={options.sources}."
        )
    if not 2 <= markers <= MOST_FOR_JOINT:
        if options.joint:
            raise InputError(f"Joint layers need 2 to {MOST_FOR_JOINT} markers. Set joint=False.")
        options = options.model_copy(update={"joint": False})
    for name in (options.onset_at or {}).keys() - set(layout.markers):
        raise unknown("marker", name, layout.markers)
    return options
