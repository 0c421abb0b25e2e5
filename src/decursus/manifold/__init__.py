"""Regression and tests for manifold-valued arrays, at any number of voxels (Kim et al., 2017)."""

from decursus.geometry.euclidean import Euclidean
from decursus.geometry.ladders import pole_ladder, schilds_ladder
from decursus.geometry.mean import frechet_mean
from decursus.geometry.space import Space
from decursus.geometry.spd import SPD
from decursus.geometry.sphere import Sphere
from decursus.manifold.core.voxels import ConvergenceWarning
from decursus.manifold.inference.cramer import cramer_test
from decursus.manifold.inference.designs import LinearDesign, linear_design
from decursus.manifold.inference.effects import (
    GroupComparison,
    SubjectEffects,
    compare_groups,
    subject_effects,
)
from decursus.manifold.inference.groups import group_test
from decursus.manifold.inference.permutation import PermutationTest, family_wise, fdr, merge_tests
from decursus.manifold.inference.regression import LinearTest, linear_test
from decursus.manifold.models.linear import LinearMixedFit, fit_linear_mixed
from decursus.manifold.models.mglm import MGLMFit, fit_mglm
from decursus.manifold.models.nonlinear import NonlinearMixedFit, fit_nonlinear_mixed

__all__ = [
    "SPD",
    "ConvergenceWarning",
    "Euclidean",
    "GroupComparison",
    "LinearDesign",
    "LinearMixedFit",
    "LinearTest",
    "MGLMFit",
    "NonlinearMixedFit",
    "PermutationTest",
    "Space",
    "Sphere",
    "SubjectEffects",
    "compare_groups",
    "cramer_test",
    "family_wise",
    "fdr",
    "fit_linear_mixed",
    "fit_mglm",
    "fit_nonlinear_mixed",
    "frechet_mean",
    "group_test",
    "linear_design",
    "linear_test",
    "merge_tests",
    "pole_ladder",
    "schilds_ladder",
    "subject_effects",
]
