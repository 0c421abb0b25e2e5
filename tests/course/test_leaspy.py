import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import decursus as dc

SAVED = {
    "name": "logistic",
    "features": ["b", "a"],
    "obs_models": {"y": "gaussian-diagonal"},
    "parameters": {
        "log_g_mean": [0.5, -0.2],
        "log_v0_mean": [-3.0, -2.5],
        "noise_std": [0.002, 0.002],
        "tau_mean": [70.0],
        "tau_std": [6.0],
        "xi_std": [0.4],
    },
}


def imported(content, folder):
    (folder / "leaspy.json").write_text(json.dumps(content))
    return dc.import_leaspy(folder / "leaspy.json")


def test_an_imported_model_forecasts_leaspys_curve_and_is_saved_like_any_other(tmp_path):
    g, v0, time = np.exp([0.5, -0.2]), np.exp([-3.0, -2.5]), np.array([68.0, 70, 72, 75])
    curve = expit(np.outer(1.3 * (time - 73), (1 + g) ** 2 / g * v0) - np.log(g))
    visits = pd.DataFrame({"ID": "p", "TIME": time, "b": curve[:, 0], "a": curve[:, 1]})
    imported(SAVED, tmp_path).save(tmp_path / "model.json")
    model = dc.load(tmp_path / "model.json")
    found = model.forecast(visits[:3], at=visits[3:])["median"]
    assert found.to_numpy() == pytest.approx(curve[3], abs=2e-3)
    assert model.subjects(visits).loc[0, ["onset", "pace"]].tolist() == pytest.approx(
        [73, 1.3], abs=0.02
    )
    assert model.converged is None and "Imported" in model.summary()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "joint"}, "is a 'joint' model"),
        ({"obs_models": {"y": "bernoulli"}}, "bernoulli noise"),
        ({"parameters": {}}, "damaged"),
    ],
)
def test_other_models_are_refused_by_name(change, message, tmp_path):
    with pytest.raises(dc.InputError, match=message):
        imported(SAVED | change, tmp_path)
