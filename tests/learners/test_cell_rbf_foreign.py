"""cell-rbf on problems unlike the smooth, well-bounded maps that it was designed on."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import simid

NOISE = 0.02
PROBES = np.random.default_rng(99).uniform(-1, 1, (1000, 2))


def ripple(X):
    return np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1]) + X[:, 1]


def measured(count=4000, inputs=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (count, inputs))
    return X, ripple(X) + rng.normal(0, NOISE, count)


def learned(X, y, bound=1.0, name="cell-rbf", **options):
    bounds = np.outer(np.broadcast_to(bound, X.shape[1]), [-1, 1])
    net = simid.make_learner(name, bounds, outputs=y.size // len(y), **options)
    net.update_many(X, y)
    return net


def error(net, probes=PROBES):
    return np.mean((net.predict(probes) - ripple(probes)) ** 2)


def coverage(net, probes, truth):
    mean, std = net.predict(probes, return_std=True)
    return np.mean(np.abs(mean - truth) < 1.96 * std)


@pytest.mark.parametrize("bound", [10, 100, 1e6, (1, 100), (100, 10), 0.3])
def test_the_bounds_hardly_matter(bound):
    net = learned(*measured(), bound)
    assert error(net) < 3 * error(learned(*measured()))
    assert coverage(net, PROBES, ripple(PROBES)) > 0.85


def test_a_few_stray_inputs_within_wide_bounds_do_not_set_the_scale():
    X, y = measured()
    X[[700, 1500, 2500], 0] = 80, -60, 90
    assert error(learned(X, y, 100)) < NOISE**2


def test_an_input_that_never_moved_does_not_switch_the_units_off_when_it_does():
    X, y = measured()
    net = learned(np.c_[X, np.zeros(len(X))], y)
    assert error(net, np.c_[PROBES, np.full(len(PROBES), 0.05)]) < NOISE**2


@pytest.mark.parametrize("jitter", [0.0, 0.002])
def test_a_plant_that_idles_before_it_first_moves_is_learned_as_well(jitter):
    X, y = measured()
    rng = np.random.default_rng(1)
    idle = rng.normal(0.3, jitter, (2000, 2))
    net = learned(np.r_[idle, X], np.r_[ripple(idle) + rng.normal(0, NOISE, 2000), y])
    assert error(net) < 3 * error(learned(X, y))


@pytest.mark.parametrize(("plant", "name"), [("pendulum", "Pendulum"), ("tanks", "Tanks")])
def test_small_moves_around_rest_give_the_linear_model(plant, name):
    def miss(learner):
        env = simid.Identify(gymnasium.make(f"simid/{name}-v0", max_episode_steps=10**6), learner)
        physics, rng = env.unwrapped.plant, np.random.default_rng(0)
        state = [signal.resting for signal in physics.states]
        rest = np.array([signal.resting for signal in physics.inputs])
        half = np.array([(signal.high - signal.low) / 2 for signal in physics.inputs])
        env.reset(options={"state": state})
        for share in rng.uniform(-0.01, 0.01, 2000):
            env.step(rest + share * half)
        found, true = (np.hstack(simid.linearize(each, state, rest)) for each in (env.model, plant))
        return np.abs(found - true).max() / np.abs(true - np.eye(*true.shape)).max()

    assert miss("cell-rbf") < max(miss("linear"), 0.01)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(row=st.integers(0, 30), size=st.sampled_from([20.0, 1e3, -1e9, 9.9e37]))
def test_an_overload_among_the_first_targets_leaves_no_trace(row, size):
    X, y = measured(2000)
    clean, y[row] = error(learned(X, y)), size
    assert error(learned(X, y)) < 3 * clean


def transitions(name, steps, seed, hold, length, options=None):
    """(observation, action) and the change of the observation, under random actions."""
    env, rng, rows, age = gymnasium.make(name), np.random.default_rng(seed), [], 0
    env.action_space.seed(seed)
    before = env.reset(seed=seed, options=options)[0]
    while len(rows) < steps:
        if not age or rng.random() < 1 / hold:
            action = env.action_space.sample()
        after, _, ended, _, _ = env.step(action)
        rows.append(np.r_[before, action, after - before])
        before, age = after, age + 1
        if ended or age == length:
            before, age = env.reset(options=options)[0], 0
    return np.split(np.array(rows), [-len(before)], axis=1)


@pytest.mark.parametrize(
    ("name", "how"),
    [("Acrobot-v1", (5, 100, {"low": -2.0, "high": 2.0})), ("Hopper-v5", (1, 1000))],
)
def test_a_plant_that_is_too_rich_for_it_is_not_taken_to_change(name, how):
    if name.startswith("Hopper"):
        pytest.importorskip("mujoco")
    (X, Y), (probes, truth) = transitions(name, 3000, 7, *how), transitions(name, 500, 8, *how)
    bound = np.abs(X).max(axis=0)
    net, fixed = (learned(X, Y, bound, detect_changes=detects) for detects in (True, False))
    ours, theirs = (np.mean((n.predict(probes) - truth) ** 2 / truth.var(0)) for n in (net, fixed))
    assert net.changes == []
    assert ours < 1.1 * theirs
    assert coverage(net, probes, truth) > 0.85


def test_new_territory_is_not_taken_for_a_change():
    rng = np.random.default_rng(0)
    X = lfilter([0.03], [1, -1.9, 0.905], rng.normal(size=(3000, 12)), axis=0)
    y = np.sin(X @ rng.normal(0, 0.3, (12, 20))).sum(axis=1)
    assert learned(X, y, np.abs(X).max()).changes == []


def idle_errors(plant, seeds, units=64):
    trajectory = [{"kind": "bursts", "steps": 12000, "idle_share": 0.95, "jitter": 0.02}]
    scenario = {"name": "idle", "plant": plant, "noise": 0.003, "trajectory": trajectory}
    suite = {"learners": [{"name": "cell-rbf", "units": units}], "scenario": [scenario]}
    scenario["checkpoints"] = 2
    return [row["nmse_final"] for row in simid.run(suite, seeds=seeds, jobs=1).scores]


def test_more_units_cost_little_where_they_are_not_needed():
    few, many = (np.mean(np.log(idle_errors("peaks", 3, units))) for units in (64, 256))
    assert np.exp(many - few) < 1.5


def test_faint_detail_along_one_input_is_learned_or_covered():
    def swing(X):
        return -np.sin(3 * X[:, 0]) + 0.4 * X[:, 2] - 0.1 * X[:, 1] - 0.08 * np.tanh(5 * X[:, 1])

    probes, covered = np.random.default_rng(99).uniform(-1, 1, (1000, 3)), []
    for seed in range(5):
        X = measured(inputs=3, seed=seed)[0]
        net = learned(X, swing(X) + np.random.default_rng(seed).normal(0, 0.07, len(X)))
        covered.append(coverage(net, probes, swing(probes)))
    assert 0.9 < np.median(covered) < 0.995


@pytest.mark.parametrize("seed", range(3))
def test_bad_inputs_in_a_corner_without_other_samples_do_not_bend_a_plane(seed):
    X = measured(seed=seed)[0]
    X = X[X[:, 0] - X[:, 1] < 1.2]
    y = X.sum(axis=1) + np.random.default_rng(seed).normal(0, NOISE, len(X))
    X[5], y[5] = (0.95, -0.9), -0.8
    assert abs(learned(X, y).predict([0.9, -0.9])) < 0.05


def test_more_units_are_used_where_they_are_needed():
    X, probes = measured(8000)[0], PROBES
    nets = [learned(X, ripple(5 * X), units=units) for units in (64, 200)]
    few, many = (np.mean((net.predict(probes) - ripple(5 * probes)) ** 2) for net in nets)
    assert many < 0.1 * few


def test_a_few_inputs_that_matter_are_found_among_many_in_any_order():
    (X, y), (probes, _) = measured(4000, 32), measured(300, 32, 1)
    for seed in range(10):
        order = np.random.default_rng(seed).permutation(len(X))
        assert error(learned(X[order], y[order]), probes) < 0.05 * y.var()


def test_coulomb_friction_is_learned_from_a_servos_moves_as_well_as_by_kf():
    def friction(speed):
        return (0.06 + 0.03 * np.exp(-4 * speed**2)) * np.tanh(speed / 0.02) + 0.01 * speed

    rng = np.random.default_rng(0)
    moves = rng.uniform(-10, 10, (40, 1)) * np.exp(-np.arange(500) / 100)
    speed = lfilter([0.1], [1, -0.9], moves.ravel() + rng.normal(0, 1, moves.size))[:, None]
    torque = friction(speed[:, 0]) + rng.normal(0, NOISE, len(speed))
    ours, theirs = (
        np.mean((learned(speed, torque, 10, name).predict(speed) - friction(speed[:, 0])) ** 2)
        for name in ("cell-rbf", "kf")
    )
    assert ours < theirs


def test_a_jump_under_idling_is_never_learned_wildly():
    assert max(idle_errors("simid_plants.maps.awkward:jump", 30)) < 0.3


@pytest.mark.parametrize("unit", [1e90, 1e-90])
def test_intervals_and_the_noise_scale_with_huge_and_tiny_targets(unit):
    X, y = measured()
    plain, scaled = learned(X, y), learned(X, unit * y)
    ours, theirs = (net.predict(PROBES, return_std=True)[1].mean() for net in (scaled, plain))
    assert ours / unit == pytest.approx(theirs, rel=0.05)
    assert scaled.noise_variance / unit**2 == pytest.approx(plain.noise_variance, rel=0.05)


def test_the_noise_variance_of_each_output_is_read_out():
    X, y = measured()
    noisier = 100 * (y + np.random.default_rng(1).normal(0, 0.1, len(y)))
    expected = [NOISE**2, 100**2 * (NOISE**2 + 0.1**2)]
    assert learned(X, np.c_[y, noisier]).noise_variance == pytest.approx(expected, rel=0.2)
