"""From repeated scans to maps of rates, pace and onset, and their tests (Kim et al., 2017)."""

from decursus.imaging.analysis.comparing import compare
from decursus.imaging.analysis.fitting import fit
from decursus.imaging.analysis.scoring import score
from decursus.imaging.analysis.volumes import regional_table
from decursus.imaging.core.fields import Warp
from decursus.imaging.io.tensors import TensorField, deformation_tensors, read_tensors
from decursus.imaging.io.warps import read_warp
from decursus.imaging.phantom import simulate_study
from decursus.imaging.registration.registering import register
from decursus.imaging.runtime.results import Results
from decursus.imaging.runtime.tasks import open_executor
from decursus.imaging.scans.listing import Scans, read_scans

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
    "regional_table",
    "register",
    "score",
    "simulate_study",
]
