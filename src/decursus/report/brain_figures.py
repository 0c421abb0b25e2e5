"""Slices through maps of the brain, and the checks of each scan."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import imsave
from nibabel.affines import apply_affine
from scipy import ndimage

from decursus.base.extras import require
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import to_image
from decursus.report.canvas import label, panels
from decursus.report.labels import plain
from decursus.report.style import BLUE, GREY

WIDE, HIGH = 5.6, 2.2  # inches of one map


class Layer(NamedTuple):
    """A map, which is not drawn where it is NaN."""

    title: str
    values: np.ndarray
    colours: str
    limits: tuple[float, float]


class Exhibit(NamedTuple):
    """A picture or a table, under its caption."""

    caption: str
    figure: Figure | np.ndarray | None = None
    table: pd.DataFrame | None = None


class View(NamedTuple):
    grid: Grid
    background: np.ndarray
    cut: np.ndarray  # the point that slices go through


def view_of(grid: Grid, background: np.ndarray, interest: np.ndarray) -> View:
    """Slices through where `interest` is greatest over a few voxels."""
    around = ndimage.gaussian_filter(np.nan_to_num(interest).astype(np.float32), 1.5)
    index = np.unravel_index(around.argmax(), grid.shape)
    index = index if around.any() else tuple(np.array(grid.shape) // 2)
    return View(grid, background, apply_affine(grid.matrix, index))


def peak(values: np.ndarray) -> float:
    """The end of a colour scale, blind to the wildest voxels."""
    return float(np.percentile(values, 99.5)) if len(values) else 0


def about(centre: float, image: np.ndarray) -> tuple[float, float]:
    """Symmetric limits of a colour scale."""
    reach = peak(np.abs(image[np.isfinite(image)] - centre)) or 1
    return centre - reach, centre + reach


def signed(title: str, values: np.ndarray) -> Layer:
    """Blue below 0, and red above."""
    return Layer(title, values, "RdBu_r", about(0, values))


def evidence(title: str, p: np.ndarray, level: float, least: float) -> Layer:
    """−log₁₀ p, where p is at most the level."""
    shown = np.where(p <= level, -np.log10(np.maximum(p, least)), np.nan)
    return Layer(title, shown, "autumn", (-np.log10(level), -np.log10(min(least, level / 2))))


def plot_maps(layers: Sequence[Layer], view: View) -> Figure:
    """Two maps to a row, each over the background and with its own scale."""
    rows = -(-len(layers) // 2)
    figure = Figure((2 * WIDE, rows * HIGH))
    for number, layer in enumerate(layers):
        left, bottom = number % 2 / 2, 1 - (number // 2 + 1) / rows
        figure.text(left + 0.01, bottom + 0.91 / rows, plain(layer.title), fontsize=10)
        plot = figure.add_axes((left + 0.01, bottom + 0.03 / rows, 0.41, 0.84 / rows))
        _slices(plot, layer, view)
        bar = figure.add_axes((left + 0.43, bottom + 0.12 / rows, 0.008, 0.68 / rows))
        figure.colorbar(ScalarMappable(Normalize(*layer.limits), layer.colours), bar)
        bar.tick_params(labelsize=8)
    return figure


def plot_checks(checks: pd.DataFrame, measures: dict[str, str]) -> Figure:
    """A dot for each scan, in a plot for each column. `measures` has their titles."""
    figure, plots = panels(list(measures.values()))
    for plot, name in zip(plots, measures, strict=True):
        plot.plot(np.arange(len(checks)) + 1, checks[name], ".", color=BLUE, markersize=4)
        plot.ticklabel_format(useOffset=False)
        if checks[name].dtype.kind == "i":
            top = max(checks[name].max(), 4)
            plot.set_ylim(-0.05 * top, 1.05 * top)
        label(plot, "scan", "")
    return figure


def plot_rates(rates: pd.DataFrame, unit: str, study: pd.DataFrame | None = None) -> Figure:
    """Each subject's mean rate against their follow-up, over those of any `study`."""
    figure, (plot,) = panels(["Each subject's mean rate in the mask"], size=(WIDE, 2.8))
    plot.axhline(0, color=GREY, linewidth=0.8)
    if study is not None:
        plot.plot(study["follow_up"], study["rate"], ".", color=GREY, markersize=5)
    plot.plot(rates["follow_up"], rates["rate"], "o", color=BLUE, markersize=4)
    plot.set_xlim(0, 1.05 * plot.get_xlim()[1])
    label(plot, "follow-up", unit)
    return figure


def embed(figure: Figure | np.ndarray) -> str:
    """A figure, or rows of coloured pixels, as the address of an image."""
    image, kind = BytesIO(), "png" if isinstance(figure, Figure) else "jpeg"
    if isinstance(figure, Figure):
        figure.savefig(image, format=kind, dpi=130, metadata={"Software": None})
    else:
        imsave(image, figure, format=kind, pil_kwargs={"quality": 85, "subsampling": 0})
    return f"data:image/{kind};base64," + b64encode(image.getvalue()).decode()


def _slices(plot: Axes, layer: Layer, view: View) -> None:
    (low, high), grid = layer.limits, view.grid
    if grid.ndim == 2:
        x, y = np.moveaxis(grid.points(), -1, 0)
        plot.pcolormesh(x, y, view.background, cmap="gray_r", vmax=2 * view.background.max())
        plot.pcolormesh(x, y, layer.values, cmap=layer.colours, vmin=low, vmax=high)
        plot.set_aspect("equal")
        plot.set_axis_off()
        return
    # Nilearn hides zeros and not NaN, so the scale is moved to run from 1 to 2.
    scaled = np.nan_to_num(1 + np.clip((layer.values - low) / (high - low), 0, 1))
    slicer = require("nilearn.plotting", "imaging").plot_img(
        to_image(view.background, grid),
        cut_coords=view.cut.tolist(),
        figure=plot.figure,
        axes=plot,
        cmap="gray",
        vmin=0,
        vmax=1.5 * peak(view.background[view.background > 0]),
        black_bg=True,
        draw_cross=False,
        annotate=False,
        colorbar=False,
        resampling_interpolation="nearest",
    )
    if scaled.any():
        slicer.add_overlay(
            to_image(scaled, grid),
            threshold=0.5,
            cmap=layer.colours,
            vmin=1,
            vmax=2,
            resampling_interpolation="nearest",
        )
    slicer.annotate(size=7)
