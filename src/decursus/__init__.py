"""Disease progression modelling: the typical course, each person's place on it, and forecasts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from decursus import manifold
    from decursus.base.errors import InputError
    from decursus.cohort import Cohort, read_cohort
    from decursus.course.fitting import fit
    from decursus.course.leaspy.models import import_leaspy
    from decursus.course.leaspy.subjects import import_leaspy_subjects
    from decursus.course.model import Model, load
    from decursus.course.spd.model import fit_spd_course
    from decursus.studies.adni.reading import read_adni
    from decursus.studies.adni.scores import score_tadpole
    from decursus.studies.adni.tadpole import tadpole
    from decursus.studies.evaluation.crossvalidation import evaluate
    from decursus.studies.trials.planning import trial

__all__ = [
    "Cohort",
    "InputError",
    "Model",
    "evaluate",
    "fit",
    "fit_spd_course",
    "import_leaspy",
    "import_leaspy_subjects",
    "load",
    "manifold",
    "read_adni",
    "read_cohort",
    "score_tadpole",
    "tadpole",
    "trial",
]

# Names are imported on first use, so that `decursus --help` need not wait for JAX.
_HOMES = {
    "Cohort": "cohort",
    "InputError": "base.errors",
    "Model": "course.model",
    "evaluate": "studies.evaluation.crossvalidation",
    "fit": "course.fitting",
    "fit_spd_course": "course.spd.model",
    "import_leaspy": "course.leaspy.models",
    "import_leaspy_subjects": "course.leaspy.subjects",
    "load": "course.model",
    "read_adni": "studies.adni.reading",
    "read_cohort": "cohort",
    "score_tadpole": "studies.adni.scores",
    "tadpole": "studies.adni.tadpole",
    "trial": "studies.trials.planning",
}


def __getattr__(name: str) -> Any:
    if name == "manifold":
        return import_module("decursus.manifold")
    if name not in _HOMES:
        raise AttributeError(f"module 'decursus' has no attribute {name!r}")
    return getattr(import_module(f"decursus.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
