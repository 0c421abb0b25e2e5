"""From options to the parts that they ask for, and from a cohort to the arrays that those read."""

from dataclasses import replace

import numpy as np

from decursus.base.arrays import Arrays
from decursus.base.errors import check_choice
from decursus.cohort import Cohort
from decursus.course.core.density import Course
from decursus.course.parts import NOISE_LAWS, PARTS, SWITCHED
from decursus.course.parts.kinds import NoiseLaw
from decursus.course.parts.records import Moments, Parameter
from decursus.course.setting.frame import Frame, Setting
from decursus.course.setting.options import Options
from decursus.inference.density import Subjects


def assemble(setting: Setting) -> Course:
    """The model of a table."""
    noise = {name: law_of(setting.options, name).name for name in setting.frame.markers}
    setting = replace(setting, options=setting.options.but(noise=noise))
    return Course(tuple(part.build(setting) for part in PARTS if part.wanted(setting)))


def law_of(options: Options, marker: str) -> type[NoiseLaw]:
    """The noise law that was asked for, or else one that is switched on, or else the first."""
    laws = list(NOISE_LAWS.values())
    usual = next((law for law in laws if options.wants(law.switch)), laws[0])
    return NOISE_LAWS[options.noise.get(marker, usual.name)]


def check_names(options: Options, markers: tuple[str, ...]) -> None:
    """Of the markers, noise laws and switches that the options name."""
    for marker in [*(options.onset_at or ()), *options.noise]:
        check_choice("marker", marker, markers)
    for law in options.noise.values():
        check_choice("noise law", law, NOISE_LAWS)
    for switch in options.switches:
        check_choice("option", switch, SWITCHED)


def declared(setting: Setting) -> dict[str, Parameter]:
    """The parameters, for their shapes and ranges, where there are no data to start from."""
    return assemble(setting).parameters(sizes(setting))


def sizes(setting: Setting) -> Moments:
    """Moments that only have the right shapes."""
    each, sources = np.ones(len(setting.frame.markers)), np.ones(setting.options.sources or 0)
    onset_by = np.zeros(len(setting.frame.regressors))
    return Moments(each, each, np.outer(each, sources), onset_by, onset_sd=1, noise=each)


def encode(options: Options, frame: Frame, cohort: Cohort) -> Subjects:
    """The arrays that the model's log density reads."""
    columns = [cohort.markers.index(name) for name in frame.markers]
    visits = cells(options, frame, cohort.values.T[columns], cohort.censored.T[columns])
    visits |= occasions(frame, cohort, cohort.subject, cohort.time)
    return visiting(
        cohort.subject, len(cohort.ids), visits["time"], visits, traits_of(frame, cohort)
    )


def traits_of(frame: Frame, cohort: Cohort) -> Arrays:
    """What the parts need to know of each subject."""
    traits = {name: x for part in PARTS for name, x in part.traits(frame, cohort).items()}
    entry = np.nan_to_num(cohort.entry, nan=frame.design.entry_mean)
    return traits | {"entry": frame.clock.of(entry)}


def occasions(frame: Frame, cohort: Cohort, who: np.ndarray, time: np.ndarray) -> Arrays:
    """All of a visit but its values, for some subjects at the table's times."""
    found = {k: x for part in PARTS for k, x in part.occasions(frame, cohort, who, time).items()}
    return found | {"time": frame.clock.of(time)}


def visiting(
    owner: np.ndarray, count: int, time: np.ndarray, visits: Arrays, traits: Arrays
) -> Subjects:
    """So many subjects, with visits that are sorted by their owner."""
    counts = np.bincount(owner, minlength=count)
    mean_time = np.bincount(owner, time, count) / np.maximum(counts, 1)
    traits = {"entry": np.zeros(count, time.dtype)} | traits | {"mean_time": mean_time}
    return Subjects(counts, traits, visits | {"time": time})


def cells(options: Options, frame: Frame, values: np.ndarray, censored: np.ndarray) -> Arrays:
    """`Frame.cells` of each of the markers, which lie on the leading axis."""
    each = [
        frame.cells(name, law_of(options, name).admit(name, y, side), side)
        for name, y, side in zip(frame.markers, values, censored, strict=True)
    ]
    return {name: np.stack([own[name] for own in each]) for name in each[0]}
