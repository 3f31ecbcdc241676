import numpy as np
import pytest
from scipy.signal import lfilter

import simid
from simid.models.plant import ModelPlant


def run(scenario, learners=("linear",), **options):
    suite = {"seeds": 3, "learners": list(learners), "scenario": [{"name": "rig", **scenario}]}
    return simid.run(suite, jobs=1, **options)


def test_a_suite_scores_a_log_as_replay_does_and_notices_new_data(arx, write, tmp_path):
    suite = write(
        'learners = ["linear"]\n[[scenario]]\nname = "rig"\nlog = "log.csv"\n'
        'inputs = "u"\noutputs = "y"\ntrain = "0:200"\n',
        "suite.toml",
    )
    for seed in (0, 1):
        log = write(arx(seed=seed, noise=0.1))
        (row,) = simid.run(suite, jobs=1, out=tmp_path / "out").scores
        (alone,) = simid.replay(log, "u", "y", train="0:200", learners=["linear"]).scores
        assert row["free_run_rmse"] == alone["free_run_rmse"]


def test_tuning_on_a_log_does_not_go_by_the_test_rows():
    u = np.random.default_rng(0).uniform(-1, 1, 300)
    curve = np.where(np.arange(300) < 210, u**2 - 1 / 3, 0)  # The test rows' plant is linear.
    log = {"u": u, "y": lfilter([0, 1], [1, -0.5], u + curve)}
    scenario = {"log": log, "inputs": "u", "outputs": "y", "lags": (1, 1, 1)}
    learners = [{"name": "kf", "weight_variance": each} for each in (1e-12, 10.0)]
    linear, curved = (row["free_run_rmse"] for row in run(scenario, learners).scores)
    assert linear < curved
    (row,) = run(scenario, [{"name": "kf", "weight_variance": {"tune": [1e-12, 10.0]}}]).scores
    assert row["tuned"] == "weight_variance=10.0"


@pytest.mark.parametrize("lags", ["1,1,3", "2,4,0", "0,2,1"])
def test_a_plant_steps_as_its_model_simulates(arx, lags):
    log = arx()
    model = simid.replay(log, "u", "y", lags=lags, learners=["linear"]).model
    process, state, stepped = ModelPlant(model).start(0), np.zeros(1), []
    process.reset(state)
    for u in log["u"][:50]:
        process.step(state, np.array([u]))
        stepped.append(state[0])
    if model.lags.delay:
        expected = model.simulate(log["u"][:51], log["y"][:1])[1:]
    else:
        expected = model.simulate(log["u"][:50])
    assert stepped == pytest.approx(expected, abs=1e-9)


def test_a_saved_model_serves_as_a_plant(arx, tmp_path):
    simid.replay(arx(), "u", "y", learners=["linear"]).model.save(tmp_path / "rig.npz")
    trajectory = [{"kind": "sweep", "steps": 600}]
    results = run({"plant": {"model": tmp_path / "rig.npz"}, "trajectory": trajectory})
    assert [row["status"] for row in results.scores] == ["ok"] * 3
    assert max(row["nmse_final"] for row in results.scores) < 1e-3


def test_a_bare_learner_is_no_plant(tmp_path):
    simid.make_learner("linear", [(0, 1)]).save(tmp_path / "bare.npz")
    with pytest.raises(simid.InputError, match="saved by replay"):
        run(
            {
                "plant": {"model": tmp_path / "bare.npz"},
                "trajectory": [{"kind": "idle", "steps": 9}],
            }
        )
