"""`decursus curves`, `contrast`, `compare`, `summary`, `probability`, `draws` and `residuals`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import decursus as dc
from decursus.base.errors import InputError
from decursus.base.files import protect_inputs, write_table
from decursus.cli.arguments import ModelFile, OutputFile, Seed, Table, option, with_groups
from decursus.cli.forecast import When
from decursus.cli.notations import Names, items, named_numbers, number, pairs
from decursus.cli.reader import FileOptions

if TYPE_CHECKING:
    from pandas import DataFrame

Thresholds = Annotated[Names, option("MARKER=VALUE,...", "As in MMSE=24.")]


@dataclass(frozen=True)
class CourseOptions:
    """What is asked of a course."""

    times: Annotated[Names, option("TIME,...", "For values and slopes, as in 70,80.")] = None
    threshold: Thresholds = None
    average: Annotated[
        bool, Option("--average", help="The population's mean, and not the typical subject.")
    ] = False
    level: Annotated[float, Option(help="Of the confidence intervals.")] = 0.95

    def keywords(self) -> dict[str, Any]:
        return {
            "times": [number(text, "--times 70,80") for text in items(self.times)] or None,
            "thresholds": named_numbers(self.threshold, "--threshold MMSE=24") or None,
            "average": self.average,
            "level": self.level,
        }


@with_groups
def curves(
    model_file: ModelFile,
    *,
    output: OutputFile,
    covariate: Annotated[
        Names, option("NAME=VALUE,...", "Repeat a name for several: apoe4=0,apoe4=1.")
    ] = None,
    asked: CourseOptions,
) -> None:
    """The course, its slope and the time at a threshold, with confidence intervals."""
    protect_inputs([output], model_file)
    values: dict[str, list[str]] = {}
    for item in items(covariate):
        for name, value in pairs([item], "--covariate apoe4=1").items():
            values.setdefault(name, []).append(value)
    _write(dc.load(model_file).curves(values, **asked.keywords()), output)


@with_groups
def contrast(
    model_file: ModelFile,
    *,
    output: OutputFile,
    of: Annotated[list[str], option("NAME=VALUE,...", "Covariates, as in apoe4=1.")],
    against: Annotated[list[str], option("NAME=VALUE,...", "Those to subtract: apoe4=0.")],
    asked: CourseOptions,
) -> None:
    """The difference between the courses at two values of the covariates, with tests."""
    protect_inputs([output], model_file)
    sides = pairs(of, "--of apoe4=1"), pairs(against, "--against apoe4=0")
    _write(dc.load(model_file).contrast(*sides, **asked.keywords()), output)


@with_groups
def compare(
    first: Annotated[Path, Argument(metavar="MODEL", help="One model.json.")],
    second: Annotated[Path, Argument(metavar="OTHER", help="Another, of the same table.")],
    table: Table,
    *,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """A likelihood-ratio test and AIC, for models that differ in their covariates."""
    a, b = dc.load(first), dc.load(second)
    print(
        dc.compare(
            a, b, [files.read_history(table, each, events=True) for each in (a, b)], seed=seed
        )
    )


def summary(model_file: ModelFile) -> None:
    """Every parameter of a model with how to read it, and a joint test of each term."""
    model = dc.load(model_file)
    print(model.summary(full=True))
    if len(tests := model.joint_tests):
        print(f"\nJoint tests:\n{tests.to_string(float_format='{:.3g}'.format)}")


@with_groups
def probability(
    model_file: ModelFile,
    table: Table,
    *,
    output: OutputFile,
    threshold: Thresholds = None,
    when: When,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """Each subject's chance of being measured at or past a threshold."""
    if not (thresholds := named_numbers(threshold, "--threshold MMSE=24")):
        raise InputError("Give a threshold, as in --threshold MMSE=24.")
    protect_inputs([output], model_file, table, when.at)
    times, model = when.keywords(), dc.load(model_file)
    history = files.read_history(table, model)
    when.show_untimed(history)
    _write(model.probability(history, thresholds, seed=seed, **times), output)


@with_groups
def draws(
    model_file: ModelFile,
    table: Table,
    *,
    output: OutputFile,
    when: When,
    count: Annotated[int, Option(help="How many for each subject.")] = 100,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """Possible futures of each subject."""
    protect_inputs([output], model_file, table, when.at)
    times, model = when.keywords(), dc.load(model_file)
    history = files.read_history(table, model)
    when.show_untimed(history)
    _write(model.draws(history, count=count, seed=seed, **times), output)


@with_groups
def residuals(
    model_file: ModelFile, table: Table, *, output: OutputFile, seed: Seed = 0, files: FileOptions
) -> None:
    """Each value beside its subject's own fitted curve."""
    protect_inputs([output], model_file, table)
    model = dc.load(model_file)
    _write(model.residuals(files.read_history(table, model), seed=seed), output)


def _write(table: DataFrame, output: Path) -> None:
    write_table(table, output)
    print(f"Wrote {len(table):,} rows to {output}.")
