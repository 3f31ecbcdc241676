import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import lsq_linear

import simid

A, B = np.array([[1.0, 0.1], [-0.05, 0.9]]), np.array([0.005, 0.1])
TRUE = {"name": "mpc", "model": "true"}


def spring(p, x, u):
    return x[0] + 0.1 * x[1] + 0.005 * u[0], -0.05 * x[0] + 0.9 * x[1] + 0.1 * u[0]


SPRING = simid.Plant(
    spring,
    states=[simid.Signal("x", "", -2, 2), simid.Signal("v", "", -4, 4)],
    inputs=[simid.Signal("u", "", -3, 3)],
    discrete=True,
    gains={"kp": 2.0, "ki": 0.05, "kd": 1.0, "rates": ["v"]},
)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def train_then_track(steps=1000, **last):
    sweep = {"kind": "sweep", "steps": steps}
    return [sweep, {**sweep, "dither": 0.0, **last}]


def stubborn(predict):
    """A plain Python learner for SPRING that learns nothing."""

    class Stubborn:
        def __init__(self, bounds, outputs, seed):
            pass

        def update(self, x, y):
            pass

        def predict(self, X):
            return predict(np.asarray(X))

    return Stubborn


def exact(X):
    return X[:, :2] @ (A - np.eye(2)).T + X[:, 2:] * B


@pytest.mark.parametrize("delay", [0, 2])
def test_on_a_linear_plant_each_input_is_the_constrained_optimum(closed_loop, delay):
    horizon, effort, target = 8, 0.05, 1.5
    run = closed_loop(
        SPRING,
        controller={**TRUE, "horizon": horizon, "effort": effort},
        trajectory=[{"kind": "idle", "steps": 40, "at": target}],
        delay=delay,
    )
    assert 2 < (run.u == 3).sum() < 30
    powers = [np.linalg.matrix_power(A, k) for k in range(horizon + 1)]
    response = [[(powers[k - j] @ B)[0] * (j <= k) for j in range(horizon)] for k in range(horizon)]
    moves = (np.eye(horizon) - np.eye(horizon, k=-1)) * effort / 3
    for k in range(delay, 40):
        free = np.array([(power @ run.x[k, :2])[0] for power in powers[1:]])
        last = run.u[k - 1] if k else 0.0
        wanted = np.r_[(target - free) / 2, np.eye(horizon)[0] * last * effort / 3]
        best = lsq_linear(np.r_[np.array(response) / 2, moves], wanted, (-3, 3), method="bvls").x
        assert run.u[k] == pytest.approx(best[0], abs=1e-6)


@pytest.mark.parametrize("guess", [0.0, np.nan, np.inf, 1e9])
def test_with_a_useless_model_pid_acts_throughout(closed_loop, guess):
    learner = stubborn(lambda X: np.full((len(X), 2), guess))
    run = closed_loop(SPRING, 600, learner, controller="mpc")
    assert run.fallback.all()
    assert np.array_equal(run.u, closed_loop(SPRING, 600, controller="pid").u)


def test_an_untrained_learner_is_covered_for_and_the_share_is_reported(scenario):
    suite = {"seeds": 1, "learners": ["kf"], "scenario": [scenario(SPRING, 800, controller="mpc")]}
    (row,) = simid.run(suite, jobs=1).scores
    assert row["status"] == "ok"
    assert 0.2 < row["fallback_share"] < 0.5


def test_it_plans_with_the_model_and_not_the_plant(closed_loop):
    def error(model):
        run = closed_loop(SPRING, 0, stubborn(model), controller="mpc", trajectory=trajectory)
        assert not run.fallback[500:].any()
        return rms(run.error[550:])

    trajectory = train_then_track(500, pace=60)
    assert error(lambda X: exact(X * [1, 1.3, 0.8])) > 2 * error(exact)


def test_a_model_that_turns_bad_hands_back_to_pid(closed_loop):
    calls = iter(range(10_000))  # three to a step, so it turns bad at step 500
    learner = stubborn(lambda X: exact(X * [1, 1, 1 if next(calls) < 1500 else -1]))
    run = closed_loop(SPRING, 1000, learner, controller="mpc")
    assert not run.fallback[200:400].any()
    assert run.fallback[600:].all()
    assert np.abs(run.u).max() <= 3


@pytest.mark.parametrize("plant", ["dc-motor", "two-link-arm"])
def test_a_model_with_wrong_slopes_does_little_worse_than_pid(closed_loop, plant):
    keys = {"trajectory": train_then_track(2000), "noise": 0.002}
    planned = closed_loop(plant, learner="peak-stick", controller="mpc", **keys)
    assert rms(planned.error[2000:]) < 1.5 * rms(closed_loop(plant, **keys).error[2000:])


def test_the_offset_removes_a_wrong_models_steady_error(closed_loop):
    def steady_error(**settings):
        trajectory = [{"kind": "sweep", "steps": 300}, {"kind": "idle", "steps": 200, "at": 1.0}]
        learner = stubborn(lambda X: exact(X) + np.array([0, 0.01]))
        controller = {"name": "mpc", **settings}
        run = closed_loop(SPRING, 0, learner, controller=controller, trajectory=trajectory)
        assert not run.fallback[300:330].any()
        return np.abs(run.error[340:]).max()

    assert steady_error() < 0.1 * steady_error(offset_rate=0.0)


@pytest.mark.parametrize(
    ("plant", "effects"),
    [
        ("pendulum", {}),
        ("pendulum", {"delay": 3}),
        ("dc-motor", {"measured": ["speed"]}),
        ("tanks", {"dropped": 0.05}),
        ("cart-pole", {}),
        ("cstr", {}),
        ("two-link-arm", {}),
    ],
)
def test_a_learned_model_halves_the_error_of_the_plants_own_pid(closed_loop, plant, effects):
    trajectory = train_then_track(1500, pace=2 * simid.make_plant(plant).pace)
    keys = {"trajectory": trajectory, "noise": 0.001, **effects}
    planned = closed_loop(plant, learner="cell-rbf", controller="mpc", **keys)
    assert rms(planned.error[1700:]) < 0.5 * rms(closed_loop(plant, **keys).error[1700:])


@pytest.mark.parametrize(
    ("plant", "change"), [("tanks", {"upper_outlet": 0.13}), ("pendulum", {"mass": 1.5})]
)
def test_after_a_change_at_rest_the_default_tracks_nearly_as_the_true_model(
    scenario, plant, change
):
    first, last = train_then_track()
    keys = {
        "trajectory": [{**first, "steps": 2000}, {"kind": "idle", "steps": 400}, last],
        "events": [{"step": 2200, "set": change}],
        "noise": 0.002,
        "score_from": 2400,
        "checkpoints": 1,
    }
    both = [scenario(plant, name=str(each), controller=each, **keys) for each in ("mpc", TRUE)]
    rows = simid.run({"seeds": 3, "learners": ["auto"], "scenario": both}, jobs=1).scores
    learned, true = np.log([row["tracking_rmse"] for row in rows]).reshape(2, 3).mean(axis=1)
    assert learned < true + np.log(1.8)


def test_steps_in_the_reference_do_not_cost_a_good_model_its_trust(closed_loop):
    gentle = {"kind": "sweep", "steps": 400, "low": -0.2, "high": 0.2}
    trajectory = [gentle, {"kind": "steps", "steps": 800, "dither": 0.0}]
    run = closed_loop(SPRING, 0, "linear", controller="mpc", trajectory=trajectory)
    assert not run.fallback[400:].any()


def test_what_mpc_cannot_do_is_named(closed_loop):
    with pytest.raises(simid.InputError, match="every state measured"):
        closed_loop(controller=TRUE, measured=["angle"])
    with pytest.raises(simid.InputError, match="'kq' for mpc's fallback"):
        closed_loop(controller={**TRUE, "fallback": {"kq": 1}})
    with pytest.raises(simid.InputError, match="moves × inputs"):
        closed_loop("two-link-arm", controller={**TRUE, "horizon": 600, "moves": 600})


def test_the_example_controls_a_plant_of_its_own(capsys):
    runpy.run_path(
        str(Path(__file__).parents[2] / "examples" / "own_plant.py"), run_name="__main__"
    )
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    pid, mpc = (
        [float(words[3]) for words in lines if words[0] == name] for name in ("pid,", "mpc,")
    )
    assert max(mpc) < 0.5 * min(pid)
