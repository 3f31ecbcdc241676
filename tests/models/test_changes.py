"""A model as a fault monitor, and a model from a log that goes on learning."""

import copy

import numpy as np
import pytest

import simid

KINDS = [("auto", True), ("cell-rbf", False), ("kf", False), ("linear", False)]


@pytest.mark.parametrize(("learner", "filters"), KINDS)
def test_every_model_dates_a_change_and_sees_no_other(record, learner, filters):
    events = [{"step": 2500, "set": {"mass": 1.5}}]
    run = record("pendulum", 3000, noise=0.002, events=events)
    assert run.model(learner, filter=filters).changes == pytest.approx([2500], abs=30)


@pytest.mark.parametrize("seed", range(3))
def test_a_change_that_the_learner_mends_at_once_is_dated_even_after_a_long_rest(record, seed):
    run = record("pendulum", 3000, seed, idle=3000, events=[{"step": 2500, "set": {"mass": 1.5}}])
    assert run.model().changes == pytest.approx([2500], abs=30)


def test_a_first_move_after_a_long_rest_is_no_change():
    y, u = simid.Signal("y", "", -9, 9), simid.Signal("u", "", -9, 9)
    model, rng = simid.make_model([y], [u], learner="linear"), np.random.default_rng(0)
    U = np.r_[np.full(3000, 1.0), rng.uniform(0.2, 2, 3000)]
    model.update_many(U, np.sin(2 * np.r_[1.0, U[:-1]]) + rng.normal(0, 0.001, 6000))
    assert model.changes == []


class Heater:
    """Two masses, 12 s of dead time, radiation, and a sensor with steps of 0.1 K."""

    def __init__(self, seed):
        self.rng, self.on_the_way = np.random.default_rng(seed), [0.0] * 12
        self.element = self.body = 22.0
        self.gain, self.time, self.integral = 1.0, 0, 25.0

    def log(self, seconds, command):
        rows = np.empty((seconds, 3))
        for row, noise in zip(rows, self.rng.normal(0, 0.03, seconds).tolist(), strict=True):
            self.time += 1
            room, T = 22 + 3 * float(np.sin(self.time / 300)), round(self.body + noise, 1)
            self.on_the_way.append(power := min(max(command(T), 0), 100))
            row[:] = power, round(room, 1), T
            flow = 6 * (self.element - self.body)
            lost = 0.9 * (self.body - room) + 2.5e-9 * ((self.body + 273) ** 4 - (room + 273) ** 4)
            self.element += (1.2 * self.gain * self.on_the_way.pop(0) - flow) / 60
            self.body += (flow - lost) / 90
        return dict(zip(("power", "room", "T"), rows.T, strict=True))

    def steps(self, seconds):
        levels = iter(np.repeat(self.rng.uniform(0, 70, seconds // 100), 100).tolist())
        return self.log(seconds, lambda T: next(levels))

    def hold(self, seconds):
        def pi(T):
            self.integral += 0.04 * (50 - T)
            return 5 * (50 - T) + self.integral

        return self.log(seconds, pi)


@pytest.fixture(scope="module")
def held():
    """A replayed model before and after 48 hours at 50 °C, with one reading of 0 °C."""
    rig = Heater(0)
    signals = {"inputs": ["power"], "disturbances": ["room"], "outputs": ["T"]}
    before = simid.replay(rig.steps(6000), **signals, learners=["tanh-net"]).model
    after, rows = copy.deepcopy(before), rig.hold(48 * 3600)
    rows["T"][500] = 0.0
    after.update_many(rows, rows)
    return rig, before, after


def test_two_days_at_a_set_point_and_a_glitch_leave_the_free_run_as_it_was(held):
    test = Heater(1).steps(3000)
    before, after = (np.std(m.simulate(test, test["T"][:60]) - test["T"]) for m in held[1:])
    assert after < 1.5 * before
    assert held[2].changes == []


def test_a_loss_of_power_is_reported_within_five_minutes(held):
    rig, _, model = copy.deepcopy(held)
    rig.gain, start = 0.7, model.rows
    model.update_many(rows := rig.hold(300), rows)
    assert len(model.changes) == 1 and 0 <= model.changes[0] - start < 60
