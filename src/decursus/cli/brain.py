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
from decursus.cli.arguments import OutputFile, OutputFolder, Seed, option, with_groups
from decursus.cli.notations import items, missing_codes
from decursus.cli.output import FIT_FILES, Ids, results_in, show_fit, show_notes, write_fit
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
Fitted = Annotated[Path, Argument(metavar="FIT", help="The folder that fit wrote.")]
Names = list[str] | None
Text = str | None
AtlasNames = Annotated[Path | None, option("TABLE", "The index and name of each label.")]
Encoding = Annotated[Text, option("NAME", "Of that table, such as shift_jis.")]
Convention = Annotated[
    Text, option("TOOL", "ants, fsl, spm, niftyreg or mrtrix, if headers do not say.")
]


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

    def run(self, step: str, *arguments: object, **options: object) -> None:
        """Do one step of the pipeline, and write its report."""
        require("nilearn", "imaging")  # before the work, not after it
        from decursus import imaging

        # Dask would log a traceback for each failure that `failures.explain` puts in words.
        logging.getLogger("distributed.client").disabled = True
        with imaging.open_executor(self.scheduler, self.workers) as executor:
            results = getattr(imaging, step)(*arguments, **options, executor=executor)
        shown = [note for each in arguments for note in getattr(each, "notes", ())]
        show_notes(note for note in results.record["notes"] if note not in shown)
        _report(results, ids=self.ids)


@brain.command()
def demo(output: OutputFolder = Path("brain-demo"), seed: Seed = 0) -> None:
    """Take a small simulated study from scans to maps, and to a regional course."""
    require("nilearn", "imaging")
    import decursus as dc
    from decursus.imaging.demo import EFFECTS, run_demo

    print("A simulated study. No real person is in it.", flush=True)
    results, recovery, table = run_demo(output, seed=seed)
    _report(results, ids=True)
    for effect in EFFECTS:
        agreement = recovery[effect].corr(recovery[f"estimated {effect}"])
        print(f"Estimated and true {effect} in the lesion correlate at {agreement:.2f}.")
    print(f"\nOne course for the lesion's volume and a memory score, from {table}:", flush=True)
    course = results_in(output / "course", FIT_FILES)
    cohort = dc.read_cohort(table, markers=["lesion", "memory"], time_unit="years")
    model = dc.fit(cohort, preset="dcm", sources=0, seed=seed)
    with course.publish() as folder:
        page = write_fit(folder, model, cohort, title="A simulated regional course", ids=True)
    show_fit(model, page, output / "course")
    again = ["decursus", "brain", "compare", str(output / "fit"), "--group", "group", "-o"]
    print(f"Now try:\n  {shlex.join([*again, str(output / 'all-tests')])}")


@dataclass(frozen=True)
class _Registration:
    template: Annotated[Path | None, option("FILE", "A standard space, such as MNI's.")] = None
    onto: Annotated[
        Path | None, option("DIR", "What register wrote for a study that these scans join.")
    ] = None
    voxel_size: Annotated[
        float | None, option("MM", "Of the templates. [default: about 2 for a human head]")
    ] = None
    rounds: Annotated[int, option("N", "Nonlinear rounds for the group template.", min=1)] = 2
    transport: Annotated[
        str, option("composition|ladder", "How change reaches the group's frame.")
    ] = "composition"
    bias_correction: Annotated[bool, Option(help="Of each subject's template, by N4.")] = True
    scaling: Annotated[bool, Option(help="Correct the scanner's scaling, by the skull.")] = True


@brain.command()
@with_groups
def register(
    scans: List, output: OutputFolder, options: _Registration, columns: ListOptions, where: Where
) -> None:
    """Build unbiased templates, and each scan's total warp from the group's."""
    where.run("register", columns.read(scans), output, **asdict(options))


@dataclass(frozen=True)
class _Model:
    convention: Convention = None
    mask: Annotated[Path | None, option("FILE", "The voxels to analyse.")] = None
    model: Annotated[str, option("nonlinear|linear|mglm", "What to fit.")] = "nonlinear"
    measure: Annotated[str, option("tensor|det", "The tensor, or its determinant.")] = "tensor"
    covariates: Annotated[
        Names,
        option("COLUMN,...", "For the nonlinear model, only those that change, as a scanner."),
    ] = None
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
        where.run("fit", listed, output, **asdict(options) | settings)


@dataclass(frozen=True)
class _Comparison:
    group: Annotated[Text, option("COLUMN", "The subjects' groups: two or more.")] = None
    between: Annotated[Names, option("A,B", "Some of the groups, for B less A.")] = None
    against: Annotated[
        Text, option("COLUMN", "A continuous predictor. With --group, their interaction.")
    ] = None
    formula: Annotated[Text, option("TEXT", "Any other design, as in 'dx * tau + sex'.")] = None
    test: Annotated[Text, option("TERM", "The formula's term to test, as in dx:tau.")] = None
    covariates: Annotated[
        Names, option("COLUMN,...", "Nuisance. entry is the time of the first scan.")
    ] = None
    sites: Annotated[Text, option("COLUMN", "Permute within these, and adjust for them.")] = None
    families: Annotated[Text, option("COLUMN", "Permute these whole, and within each.")] = None
    effects: Annotated[
        Names,
        option("NAME,...", "rate or baseline; for two groups also scans, pace, onset, shift."),
    ] = None
    measures: Annotated[Names, option("tensor,det", "[default: both]")] = None
    tfce: Annotated[bool, Option("--tfce", help="Add threshold-free cluster enhancement.")] = False
    atlas: Annotated[Path | None, option("FILE", "Labels, for tests by region.")] = None
    atlas_names: AtlasNames = None
    encoding: Encoding = None
    permutations: Annotated[int, option("N", "Relabellings of the subjects.", min=1)] = 9999
    level: Annotated[float, option("P", "The family-wise level of clusters.")] = 0.05
    seed: Seed = 0


@brain.command()
@with_groups
def compare(fitted: Fitted, output: OutputFolder, options: _Comparison, where: Where) -> None:
    """Test where change differs between groups or goes with a predictor."""
    lists = ("between", "covariates", "effects", "measures")
    settings = asdict(options) | {name: items(getattr(options, name)) for name in lists}
    where.run("compare", fitted, output, **settings)


@brain.command()
def regions(
    fitted: Fitted,
    atlas: Annotated[Path, option("FILE", "An image of labels in the fit's space.")],
    output: OutputFile,
    atlas_names: AtlasNames = None,
    encoding: Encoding = None,
    measure: Annotated[str, option("det|tensor", "Volumes, or mean tensors.")] = "det",
    convention: Convention = None,
) -> None:
    """Write each scan's regional volumes or tensors, as a table for decursus fit."""
    from decursus.base.files import protect_inputs, write_table
    from decursus.imaging import Results, regional_table

    own = [fitted / name for name in Results.open(fitted, "fit").record["files"]]
    protect_inputs([output], atlas, atlas_names, *own)
    table = regional_table(
        fitted,
        atlas,
        atlas_names=atlas_names,
        encoding=encoding,
        measure=measure,
        convention=convention,
    )
    write_table(table, output)
    print(f"Wrote the regions of {len(table):,} scans to {output}. Now try:")
    print(f"  {shlex.join(['decursus', 'fit', str(output), '-o', 'course'])}")


@brain.command()
@with_groups
def score(
    fitted: Fitted,
    scans: List,
    *,
    output: OutputFolder,
    ahead: Annotated[float, option("TIME", "How far past the last scan to forecast.")] = 1.0,
    convention: Convention = None,
    columns: ListOptions,
    where: Where,
) -> None:
    """Score new subjects and new visits against a finished fit, with a forecast."""
    where.run("score", fitted, columns.read(scans), output, ahead=ahead, convention=convention)


def _report(results: Results, *, ids: bool) -> None:
    from decursus.imaging.runtime.results import MOSAICS, REPORT
    from decursus.report.brain import describe, render_brain_report, render_mosaics

    results.write_report(render_brain_report(results, ids=ids))
    print(*describe(results, ids=True), f"Open {results.folder / REPORT}", sep="\n")
    if results.record["command"] == "register":
        results.write_report(render_mosaics(results, ids=ids), MOSAICS)
        print(f"Judge each registration in {results.folder / MOSAICS}")
