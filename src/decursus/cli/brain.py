"""`decursus brain`: from repeated scans to maps."""

import logging
import shlex
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from decursus.base.extras import require
from decursus.cli.arguments import OutputFolder, Seed, option, with_groups
from decursus.cli.notations import items, missing_codes
from decursus.cli.output import Ids, show_notes
from decursus.cli.reader import FileOptions

if TYPE_CHECKING:
    from decursus.imaging import Results, Scans

brain = typer.Typer(
    name="brain",
    help="From repeated scans to maps. Start with: decursus brain demo",
    no_args_is_help=True,
    rich_markup_mode=None,
)


List = Annotated[
    Path,
    Argument(metavar="SCANS", help="A table of scans, a BIDS folder, or what register wrote."),
]
Names = list[str] | None


@dataclass(frozen=True)
class _Columns:
    subject: Annotated[str, option("COLUMN", "Who was scanned.")] = "subject"
    time: Annotated[
        str | None, option("COLUMN", "Numbers or dates. [default: time; in BIDS age and acq_time]")
    ] = None
    path: Annotated[str, option("COLUMN", "The files, from the table's folder.")] = "path"
    suffix: Annotated[str, option("NAME", "BIDS images, as in acq-mprage_T1w.")] = "T1w"
    time_unit: Annotated[str | None, option("UNIT", "The unit of time, such as days.")] = None
    birth: Annotated[str | None, option("COLUMN", "Dates of birth, to give ages.")] = None
    elapsed: Annotated[str | None, option("COLUMN", "Time since entry, added to --time.")] = None
    elapsed_unit: Annotated[str | None, option("UNIT", "Its unit, such as months.")] = None
    missing: Annotated[Names, option("CODE,...", "Codes for no time, such as 89+.")] = None


@dataclass(frozen=True)
class ListOptions(FileOptions, _Columns):
    """Everything that `read_scans` takes."""

    def read(self, source: Path) -> Scans:
        from decursus.imaging import read_scans

        options = self.keywords()  # without those that were not given
        options["missing"] = missing_codes(items(self.missing))
        scans = read_scans(source, **options)
        show_notes(scans.notes)
        return scans


@dataclass(frozen=True)
class Where:
    """Who does the work, and whom its report may name."""

    scheduler: Annotated[
        str | None, option("ADDRESS", "A Dask scheduler whose workers share these files.")
    ] = None
    workers: Annotated[
        int | None, option("N", "Local tasks at a time. [default: the cores, up to 8]", min=1)
    ] = None
    ids: Ids = False

    def run(self, step: str, *arguments: object, **options: object) -> Results:
        """Do one step of the pipeline, and write its report."""
        require("nilearn", "imaging")  # before the work, not after it
        from decursus import imaging

        # Dask would log a traceback for each failure that `failures.explain` puts in words.
        logging.getLogger("distributed.client").disabled = True
        with imaging.open_executor(self.scheduler, self.workers) as executor:
            results = getattr(imaging, step)(*arguments, **options, executor=executor)
        _report(results, ids=self.ids)
        return results


@brain.command()
def demo(output: OutputFolder = Path("brain-demo"), seed: Seed = 0) -> None:
    """Take a small simulated study from scans to report."""
    require("nilearn", "imaging")
    from decursus.imaging.demo import run_demo

    print("A simulated study. No real person is in it.", flush=True)
    results, recovery = run_demo(output, seed=seed)
    _report(results, ids=True)
    for effect in ("pace", "onset", "shift"):
        agreement = recovery[effect].corr(recovery[f"estimated {effect}"])
        print(f"Estimated and true {effect} in the lesion correlate at {agreement:.2f}.")
    again = ["decursus", "brain", "compare", str(output / "fit"), "--group", "sex", "-o"]
    print(f"Now try:\n  {shlex.join([*again, str(output / 'by-sex')])}")


@brain.command()
@with_groups
def register(
    scans: List,
    *,
    output: OutputFolder,
    voxel_size: Annotated[
        float | None, option("MM", "Of the templates. [default: about 2 for a human head]")
    ] = None,
    rounds: Annotated[int, option("N", "Nonlinear rounds for the group template.", min=1)] = 2,
    transport: Annotated[
        str, option("composition|ladder", "How change reaches the group's frame.")
    ] = "composition",
    columns: ListOptions,
    where: Where,
) -> None:
    """Build unbiased templates, and each scan's total warp from the group's."""
    settings = {"voxel_size": voxel_size, "rounds": rounds, "transport": transport}
    where.run("register", columns.read(scans), output, **settings)


@dataclass(frozen=True)
class _Model:
    convention: Annotated[
        str | None, option("TOOL", "ants, fsl, spm, niftyreg or mrtrix, if headers do not say.")
    ] = None
    mask: Annotated[Path | None, option("FILE", "The voxels to analyse.")] = None
    model: Annotated[str, option("nonlinear|linear|mglm", "What to fit.")] = "nonlinear"
    measure: Annotated[str, option("tensor|det", "The tensor, or its determinant.")] = "tensor"
    covariates: Annotated[Names, option("COLUMN,...", "For the linear model and the MGLM.")] = None
    smooth: Annotated[float, option("MM", "The FWHM of smoothing inside the mask.")] = 0.0
    shrinkage: Annotated[bool, Option(help="Without it, the published estimators.")] = True
    head_size: Annotated[bool, Option(help="Keep the affine stage of the warps.")] = False
    frame: Annotated[
        str, option("auto|total|within", "Whether the input holds only change within subjects.")
    ] = "auto"
    chunk: Annotated[int | None, option("VOXELS", "In one task.", min=1)] = None


@brain.command()
@with_groups
def fit(
    scans: List, output: OutputFolder, options: _Model, columns: ListOptions, where: Where
) -> None:
    """Fit a model at every voxel of warps or tensors in a common space."""
    from decursus.manifold import ConvergenceWarning

    listed, settings = columns.read(scans), {"covariates": items(options.covariates)}
    # Each chunk would warn of its own voxels. The summary counts them all, and a map shows them.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        results = where.run("fit", listed, output, **asdict(options) | settings)
    show_notes(results.record["notes"][len(listed.notes) :])


@dataclass(frozen=True)
class _Comparison:
    group: Annotated[str, option("COLUMN", "The subjects' groups.")]
    between: Annotated[Names, option("A,B", "Two of the groups, for B less A.")] = None
    covariates: Annotated[Names, option("COLUMN,...", "Nuisance, one value a subject.")] = None
    effects: Annotated[
        Names, option("scans,pace,onset,shift", "What to test. scans is Cramér's test.")
    ] = None
    measures: Annotated[Names, option("tensor,det", "[default: both]")] = None
    atlas: Annotated[Path | None, option("FILE", "Labels, for tests by region.")] = None
    atlas_names: Annotated[Path | None, option("TABLE", "Their index and name.")] = None
    encoding: Annotated[str | None, option("NAME", "Of that table, such as shift_jis.")] = None
    permutations: Annotated[int, option("N", "Relabellings of the subjects.", min=1)] = 9999
    level: Annotated[float, option("P", "The family-wise level of clusters.")] = 0.05
    seed: Seed = 0


@brain.command()
@with_groups
def compare(
    fitted: Annotated[Path, Argument(metavar="FIT", help="The folder that fit wrote.")],
    output: OutputFolder,
    options: _Comparison,
    where: Where,
) -> None:
    """Test where two groups differ, on tensors and on det J."""
    lists = ("between", "covariates", "effects", "measures")
    settings = asdict(options) | {name: items(getattr(options, name)) for name in lists}
    show_notes(where.run("compare", fitted, output, **settings).record["notes"])


def _report(results: Results, *, ids: bool) -> None:
    from decursus.imaging.runtime.results import REPORT
    from decursus.report.brain import describe, render_brain_report

    results.write_report(render_brain_report(results, ids=ids))
    print(*describe(results, ids=True), f"Open {results.folder / REPORT}", sep="\n")
