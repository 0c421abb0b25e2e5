"""Which of Leaspy's models a file holds. In version 2, its `name` is whatever the user chose."""

from os import PathLike
from typing import Any

from decursus.base.errors import InputError, listed

# In version 1 the name is the kind, and logistic and linear models have the same parameters.
NAMES = {
    "logistic": "logistic",
    "univariate_logistic": "logistic",
    "linear": "linear",
    "univariate_linear": "linear",
    "logistic_parallel": "shared",
}
# A parameter that gives the kind away. The order counts, since most kinds extend the logistic one.
SIGNS = {
    "fe_params": "lme",
    "deltas_mean": "shared",
    "g_mean": "linear",
    "log_g_mean": "logistic",
}
_VARIABLES: tuple[str, ...] = (
    "log_g",
    "g",
    "log_v0",
    "deltas",
    "betas",
    "tau",
    "xi",
    "sources",
    "noise",
)
_VARIABLES += ("n_log_nu", "log_rho", "zeta")  # a joint model is a logistic one with these
_KNOWN = {
    "mixing_matrix",
    "probs",
    *(f"{name}_{part}" for name in _VARIABLES for part in ("mean", "std")),
}
_NOISES = ("gaussian", "MSE", "weibull-right-censored")


def kind_of(saved: dict[str, Any], path: str | PathLike) -> str:
    """The kind is logistic, linear or shared. Any other model is refused."""
    if saved.get("format") == "decursus-model":
        raise InputError(f"{path} is a decursus model already. Open it with load.")
    given = saved["parameters"]
    if "g" in given:
        kind = NAMES.get(saved["name"].lower())
        if kind is None:
            raise _refusal(path, f"a {saved['name']!r} model")
    else:
        kind = next((kind for sign, kind in SIGNS.items() if sign in given), None)
        if kind is None and not given and "obs_models" not in saved:
            kind = "constant"
        if kind is None:
            raise ValueError("it has no fitted curves")
        if kind not in NAMES.values():
            raise _refusal(path, f"a {kind!r} model")
        if others := sorted(given.keys() - _KNOWN):
            raise _refusal(path, f"a model with the parameters {listed(others)}")
    if noises := [each for each in _noises(saved) if not each.startswith(_NOISES)]:
        raise _refusal(path, f"a model with {listed(noises)} noise")
    return kind


def _noises(saved: dict[str, Any]) -> list[str]:
    """Version 2 has `obs_models`, version 1 `noise_model`, and its first releases only `loss`."""
    noise = saved.get("noise_model") or saved.get("loss", "gaussian")
    return [*saved.get("obs_models", {}).values()] or [
        noise["name"] if isinstance(noise, dict) else noise
    ]


def _refusal(path: str | PathLike, what: str) -> InputError:
    return InputError(
        f"{path} is {what}. Only logistic, linear, shared-speed, joint and mixture models with "
        "Gaussian noise can be imported: fit its table again."
    )
