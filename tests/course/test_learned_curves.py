import numpy as np
import pandas as pd
import pytest
from synthetic import EXPERIMENTS, experiment

import decursus as dc
from decursus.report import plot_layers, plot_tube


@pytest.fixture(scope="module")
def visits():
    return experiment("coupled", 0, subjects=250)


@pytest.fixture(scope="module", params=["bending", "auto"])
def learned(request, visits):
    options = {"layers": 3, "width": 0.2} if request.param == "bending" else {}
    return dc.fit(dc.read_cohort(visits), preset=request.param, rescale=False, **options)


def test_a_learned_map_fits_better_than_the_plain_curve(learned, visits):
    plain = dc.fit(dc.read_cohort(visits), preset="dcm", rescale=False)
    assert learned.converged and learned.aic < plain.aic - 100
    assert learned.options["joint"] == (learned.options["preset"] == "auto")


def test_the_map_keeps_orientation_and_inverts(learned):
    x, geometry = np.random.default_rng(0).uniform(-4, 4, (500, 2)), learned.geometry
    assert (np.linalg.det(geometry.jacobian(x)) > 0).all()
    assert geometry.inverse(geometry.forward(x)) == pytest.approx(x, abs=1e-6)


def test_courses_satisfy_the_geodesic_equation_of_the_learned_metric(learned):
    """d/dt (g ẏ) = ½ ẏᵀ ∂g ẏ, with the metric differentiated numerically."""
    fitted, metric, h = learned.fitted, learned.geometry.metric, 1e-3

    def course(stage):
        return fitted.to_table(fitted.typical(stage[None]))[:, 0].T

    def velocity(stage):
        return (course(stage + h) - course(stage - h)) / (2 * h)

    stage = np.linspace(-1, 1, 21)
    after, before = (np.matvec(metric(course(s)), velocity(s)) for s in (stage + h, stage - h))
    y, v = course(stage), velocity(stage)
    slopes = [(metric(y + step) - metric(y - step)) / 2e-4 for step in 1e-4 * np.eye(2)]
    force = np.einsum("ti,ktij,tj->tk", v, slopes, v) / 2
    errors = np.linalg.norm((after - before) / (2 * h) - force, axis=1)
    assert np.median(errors / np.linalg.norm(force, axis=1)) < 0.01


def test_the_map_is_saved_with_the_model(learned, visits, tmp_path):
    learned.save(tmp_path / "model.json")
    models = (learned, dc.load(tmp_path / "model.json"))
    pd.testing.assert_frame_equal(*(m.forecast(visits[:30], ahead=[-3, 2]) for m in models))


def test_the_papers_figures(learned):
    tube = [line.get_ydata() for line in plot_tube(learned).axes[1].lines]
    assert len(tube) == 5 and np.abs(tube[0] - tube[-1]).max() > 0.2
    if learned.options["layers"]:
        first, *_, last = (line.get_ydata() for line in plot_layers(learned).axes[0].lines)
        assert np.abs(first - last).max() > 0.01


def test_too_fine_a_grid_is_refused(visits):
    with pytest.raises(dc.InputError, match="Raise width"):
        dc.fit(dc.read_cohort(visits), preset="bending", width=0.003)


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "most"), [("bending", 0.0135), ("auto", 0.0105)])
def test_the_papers_convergence_experiment(preset, most):
    options = EXPERIMENTS["convergence"][-1] if preset == "bending" else {}
    model = dc.fit(
        dc.read_cohort(experiment("convergence", 0)), preset=preset, rescale=False, **options
    )
    assert model.parameters.estimate.filter(like="noise").mean() <= most
