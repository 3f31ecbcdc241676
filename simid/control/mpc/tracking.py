"""How much of the tracking error counts against the model.

No controller can follow a jump of the reference, or pass an output's limit, and a plan is not to
blame for the error with which pid's turn ends. Nor can it make up for an actuator at its limit, so an
error that it foresaw there counts for little. It still counts for something, since a model can
foresee a runaway that it causes itself.
"""

from dataclasses import dataclass

import numpy as np

from simid.compiled import kernel
from simid.control.mpc.planner import Planner, first_output_limit
from simid.control.mpc.trust import Trust, weigh_tracking
from simid.core.arrays import Floats
from simid.kernels.angles import wrapped

FORESIGHT = 10  # steps beyond the dead time
FORESEEN = 0.03**2  # the most that a plan may then be off, squared and in half-ranges
ROUGHLY, RUNAWAY = 0.25, 0.7**2  # or this share of a squared error, if that is below this
FORESEEN_SHARE = 0.1  # of a squared error


@dataclass
class Tracking:
    trust: Trust
    aims: Floats  # the goal's
    target: Floats  # (tracked,) the reference for the step just taken
    furthest: Floats  # (tracked,) the last that was in view then
    foreseen: Floats  # (steps, tracked) a ring of what plans at their limits foresaw; otherwise NaN
    held_back: bool = False  # whether the last plan met an output's limit


def new_tracking(planner: Planner, trust: Trust) -> Tracking:
    steps = min(len(planner.knot), planner.stretches[0] - 1 + FORESIGHT)
    target, furthest = np.zeros((2, len(planner.goal.tracked)))
    return Tracking(trust, planner.goal.aims, target, furthest, np.zeros((steps, len(target))))


@kernel(inline=True)
def review_tracking(
    state: Tracking, planner: Planner, reference: Floats, y: Floats, planned: bool
) -> None:
    goal, steps, error, unforeseen, jump = planner.goal, planner.situation.steps, 0.0, 0.0, 0.0
    foreseen = state.foreseen[steps % len(state.foreseen)]
    for channel in range(len(goal.tracked)):
        i, weight = goal.tracked[channel], goal.tracking_weight[channel]
        (low, high), period = state.aims[i], planner.horizon.period[i]
        if not steps:
            state.target[channel] = state.furthest[channel] = y[i]
        furthest = min(max(reference[-1, channel], low), high)
        error += weight * wrapped(y[i] - state.target[channel], period) ** 2
        unforeseen += weight * wrapped(y[i] - foreseen[channel], period) ** 2
        jump += weight * wrapped(furthest - state.furthest[channel], period) ** 2
        state.target[channel] = min(max(reference[0, channel], low), high)
        state.furthest[channel], foreseen[channel] = furthest, np.nan
    tolerance = max(FORESEEN, ROUGHLY * error if error < RUNAWAY else 0.0)
    if planned and steps >= len(state.foreseen) and unforeseen < tolerance:
        error *= FORESEEN_SHARE
    is_excused = state.held_back or state.trust.waiting == 1
    weigh_tracking(state.trust, error, max(jump, error * is_excused), planned)
    state.held_back = False


@kernel(inline=True)
def note_plan(state: Tracking, planner: Planner) -> None:
    side, horizon, ahead, is_at_limit = planner.qp.side, planner.horizon, len(state.foreseen), False
    for i in range(1, len(side)):
        is_at_limit |= side[i] != 0
        state.held_back |= side[i] != 0 and i >= first_output_limit(planner)
    for channel in range(len(state.target) if is_at_limit else 0):
        y = horizon.rows[horizon.now + ahead, planner.goal.tracked[channel]]
        state.foreseen[planner.situation.steps % ahead, channel] = y
