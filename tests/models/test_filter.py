"""Learning through noisy and unreliable sensors."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_discrete_are
from scipy.signal import lfilter

import simid
from simid import Signal
from simid.compiled import MATRIX, bind
from simid.compiled.lanes import WIDE
from simid.learning.description import through
from simid.models.filtering import basis, covariance
from simid.models.filtering.layers import as_branches
from simid.models.freezing import freeze
from simid.models.layout import Lags, Layout
from simid.plants.env import PlantEnv

LEVEL, PUMP = Signal("level", "m", -2, 2), Signal("pump", "", -1, 1)


def lagging(rows, noise, seed=0, process=0.0, poles=(0.9,), delay=1):
    """Inputs, true outputs and readings of a linear plant with a gain of 3."""
    rng, a = np.random.default_rng(seed), np.poly(poles)
    u = np.repeat(rng.uniform(-0.6, 0.6, rows // 10), 10)
    z = lfilter(np.r_[np.zeros(delay), 3 * a.sum()], a, u)
    z += lfilter([1], a, rng.normal(0, process, rows))
    return u, z, z + rng.normal(0, noise, rows)


def learned(u, y, **settings):
    model = simid.make_model([LEVEL], [PUMP], **settings)
    model.update_many(u, y)
    return model


def test_noise_biases_a_linear_learner_unless_it_has_the_filter():
    u, _, y = lagging(6000, noise=0.2)
    raw, filtered = (learned(u, y, learner="linear", filter=on) for on in (None, True))
    assert not raw.filter and raw.coefficients["level[k-1]"] < 0.85
    assert filtered.coefficients["level[k-1]"] == pytest.approx(0.9, abs=0.01)
    assert filtered.answered_by == "learner"


@pytest.mark.parametrize("process", [0.003, 0.03])
def test_it_predicts_almost_as_well_as_the_kalman_filter_that_knows_everything(process):
    u, _, y = lagging(8000, noise=0.05, process=process)
    model = learned(u[:4000], y[:4000])
    errors = model.update_many(u[4000:], y[4000:]) - y[4000:]
    P = solve_discrete_are([[0.9]], [[1.0]], [[process**2]], [[0.05**2]]).item()
    assert np.mean(errors**2) < 1.1 * (P + 0.05**2)
    assert model.noise_std["level"] == pytest.approx(0.05, rel=0.3)


@pytest.mark.parametrize("plant", ["pendulum", "duffing"])
def test_the_default_is_far_more_accurate_with_its_filter(record, plant):
    run = record(plant, 4000, noise=0.03)
    assert run.error(run.model()) < run.error(run.model(filter=False)) / 20


@pytest.mark.parametrize("learner", ["kf", "rls"])
def test_a_named_learner_gains_from_the_filter_and_still_answers(record, learner):
    run = record("pendulum", 5000, noise=0.05)
    raw, filtered = run.model(learner), run.model(learner, filter=True)
    assert run.error(filtered) < run.error(raw) / 3
    filtered.remainder(run.truth.X, out := np.empty(run.truth.Y.shape))
    assert np.array_equal(out, filtered.learner.predict(run.truth.X))


def test_clean_readings_are_used_as_they_are(record):
    run = record("duffing", 1500)
    model = run.model()
    assert model.answered_by == "learner" and run.error(model) < 1e-7
    model.estimate(run.U[-1], x := np.empty(3))
    assert np.array_equal(x[:2], run.Y[-1])


def test_an_unmeasured_state_and_a_delay_give_a_free_run_that_holds():
    u, z, y = lagging(6000, noise=0.04, poles=(0.9, 0.8), delay=4)
    raw, filtered = (learned(u, y, lags=(2, 1, 4), filter=on) for on in (False, True))
    errors = [np.std(model.simulate(u[:1000], z[:5]) - z[:1000]) for model in (raw, filtered)]
    assert errors[1] < 0.015 and errors[1] < errors[0] / 5


@pytest.mark.parametrize("plant", ["pendulum", "tanks", "dc-motor"])
def test_a_long_noisy_idle_does_not_spoil_the_map(record, plant):
    run = record(plant, 3000, idle=100_000, noise=0.02)
    model = run.model(stop=3000)
    before = run.error(model)
    assert run.error(run.teach(model, 3000)) < 2 * before
    assert model.changes == []


@pytest.mark.parametrize("plant", ["pendulum", "duffing", "cart-pole", "cstr", "tanks", "dc-motor"])
def test_one_outlier_in_a_hundred_readings_does_little_harm(record, plant):
    for seed in range(2):
        clean, spoiled = (record(plant, 3000, seed, noise=0.01, outliers=o) for o in (0, 0.01))
        assert spoiled.error(spoiled.model()) < 5 * clean.error(clean.model())


def test_an_output_without_memory_is_learned_from_its_readings():
    u, z, y = lagging(4000, noise=0.02, poles=(0.0,))
    for seed in range(3):
        y[np.random.default_rng(seed).random(len(y)) < 0.01] += 1.5
        model = learned(u, y)
        noise = model.filters._teacher.dual.noise
        assert noise.Q[0] > 0.1 * noise.R[0]
        assert np.std(model.simulate(u[:1000], z[:1]) - z[:1000]) < 0.01


def test_two_outliers_in_a_row_are_not_taken_for_a_change(record):
    clean, spoiled = (record("tanks", 4000, 9, noise=0.01, outliers=o) for o in (0, 0.01))
    assert spoiled.error(spoiled.model()) < 5 * clean.error(clean.model())


def test_outliers_do_little_harm_with_several_lags():
    u, z, y = lagging(5000, noise=0.02, poles=(0.9, 0.8))
    y[np.random.default_rng(1).random(len(y)) < 0.01] += 1.5
    assert np.std(learned(u, y, lags=(2, 1, 1)).simulate(u[:1000], z[:2]) - z[:1000]) < 0.02


def test_each_of_a_vector_of_environments_screens_its_own_readings(record):
    def error(outliers):
        makers = [lambda: PlantEnv("dc-motor", noise=0.01, outliers=outliers)] * 3
        env = simid.Identify(gymnasium.vector.SyncVectorEnv(makers))
        env.reset(seed=0)
        for actions in np.repeat(np.random.default_rng(0).uniform(-12, 12, (500, 3, 1)), 3, axis=0):
            env.step(actions)
        return record("dc-motor", 10).error(env.model)

    assert error(0.01) < 5 * error(0.0)


@pytest.mark.parametrize("fault", ["lost", "stuck", "overload", "two overloads"])
def test_faulty_readings_are_bridged(fault):
    u, z, y = lagging(4000, noise=0.02)
    rows = slice(3000, {"overload": 3001, "two overloads": 3002}.get(fault, 3040))
    y[rows] = {"lost": np.nan, "stuck": y[2999]}.get(fault, 9.9e37)
    model = learned(u[:2900], y[:2900])
    errors = np.abs(model.update_many(u[2900:], y[2900:]) - z[2900:])
    assert errors[110 if fault == "two overloads" else 0 :].max() < 0.05
    assert model.changes == []


def test_a_real_jump_is_followed_from_its_second_reading():
    u, z, y = lagging(3000, noise=0.01)
    kick = np.r_[np.zeros(2500), 0.9 ** np.arange(500)]
    predictions = learned(u[:2000], y[:2000]).update_many(u[2000:], (y + kick)[2000:])
    assert np.abs(predictions - (z + kick)[2000:])[502:].max() < 0.05


@pytest.mark.parametrize("seed", [3, 4, 5])
def test_a_rare_contact_is_learned_through_noise(seed):
    def bouncing(forces):
        x, v, rows = 0.0, 0.0, []
        for force in forces.tolist():
            rows.append((x, v))
            for _ in range(10):
                v += 0.005 * (force - 4 * x - 0.8 * v - 400 * max(x - 0.4, 0))
                x += 0.005 * v
        return np.array(rows)

    rng = np.random.default_rng(seed)
    u, test = np.repeat(rng.uniform(-3, 3, 625), 8), np.repeat(rng.uniform(-3, 3, 250), 8)
    outputs = [Signal("x", "m", -1.2, 0.5), Signal("v", "m/s", -2, 2)]
    model = simid.make_model(outputs, [Signal("force", "N", -3, 3)])
    model.update_many(u, bouncing(u) + rng.normal(0, [0.008, 0.02], (len(u), 2)))
    Z = bouncing(test)
    touching = Z[:-1, 0] > 0.4
    change = np.diff(Z[:, 1])[touching]
    errors = model.unexplained(np.c_[Z, test][:-1][touching])[:, 1] - change
    assert np.mean(errors**2) < 0.03 * np.mean(change**2)


def test_the_map_follows_a_change_of_the_plant(record):
    run = record("pendulum", 6000, noise=0.01, events=[{"step": 3000, "set": {"mass": 1.5}}])
    assert run.error(run.model()) < 3e-4


@pytest.fixture(scope="module")
def answering(record):
    run = record("pendulum", 3000, noise=0.02, outliers=0.01)
    model = run.model(stop=2500)
    assert model.answered_by == "filter"
    return run, model


@pytest.mark.parametrize("way", ["file", "pickle"])
def test_a_filtered_model_resumes_bit_for_bit(answering, way, tmp_path):
    run, model = answering[0], copy.deepcopy(answering[1])
    model.save(tmp_path / "model.npz")
    resumed = (
        simid.load_learner(tmp_path / "model.npz")
        if way == "file"
        else pickle.loads(pickle.dumps(model))
    )
    ours, theirs = (run.teach(each, 2500).arrays() for each in (model, resumed))
    assert all(np.array_equal(ours[name], theirs[name], equal_nan=True) for name in ours)
    assert np.array_equal(model.predict([1.0]), resumed.predict([1.0]))


def test_the_filters_map_is_what_is_exported_and_linearized(answering):
    _, model = answering
    frozen = freeze(model)
    model.predict_rows(frozen.probes, out := np.empty(frozen.remainders.shape))
    assert np.allclose(frozen.held(frozen.probes) + frozen.map.predict(frozen.probes), out)
    assert (np.abs(frozen.errors(np.float32)) < 1e-4 * frozen.ranges).all()
    ours, true = (simid.linearize(each, [1.0, 3.0], [0.0]) for each in (model, "pendulum"))
    assert np.allclose(ours.A, true.A, atol=0.02) and np.allclose(ours.B, true.B, atol=0.002)


def test_the_filters_intervals_cover_the_true_map(answering):
    run, model = answering
    model.remainder(run.truth.X, out := np.empty(run.truth.Y.shape))
    z = np.abs(out - run.truth.Y) / model.deviations(run.truth.X)
    assert np.mean(z < 1.96) > 0.9 and np.median(z) > 0.05


@given(st.integers(1, 3), st.booleans(), st.integers(0, 2**32))
def test_the_basis_agrees_with_its_layers(lags, wraps, seed):
    layout = Layout([Signal("a", "", -1, 1, wraps=wraps), LEVEL], [PUMP], Lags(lags, 1, 1))
    functions, regressors = basis.new_basis(layout, 100, True), len(layout.terms)
    Z = np.random.default_rng(seed).uniform(-3, 3, (regressors, WIDE))
    table, phi = np.zeros((len(functions.factors), WIDE)), np.zeros((100, WIDE))
    bind(basis.evaluate, functions, MATRIX, MATRIX, MATRIX)(Z, table, phi)
    expected = sum(A @ through(layers, Z.T).T for layers, A in as_branches(functions, regressors))
    np.testing.assert_allclose(phi, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("window", "span", "parameters"), [(2, 0, 0), (2, 7, 0), (4, 38, 0), (18, 23, 3), (16, 32, 0)]
)
def test_half_of_the_covariance_gives_what_the_whole_would(window, span, parameters):
    rng, size = np.random.default_rng(0), window + 2 * span + parameters
    P, G, V, out = (np.zeros((rows, -(-size // WIDE) * WIDE)) for rows in (size, 2, 6, 2))
    whole, inverses = np.cov(rng.normal(size=(size, 200))), rng.random(6)
    P[:, :size], G[:, :size], V[:, :size] = whole, *np.split(rng.normal(size=(8, size)), [2])
    G[0, window + span : window + 2 * span] = G[1, window : window + span] = 0.0
    for a in range(-(-window // WIDE) * WIDE, size):
        P[a, : a // WIDE * WIDE] = np.nan
    covariance.downdate(P, window, V, inverses, 1.5)
    covariance.detach(P, window, size - 1, 2.0)
    whole = 1.5 * (whole - (V.T * inverses @ V)[:size, :size])
    whole[-1], whole[:, -1], whole[-1, -1] = 0.0, 0.0, 2.0
    covariance.multiply(G, P, window, span, out)
    np.testing.assert_allclose(out[:, :size], G[:, :size] @ whole, atol=1e-10)
    covariance.copy_row(P, window, size - 2, out[0])
    np.testing.assert_allclose(out[0, :size], whole[-2], atol=1e-10)


def test_a_large_change_is_followed_within_a_few_rows_and_still_reported():
    u, z, y = lagging(3000, noise=0.004)
    weaker = z - 0.3 * lfilter([0, 0.3], [1, -0.9], u * (np.arange(3000) >= 2500))
    y += weaker - z
    model, X = learned(u[:2560], y[:2560]), np.c_[weaker, u][2500:]
    model.filters.for_plans(model.predict_rows)(X, out := np.empty((len(X), 1)))
    assert np.std(out[:, 0] - (0.21 * X[:, 1] + 0.9 * X[:, 0])) < 0.005  # The old map has 0.03.
    model.update_many(u[2560:], y[2560:])
    assert model.changes == pytest.approx([2520], abs=20)


def test_many_states_get_the_cheap_filter_and_too_many_get_none():
    def model(count):
        outputs = [Signal(f"y{i}", "", -1, 1) for i in range(count)]
        return simid.make_model(outputs, [PUMP], learner="linear", filter=True)

    assert model(20).filter and model(20).filters.joint is None
    assert not model(65).filter


def test_filter_must_be_true_or_false():
    with pytest.raises(simid.InputError, match="filter must be true or false"):
        simid.make_model([LEVEL], [PUMP], filter="yes")
