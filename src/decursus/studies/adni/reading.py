"""ADNIMERGE and the TADPOLE tables, as they are downloaded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, check_choice
from decursus.base.notes import Note, announce
from decursus.cohort import Cohort, Layout
from decursus.cohort.cells.dates import read_dates
from decursus.cohort.cells.numbers import parse_numbers
from decursus.cohort.cells.text import as_text, cell, is_missing
from decursus.cohort.cohort import check_markers_vary, in_canonical_order
from decursus.cohort.columns import as_names, column, find
from decursus.cohort.io.tables import Source, is_file, read_table
from decursus.cohort.layout import checked_layout
from decursus.cohort.reading import read_visits
from decursus.cohort.visits.subjects import named
from decursus.studies.adni.times import CODE_WORDS, CODES, YEAR, keys_of, years_since_baseline

MARKERS = ("ADAS13", "MMSE", "CDRSB", "FAQ", "Ventricles", "Hippocampus")
VOLUMES = ("Ventricles", "Hippocampus", "WholeBrain", "Entorhinal", "Fusiform", "MidTemp")
BOUNDS = {"ADAS13": (0, 85), "MMSE": (0, 30), "CDRSB": (0, 18), "FAQ": (0, 30), "Diagnosis": (0, 2)}
DIRECTIONS = dict.fromkeys(
    ("ADAS13", "CDRSB", "FAQ", "Diagnosis", "Ventricles_ICV", "TAU", "PTAU"), "rising"
) | dict.fromkeys(("MMSE", "Hippocampus_ICV", "ABETA"), "falling")
DIAGNOSES = {"cn": 0, "nl": 0, "mci": 1, "ad": 2, "dementia": 2}
AMYLOID_CUTOFF = 977  # pg/mL
SELECTIONS = ("all", "amyloid", "alzheimer")
# TADPOLE's names for the spinal fluid. Its other columns end alike, and one is a second EXAMDATE.
_FLUIDS = {f"{name}_UPENNBIOMK9_04_19_17": name for name in ("ABETA", "TAU", "PTAU")}


@dataclass(frozen=True, eq=False)
class Records:
    """Everyone in a table. `facts` has a row for each of `cohort.ids`, with the columns

    born: in days since 1970, from the ages and dates of the visits
    rollover: whether TADPOLE asks for their forecast
    amyloid: whether ABETA was ever below the cutoff
    dementia: whether that was their first diagnosis
    """

    cohort: Cohort
    facts: pd.DataFrame

    @property
    def births(self) -> pd.Series:
        """The dates of birth, by subjects' keys."""
        return self.facts.born.set_axis(keys_of(self.cohort.ids))

    def select(self, selection: str) -> Cohort:
        """Everyone with a value, or one of the two cohorts of Gruffaz et al."""
        check_choice("selection", selection, SELECTIONS)
        cohort = self.cohort
        chosen = np.ones(len(cohort.ids), bool)
        if selection != "all":
            visits = pd.Series(cohort.time).groupby(cohort.subject).nunique()
            chosen = self.facts.amyloid & self.facts.index.isin(visits.index[visits >= 2])
            chosen = np.asarray(chosen & (self.facts.dementia | (selection == "amyloid")))
            if not chosen.any():
                also = " and a first DX of Dementia" if selection == "alzheimer" else ""
                raise InputError(
                    f"Nobody has two visits and an ABETA below {AMYLOID_CUTOFF}{also}, as the "
                    f"selection {selection!r} asks. Use ADNIMERGE or TADPOLE_D1_D2 as downloaded."
                )
        cohort = cohort.take(chosen[cohort.subject])
        check_markers_vary(cohort)
        return cohort


def read_adni(
    source: Source,
    *,
    select: str = "all",
    markers: Sequence[str] = MARKERS,
    covariates: Sequence[str] = (),
    date_order: str | None = None,
) -> Cohort:
    """Read ADNIMERGE or a TADPOLE table. Time is age: AGE plus Years_bl.

    Args:
        select: "amyloid" keeps subjects with two visits and an ABETA below 977. "alzheimer" keeps
            those of them whose first diagnosis is dementia.
        markers: Any columns. A volume is divided by ICV and named as in `Ventricles_ICV`.
            `Diagnosis` is DX as 0 (CN), 1 (MCI) or 2 (dementia).
        covariates: Such as PTGENDER, PTEDUCAT and APOE4. Subjects who lack one are left out.
    """
    return read_records(source, markers, covariates, date_order=date_order).select(select)


def read_records(
    source: Source,
    markers: Sequence[str],
    covariates: Sequence[str] = (),
    *,
    date_order: str | None = None,
    beside: Records | None = None,
) -> Records:
    """A history `beside` the fitted table may lack markers, and the dates of baseline."""
    births = None if beside is None else beside.births
    covariates = as_names(covariates)
    origins = dict(map(_name_and_origin, as_names(markers)))
    table = read_table(source, expect=("RID", "AGE", "EXAMDATE", *origins.values()))
    table = table.rename(columns=_FLUIDS)
    scaled = [name for name, origin in origins.items() if origin in VOLUMES]
    required = set() if beside else {*origins.values(), *(["ICV"] if scaled else [])}

    # What the selections and the forecasts need is read alongside, as if it were markers.
    read = tuple(dict.fromkeys([*origins.values(), "ICV", "ABETA", "DX", "D2", "EXAMDATE"]))
    cells = {
        k: column(table, k) if k in required or find(table.columns, k) else np.nan for k in read
    }
    table, notes = _as_numbers(table, cells, covariates, births, date_order)
    absent = [name for name in read if table[name].isna().all() and name in origins.values()]
    if absent:
        notes.append(Note(t"The table has no {', '.join(absent):public}: taken as not measured."))
    coded = [name for name in table if name != "EXAMDATE" and _never_negative(table[name])]
    layout = _layout(read, covariates, coded)
    raw = read_visits(table, layout, from_file=is_file(source))
    values = pd.DataFrame(raw.values, columns=read)
    wanted = values[list(origins.values())].set_axis(list(origins), axis=1)
    wanted[scaled] = wanted[scaled].div(values.ICV.where(values.ICV > 0), axis=0)
    coded = [name for name, origin in origins.items() if origin in coded]
    directions = {name: DIRECTIONS[name] for name in origins if name in DIRECTIONS}
    layout = _layout(tuple(origins), covariates, coded, directions=directions)
    censored = raw.censored[:, [read.index(origin) for origin in origins.values()]]
    cohort = replace(
        raw, layout=layout, values=wanted.to_numpy(), censored=censored, notes=(*notes, *raw.notes)
    )
    announce(cohort.notes)
    return Records(in_canonical_order(cohort), _facts(raw, values))


def read_diagnoses(cells: pd.Series) -> np.ndarray:
    """0, 1 or 2, or NaN. Of a change, such as "MCI to Dementia", the last word is the state."""
    text = as_text(cells)
    states = text.str.lower().str.replace(r"^\w+ to ", "", regex=True).map(DIAGNOSES).astype(float)
    wrong = states.isna().to_numpy() & ~is_missing(text, CODE_WORDS)
    if wrong.any():
        raise InputError(f"{cell(cells, wrong)}, which is no diagnosis. Write CN, MCI or Dementia.")
    return states.to_numpy()


def _layout(
    markers: tuple[str, ...], covariates: Sequence[str], coded: list[str], **more: object
) -> Layout:
    """Time is AGE plus Years_bl, and in the `coded` columns −4 and −1 mean no value."""
    timing = {"time": "AGE", "kind": "elapsed", "elapsed": "Years_bl", "elapsed_unit": "years"}
    return checked_layout(
        subject=("RID",),
        markers=markers,
        covariates=covariates,
        bounds={name: BOUNDS[name] for name in markers if name in BOUNDS},
        missing_by_column=dict.fromkeys(coded, CODES),
        **timing | more,
    )


def _name_and_origin(marker: str) -> tuple[str, str]:
    """What a marker is called here, and the column that it comes from."""
    if find(["Diagnosis", "DX"], marker):
        return "Diagnosis", "DX"
    if volume := find(VOLUMES, marker.removesuffix("_ICV")):
        return f"{volume}_ICV", volume
    name = _FLUIDS.get(marker, marker)
    name = find([*DIRECTIONS, "ICV"], name) or name
    return name, name


def _as_numbers(
    table: pd.DataFrame,
    markers: dict[str, pd.Series | float],
    covariates: Sequence[str],
    births: pd.Series | None,
    date_order: str | None,
) -> tuple[pd.DataFrame, list[Note]]:
    """The columns in use, with diagnoses and dates as numbers, for the subjects who can be read."""
    needed = {name: column(table, name) for name in ("RID", "AGE", "EXAMDATE", *covariates)}
    days = read_dates(needed["EXAMDATE"], order=date_order, codes=CODES)
    if find(table.columns, "Years_bl"):
        clock, notes = column(table, "Years_bl"), list[Note]()
    else:
        clock, notes = years_since_baseline(table, days, births, date_order)
    table = pd.DataFrame(markers | needed)
    table["DX"] = read_diagnoses(table.DX)
    table["EXAMDATE"], table["Years_bl"] = days, clock
    for name in ("AGE", *covariates):
        given = pd.Series(~is_missing(as_text(table[name]), CODE_WORDS))
        subject = as_text(table.RID).to_numpy()
        known = given.groupby(subject).transform("any").to_numpy()
        if not known.any():
            raise InputError(f"Column {name!r} is empty. Use the table as it was downloaded.")
        if len(lost := pd.unique(subject[~known & table.EXAMDATE.notna()])):
            notes.append(Note(t"Left out {named(lost)}, with no {name:public}."))
        table = table[known | (subject == "")]
    return table, notes


def _never_negative(cells: pd.Series) -> bool:
    """Whether −4 and −1 are codes here. In a score that can be negative, they are values."""
    if cells.name in (*DIRECTIONS, *VOLUMES, "ICV", "AGE"):
        return True
    values = parse_numbers(cells, decimal=".").values
    return bool(np.isin(values[values < 0], CODES).all())


def _facts(raw: Cohort, values: pd.DataFrame) -> pd.DataFrame:
    def by_subject(series: pd.Series, how: str) -> pd.Series:
        return series.groupby(raw.subject).agg(how).reindex(range(len(raw.ids)))

    exact_or_below = raw.censored[:, raw.markers.index("ABETA")] <= 0
    return pd.DataFrame(
        {
            "born": by_subject(values.EXAMDATE - raw.time * YEAR, "median"),
            "rollover": by_subject(values.D2, "max") == 1,
            "amyloid": by_subject(values.ABETA.where(exact_or_below), "min") < AMYLOID_CUTOFF,
            "dementia": by_subject(values.DX, "first") == DIAGNOSES["dementia"],
        }
    )
