"""Presets, which are only sets of defaults, and the user's choices over them."""

from pydantic import ValidationError

from decursus.base.errors import InputError, check_choice, first_problem
from decursus.cohort import Cohort
from decursus.cohort.formulas import additive, terms_of
from decursus.course.core.assembly import check_names
from decursus.course.parts import SWITCHED
from decursus.course.setting.options import Options

MOST_CHOSEN = 6  # sources, unless more are asked for: each is a dimension of every posterior
MOST_FOR_GRID = 6  # markers: with more, a grid has too many nodes near the data

PRESETS: dict[str, dict[str, object]] = {
    "dcm": {},
    "shared-speed": {"shared_speed": True},
    "bending": {"layers": 6},
    "auto": {"clip": False, "discrete": True, "uncertainty": True, "ensemble": True}
    | {"curve": "linear", "sources": None, "recruitment": None}
    | {switch: None if part.on_trial else True for switch, part in SWITCHED.items()},
}


def resolve(preset: str, given: dict[str, object], cohort: Cohort) -> Options:
    """The user's choices over the preset's. `None` leaves a choice to the preset."""
    check_choice("preset", preset, PRESETS)
    for name in given:
        check_choice("option", name, [*Options.model_fields, *SWITCHED])
    layout, markers = cohort.layout, len(cohort.markers)
    defaults = dict.fromkeys(SWITCHED, False) | {
        "preset": preset,
        "sources": min(markers - 1, round(markers**0.5), MOST_CHOSEN),
        "control": "grid" if markers <= MOST_FOR_GRID else "subsample",
        "formula": additive(layout.covariates),
    }
    defaults |= PRESETS[preset]
    defaults |= {k: False for k, x in SWITCHED.items() if not x.suits(markers, len(cohort.ids))}
    if layout.treatment_columns:
        # Or else a gap between the trends across and within subjects would pass for an effect.
        defaults["recruitment"] = None
    chosen = {name: value for name, value in given.items() if value is not None}
    try:
        options = Options.model_validate(defaults | chosen)
    except ValidationError as error:
        raise InputError(f"Option {first_problem(error)}") from None
    options = _with_all_terms(options, bool(layout.events))
    _check_baseline(options, cohort)
    if options.wants("symptomatic") and not layout.treatment_columns:
        raise InputError("A symptomatic step needs a treatment. Name it in read_cohort.")
    if options.shared_speed and options.wants("warp"):
        raise InputError("Learned curves have speeds of their own. Use preset='shared-speed'.")
    if (options.sources or 0) >= markers:
        raise InputError(
            f"With {markers} marker(s) there is room for {markers - 1} source(s), since one "
            f"direction belongs to the course itself. Lower sources={options.sources}."
        )
    for switch, part in SWITCHED.items():
        if refusal := part.refusal(markers):
            if options.wants(switch):
                raise InputError(f"{refusal} Set {switch}=False.")
            options = options.but(**{switch: False})
    check_names(options, layout.markers)
    return options


def _check_baseline(options: Options, cohort: Cohort) -> None:
    if not cohort.layout.events:
        if options.hazard_formula or options.baseline != "smooth":
            raise InputError("A hazard needs events. Name them in read_cohort, with event=.")
    elif options.baseline == "onset":
        raise InputError("Only imported models have baseline='onset'. Choose smooth or weibull.")
    elif options.baseline == "weibull" and (
        cohort.events.entry.min() < 0 or cohort.time.mean() <= 0
    ):
        raise InputError("A Weibull hazard starts at time 0, and some subjects enter before that.")


def _with_all_terms(options: Options, events: bool) -> Options:
    """`formula` stands in for any of the others that is not given, and then has all their terms."""
    if all(x is None for x in options.formulas.values()):
        return options
    own = {name: options.formula if x is None else x for name, x in options.formulas.items()}
    if not events:
        del own["hazard_formula"]
    terms = dict.fromkeys(term for formula in own.values() for term in terms_of(formula))
    return options.but(formula=" + ".join(terms), **own)
