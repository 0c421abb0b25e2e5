"""report.html: one file, which needs no network."""

from base64 import b64encode
from io import BytesIO

import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from decursus.cohort import Cohort
from decursus.course import summary
from decursus.course.model import Model
from decursus.report.course import plot_realigned


def render_report(
    model: Model, cohort: Cohort, subjects: pd.DataFrame, title: str = "Disease course"
) -> str:
    """The page for a model, its cohort and `model.subjects(cohort)`."""
    table = model.parameters
    templates = Environment(loader=PackageLoader("decursus.report"), autoescape=True)
    return templates.get_template("report.html").render(
        title=title,
        converged=model.converged,
        description=[*summary.describe(model.fitted, model.record), *cohort.notes],
        verdict=summary.verdict(model.record),
        reading=summary.reading(model.fitted, table),
        realigned=embed(plot_realigned(model, cohort, subjects)),
        parameters=table.itertuples(),
    )


def embed(figure: Figure) -> str:
    """A figure as the address of an image."""
    image = BytesIO()
    figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + b64encode(image.getvalue()).decode()
