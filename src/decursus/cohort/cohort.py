"""Checked visits as arrays."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, listed
from decursus.base.ragged import owners, ranks, starts
from decursus.cohort.columns import wide_table
from decursus.cohort.layout import Layout

FEWEST_CLUSTERS = 20


class Visits(NamedTuple):
    """Who was seen, and when."""

    subject: np.ndarray = np.zeros(0, int)
    time: np.ndarray = np.zeros(0)


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Visits sorted by subject and time. Every row has at least one value.

    `events` has a row for each subject, who is at risk from `entry` and `free` of events up to some
    time. Their event comes by `time`, and its `cause` is empty if they are censored.
    """

    EVENTS: ClassVar = ("cause", "free", "time", "entry")

    layout: Layout
    ids: np.ndarray  # (subjects,)
    subject: np.ndarray  # (rows,) into ids
    time: np.ndarray  # (rows,) on the model's axis
    values: np.ndarray  # (rows, markers); NaN if missing, and the limit if censored
    censored: np.ndarray  # (rows, markers); -1 below the limit, +1 above
    covariates: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row a subject
    notes: tuple[str, ...] = ()
    labels: pd.DataFrame | None = None  # the subject columns behind ids
    origins: np.ndarray | None = None  # (subjects,) see `Layout`
    first_visits: np.ndarray | None = None  # (subjects,) once `take` may have dropped them
    trusted: frozenset[str] = frozenset()  # columns meant as they stand, however implausible
    blank: Visits = field(default_factory=Visits)  # the visits of subjects who have no value
    treatment: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row a subject: start, arm
    changes: pd.DataFrame = field(default_factory=pd.DataFrame)  # varying, by subject and time
    events: pd.DataFrame = field(default_factory=pd.DataFrame)
    clusters: np.ndarray | None = None  # (subjects,) labels

    @property
    def markers(self) -> tuple[str, ...]:
        return self.layout.markers

    @property
    def entry(self) -> np.ndarray:
        """The time of each subject's first visit, NaN if there is none."""
        return self._by_subject(np.fmin) if self.first_visits is None else self.first_visits

    @property
    def last_visit(self) -> np.ndarray:
        """The time of each subject's last value, or else of their last row, or else NaN."""
        return self._by_subject(np.fmax)

    def _by_subject(self, pick: np.ufunc) -> np.ndarray:
        found = np.full(len(self.ids), np.nan)
        pick.at(found, np.r_[self.subject, self.blank.subject], np.r_[self.time, self.blank.time])
        return found

    @property
    def cluster(self) -> np.ndarray:
        """Each subject's, counted from 0. Without clusters, each has their own."""
        return np.arange(len(self.ids)) if self.clusters is None else pd.factorize(self.clusters)[0]

    @property
    def ties(self) -> np.ndarray:
        """The rows whose subject and time the next row has too."""
        return np.flatnonzero((np.diff(self.subject) == 0) & (np.diff(self.time) == 0))

    @property
    def gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """The times between a subject's visits, and whose each is."""
        gaps = np.diff(self.time)
        within = (np.diff(self.subject) == 0) & (gaps > 0)
        return gaps[within], self.subject[1:][within]

    @property
    def extremes(self) -> np.ndarray:
        """Each subject's least and greatest values, or NaN: (2, markers, subjects)."""
        found = np.full((2, len(self.ids), len(self.markers)), np.nan)
        seen, first = np.unique(self.subject, return_index=True)
        found[:, seen] = [pick.reduceat(self.values, first) for pick in (np.fmin, np.fmax)]
        return found.mT

    def take(self, row_mask: np.ndarray) -> Self:
        """The chosen rows, and only their subjects. Each keeps their time origin and entry."""
        kept, subject = np.unique(self.subject[row_mask], return_inverse=True)
        return replace(
            self,
            ids=self.ids[kept],
            subject=subject,
            time=self.time[row_mask],
            values=self.values[row_mask],
            censored=self.censored[row_mask],
            covariates=self.covariates.reindex(kept).reset_index(drop=True),
            labels=self.subject_columns(kept),
            origins=None if self.origins is None else self.origins[kept],
            first_visits=self.entry[kept],
            blank=Visits(),
            treatment=self.treatment.reindex(kept).reset_index(drop=True),
            changes=self._changes_by(row_mask, kept),
            clusters=None if self.clusters is None else self.clusters[kept],
            events=self.events.reindex(kept).reset_index(drop=True),
        )

    def only(self, row_mask: np.ndarray) -> Self:
        """The chosen rows, and all the subjects."""
        rows = {
            name: getattr(self, name)[row_mask]
            for name in ("subject", "time", "values", "censored")
        }
        return replace(self, **rows, first_visits=self.entry)

    def free_until(self, time: np.ndarray | None) -> Self:
        """With no more known of events than that none came by these times, or with nothing."""
        if time is None:
            return replace(self, events=pd.DataFrame())
        known = {"cause": "", "free": time, "time": time, "entry": np.fmin(self.entry, time)}
        return replace(self, events=pd.DataFrame(known))

    def _changes_by(self, row_mask: np.ndarray, kept: np.ndarray) -> pd.DataFrame:
        """Those of the kept subjects, but none that is later than a history that was cut short."""
        if self.changes.empty:
            return self.changes
        last = np.full(len(self.ids), -np.inf)
        np.maximum.at(last, self.subject[row_mask], self.time[row_mask])
        who, time = self.changed
        known = (time <= last[who]) | (last == self.last_visit)[who]
        return self.changes[known].set_axis(_keys(np.searchsorted(kept, who[known]), time[known]))

    @property
    def changed(self) -> Visits:
        """Whose each row of `changes` is, and from when it holds."""
        if self.changes.empty:
            return Visits()
        return Visits(*(self.changes.index.get_level_values(k).to_numpy() for k in (0, 1)))

    def varying_at(self, subject: np.ndarray, time: np.ndarray) -> pd.DataFrame:
        """The covariates that change over time, as they last stood, or else as they first did."""
        if self.changes.empty:
            return pd.DataFrame(index=_keys(subject, time))
        who, when = self.changed
        # Complex numbers sort by their real part first.
        rows = np.searchsorted(who + 1j * when, subject + 1j * np.nan_to_num(time), "right") - 1
        rows = np.maximum(rows, np.searchsorted(who, subject))
        return self.changes.iloc[rows].set_axis(_keys(subject, time))

    def cut_short(self, cuts: np.ndarray) -> Cohort:
        """A subject for each of these rows, with the visits up to it."""
        whose = self.subject[cuts]
        first = starts(np.bincount(self.subject))[whose]
        counts = cuts + 1 - first
        rows, subject = np.repeat(first, counts) + ranks(counts), owners(counts)
        time = self.time[rows]
        return Cohort(
            self.layout,
            np.arange(len(cuts)),
            subject,
            time,
            self.values[rows],
            self.censored[rows],
            self.covariates.reindex(whose).reset_index(drop=True),
            first_visits=self.entry[whose],
            treatment=self.treatment.reindex(whose).reset_index(drop=True),
            changes=self.varying_at(self.subject[rows], time).set_axis(_keys(subject, time)),
        )

    def without_markers(self, names: list[str]) -> Cohort:
        """And without the visits that had no other."""
        kept, layout = np.isin(self.markers, names, invert=True), self.layout.without_markers(names)
        values, censored = self.values[:, kept], self.censored[:, kept]
        return in_canonical_order(replace(self, layout=layout, values=values, censored=censored))

    def subject_columns(self, subject: np.ndarray) -> pd.DataFrame:
        """The table's own subject columns for these subject indices."""
        if self.labels is None:
            return pd.DataFrame(dict.fromkeys(self.layout.subject, self.ids[subject]))
        return self.labels.iloc[subject].reset_index(drop=True)

    def time_columns(self, subject: np.ndarray, time: np.ndarray) -> dict[str, np.ndarray]:
        """The table's own time columns (dates, say) for these subjects at these model times."""
        origin = np.zeros(len(subject)) if self.origins is None else self.origins[subject]
        return self.layout.from_axis(time, origin)

    def circumstances(self, subject: np.ndarray, time: np.ndarray) -> dict[str, np.ndarray]:
        """The table's own columns of covariates and treatment, for these subjects and times."""
        layout = self.layout
        columns = {name: x.to_numpy()[subject] for name, x in self.covariates.items()}
        columns |= {name: x.to_numpy() for name, x in self.varying_at(subject, time).items()}
        if layout.treatment:
            start = self.treatment.start.to_numpy()[subject]
            columns[layout.treatment] = self.time_columns(subject, start)[layout.visit_time]
        if layout.arm:
            columns[layout.arm] = self.treatment.arm.to_numpy()[subject]
        return columns

    def outcomes(self, subject: np.ndarray, time: np.ndarray) -> dict[str, np.ndarray]:
        """The table's own columns of events, for these subjects and times."""
        layout, columns = self.layout, self.layout.events
        if not columns or self.events.empty:
            return {}
        cause, free, end, entry = (self.events[x].to_numpy()[subject] for x in self.EVENTS)
        had = (cause != "") & (bool(columns.time) | (time >= end))
        status = np.where(had, cause, (*columns.censored, "0")[0])
        found = {columns.status: as_typed(status)}
        origins = np.zeros(len(subject)) if self.origins is None else self.origins[subject]
        clock, since = layout.event_clock(entry, origins)
        for name, values in ((columns.time, end), (columns.after, free)):
            if name and since is not None:
                found[name] = clock.from_axis(values, since)[clock.visit_time]
        if isinstance(columns.entry, str) and columns.entry not in layout.time_columns:
            found[columns.entry] = self.time_columns(subject, entry)[layout.visit_time]
        return found

    def to_frame(self) -> pd.DataFrame:
        """A table in the user's own columns, which `read_history` reads back."""
        # An empty row keeps a subject without visits, or a first visit's date.
        from_first = self.layout.kind == "dates" and not self.layout.birth
        present = self.subject[self.time == 0] if from_first else self.subject
        absent = np.setdiff1d(np.arange(len(self.ids)), np.r_[present, self.blank.subject])
        who, when = self.changed
        apart = ~_keys(who, when).isin(_keys(self.subject, self.time)) & np.isin(who, self.subject)
        subject = np.concatenate([absent, self.blank.subject, who[apart], self.subject])
        untimed = np.full(len(absent), 0 if from_first else np.nan)
        time = np.concatenate([untimed, self.blank.time, when[apart], self.time])
        columns = dict(self.subject_columns(subject).items()) | self.time_columns(subject, time)
        for name, values, side in zip(self.markers, self.values.T, self.censored.T, strict=True):
            cells = values.astype(object) if side.any() else values
            for row in np.flatnonzero(side):
                cells[row] = f"{'<' if side[row] < 0 else '>'}{values[row]}"
            columns[name] = np.concatenate([np.full(len(time) - len(cells), np.nan), cells])
        if self.layout.cluster and self.clusters is not None:
            columns.setdefault(self.layout.cluster, self.clusters[subject])
        for name, x in (self.circumstances(subject, time) | self.outcomes(subject, time)).items():
            columns.setdefault(name, x)
        return pd.DataFrame(columns).iloc[np.argsort(subject, kind="stable")].reset_index(drop=True)

    def __repr__(self) -> str:
        markers = listed(self.markers, 8)
        head = (
            f"Cohort of {len(self.ids):,} subjects and {len(self.time):,} visits; "
            f"markers {markers}; time in {self.layout.unit} since {self.layout.origin}"
        )
        return "\n".join([head, *(f"Note: {note}" for note in self.notes)])


def as_typed(labels: np.ndarray) -> np.ndarray:
    """Statuses as whole numbers, if they all are."""
    return labels.astype(int) if all(map(str.isdecimal, set(labels))) else labels


def _keys(subject: np.ndarray, time: np.ndarray) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([subject, time], names=Visits._fields)


def in_canonical_order(cohort: Cohort) -> Cohort:
    """Drop empty rows and sort the rest, so that the table's own order changes nothing."""
    rows = np.flatnonzero(~np.isnan(cohort.values).all(axis=1))
    rows = rows[np.lexsort((cohort.time[rows], cohort.subject[rows]))]
    same = (np.diff(cohort.subject[rows]) == 0) & (np.diff(cohort.time[rows]) == 0)
    if same.any():
        # Only rows that share a time need the slow sort on every marker.
        tied = np.r_[same, False] | np.r_[False, same]
        ties, backwards = rows[tied], np.argsort(cohort.markers)[::-1]
        keys = (*cohort.censored[ties].T[backwards], *cohort.values[ties].T[backwards])
        rows[tied] = ties[np.lexsort((*keys, cohort.time[ties], cohort.subject[ties]))]
    blank = np.flatnonzero(~np.isin(cohort.subject, cohort.subject[rows]) & ~np.isnan(cohort.time))
    blank = blank[np.lexsort((cohort.time[blank], cohort.subject[blank]))]
    return replace(
        cohort,
        subject=cohort.subject[rows],
        time=cohort.time[rows],
        values=cohort.values[rows],
        censored=cohort.censored[rows],
        blank=Visits(cohort.subject[blank], cohort.time[blank]),
    )


def check_markers_vary(cohort: Cohort) -> None:
    for name, values in zip(cohort.markers, cohort.values.T, strict=True):
        seen = values[~np.isnan(values)]
        if len(seen) == 0 or seen.min() == seen.max():
            problem = f"is always {seen[0]:g}" if len(seen) else "has no values"
            raise InputError(
                f"Marker {name!r} {problem}, so it says nothing about progression. "
                "Leave it out of markers=[...] (--markers)."
            )


def check_trainable(cohort: Cohort) -> None:
    """Refuse a cohort from which no course can be learned."""
    check_markers_vary(cohort)
    if cohort.layout.cluster and cohort.clusters is None:
        raise InputError("This cohort was read without its clusters. Read it with read_cohort.")
    if cohort.clusters is not None and (count := cohort.cluster.max() + 1) < FEWEST_CLUSTERS:
        raise InputError(
            f"Column {cohort.layout.cluster!r} has {count} clusters, and honest standard errors "
            f"need {FEWEST_CLUSTERS}. Make it a covariate, with cluster=False (--cluster none)."
        )
    if not len(cohort.gaps[0]):
        raise wide_table(cohort.markers) or InputError(
            "No subject has two visits at different times, so change cannot be measured. Check "
            f"that {' and '.join(map(repr, cohort.layout.subject))} names the subject, not the "
            f"visit, and that {cohort.layout.visit_time!r} is the time of each visit."
        )
