"""mpc: model predictive control with the model that is being learned.

Each step it improves a plan for the next `horizon` inputs, and applies the first. The plan minimises

    Σ weight |y - reference|² + effort² |u(k) - u(k - 1)|²

with each signal in units of its half-range, within the limits and rate limits of the inputs. An
output pays heavily for coming within a margin of its limit. If `pid` holds further states, more terms
keep those near rest. Measured disturbances are taken to stay as they are. The model's recent error is
carried forward as a constant offset, which removes steady errors as an integrator would. `pid` acts
while the model has not earned trust.

A step costs one `predict_rows` of about horizon + moves × regressors rows.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from simid.compiled import INTEGER, MATRIX, NUMBER, VECTOR, Closure, Frame, bind, call, kernel
from simid.control.controller import ACT, Controller, Task, dead_time
from simid.control.gains import is_trained
from simid.control.limits import by_name
from simid.control.mpc.horizon import Horizon, is_astray, linearize, new_horizon, spread
from simid.control.mpc.margins import Margins, new_margins, set_margins
from simid.control.mpc.past import Past, catch_up
from simid.control.mpc.planner import Goal, Planner, improve, new_planner, pose
from simid.control.mpc.tracking import Tracking, new_tracking, note_plan, review_tracking
from simid.control.mpc.trust import FIRST_PROBATION, new_trust, objection, suspend
from simid.control.pid import PidSettings
from simid.control.pid import State as Pid
from simid.control.pid import act as pid_act
from simid.control.pid import init as pid_init
from simid.control.status import IN_CONTROL, NO_PLAN, RESCUING
from simid.core.arrays import Floats
from simid.core.errors import InputError
from simid.core.signals import column, indices_of
from simid.kernels import zeros
from simid.kernels.angles import wrapped
from simid.settings import NonNegative, Positive, Settings, Share, check_settings

MAX_HORIZON = 10_000  # steps, and as many again of dead time
MAX_VARIABLES = 1000  # moves × inputs
EFFORT = 0.02
RECOVERY = 20  # steps left to pid after a held state was nearly lost
CATCHABLE = 0.9  # the share of that range which plans may use
HANDOVER = 0.01  # the rate at which the idle pid's integral follows the input
FADING = 0.7  # a step, of the gap between the two controllers when one takes over


class MpcSettings(Settings):
    horizon: Annotated[int, Field(ge=2, le=MAX_HORIZON)] = 20  # steps
    moves: Annotated[int, Field(ge=2, le=MAX_VARIABLES)] = 20  # the most knots of a planned input
    weights: dict[str, NonNegative] = Field(default_factory=dict)  # by tracked output; 1 by default
    effort: Positive | dict[str, Positive] = EFFORT  # for all inputs, or by name
    caution: NonNegative = 3.0  # the margin on outputs' limits, in standard deviations
    offset_rate: Share | None = None  # how much of each step's error goes into the offset
    pivots: Annotated[int, Field(gt=0, le=10**6)] | None = None  # the most for one plan
    model: Literal["learned", "true"] = "learned"  # "true" is the best-possible baseline
    fallback: dict[str, object] = Field(default_factory=dict)  # settings for pid


@dataclass
class State:
    past: Past
    pid: Pid
    tracking: Tracking
    margins: Margins
    scratch: Planner
    # These are called by address, which saves compiling them twice.
    catch_up: Closure  # (x)
    fall_back: Closure  # as `act`
    linearize: Closure  # (steps)
    pose: Closure  # (reference)
    improve: Closure  # ()
    always_trusted: bool
    y: Floats  # (outputs,)
    gap: Floats  # (inputs,) added to the command, so that a handover makes no jump
    planned: bool = False  # whether the last step left a plan to go on from
    astray: bool = False  # or one that is better begun afresh


def _new_goal(settings: MpcSettings, task: Task, pid: Any) -> Goal:
    layout, loops = task.layout, len(pid.driven)
    weights = by_name(settings.weights, task.references, 1.0, "mpc's weights")
    if not weights.any():
        raise InputError("mpc: some tracked output needs a weight above zero.")
    half_range, given = column(layout.inputs, "half_range"), settings.effort
    named, usual = (given, EFFORT) if isinstance(given, dict) else ({}, given)
    effort = by_name(named, layout.inputs, usual, "mpc's effort")
    # A plan keeps a held state where pid could still catch it, going by where it is heading.
    held, ends, lead = pid.tracked[loops:], task.limits.outputs.copy(), zeros(len(layout.measured))
    for i, rest, kp, kd in zip(held, pid.rest[loops:], pid.kp[loops:], pid.kd[loops:], strict=True):
        reach = CATCHABLE * layout.measured[i].half_range
        ends[i] = np.clip([rest - reach, rest + reach], *ends[i])
        lead[i] = kd / kp / task.dt if kp else 0.0
    return Goal(
        tracked=np.array(indices_of([s.name for s in task.references], layout.measured, "mpc")),
        tracking_weight=weights / column(task.references, "half_range") ** 2,
        held=held,
        held_at=pid.rest[loops:],
        move_weight=(effort * np.maximum(1.0, half_range / task.limits.rates)) ** 2,
        limits=task.limits,
        ends=ends,
        lead=lead,
        aims=ends.copy(),
        bounds=ends.copy(),
    )


def init(settings: MpcSettings, task: Task) -> State:
    layout, inputs, outputs = task.layout, len(task.layout.inputs), len(task.layout.measured)
    if (dead := dead_time(layout, task.delay)) > MAX_HORIZON:
        raise InputError(f"mpc: the delay is {dead:,} steps; the limit is {MAX_HORIZON:,}.")
    knots, steps = task.delay + spread(settings.horizon, settings.moves), dead + settings.horizon
    if len(knots) * inputs > MAX_VARIABLES:
        raise InputError(
            f"mpc: moves × inputs is {len(knots) * inputs:,}; the limit is {MAX_VARIABLES:,}."
        )
    pid: Any = Frame(
        pid_init(check_settings(PidSettings, settings.fallback, "mpc's fallback"), task)
    )
    is_true = settings.model == "true"
    model = task.true_model() if is_true or task.model is None else task.model
    first = task.delay + max(
        1, min(layout.delays[:inputs])
    )  # the first time that a plan can change
    stretches = np.r_[first + spread(steps + 1 - first, settings.moves), steps + 1]
    linearized = np.r_[spread(first - 1, 4), stretches - 1]
    horizon: Any = Frame(new_horizon(model, steps, linearized))
    goal = _new_goal(settings, task, pid)
    planner: Any = Frame(
        new_planner(horizon, goal, task.situation, knots, stretches, settings.pivots)
    )
    matters = zeros(outputs)
    matters[np.r_[goal.tracked, planner.limited]] = 1.0
    past: Any = Frame(
        Past(
            horizon=horizon,
            situation=task.situation,
            trust=new_trust(is_trained(task.model, FIRST_PROBATION)),
            estimate=model.estimate,
            estimates=not is_true,
            offset_rate=min(0.2, 4 / steps)
            if settings.offset_rate is None
            else settings.offset_rate,
            delay=task.delay,
            matters=matters,
            residual=zeros(outputs),
            expected=zeros(outputs),
            learned=zeros(1, outputs),
            bias=zeros(len(horizon.lag)),
            x=zeros(len(horizon.lag)),
        )
    )
    learner = task.learner if len(planner.limited) and not is_true else None
    return State(
        past=past,
        pid=pid,
        tracking=new_tracking(planner, past.trust),
        margins=new_margins(settings.caution, past.residual, learner),
        scratch=planner,
        catch_up=bind(catch_up, past, VECTOR),
        fall_back=bind(pid_act, pid, *ACT, returns=NUMBER),
        linearize=bind(linearize, horizon, INTEGER),
        pose=bind(pose, planner, MATRIX),
        improve=bind(improve, planner, returns=NUMBER),
        always_trusted=is_true,
        y=zeros(outputs),
        gap=zeros(inputs),
    )


@kernel(inline=True)
def _bridge(state: State, x: Floats) -> None:
    """Set `y` to the readings. A model that predicts well stands in for missing ones, for pid too."""
    past, y = state.past, state.y
    for i in range(len(y)):
        bridges = math.isnan(past.situation.readings[i]) and past.trust.predicts
        y[i] = past.horizon.rows[past.horizon.now, i] if bridges else x[i]


@kernel(inline=True)
def _holds(state: State, x: Floats) -> bool:
    """Whether pid could still catch the held states, judged by where its own loops see them heading."""
    pid, within = state.pid, True
    for loop in range(len(pid.driven), len(pid.tracked)):
        i = pid.tracked[loop]
        away = wrapped(x[i] - pid.rest[loop], pid.period[loop])
        push = pid.kp[loop] * away + pid.kd[loop] * pid.rate[loop]
        within &= abs(push) <= abs(pid.kp[loop]) * state.past.horizon.half_range[i]
    return within


@kernel(inline=True)
def _plan_to_stay(horizon: Horizon, delay: int, u: Floats) -> None:
    rows, outputs = horizon.rows[horizon.now :], len(horizon.offset)
    for t in range(len(rows)):
        for i in range(outputs):
            rows[t, i] = rows[0, i]
        for j in range(len(u) if t >= delay else 0):
            rows[t, outputs + j] = u[j]


@kernel(inline=True)
def _plan(state: State, reference: Floats) -> bool:
    planner = state.scratch
    call(state.linearize, len(planner.knot))
    state.astray = is_astray(planner.horizon)
    set_margins(state.margins, planner)
    call(state.pose, reference)
    return call(state.improve) > 0


@kernel(inline=True)
def _take_over(state: State, u: Floats) -> None:
    """Put the plan's first input in place of pid's, and keep pid ready to carry on from it."""
    horizon, pid = state.past.horizon, state.pid
    command = horizon.rows[horizon.now + state.past.delay][len(horizon.offset) :]
    for i in range(len(pid.driven)):
        if pid.ki[i]:
            pid.integral[i] += HANDOVER * (command[pid.driven[i]] - u[pid.driven[i]])
    for j in range(len(u)):
        u[j] = command[j]


@kernel(allocates=False)
def act(state: State, reference: Floats, x: Floats, u: Floats) -> float:
    situation, trust = state.past.situation, state.past.trust
    had_plan = state.planned and situation.steps > 0
    call(state.catch_up, x)
    _bridge(state, x)
    review_tracking(state.tracking, state.scratch, reference, state.y, had_plan)
    call(state.fall_back, reference, state.y, u)
    holds = _holds(state, state.y)
    if not holds:
        suspend(trust, RECOVERY, RESCUING)
    reason = IN_CONTROL if state.always_trusted else objection(trust)
    if reason or state.astray or not had_plan:
        _plan_to_stay(state.past.horizon, state.past.delay, u)
    if reason:
        call(state.linearize, 1)
    elif _plan(state, reference):
        note_plan(state.tracking, state.scratch)
        _take_over(state, u)
    else:
        reason = NO_PLAN
    state.planned = reason == IN_CONTROL
    for j in range(len(u)):
        if state.planned != had_plan:
            state.gap[j] = situation.command[j] - u[j]
        state.gap[j] *= FADING if holds and situation.steps else 0.0
        u[j] += state.gap[j]
    return float(reason)


mpc = Controller(
    init,
    act,
    settings=MpcSettings,
    uses_model=lambda settings: settings.model == "learned",
    preview=lambda settings: settings.horizon,
    looks_past_delay=True,
)
