"""An extended Kalman filter over a window of outputs, and over what is unknown in their map.

    z[k+1] = z[k] + known(x, p) + W φ(x) + w,    y[k] = z[k] + v,    cov(w) = Q,    cov(v) = R

The regressors x hold the window of true outputs z, and the inputs. The filter's state is that window,
the weights W row by row, and the parameters p. Readings are never used as regressors, so their noise
does not bias W or p. Each of the map's two parts may be absent. Signals are scaled to [-1, 1].

Each weight has a prior variance of its own, which is re-estimated by expectation maximisation, as in
sparse Bayesian learning. That switches off the many functions which a plant does not need.

A large change of the plant is followed by `widening`.

With N numbers in the state, a row costs O(outputs N²).
"""

import math

from simid.compiled import call, kernel
from simid.compiled.lanes import WIDE
from simid.core.arrays import Floats
from simid.kernels.angles import wrapped
from simid.learning.pipeline import all_finite
from simid.models.filtering.basis import combine, evaluate
from simid.models.filtering.covariance import copy_row, detach, downdate, mirror_window, multiply
from simid.models.filtering.motion import MOVING, RESTING
from simid.models.filtering.noise import (
    HEAD_START,
    adapt,
    keep_floor,
    note_memory,
    note_surprise,
)
from simid.models.filtering.state import Filter, estimate_of, expected_square, innovation, scaled
from simid.models.filtering.widening import widen, widen_if_biased

DIFFERENCE = 1e-6  # the step by which the slopes of the filter's own map are found
LOST = 1.0  # the variance at which an estimate is given up
GATE = 25.0  # an innovation is a surprise if e² / S is beyond this
# The first rows were taken in with a poor map and the wrong noise. So row k counts in proportion to
# this power of k, until about row MATURE. Nothing is forgotten after that.
FORGETTING, MATURE = 2.0, 1500.0
CHANGE_SHARE = 0.1  # the variance expected of a weight's change, over its square
SMALL_CHANGE = 10.0  # the square, over S, of one that only the monitor has seen
FOLLOWED = 100.0  # rows since a widening, within which that has taken care of the change
REJUVENATED = 100.0  # after any change, forgetting goes on as from this row
MISS_MEMORY = 1024.0  # rows
WORST_MISS = 200.0  # e² / S is cut off here, so that outliers which pass do not decide the lead


@kernel(inline=True)
def _add(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel(inline=True)
def copy(source: Floats, target: Floats) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@kernel(allocates=False)
def _inner(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel(inline=True)
def _first_parameter(f: Filter) -> int:
    return f.window + len(f.misses) * len(f.scratch.basis.prior)


@kernel(inline=True)
def _allowed(f: Filter, j: int, variance: float) -> float:
    return float(min(max(variance, f.scratch.least_variances[j]), f.scratch.most_variances[j]))


@kernel(inline=True)
def _set_as_read(f: Filter, a: int, reading: float) -> None:
    f.mean[a], f.psi[a] = scaled(f, a, reading), 0.0
    detach(f.P, f.window, a, f.noise.R[a % len(f.misses)])


@kernel(allocates=False)
def _start(f: Filter, x: Floats) -> None:
    for a in range(f.window):
        _set_as_read(f, a, x[a])


@kernel(allocates=False)
def reopen(f: Filter) -> None:
    """The plant has changed. Beside a known map, what is unknown starts afresh from where it is."""
    if not f.has_known:
        for i in range(len(f.misses) if f.steady > FOLLOWED else 0):
            widen(f, i, SMALL_CHANGE * expected_square(f, i))
        f.noise.age = min(f.noise.age, REJUVENATED)
        return
    for j in range(len(f.variances)):
        a = f.window + j
        variance = _allowed(f, j, f.P[a, a] + CHANGE_SHARE * f.mean[a] ** 2)
        f.centers[j], f.variances[j], f.faded[j] = f.mean[a], variance, variance
        detach(f.P, f.window, a, variance)
    f.noise.age = 0.0


@kernel(inline=True)
def _add_own_map(f: Filter, first: int) -> None:
    """Add to G its slopes by WIDE - 1 places of the window. With the first, add its values too."""
    s, functions, moved = f.scratch, len(f.scratch.phi), min(f.window - first, WIDE - 1)
    for a in range(len(s.x)):
        s.Z[a, :] = f.mean[a] if a < f.window else scaled(f, a, s.x[a])
    for k in range(moved):
        s.Z[first + k, 1 + k] += DIFFERENCE
    evaluate(s.basis, s.Z, s.table, s.phi)
    for i in range(len(s.change)):
        weights = f.window + i * functions
        combine(f.mean[weights:], s.phi, s.values)
        for k in range(moved):
            s.G[i, first + k] += (s.values[1 + k] - s.values[0]) / DIFFERENCE
        if not first:
            s.change[i] += s.values[0]
            for j in range(functions):
                s.G[i, weights + j] = s.phi[j, 0]


@kernel(inline=True)
def _linearize(f: Filter, x: Floats) -> None:
    """Set the scaled change of each output over this step, and G."""
    s, window, parameters = f.scratch, f.window, _first_parameter(f)
    for a in range(len(x)):
        s.x[a] = estimate_of(f, a) if a < window else x[a]
    if f.has_known:
        call(f.known, s.x, f.mean[parameters:], s.change, s.slopes)
    for i in range(len(s.change)):
        G, gain = s.G[i], 1.0 / s.half_range[i]
        for a in range(window):
            G[a] = (a == i) + s.slopes[i, a] * s.half_range[a] * gain
        for a in range(parameters, len(f.mean)):
            G[a] = s.slopes[i, len(x) + a - parameters] * gain
        s.change[i] = s.change[i] * gain if f.has_known else 0.0
    for first in range(0, window if len(s.phi) else 0, WIDE - 1):
        _add_own_map(f, first)


@kernel(allocates=False)
def _advance(f: Filter, vector: Floats) -> None:
    """Multiply by the Jacobian of the step: G for the latest outputs, and a shift for the others."""
    latest = f.scratch.inverses
    for i in range(len(f.misses)):
        latest[i] = _inner(vector, f.scratch.G[i])
    for a in range(f.window - 1, -1, -1):
        vector[a] = latest[a] if a < len(f.misses) else vector[a - len(f.misses)]


@kernel(allocates=False)
def predict(f: Filter, x: Floats, afresh: int) -> None:
    """Move on by a step. The regressors x give the inputs and, if `afresh`, the window too."""
    if afresh:
        _start(f, x)
    _linearize(f, x)
    P, s, outputs, window = f.P, f.scratch, len(f.misses), f.window
    # P = A P Aᵀ + Q, where A differs from the identity only in the window's rows.
    multiply(s.G, P, window, len(s.phi), s.rows)
    for a in range(window - 1, -1, -1):
        copy(s.rows[a] if a < outputs else P[a - outputs], P[a])
        f.mean[a] = f.mean[a] + s.change[a] if a < outputs else f.mean[a - outputs]
    for a in range(window):
        _advance(f, P[a])
    mirror_window(P, window)
    _advance(f, f.psi)
    for i in range(outputs):
        P[i, i] += f.noise.Q[i]
        f.mean[i] = wrapped(f.mean[i], s.period[i])
    if not all_finite(f.mean[:outputs]) or not all_finite(P[0]):  # The map gave no number.
        _start(f, x)
        for i in range(outputs):
            P[i, i] = LOST
    else:
        note_memory(f.noise, s.G, window)


@kernel(allocates=False)
def _fetch_row(f: Filter, a: int, pending: int) -> None:
    """Copy row a of P, as it will be after the pending downdates, to the next free scratch row."""
    rows = f.scratch.rows
    copy_row(f.P, f.window, a, rows[pending])
    for earlier in range(pending):
        _add(rows[pending], -rows[earlier, a] * f.scratch.inverses[earlier], rows[earlier])


@kernel(inline=True)
def _read(f: Filter, i: int, reading: float, pending: int, free: int) -> None:
    """Correct the first `free` numbers of the state by one reading."""
    _fetch_row(f, i, pending)
    rows, e, R = f.scratch.rows, innovation(f, i, reading), f.noise.R[i]
    v, psi = rows[pending], f.psi[i]
    S = max(v[i], 0.0) + R
    adapt(f.noise, i, e, S, psi)
    if e * e > GATE * S:
        # Taken as a jump of this output alone, it is followed and does the weights no harm.
        rows[: pending + 1, i], f.scratch.inverses[pending] = 0.0, 0.0
        _set_as_read(f, i, reading)
        note_surprise(f.noise, i)
        return
    # K = v / S;   state += K e;   ψ += K (e R / S - ψ_i)
    _add(f.mean[:free], e / S, v)
    _add(f.psi, (e * R / S - psi) / S, v)
    f.scratch.inverses[pending] = 1.0 / S


@kernel(inline=True)
def _weigh_relevance(f: Filter, pending: int) -> None:
    """Re-estimate one prior. A change of its precision acts like a measurement of the weight."""
    j, s = f.turn, f.scratch
    f.turn = (j + 1) % len(f.variances)
    a = f.window + j
    _fetch_row(f, a, pending)
    v, e = s.rows[pending], f.centers[j] - f.mean[a]
    # The mean square of the weight's posterior, less what forgetting has added since its last turn.
    variance = _allowed(f, j, (e * e + v[a]) * f.variances[j] / f.faded[j])
    precision, f.variances[j], f.faded[j] = 1.0 / variance - 1.0 / f.faded[j], variance, variance
    s.inverses[pending] = precision / (1.0 + precision * v[a])
    _add(f.mean, e * s.inverses[pending], v)


@kernel(allocates=False)
def correct(f: Filter, y: Floats, motion: int) -> None:
    """Take in the readings that are not NaN.

    At rest only the window is corrected, as in Schmidt's filter, and the map stays as it is.
    """
    keep_floor(f.noise, motion != MOVING)
    free = f.window if motion == RESTING else len(f.P)
    pending, s = 0, f.scratch
    for i in range(len(y)):
        if motion == MOVING and not math.isnan(y[i]):
            square = min(innovation(f, i, y[i]) ** 2, WORST_MISS * expected_square(f, i))
            f.misses[i] += (square - f.misses[i]) / min(MISS_MEMORY, 1.0 + f.rows / 4)
    for i in range(0 if f.has_known else len(y)):
        if not math.isnan(y[i]) and widen_if_biased(f, i, innovation(f, i, y[i])):
            free = len(f.P)
    for i in range(len(y)):
        if not math.isnan(y[i]):
            _read(f, i, y[i], pending, free)
            pending += 1
    growth = 1.0
    if pending and motion != RESTING:
        f.noise.age, f.rows, f.steady = f.noise.age + 1.0, f.rows + 1.0, f.steady + 1.0
        if len(f.variances):
            for _ in range(3 - pending % 3):  # as many as fit into the same pass over P
                _weigh_relevance(f, pending)
                pending += 1
            growth += FORGETTING / ((f.noise.age + HEAD_START) * (1.0 + f.noise.age / MATURE))
    # P -= Σ v vᵀ / S, in one pass over P.
    for j in range(len(f.variances)):
        f.faded[j] *= growth
    s.inverses[pending:], s.rows[pending:] = 0.0, 0.0
    downdate(f.P[:free], f.window, s.rows[: (pending + 2) // 3 * 3], s.inverses, growth)
    if _first_parameter(f) < free:  # so that the model has the new parameters
        call(f.known, s.x, f.mean[_first_parameter(f) :], s.change, s.slopes)
    if free < len(f.P):
        mirror_window(f.P, f.window)
