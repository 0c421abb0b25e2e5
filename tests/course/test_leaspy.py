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


def having(**more):
    return {"parameters": SAVED["parameters"] | more}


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
    assert "nan" not in model.summary()


def test_each_reader_points_a_model_of_the_other_kind_to_its_own(tmp_path):
    imported(SAVED | {"leaspy_version": "2.1.0"}, tmp_path).save(tmp_path / "model.json")
    with pytest.raises(dc.InputError, match="import-leaspy"):
        dc.load(tmp_path / "leaspy.json")
    with pytest.raises(dc.InputError, match="Open it with load"):
        dc.import_leaspy(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (having(gamma_mean=[1.0]), "with the parameters gamma_mean"),
        (having(log_g_mean=[0, 0, 0], log_v0_mean=[-3, -3, -3]), "not one for each feature"),
        (having(sources_std=2), "not standard normal"),
        ({"name": "mixed_linear-logistic"} | having(g=[0, 0]), "'mixed_linear-logistic' model"),
        ({"obs_models": {"y": "bernoulli"}}, "bernoulli noise"),
        ({"parameters": {"fe_params": [0, 1]}, "obs_models": {}}, "is a 'lme' model. Only"),
        ({"obs_models": {}, "noise_model": {"name": "ordinal"}}, "ordinal noise"),
        ({"obs_models": {}, "loss": "crossentropy"}, "crossentropy noise"),
        ({"source_dimension": 11}, "11 sources, and the limit is 10"),
        ({"source_dimension": 1}, "no mixing matrix"),
        (having(mixing_matrix=[[0.1, 0.1]]), "not orthogonal"),
        ({"parameters": {}}, "damaged"),
    ],
)
def test_other_models_are_refused_whatever_their_name(change, message, tmp_path):
    with pytest.raises(dc.InputError, match=message):
        imported(SAVED | change, tmp_path)


def leaspy_model(name, version):
    """A model file, and its curve of r = exp(xi)(t − tau) and the source, in Leaspy's terms."""
    log_g, v0, xi_mean = np.array([0.5, -0.2]), np.array([0.05, 0.08]), 0.0
    metric = np.ones(2) if name == "linear" else (1 + np.exp(log_g)) ** 2 / np.exp(log_g)
    own = {"g_mean" if name == "linear" else "log_g_mean": log_g, "log_v0_mean": np.log(v0)}
    if name in ("shared_speed_logistic", "logistic_parallel"):
        v0, xi_mean = 1 / metric, -1.3
        own = {"log_g_mean": log_g[:1], "deltas_mean": log_g[:1] - log_g[1:], "xi_mean": xi_mean}
    mixing = 0.1 * np.array([1, -1]) * (metric**2 * v0)[::-1]
    own |= {"tau_mean": [70], "tau_std": [6], "xi_std": [0.4], "mixing_matrix": [mixing]}
    saved = {"name": name, "features": ["b", "a"], "source_dimension": 1}
    if version == 1:
        old = {"g_mean": "g", "log_g_mean": "g", "log_v0_mean": "v0", "deltas_mean": "deltas"}
        own = {old.get(k, k): x for k, x in own.items()} | {"mixing_matrix": mixing[:, None]}
        saved["noise_model"] = {"name": "gaussian-scalar", "scale": 0.05}
    else:
        own["noise_std"] = [0.05, 0.05]

    def curve(r, source):
        line = np.outer(r, v0) + np.outer(source, mixing)
        return log_g + line if name == "linear" else expit(metric * line - log_g)

    return saved | {"parameters": {k: np.array(x).tolist() for k, x in own.items()}}, curve, xi_mean


PLACED = pd.DataFrame(
    {"ID": ["007", "b"], "tau": [73, 64.5], "xi": [0.3, -1], "sources_0": [1, -2]}
)


@pytest.mark.parametrize(
    ("name", "version"),
    [
        *((name, version) for name in ("logistic", "linear") for version in (1, 2)),
        ("logistic_parallel", 1),
        ("shared_speed_logistic", 2),
    ],
)
def test_subject_files_give_leaspys_estimates(name, version, tmp_path):
    saved, curve, xi_mean = leaspy_model(name, version)
    imported(saved, tmp_path)
    PLACED.to_csv(tmp_path / "placed.csv", index=False)
    wrap = (lambda x: x) if version == 1 else (lambda x: [x])
    each = {
        row.ID: {"tau": wrap(row.tau), "xi": wrap(row.xi), "sources": [row.sources_0]}
        for row in PLACED.itertuples()
    }
    (tmp_path / "placed.json").write_text(json.dumps({"individual_parameters": each}))
    at = PLACED.iloc[[1, 0, 1]].assign(TIME=[60.0, 75, 70]).reset_index(drop=True)
    for file in ("placed.csv", "placed.json"):
        placed = dc.import_leaspy_subjects(tmp_path / "leaspy.json", tmp_path / file)
        found = placed.estimate(at.set_index(["ID", "TIME"]))
        assert found[["ID", "TIME"]].to_numpy().tolist() == at[["ID", "TIME"]].to_numpy().tolist()
        expected = curve(np.exp(at.xi) * (at.TIME - at.tau), at.sources_0)
        np.testing.assert_allclose(found[["b", "a"]], expected, atol=1e-6)
    shifts = curve([0, 0], PLACED.sources_0) - curve([0], [0])
    np.testing.assert_allclose(
        placed.table[["onset", "pace", "shift_b", "shift_a"]],
        np.column_stack([PLACED.tau, np.exp(PLACED.xi - xi_mean), shifts]),
        atol=1e-6,
    )


@pytest.mark.parametrize("kind", ["logistic", "linear", "shared_speed_logistic"])
@pytest.mark.parametrize("name", ["my model", "logistic", "linear", "logistic_parallel", "joint"])
def test_in_version_2_the_name_says_nothing(kind, name, tmp_path):
    saved, curve, _ = leaspy_model(kind, 2)
    imported(saved | {"name": name}, tmp_path)
    placed = PLACED.rename(columns={"sources_0": "sources"})
    found = dc.import_leaspy_subjects(tmp_path / "leaspy.json", placed)
    expected = curve(np.exp(PLACED.xi) * (70 - PLACED.tau), PLACED.sources_0)
    estimate = found.estimate(PLACED.assign(TIME=70))[["b", "a"]]
    np.testing.assert_allclose(estimate, expected, atol=1e-6)


@pytest.mark.parametrize("stale", [{}, {"mixing_matrix": [[0.0, 0.0]]}])
def test_the_mixing_is_rebuilt_from_its_coordinates_as_leaspy_does(stale, tmp_path):
    # The metric turns the velocity to (3, 4) / 5, so the reflection's other column is (-4, 3) / 5.
    own = having(log_g_mean=[0, 0], log_v0_mean=np.log([0.03, 0.04]).tolist(), betas_mean=[[0.1]])
    imported(SAVED | {"source_dimension": 1, "parameters": own["parameters"] | stale}, tmp_path)
    table = dc.import_leaspy_subjects(tmp_path / "leaspy.json", PLACED).table
    expected = expit(4 * 0.1 * np.array([-0.8, 0.6])) - 0.5
    assert table.loc[0, ["shift_b", "shift_a"]].tolist() == pytest.approx(expected, abs=1e-6)


def test_a_spreadsheets_total_is_no_subject(tmp_path):
    imported(leaspy_model("logistic", 2)[0], tmp_path)
    (tmp_path / "placed.csv").write_text(PLACED.to_csv(index=False) + "Total,137.5,-0.7,-1\n")
    placed = dc.import_leaspy_subjects(tmp_path / "leaspy.json", tmp_path / "placed.csv")
    assert placed.table.subject.tolist() == ["007", "b"] and "Total" in placed.notes[0]


def test_the_idle_source_of_a_lone_marker_is_dropped(tmp_path):
    own = {name: x[:1] for name, x in SAVED["parameters"].items()} | {"mixing_matrix": [[0]]}
    model = imported(SAVED | {"features": ["b"], "parameters": own}, tmp_path)
    placed = dc.import_leaspy_subjects(tmp_path / "leaspy.json", PLACED)
    assert model.options["sources"] == 0 and list(placed.table) == ["subject", "onset", "pace"]


@pytest.mark.parametrize(
    ("placed", "message"),
    [
        (PLACED.assign(ID="x"), "'ID' has 'x' in row 1 again"),
        (PLACED.assign(sources_1=0), r"have 2 source\(s\), and .* has 1"),
        (PLACED.drop(columns="sources_0"), "have 0 source"),
        (PLACED[["ID"]].assign(ID="x", TIME=70), "no column 'tau'"),
        (PLACED.assign(tau=[70, None]), "'tau' .* in row 1"),
    ],
)
def test_subjects_of_another_model_are_refused(placed, message, tmp_path):
    imported(leaspy_model("logistic", 2)[0], tmp_path)
    with pytest.raises(dc.InputError, match=message):
        dc.import_leaspy_subjects(tmp_path / "leaspy.json", placed)


def test_a_joint_model_gives_its_weibull_survival_and_the_same_risk(tmp_path):
    joint = SAVED | having(n_log_nu_mean=[-2.3], log_rho_mean=[0.5])
    imported(joint, tmp_path).save(tmp_path / "model.json")
    time, own = np.array([72.0, 74, 76, 80]), pd.DataFrame({"ID": ["p"], "tau": 71, "xi": 0.2})
    placed = dc.import_leaspy_subjects(tmp_path / "leaspy.json", own)
    found = placed.estimate(pd.DataFrame({"ID": "p", "TIME": time}))
    cumulative = (np.exp(0.2) * (time - 71) / np.exp(2.3)) ** np.exp(0.5)
    assert found.survival.to_numpy() == pytest.approx(np.exp(cumulative[0] - cumulative))
    risk = dc.load(tmp_path / "model.json").risk(found[:3], ahead=4).risk.item()
    assert risk == pytest.approx(1 - found.survival[3] / found.survival[2], abs=0.015)


def test_a_mixture_keeps_its_classes_in_order_of_size(tmp_path):
    classes = {"probs": [0.3, 0.7], "tau_mean": [64.0, 74.0], "tau_std": [1.0, 2.0]}
    model = imported(SAVED | having(**classes, xi_mean=[0.4, -0.1], xi_std=[0.1, 0.3]), tmp_path)
    drawn = model.simulate(subjects=4000, visits=1).groupby("true_subtype")
    assert (drawn.size() / 4000).tolist() == pytest.approx([0.7, 0.3], abs=0.03)
    assert drawn.true_onset.mean().tolist() == pytest.approx([74, 64], abs=0.15)
    assert drawn.true_onset.std().tolist() == pytest.approx([2, 1], abs=0.1)
    paces = model.parameters.estimate.filter(like="pace_of")
    assert paces.iloc[1] / paces.iloc[0] == pytest.approx(np.exp(0.5))
