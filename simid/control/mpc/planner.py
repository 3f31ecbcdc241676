"""One Gauss-Newton step on the plan, within the limits.

The planned inputs run in straight lines between a few knots, so a long horizon needs no more
variables than a short one, and limits that hold at the knots hold between them. The variables x are
the inputs at the knots less the last command, in half-ranges. Along the linearised model the change
of each planned output is affine in them, δy(t) = S(t) [1, x], which makes the cost a quadratic.

That quadratic leaves out the tracking error times the model's curvature. Where this is large, as when a
nonlinear plant cannot keep up, full steps make the plan swing between extremes. So moves away from the
last plan are damped in proportion to it, as in Levenberg and Marquardt's method, and the next
linearisation is taken only part of the way. Neither changes the command for a linear model.
"""

import math
from typing import NamedTuple

import numpy as np

from simid.compiled import INTEGER, NUMBER, Closure, Frame, bind, call, kernel
from simid.compiled.lanes import LANES
from simid.control.controller import Situation
from simid.control.limits import AgentLimits
from simid.control.mpc.horizon import Horizon, curvature
from simid.control.mpc.qp import Programme, new_programme, solve
from simid.core.arrays import Floats, Integers
from simid.kernels import add_scaled, dot, padded, zeros
from simid.kernels.angles import wrapped

SETTLING = 30.0  # the weight on still moving at the end of the horizon, if a state is held
HOLDING = 0.3  # the weight on the fourth power of a held state's distance from rest
EXCEEDING = 1000.0  # the weight on an output's squared excess, against the heaviest on tracking
DAMPING = 0.1  # the weight on leaving the last plan, over its error times the model's curvature
STEP_SHARE = 0.5  # of the way to the optimum, by which the stored plan moves
REACH = 3.0  # half-ranges from the middle, beyond which the model is not asked


class Goal(NamedTuple):
    tracked: Integers  # outputs
    tracking_weight: Floats  # (tracked,)
    held: Integers  # outputs
    held_at: Floats  # (held,)
    move_weight: Floats  # (inputs,) for moves in half-ranges
    limits: AgentLimits
    ends: Floats  # (outputs, 2) their limits
    lead: Floats  # (outputs,) those apply to y(t) + lead (y(t) - y(t - 1))
    aims: Floats  # (outputs, 2) the limits less the margin at rest, between which references count
    bounds: Floats  # (outputs, 2) for the plan, less a further margin on the way there


class Planner(NamedTuple):
    horizon: Horizon
    goal: Goal
    situation: Situation
    qp: Programme
    solve: Closure  # (pivots)
    pivots: int
    delay: int  # the first steps, whose inputs are already on their way
    knots: Integers  # their times
    knot: Integers  # (steps,) the last one at or before each time
    share: Floats  # (steps,) of the way from that knot to the next
    stretches: Integers  # the times between which each output's limits are imposed once
    limited: Integers  # outputs
    slowed: Integers  # the inputs that have a rate limit
    exceeding: float  # the weight on a squared excess in half-ranges
    S: Floats  # (steps + 1, outputs, padded 1 + x)
    row: Floats  # one term of the cost


def new_planner(
    horizon: Horizon,
    goal: Goal,
    situation: Situation,
    knots: Integers,
    stretches: Integers,
    pivots: int | None,
) -> Planner:
    steps, outputs = len(horizon.slopes_of), len(horizon.offset)
    limited = np.flatnonzero(np.isfinite(goal.ends).any(axis=1))
    slowed = np.flatnonzero(np.isfinite(goal.limits.rates))
    variables = len(knots) * len(goal.move_weight)
    values = len(slowed) * (len(knots) - 1) + len(limited) * (len(stretches) - 1)
    qp: Programme = Frame(new_programme(variables, values))  # type: ignore[assignment]
    share, knot = np.modf(np.interp(np.arange(steps), knots, np.arange(len(knots))))
    heaviest = (goal.tracking_weight * horizon.half_range[goal.tracked] ** 2).max()
    return Planner(
        horizon, goal, situation, qp, bind(solve, qp, INTEGER, returns=NUMBER),
        pivots or 4 * (variables + values), int(knots[0]), knots, knot.astype(np.int64), share,
        stretches, limited, slowed, EXCEEDING * float(heaviest),
        zeros(steps + 1, outputs, padded(1 + variables)), zeros(padded(1 + variables)),
    )  # fmt: skip


@kernel(inline=True)
def _width(planner: Planner, t: int) -> int:
    """How much of S(t) can be other than zero, since later knots have no effect yet."""
    used = 1 + (planner.knot[t - 1] + 2) * len(planner.goal.move_weight)
    return int(min(len(planner.row), (used + 3) // 4 * 4))


@kernel(allocates=False)
def _add_square(qp: Programme, weight: float, row: Floats, level: float) -> None:
    """Add weight (level + row · [1, x])² / 2 to the cost, as far as the diagonal."""
    for i in range(1, min(len(row), 1 + qp.variables)):
        if row[i]:
            add_scaled(qp.tableau[i][: (i // LANES + 1) * LANES], weight * row[i], row)
            qp.tableau[i, 0] += weight * row[i] * level


@kernel(inline=True)
def _propagate(planner: Planner, t: int) -> None:
    """Set S(t) from those before it."""
    horizon, S, width = planner.horizon, planner.S, _width(planner, t)
    J, rows, now = horizon.J[horizon.slopes_of[t - 1]], horizon.rows, horizon.now
    outputs, inputs = len(J), len(planner.goal.move_weight)
    for i in range(outputs):
        out = S[t, i][:width]
        for j in range(width):
            out[j] = 0.0
        gap = horizon.Y[horizon.first_row[t - 1], i] + horizon.offset[i] - rows[now + t, i]
        out[0] = wrapped(gap, horizon.period[i])
        for r in range(J.shape[1]):
            signal, then = horizon.signal[r], t - horizon.lag[r]
            if signal < outputs:
                if then > 0:
                    add_scaled(out, J[i, r], S[then, signal])
            elif signal < outputs + inputs and then >= planner.delay:
                j, slope = signal - outputs, J[i, r] * horizon.half_range[signal]
                out[0] += J[i, r] * (planner.situation.command[j] - rows[now + then, signal])
                place, share = 1 + planner.knot[then] * inputs + j, planner.share[then]
                out[place] += (1.0 - share) * slope
                if share:
                    out[place + inputs] += share * slope


@kernel(inline=True)
def _add_output_costs(planner: Planner, t: int, target: Floats) -> float:
    """Return the last plan's cost of tracking at this time."""
    horizon, goal, width = planner.horizon, planner.goal, _width(planner, t)
    y, S, cost = horizon.rows[horizon.now + t], planner.S[t], 0.0
    for channel in range(len(target)):
        i = goal.tracked[channel]
        aim = min(max(target[channel], goal.aims[i, 0]), goal.aims[i, 1])
        error = wrapped(y[i] - aim, horizon.period[i])
        _add_square(planner.qp, goal.tracking_weight[channel], S[i][:width], error)
        cost += goal.tracking_weight[channel] * error * error
    # A fourth power leaves a held state free near rest, and unlike a wall it is smooth.
    for channel in range(len(goal.held)):
        i = goal.held[channel]
        away = wrapped(y[i] - goal.held_at[channel], horizon.period[i])
        weight = HOLDING * (2 * away / horizon.half_range[i] ** 2) ** 2
        _add_square(planner.qp, weight, S[i][:width], away / 2)
    return cost


@kernel(inline=True)
def _add_settling_cost(planner: Planner) -> None:
    """Asking for a steady end keeps a short horizon from leaving, say, a pole to fall."""
    horizon, S, row = planner.horizon, planner.S, planner.row
    for i in range(len(horizon.offset)):
        for j in range(len(row)):
            row[j] = S[-1, i, j] - S[-2, i, j]
        change = wrapped(horizon.rows[-1, i] - horizon.rows[-2, i], horizon.period[i])
        _add_square(planner.qp, SETTLING / horizon.half_range[i] ** 2, row, change)


@kernel(inline=True)
def _add_damping(planner: Planner, cost: float) -> None:
    horizon, T, command = planner.horizon, planner.qp.tableau, planner.situation.command
    weight = DAMPING * math.sqrt(cost / len(planner.knot)) * curvature(horizon)
    for k in range(len(planner.knots)):
        for j in range(len(command)):
            place, signal = 1 + k * len(command) + j, len(horizon.offset) + j
            last = horizon.rows[horizon.now + planner.knots[k], signal] - command[j]
            T[place, place] += weight
            T[place, 0] -= weight * last / horizon.half_range[signal]


@kernel(inline=True)
def _add_inputs(planner: Planner) -> None:
    """Their limits and rate limits, and the cost of moving them."""
    goal, qp, T, knots = planner.goal, planner.qp, planner.qp.tableau, planner.knots
    half_range = planner.horizon.half_range[len(planner.horizon.offset) :]
    inputs, value = len(goal.move_weight), 1 + qp.variables
    for k in range(len(knots)):
        ends, gap = goal.limits.inputs, knots[k] - knots[k - 1] if k else 1
        for j in range(inputs):
            now, weight = 1 + k * inputs + j, goal.move_weight[j] / gap
            low, high = ends[j] if k else planner.situation.allowed[j]
            qp.low[now] = (low - planner.situation.command[j]) / half_range[j]
            qp.high[now] = (high - planner.situation.command[j]) / half_range[j]
            T[now, now] += weight
            if k:
                T[now - inputs, now - inputs] += weight
                T[now - inputs, now] -= weight
                T[now, now - inputs] -= weight
        for place in range(len(planner.slowed) if k else 0):
            j = planner.slowed[place]
            T[value, 1 + k * inputs + j], T[value, 1 + (k - 1) * inputs + j] = 1.0, -1.0
            most = gap * goal.limits.rates[j] / half_range[j]
            qp.low[value], qp.high[value], value = -most, most, value + 1


@kernel(inline=True)
def _add_output_limits(planner: Planner) -> None:
    """Once in each stretch, at the time when the last plan came closest to them."""
    horizon, qp, stretches = planner.horizon, planner.qp, planner.stretches
    y, value = horizon.rows[horizon.now :], first_output_limit(planner)
    for place in range(len(planner.limited)):
        i = planner.limited[place]
        (low, high), scale = planner.goal.bounds[i], 1.0 / horizon.half_range[i]
        for k in range(len(stretches) - 1):
            t = stretches[k + 1] - 1
            for other in range(stretches[k], stretches[k + 1] - 1):
                if max(y[other, i] - high, low - y[other, i]) > max(y[t, i] - high, low - y[t, i]):
                    t = other
            lead, S = planner.goal.lead[i], planner.S
            level = y[t, i] + lead * wrapped(y[t, i] - y[t - 1, i], horizon.period[i])
            for j in range(1 + qp.variables):
                qp.tableau[value, j] = scale * (S[t, i, j] + lead * (S[t, i, j] - S[t - 1, i, j]))
            qp.tableau[value, value] = -1.0 / (
                planner.exceeding * (stretches[k + 1] - stretches[k])
            )
            qp.low[value], qp.high[value] = scale * (low - level), scale * (high - level)
            value += 1


@kernel(inline=True)
def first_output_limit(planner: Planner) -> int:
    """Its index in the programme."""
    return int(1 + planner.qp.variables + len(planner.slowed) * (len(planner.knots) - 1))


@kernel(allocates=False)
def pose(planner: Planner, reference: Floats) -> None:
    """Write the programme for the linearised horizon."""
    T, cost = planner.qp.tableau, 0.0
    for i in range(len(T)):
        for j in range(T.shape[1]):
            T[i, j] = 0.0
    for t in range(1, len(planner.S)):
        _propagate(planner, t)
        if t >= planner.stretches[0]:
            cost += _add_output_costs(planner, t, reference[t - 1])
    _add_damping(planner, cost)
    if len(planner.goal.held):
        _add_settling_cost(planner)
    for i in range(1, 1 + planner.qp.variables):
        for j in range(1, i):
            T[j, i] = T[i, j]
    _add_inputs(planner)
    _add_output_limits(planner)


@kernel(allocates=False)
def improve(planner: Planner) -> bool:
    """Solve the programme, and move the plan towards its optimum. Tell whether that is finite."""
    horizon, qp, x, total = planner.horizon, planner.qp, planner.row, 0.0
    planner.situation.unfinished_plans += not call(planner.solve, planner.pivots)
    x[0] = 1.0
    for j in range(1, 1 + qp.variables):
        x[j], total = min(max(qp.x[j], qp.low[j]), qp.high[j]), total + qp.x[j]
    rows, outputs, inputs = (
        horizon.rows[horizon.now :],
        len(horizon.offset),
        len(planner.goal.move_weight),
    )
    for t in range(len(rows) - 1):
        for j in range(inputs if t >= planner.delay else 0):
            place, share = 1 + planner.knot[t] * inputs + j, planner.share[t]
            move = x[place] + share * (x[place + inputs] - x[place]) if share else x[place]
            best = planner.situation.command[j] + move * horizon.half_range[outputs + j]
            left = 0.0 if t == planner.delay else 1.0 - STEP_SHARE
            rows[t, outputs + j] = best + left * (rows[t, outputs + j] - best)
        for i in range(outputs):
            reach = np.inf if horizon.period[i] else REACH * horizon.half_range[i]
            away = rows[t + 1, i] + STEP_SHARE * dot(planner.S[t + 1, i], x) - horizon.middle[i]
            rows[t + 1, i] = horizon.middle[i] + min(max(away, -reach), reach)
            total += away
    for j in range(outputs, outputs + inputs):
        rows[-1, j] = rows[-2, j]
    return bool(np.isfinite(total))
