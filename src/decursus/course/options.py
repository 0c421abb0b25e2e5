"""The choices behind a fit. A preset is only a set of defaults for them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from decursus.base.errors import InputError, unknown

MOST_SOURCES = 10

PRESETS: dict[str, dict[str, Any]] = {
    "dcm": {},
    "auto": {},
}


class Options(BaseModel):
    """Every choice, as resolved. The defaults are those of Disease Course Mapping."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: str
    curve: Literal["logistic", "linear"] = "logistic"
    sources: int = Field(ge=0, le=MOST_SOURCES)
    rescale: bool = True
    clip: bool = True
    onset_at: dict[str, float] | None = Field(default=None, min_length=1, max_length=1)
    iterations: int = Field(default=600, ge=1)
    seed: int = Field(default=0, ge=0)


def resolve(preset: str, given: dict[str, Any], markers: tuple[str, ...]) -> Options:
    """The user's choices over the preset's. `None` leaves a choice to the preset."""
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    for name in given.keys() - Options.model_fields.keys():
        raise unknown("option", name, Options.model_fields)
    chosen = {name: value for name, value in given.items() if value is not None}
    defaults = {"preset": preset, "sources": min(len(markers) - 1, _usual_sources(len(markers)))}
    try:
        options = Options.model_validate(defaults | PRESETS[preset] | chosen)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        raise InputError(
            f"Option {name}={first['input']!r} is not valid. {first['msg']}."
        ) from None
    if options.sources >= len(markers):
        raise InputError(
            f"With {len(markers)} marker(s) there is room for {len(markers) - 1} source(s), since "
            f"one direction belongs to the course itself. Lower sources={options.sources}."
        )
    for name in (options.onset_at or {}).keys() - set(markers):
        raise unknown("marker", name, markers)
    return options


def _usual_sources(markers: int) -> int:
    """About √markers, as is customary, and few enough for the sampler to mix well."""
    return min(round(markers**0.5), 6)
