"""`--adapt`, in float32, judged by the free run of the adapted model on a run that it has not seen."""

import numpy as np
import pytest


@pytest.fixture(params=["linear", "cell-rbf"])
def program(request, heater, compiled):
    return compiled(heater.model(request.param), float32=True, adapt=True)


def test_it_recovers_from_more_heat_loss_and_holds_through_a_million_idle_steps(program, heater):
    before = heater.error(program, loss=1.0)
    assert heater.error(program, loss=1.3) > 5 * before
    moving, idle = heater.log(2000, 1, loss=1.3), heater.log(10**6, 2, loss=1.3, hold=50.0)
    assert heater.error(program, 1.3, moving) < 1.2 * before
    assert heater.error(program, 1.3, moving, idle) < 1.2 * before
    assert program.updates(moving, idle)[1] < 1000


def test_bad_readings_do_not_spoil_it(heater, compiled):
    program = compiled(heater.model("linear"), sanitized=True, float32=True, adapt=True)
    (U, Y), rng = heater.log(5000, 1, loss=1.3), np.random.default_rng(0)
    clean = heater.error(program, 1.3, (U, Y))
    for value in (0.0, -999.0, np.nan, np.inf, 1e30):
        Y[rng.integers(1, len(Y), 20)] = value
        U[rng.integers(1, len(Y), 2), 1] = value or 22.0
    Y[4500:4700] = 0.0
    assert heater.error(program, 1.3, (U, Y)) < 1.5 * clean
    assert program.self_test() == 0


def test_a_long_limit_cycle_does_not_wind_it_up(program, heater):
    """A gain that wound up would burst when the cycle ends, and the more the longer it had lasted."""
    bursts = []
    for rows in (5_000, 200_000):
        power = np.r_[heater.cycle(rows, 2)[0][:, 0], heater.log(5000, 1)[0][:, 0]]
        U, Y = heater.log(len(power), 2, power=power)
        bursts.append(np.abs(program.learn((U, Y)) - Y)[rows:].max())
    assert program.updates((U, Y))[0] > 190_000 and bursts[1] < 1.5 * bursts[0]
    assert heater.error(program, 1.0, (U, Y)) < 1.0


def test_it_learns_across_an_angles_seam_and_the_jacobian_follows(rotor, compiled):
    program = compiled(rotor.model("cell-rbf"), adapt=True)
    weaker, test = ((U * [1.3, 1], Y) for U, Y in (rotor.log(4000, 1, 0.002), rotor.log(300, 2)))
    errors = [program.free_run(*test, after) - test[1] for after in ([], [weaker])]
    assert errors[1][:, 1].std() < 0.1 * errors[0][:, 1].std()
    # The torque's first effect on the speed was 0.1. With lags to spare, the later ones are not unique.
    first_effect = program.jacobian([0.0, 0.0], [0.0, 5.0], [weaker])[1, 6]
    assert first_effect == pytest.approx(0.1 / 1.3, rel=0.05)
