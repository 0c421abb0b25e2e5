"""From repeated scans to maps of change, pace, onset and group differences (Kim et al., 2017)."""

from decursus.imaging.comparing import compare
from decursus.imaging.fields import Warp
from decursus.imaging.fitting import fit
from decursus.imaging.phantom import simulate_study
from decursus.imaging.registering import register
from decursus.imaging.results import Results
from decursus.imaging.scans import Scans, read_scans
from decursus.imaging.tasks import open_executor
from decursus.imaging.tensors import TensorField, deformation_tensors, read_tensors
from decursus.imaging.warps import read_warp

__all__ = [
    "Results",
    "Scans",
    "TensorField",
    "Warp",
    "compare",
    "deformation_tensors",
    "fit",
    "open_executor",
    "read_scans",
    "read_tensors",
    "read_warp",
    "register",
    "simulate_study",
]
