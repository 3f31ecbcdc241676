"""The kinds of log that engineers have. Each gives the right plant, or says that it cannot."""

import copy
import functools

import numpy as np
import pytest
from scipy.signal import lfilter

import simid
from tests.logs.rigs import Geared, axis, lag, loop, oven, servo, steps


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def replay(log, inputs="u", outputs="y", **options):
    return simid.replay(log, inputs, outputs, **{"learners": ["linear"], **options})


def step_test(rng, at, rows=600):
    u = 50.0 * (np.arange(rows) >= at)
    return {"u": u, "y": (21 + 0.7 * lag(u, 100, 11) + rng.normal(0, 0.1, rows)).round(2)}


@pytest.mark.parametrize(("at", "rows"), [(1, 600), (5, 600), (1500, 2000)])
def test_one_step_gives_the_gain_the_time_constant_and_the_dead_time(rng, at, rows):
    result = replay(step_test(rng, at, rows), learners=["krls-t"])
    response = result.model.response()
    assert (result.chosen, result.verdict) == ("linear", "good")
    assert response.gain == pytest.approx(0.7, abs=0.01)
    assert response.time_constant == pytest.approx(100, rel=0.03)
    assert response.dead_time == pytest.approx(10, abs=1.5)


def test_a_step_that_has_hardly_begun_is_poor(rng):
    u = 1.0 * (np.arange(300) >= 5)
    assert replay({"u": u, "y": lag(u, 3000) + rng.normal(0, 0.002, 300)}).verdict == "poor"


def test_a_log_that_starts_with_its_step_is_refused(rng):
    with pytest.raises(simid.InputError, match="one row from before"):
        replay(step_test(rng, 0))


@pytest.mark.parametrize(("pole", "kp", "ki"), [(0.9, 0.4, 0.05), (1.05, 0.5, 0.03)])
def test_a_loop_with_set_point_steps_gives_the_plant(rng, pole, kp, ki):
    log = loop(pole, kp, ki, steps(rng, 1000, 80), rng.normal(0, 0.03, 1000))
    result = replay(log, learners=["krls-t"])
    expected = {"y[k-1]": pole, "u[k-1]": 0.5, "constant": 0}
    assert result.model.coefficients == pytest.approx(expected, abs=0.03)
    assert result.verdict == "good" and any("feedback" in note for note in result.notes)
    assert np.isinf(result.model.response().gain) == bool(result.scores[0]["horizon"]) == (pole > 1)


def test_feedback_of_sensor_noise_is_no_direct_term(rng):
    dither, noise = rng.normal(size=(2, 2000))
    u = lfilter([1, -0.9], [1, -0.9 + 0.5 * 0.4], dither - 0.4 * noise)
    result = replay({"u": u, "y": lfilter([0, 0.5], [1, -0.9], u) + noise})
    assert result.model.lags == (1, 1, 1)
    assert result.model.response().gain == pytest.approx(5, rel=0.15)


@pytest.mark.parametrize(("ki", "delay", "drift"), [(0, 1, 0), (0.01, 5, 0.99)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_loop_at_a_held_set_point_is_refused(rng, ki, delay, drift, sign):
    load = lfilter([1], [1, -drift], rng.normal(0, 0.01, 1000))
    log = loop(0.9, 0.2, ki, np.zeros(1000), load, delay)
    log["u"] *= sign
    with pytest.raises(simid.InputError, match=r"cannot tell the plant from .* Step the set point"):
        replay(log)
    assert replay(log, lags=(1, 1, delay)).verdict == "poor"


@functools.cache
def replayed(rig, seed):
    return replay(rig(9000, seed), "torque", "position", learners=["tanh-net"])


@pytest.mark.parametrize(
    ("rig", "seed"), [(servo, 0), (servo, 1), (servo, 2), (axis, 0), (axis, 1)]
)
def test_a_position_is_judged_some_steps_ahead_and_its_friction_is_learned(rig, seed):
    result = replayed(rig, seed)
    linear, network = result.scores
    assert (result.chosen, result.verdict, network["horizon"]) == ("tanh-net", "good", 50)
    assert network["horizon_rmse"] < linear["horizon_rmse"] / 2 < linear["constant_rmse"] / 6


def test_the_model_of_a_servo_is_one_to_plan_with():
    """A model can predict a loop's log by reading the outputs off the inputs, and then fails here."""
    agent = simid.Agent(
        copy.deepcopy(replayed(servo, 0).model), "mpc", horizon=40, fallback={"kp": 4, "kd": 150}
    )
    path, rig, read = 0.2 - 0.2 * np.cos(np.arange(1540) / 100), Geared(), np.zeros(1501)
    for k in range(1500):
        read[k + 1] = rig.step(agent.step([read[k]], path[k + 1 : k + 41, None])[0])
    assert np.sqrt(np.mean((read - path[:1501])[500:] ** 2)) < 0.008  # the width of the play


def test_a_board_that_starts_cold_is_taken_to_rest_there(rng):
    """A fitted start would pass off a load that comes later as a higher level of rest."""
    u = np.repeat([0, 100, 5], [10, 190, 200])
    load = 8 * lag(np.arange(400) > 90, 200)
    y = 21 + 0.35 * lag(lag(u, 110), 15) + load + rng.normal(0, 0.03, 400)
    result = replay({"u": u, "y": y}, train="0:380")
    assert result.model.response(at={"u": 0}).at["y"] == pytest.approx(21, abs=1)
    assert result.verdict == "poor"  # The log cannot tell that load from the gain.


def test_a_plant_that_changes_for_the_test_rows_is_poor(rng):
    u = steps(rng, 200, 5, 0, 5)
    y = 2.5 * lag(u, 4.5) * np.where(np.arange(200) < 140, 1, 3) + rng.normal(0, 0.02, 200)
    result = replay({"u": u, "y": y})
    assert result.verdict == "poor" and "than a constant" in result.notes[0]
    assert any("extrapolates" in note for note in result.notes)


@pytest.mark.parametrize("hold", [2, 40, 150])
def test_a_random_walk_is_poor(rng, hold):
    result = replay(
        {"u": steps(rng, 800, hold), "y": rng.normal(size=800).cumsum()}, learners=["tanh-net"]
    )
    assert result.verdict == "poor" and "does not evidently answer" in result.scores[0]["doubts"]


def test_each_input_has_a_delay_of_its_own(rng):
    a, b = steps(rng, 1000, 20), steps(rng, 1000, 20)
    log = {"a": a, "b": b, "y": lag(a, 5) + lag(b, 12, 61) + rng.normal(0, 0.02, 1000)}
    result = replay(log, ["a", "b"])
    responses = [result.model.response(name) for name in "ab"]
    assert [r.gain for r in responses] == pytest.approx([1, 1], abs=0.03)
    assert [r.dead_time for r in responses] == pytest.approx([0, 60], abs=1)
    assert replay(log, ["a", "b"], lags=(2, 2, [1, 61])).scores[0]["lags"] == "2,2,1,61"


def test_inputs_that_move_together_are_poor(rng):
    a = steps(rng, 600, 20)
    log = {"a": a, "b": 2 * a + rng.normal(0, 1e-3, 600), "y": lag(a, 5) + rng.normal(0, 0.05, 600)}
    assert "each input by itself" in replay(log, ["a", "b"]).notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_heater_gives_a_small_model_with_a_readable_dead_time(seed):
    result = replay(oven(1500, seed), "power", "T", disturbances="room", learners=["tanh-net"])
    model = result.model
    assert (model.inputs, model.disturbances, result.verdict) == (["power"], ["room"], "good")
    assert len(model.regressors) <= 20 and 11 <= model.response().dead_time <= 20


@pytest.mark.parametrize(
    "levels", [[0, 100, 200, 999], [0, 100, 65535, 65535], [0, 100] * 15 + [999]]
)
def test_a_command_that_looks_like_a_mark_is_kept(rng, levels):
    u = np.repeat(np.concatenate([rng.permutation(levels) for _ in range(60)]), 10)[:1200] * 1.0
    result = replay({"u": u, "y": lag(u, 5) + rng.normal(0, 0.05, 1200)}, warmup=10)
    assert not any("glitch" in note for note in result.notes)
    assert result.scores[0]["rows_left_out"] == 10


def test_an_inrush_is_kept_and_a_lone_mark_is_not(rng):
    u = 1.0 * (np.arange(2000) % 200 >= 100)
    y = lag(u, 10) + 8 * (np.diff(np.roll(u, 1), prepend=0) > 0) + rng.normal(0, 0.003, 2000)
    y[1750] = -999
    result = replay({"u": u, "y": y}, warmup=10)
    assert [note for note in result.notes if "glitch" in note] == [
        "log: 'y' has a glitch (-999, far from the rest) at row 1750; nothing is learned across that"
    ]
    assert result.scores[0]["rows_left_out"] == 11


@pytest.mark.parametrize("lost", ["y", "u", "row"])
def test_a_free_run_goes_on_through_frequent_breaks(rng, lost):
    u = steps(rng, 2000, 60)
    log = {"t": np.arange(2000.0), "u": u.copy(), "y": lag(u, 40) + 2 * (np.arange(2000) >= 1500)}
    gone = (rng.random(2000) < 0.15) & (np.arange(2000) > 1420)
    if lost == "row":
        log = {name: values[~gone] for name, values in log.items()}
    else:
        log[lost][gone] = np.nan
    (row,) = replay(log, time="t", train="0:1400", lags=(1, 1, 1), warmup=2).scores
    assert row["free_run_rmse"] == pytest.approx(2 * np.sqrt(5 / 6), rel=0.03)


def test_an_output_that_is_read_only_now_and_then_gives_its_plant(rng):
    u = steps(rng, 1500, 60)
    y = np.where(np.arange(1500) % 5, np.nan, 2 * lag(u, 30, 8) + rng.normal(0, 0.02, 1500))
    response = replay({"u": u, "y": y}).model.response()
    assert (response.gain, response.time_constant) == pytest.approx((2, 30), rel=0.04)


@pytest.mark.parametrize("turn", [2 * np.pi, 360])
def test_an_angle_is_unwrapped_if_named_and_noted_if_not(rng, turn):
    u = rng.normal(0.2, 1, 600) * turn / 6
    log = {"u": u, "a": (lfilter([0, 0.05], [1, -1.9, 0.9], u) + turn / 2) % turn - turn / 2}
    result = replay(log, "u", "a", angles="a")
    expected = {"a[k-1]": 1.9, "a[k-2]": -0.9, "u[k-1]": 0.05, "constant": 0}
    assert result.model.coefficients == pytest.approx(expected, abs=1e-6)
    assert result.verdict == "good" and result.scores[0]["free_run_rmse"] < 1e-4
    unnamed = replay(log, "u", "a")
    assert unnamed.verdict == "poor" and "wraps" in unnamed.notes[0]


def test_one_sine_tells_of_one_frequency_only(rng):
    u = np.sin(2 * np.pi * np.arange(1000) / rng.uniform(20, 200))
    result = replay({"u": u.round(3), "y": lag(u, 20, 3) + rng.normal(0, 0.01, 1000)})
    assert result.verdict == "poor" and "only this frequency is known" in result.notes[0]


def test_a_sweep_is_no_sine(rng):
    u = np.sin(np.cumsum(np.tile(np.linspace(0.01, 0.5, 500), 2)))
    assert replay({"u": u, "y": lag(u, 8, 3) + rng.normal(0, 0.01, 1000)}).verdict == "good"


def test_an_echo_is_found():
    rng = np.random.default_rng(0)
    u = rng.normal(size=2000)
    result = replay({"u": u, "y": np.roll(u, 2) + 0.5 * np.roll(u, 25) + rng.normal(0, 0.01, 2000)})
    assert result.scores[0]["free_run_rmse"] < 0.012


def test_several_step_tests_give_one_plant_and_no_sign_of_feedback(rng):
    inputs = [size * (np.arange(200) >= 2) for size in (1.0, 2.0, -1.0)]
    logs = [{"u": u, "y": 20 + 2 * lag(u, 20, 5) + rng.normal(0, 0.02, 200)} for u in inputs]
    result = replay(logs)
    assert result.model.response().gain == pytest.approx(2, abs=0.02)
    assert not any("feedback" in note for note in result.notes)


def test_a_thermostat_is_feedback_and_gives_the_plant(rng):
    u, y = np.zeros((2, 1500))
    for k in range(6, 1500):
        y[k] = 0.98 * y[k - 1] + 0.04 * u[k - 5] + rng.normal(0, 0.002)
        u[k] = 1 if y[k] < 0.9 else 0 if y[k] > 1.1 else u[k - 1]
    result = replay({"u": u, "y": y})
    assert result.model.lags == (1, 1, 5) and any("feedback" in note for note in result.notes)
    assert result.model.response().gain == pytest.approx(2, rel=0.05)
