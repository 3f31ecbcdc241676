"""The planned signals over time, and the model linearised along them.

`rows` holds every signal from as far back as the model reaches to the end of the horizon. Time t
counts steps from the present one. The regressors of each step are picked from the earlier rows, so
dead time adds rows but no states. A plan need not be a run of the model: what the model gives at each
step is compared with the plan's own row, and so all steps go to the model in one batch.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from simid.compiled import MATRIX, VECTOR, Closure, absent, call, kernel
from simid.core.arrays import Floats, Integers
from simid.core.signals import column
from simid.kernels import zeros
from simid.kernels.angles import wrapped
from simid.models.model import Model

DIFFERENCE_STEP = 0.02  # of a half-range: wide enough to smooth over a model's ripples
# The lags of one output stay close to each other, and a model knows nothing of where they do not.
LAGGED_DIFFERENCE_STEP = 1e-3
MOST_LAGGED_SLOPES = 8  # steps with slopes of their own, which cost more with every lag
ASTRAY = 0.3  # of a half-range, between a planned output and what the model gives for it


class Horizon(NamedTuple):
    model: Closure  # (X, out), a model's `predict_rows`
    rows: Floats  # (now + steps + 1, signals)
    now: int
    signal: Integers  # (regressors,) the column of each
    lag: Integers  # (regressors,)
    offset: Floats  # (outputs,) added to the model, for what it has lately missed
    middle: Floats  # (signals,)
    half_range: Floats
    period: Floats
    difference: Floats  # (regressors,)
    slopes: (
        Closure  # (x, out), the learner's own, which takes the place of differences if `is_exact`
    )
    is_exact: bool
    baseline: Floats  # (outputs, regressors)
    first_row: Integers  # (steps + 1,) of X, for the step that leads from t to t + 1
    slopes_of: Integers  # (steps,) the entry of J for each step. Later steps share one
    J: Floats  # (entries, outputs, regressors)
    X: Floats  # each step's regressors and, where differences are taken, those moved along each
    Y: Floats  # the model at X


def spread(length: int, count: int) -> Integers:
    """At most `count` places from 0 to length - 1: next to each other at first, then ever sparser."""
    if length <= count:
        return np.arange(length)
    places = np.arange(count)
    return places + np.rint((length - count) * (places / max(count - 1, 1)) ** 3).astype(np.int64)


def new_horizon(model: Model, steps: int, linearized: Integers) -> Horizon:
    """With slopes at the steps `linearized`, or at some of them. They begin with 0."""
    layout, outputs = model.layout, len(model.layout.measured)
    signal, lag = np.array(layout.terms).T
    # An input without delay is taken as the one that is applied during the step.
    for j, delay in enumerate(layout.delays[: len(layout.inputs)]):
        lag[signal == outputs + j] += not delay
    half_range, now = column(layout.signals, "half_range"), max(1, int(lag.max()))
    # Differences cost a row for each lag, so a learner's own slopes are used where they are all.
    learner: Any = getattr(model, "learner", None)
    is_lagged = layout.lags.outputs > 1
    is_exact = is_lagged and learner and model.remainder is learner.predict_rows
    if is_lagged:
        linearized = linearized[:: -(-len(linearized) // MOST_LAGGED_SLOPES)]
    share = np.where(is_lagged & (signal < outputs), LAGGED_DIFFERENCE_STEP, DIFFERENCE_STEP)
    has_slopes = np.isin(np.arange(steps), linearized)
    first_row = np.r_[0, np.cumsum(1 + len(lag) * has_slopes * (not is_exact))]
    filters = getattr(model, "filters", None)
    return Horizon(
        model=filters.for_plans(model.predict_rows) if filters else model.predict_rows,
        rows=zeros(now + steps + 1, len(half_range)),
        now=now,
        signal=signal,
        lag=lag,
        offset=zeros(outputs),
        middle=column(layout.signals, "low") + half_range,
        half_range=half_range,
        period=column(layout.signals, "period"),
        difference=share * half_range[signal],
        slopes=learner.slopes_at if is_exact else absent(VECTOR, MATRIX),
        is_exact=bool(is_exact),
        baseline=model.baseline,
        first_row=first_row,
        slopes_of=np.cumsum(has_slopes) - 1,
        J=zeros(int(has_slopes.sum()), outputs, len(lag)),
        X=zeros(int(first_row[-1]), len(lag)),
        Y=zeros(int(first_row[-1]), outputs),
    )


@kernel(inline=True)
def _difference(horizon: Horizon, x: Floats, r: int) -> float:
    """Towards the middle of the region, so as not to cross a limit."""
    step = horizon.difference[r]
    return float(step if x[r] < horizon.middle[horizon.signal[r]] else -step)


@kernel(allocates=False)
def linearize(horizon: Horizon, steps: int) -> None:
    """Fill X, Y and J for the first `steps` steps."""
    X, Y, first_row = horizon.X, horizon.Y, horizon.first_row
    for t in range(steps):
        base, stop = first_row[t], first_row[t + 1]
        for r in range(X.shape[1]):
            value = horizon.rows[horizon.now + t + 1 - horizon.lag[r], horizon.signal[r]]
            for row in range(base, stop):
                X[row, r] = value
        for r in range(stop - base - 1):
            X[base + 1 + r, r] += _difference(horizon, X[base], r)
    call(horizon.model, X[: first_row[steps]], Y[: first_row[steps]])
    for t in range(steps):
        base, J = first_row[t], horizon.J[horizon.slopes_of[t]]
        if horizon.is_exact and (not t or horizon.slopes_of[t] > horizon.slopes_of[t - 1]):
            call(horizon.slopes, X[base], J)
            for i in range(len(J)):
                for r in range(J.shape[1]):
                    J[i, r] += horizon.baseline[i, r]
        for r in range(first_row[t + 1] - base - 1):
            per_step = 1.0 / _difference(horizon, X[base], r)
            for i in range(len(J)):
                J[i, r] = (Y[base + 1 + r, i] - Y[base, i]) * per_step


@kernel(inline=True)
def curvature(horizon: Horizon) -> float:
    """How far the slopes along the plan are from the first ones, with signals in half-ranges."""
    J, half_range, total = horizon.J, horizon.half_range, 0.0
    for i in range(J.shape[1]):
        for r in range(J.shape[2]):
            scale = half_range[horizon.signal[r]] / half_range[i]
            for entry in range(1, len(J)):
                total += (scale * (J[entry, i, r] - J[0, i, r])) ** 2
    return math.sqrt(total / len(J))


@kernel(inline=True)
def is_astray(horizon: Horizon) -> bool:
    """Whether the plan is so far from a run of the model that its slopes say nothing."""
    found = False
    for t in range(1, len(horizon.slopes_of)):
        for i in range(len(horizon.offset)):
            gap = horizon.Y[horizon.first_row[t], i] - horizon.rows[horizon.now + t + 1, i]
            gap += horizon.offset[i]
            found |= abs(wrapped(gap, horizon.period[i])) > ASTRAY * horizon.half_range[i]
    return found
