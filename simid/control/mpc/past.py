"""Bringing the horizon up to the present, and comparing the last step with what the model said."""

import math
from typing import NamedTuple

from simid.compiled import Closure, call, kernel
from simid.control.controller import Situation
from simid.control.mpc.horizon import Horizon
from simid.control.mpc.trust import Trust, weigh_prediction
from simid.core.arrays import Floats
from simid.kernels.angles import wrapped

INFLUENCE = 20.0  # steps over which one output's error is taken to build up in another
OUTLYING = 0.1  # of a half-range, between a reading and its estimate
RESIDUAL_MEMORY = 100.0  # steps


class Past(NamedTuple):
    horizon: Horizon
    situation: Situation
    trust: Trust
    estimate: Closure  # (u, x), a model's
    estimates: bool  # False for a model that sees no rows
    offset_rate: float
    delay: int
    matters: Floats  # (outputs,) 1 for those that are tracked, held or limited
    residual: Floats  # (outputs,) the mean square of what the model and its offset miss
    expected: Floats  # (outputs,) by the model, for this step
    learned: Floats  # (1, outputs) scratch: the same, once it has learned the step
    bias: Floats  # (regressors,) the mean of the readings less their estimates
    x: Floats  # (regressors,) scratch


@kernel(inline=True)
def _start(past: Past) -> None:
    """As if the signals had stood still."""
    rows, row = past.horizon.rows, past.situation.row
    for t in range(len(rows)):
        for i in range(len(row)):
            rows[t, i] = row[i]
    for i in range(len(past.expected)):
        past.horizon.offset[i] = 0.0
    past.bias[:] = 0.0


@kernel(inline=True)
def _move_on(past: Past) -> None:
    """Shift the rows by a step, and put in the inputs that were applied and the disturbances."""
    horizon, row, outputs = past.horizon, past.situation.row, len(past.expected)
    rows, first_disturbance = horizon.rows, outputs + len(past.situation.command)
    for t in range(len(rows) - 1):
        for i in range(first_disturbance if t >= horizon.now else len(row)):
            rows[t, i] = rows[t + 1, i]
    for i in range(outputs, first_disturbance):
        rows[horizon.now - 1, i] = row[i]
        if past.delay:
            rows[horizon.now + past.delay - 1, i] = past.situation.command[i - outputs]
    for i in range(first_disturbance, len(row)):
        for t in range(horizon.now, len(rows)):
            rows[t, i] = row[i]


@kernel(inline=True)
def _expect(past: Past) -> None:
    """What the model gave before it learned this step, for the inputs that were really applied."""
    horizon, outputs = past.horizon, len(past.expected)
    for i in range(outputs):
        past.expected[i] = horizon.Y[0, i]
        for r in range(len(past.x)):
            if horizon.signal[r] >= outputs:
                actual = horizon.rows[horizon.now - horizon.lag[r], horizon.signal[r]]
                past.expected[i] += horizon.J[0, i, r] * (actual - horizon.X[0, r])


@kernel(inline=True)
def _place_outputs(past: Past, raw: Floats) -> None:
    """The model's estimate where it has one, or else the reading, or else what was expected.

    A filter whose model is wrong stays off the readings, so its mean distance from them is taken out.
    """
    horizon, situation, outputs = past.horizon, past.situation, len(past.expected)
    for i in range(outputs):
        value = situation.readings[i]
        if math.isnan(value):
            value = past.expected[i] + horizon.offset[i]
        horizon.rows[horizon.now, i] = value if math.isfinite(value) else situation.row[i]
    if past.estimates:
        call(past.estimate, situation.row[outputs:], past.x)
        for r in range(len(past.x)):
            if horizon.signal[r] < outputs and math.isfinite(past.x[r]):
                i = horizon.signal[r]
                gap = wrapped(raw[r] - past.x[r], horizon.period[i])
                is_read = not math.isnan(situation.readings[i])
                if is_read and abs(gap) < OUTLYING * horizon.half_range[i]:
                    past.bias[r] += past.offset_rate * (gap - past.bias[r])
                horizon.rows[horizon.now + 1 - horizon.lag[r], i] = past.x[r] + past.bias[r]


@kernel(inline=True)
def _weight(past: Past, i: int) -> float:
    """How much an output's errors count: as far as they move the outputs that matter."""
    horizon, weight = past.horizon, past.matters[i]
    for k in range(len(past.matters)):
        slope = 0.0
        for r in range(len(past.x)):
            slope += horizon.J[0, k, r] if horizon.signal[r] == i else 0.0
        weight += (
            past.matters[k]
            * (INFLUENCE * slope * horizon.half_range[i] / horizon.half_range[k]) ** 2
        )
    return float(weight if weight < 1.0 else 1.0)


@kernel(inline=True)
def _review(past: Past) -> None:
    horizon, rows = past.horizon, past.horizon.rows
    change = error = residual = 0.0
    for i in range(len(past.expected)):
        y, period, half_range = past.situation.readings[i], horizon.period[i], horizon.half_range[i]
        if math.isnan(y):
            return
        moved, missed = (
            wrapped(y - rows[horizon.now - 1, i], period),
            wrapped(y - past.expected[i], period),
        )
        left, weight = missed - horizon.offset[i], _weight(past, i) / half_range**2
        change += weight * moved**2
        error += weight * missed**2
        residual += weight * left**2
        if abs(missed) < half_range:
            drift = wrapped(rows[horizon.now, i] - past.expected[i], period)
            horizon.offset[i] += past.offset_rate * (drift - horizon.offset[i])
            past.residual[i] += (left**2 - past.residual[i]) / RESIDUAL_MEMORY
    weigh_prediction(past.trust, change, error, residual)


@kernel(inline=True)
def _release_offset(past: Past) -> None:
    """A leap of the model towards the plant comes off the offset, or it would count twice."""
    horizon = past.horizon
    call(horizon.model, horizon.X[:1], past.learned)
    for i in range(len(past.expected)):
        offset, gained = horizon.offset[i], past.learned[0, i] - horizon.Y[0, i]
        if gained * offset > 0.0 and gained * gained > past.residual[i]:
            horizon.offset[i] = offset - gained if abs(gained) < abs(offset) else 0.0


@kernel(allocates=False)
def catch_up(past: Past, x: Floats) -> None:
    if not past.situation.steps:
        _start(past)
        return
    _move_on(past)
    _expect(past)
    _place_outputs(past, x)
    _review(past)
    if past.estimates:
        _release_offset(past)
