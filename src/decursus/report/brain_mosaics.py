"""Slices side by side, as plain pixels. Figures would take minutes for a study's scans."""

import numpy as np
from scipy import ndimage

from decursus.imaging.core.grids import Grid
from decursus.report.brain_figures import peak

PIXELS = 190  # along the longest side of the head
CLEAREST = 0.45  # the share of edges that are drawn
ORANGE = np.array([255, 140, 0], np.uint8)


class Slicer:
    """Cuts images at the same three planes through a mask, with right on the right."""

    def __init__(self, grid: Grid, template: np.ndarray, mask: np.ndarray) -> None:
        inside = grid.points()[mask]
        reach = 0.58 * np.ptp(inside, axis=0).max()
        middle, steps = (inside.min(axis=0) + inside.max(axis=0)) / 2, np.linspace(-1, 1, PIXELS)
        planes = []
        for across, up in [(1, 2), (0, 2), (0, 1)] if grid.ndim == 3 else [(0, 1)]:
            # Off the midline, which is mostly fluid, and above the ventricles' floor.
            points = np.tile(
                middle + reach * np.array([0.1, 0, 0.1])[: grid.ndim], (PIXELS, PIXELS, 1)
            )
            points[..., across] = middle[across] + reach * steps
            points[..., up] = middle[up] - reach * steps[:, None]
            planes.append(points)
        self.grid, self.mask, self.points = grid, mask, np.hstack(planes)
        width = PIXELS * grid.spacing.mean() / (2 * reach)
        seen = self._cut(ndimage.binary_dilation(mask).astype(np.float32)) > 0.5
        self.edges = _edges(self._cut(template), max(0.7 * width, 1), seen)

    def scaled(self, image: np.ndarray) -> np.ndarray:
        return image / (image[self.mask].mean() or 1)

    def outlined(self, image: np.ndarray) -> np.ndarray:
        pixels = _grey(self._cut(image) / (1.1 * peak(image[self.mask]) or 1))
        pixels[self.edges] = ORANGE
        return pixels

    def difference(self, image: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Of images that are `scaled`. Black and white are half of the mean brightness."""
        return _grey(0.5 + self._cut((image - other) * self.mask))

    def _cut(self, image: np.ndarray) -> np.ndarray:
        return self.grid.sample(image, self.points, mode="constant")


def _grey(values: np.ndarray) -> np.ndarray:
    return np.repeat((255 * np.clip(values, 0, 1)).astype(np.uint8)[..., None], 3, axis=-1)


def _edges(image: np.ndarray, sd: float, region: np.ndarray) -> np.ndarray:
    """Where the gradient is steepest along its own direction."""
    slopes = np.array(np.gradient(ndimage.gaussian_filter(image, sd)))
    steep = np.linalg.norm(slopes, axis=0)
    step, here = slopes / (steep + 1e-12), np.indices(image.shape)
    ahead, behind = (ndimage.map_coordinates(steep, here + k * step, order=1) for k in (1, -1))
    ridge = region & (steep > ahead) & (steep >= behind)
    return ridge & (steep >= np.quantile(steep[ridge], 1 - CLEAREST)) if ridge.any() else ridge
