"""The network that is trained for simulation."""

import numpy as np
import pytest
from scipy.signal import lfilter

import simid
from simid.learning.description import frozen_map
from simid.selection import study
from simid.selection.network.ahead import RunsAhead
from simid.selection.network.features import Rows
from simid.selection.network.simulation import Weights, simulate
from tests.logs.rigs import steps


def tank(rows, seed, noise):
    """Its outflow goes as the root of its level."""
    rng = np.random.default_rng(seed)
    u, y = steps(rng, rows, 15, 0.2, 1), np.full(rows, 0.4)
    for k in range(1, rows):
        y[k] = y[k - 1] + 0.1 * (u[k - 1] - np.sqrt(y[k - 1]))
    return {"u": u, "y": y + noise * rng.normal(size=rows)}


@pytest.fixture(scope="module")
def noisy_tank():
    return simid.replay(tank(900, 0, 0.01), "u", "y", learners=["tanh-net", "krls-t"])


def test_sensitivities_match_finite_differences():
    rng, outputs, past, rows = np.random.default_rng(0), 2, 4, 12
    weights = Weights(*(0.3 * rng.normal(size=shape) for shape in ((2, 7), (2, 3), (3, 7))))
    T, inputs, count = (
        rng.normal(size=(past, past)),
        rng.normal(size=(rows, 3)),
        len(weights.flat()),
    )
    start = np.vstack([rng.normal(size=(2, outputs)), np.zeros((rows, outputs))])

    def run(weights, S):
        simulate(weights, T, inputs, Y := start.copy(), S)
        return Y.ravel()

    exact = run(weights, S := np.zeros((start.size, count + 1 + past)))
    for p, nudge in enumerate(1e-7 * np.eye(count)):
        slope = (run(weights.moved(nudge), np.empty((0, 0))) - exact) / 1e-7
        assert S[:, p] == pytest.approx(slope, abs=1e-4, rel=1e-4)


def test_runs_ahead_have_the_gradient_of_their_errors_and_start_from_no_hole():
    rng = np.random.default_rng(0)
    weights = Weights(*(0.2 * rng.normal(size=shape) for shape in ((2, 6), (2, 3), (3, 6))))
    outputs, T = rng.normal(size=(43, 2)), 0.5 * rng.normal(size=(4, 6))
    outputs[20, 1] = np.nan
    runs = RunsAhead([Rows(rng.normal(size=(40, 2)), outputs, outputs)], T, 7)
    assert len(runs) == 40 - 3
    errors = (runs := runs.settled(weights)).errors(weights)
    nudges = 1e-7 * np.eye(len(weights.flat()))
    J = np.column_stack([(runs.errors(weights.moved(nudge)) - errors) / 1e-7 for nudge in nudges])
    expected = J.T @ np.column_stack([J, errors])
    assert runs.normal_equations(weights) == pytest.approx(expected, abs=1e-3, rel=1e-4)


def test_sensor_noise_does_not_bias_it(noisy_tank):
    model, clean = noisy_tank.models["tanh-net"], tank(600, 1, 0.0)
    assert np.std(model.simulate(clean["u"], clean["y"][:1]) - clean["y"]) < 0.003
    for u in (0.4, 0.8):  # The level settles at u², with a time constant of 20 u rows.
        response = model.response(at={"u": u})
        assert response.at["y"] == pytest.approx(u**2, abs=0.01)
        assert (response.gain, response.time_constant) == pytest.approx((2 * u, 20 * u), rel=0.15)
        assert 0 < response.gain_std < 0.2


def test_it_is_saved_and_described_as_it_predicts(noisy_tank, tmp_path):
    model, u = noisy_tank.models["tanh-net"], tank(100, 1, 0.0)["u"]
    model.save(tmp_path / "model")
    loaded = simid.load_learner(tmp_path / "model")
    assert (loaded.simulate(u) == model.simulate(u)).all()
    assert loaded.response().gain_std == model.response().gain_std
    X = np.random.default_rng(0).uniform(0.2, 1, (20, model.learner.inputs))
    assert frozen_map(model.learner).predict(X)[:, 0] == pytest.approx(model.learner.predict(X))


def test_one_core_gives_the_same_result(noisy_tank, monkeypatch):
    monkeypatch.setattr(study.loky, "cpu_count", lambda: 1)
    alone = simid.replay(tank(900, 0, 0.01), "u", "y", learners=["tanh-net", "krls-t"])
    for one, other in zip(alone.scores, noisy_tank.scores, strict=True):
        assert one | {"us_per_sample": 0} == other | {"us_per_sample": 0}


def test_a_tank_whose_level_is_not_measured_is_learned():
    rng, y, upper = np.random.default_rng(0), np.full(1500, 0.5), 0.5
    u = steps(rng, 1500, 15, 0.2, 1.3)
    for k in range(1, 1500):  # The upper of two tanks spills into the lower.
        upper += 0.15 * (u[k - 1] - np.sqrt(upper))
        y[k] = y[k - 1] + 0.1 * (np.sqrt(min(upper, 1)) - np.sqrt(y[k - 1])) + max(upper - 1, 0)
        upper = min(upper, 1)
    result = simid.replay(inputs=u, outputs=y + rng.normal(0, 0.003, 1500), learners=["tanh-net"])
    linear, network = result.scores
    assert network["chosen"] and network["free_run_rmse"] < linear["free_run_rmse"] / 2


def test_two_outputs_share_it():
    u = np.random.default_rng(0).normal(size=500)
    first = lfilter([0, 0.4], [1, -0.6], np.tanh(1.5 * u))
    Y = np.column_stack([first, 100 * lfilter([0, 0.5], [1, -0.5], first)])
    result = simid.replay(inputs=u, outputs=Y, learners=["tanh-net"])
    assert result.chosen == "tanh-net"
    assert min(row["fit_percent"] for row in result.scores if row["chosen"]) > 97
