"""What the learner answers. None of it writes to the state, so threads may share a learner."""

import math

import numpy as np

from simid.compiled import kernel, room
from simid.compiled.lanes import WIDE
from simid.core.arrays import Floats
from simid.kernels import variance_along
from simid_learners.cell_rbf.algebra import inner
from simid_learners.cell_rbf.fit import TINY
from simid_learners.cell_rbf.learner import State
from simid_learners.cell_rbf.model import Estimate, evaluate, evaluate_columns, whiten
from simid_learners.cell_rbf.prior import UNITS

# The filter's variance covers the noise, but not what the units cannot represent. `variance` adds
# that misfit. The shares were set for 95% intervals to hold on a range of maps and streams.
FILTER_SHARE = 0.5  # the filter credits no cell with more than four samples, so it is too cautious
FREEDOM_SHARE = 1.1  # of the mean variance of a least-squares fit
OMITTED_SHARE = 0.25  # of the prior variance that the units leave out at x,
MOST_OMITTED = 1.3  # scaled down so that its mean is at most this many times the cells' scatter
DETAIL_FACTOR = 1.5  # on the detail that shows in slices, which smooth much of it away
NOISE_ALLOWANCE = 0.1  # plus 1 / √repeats: by how much the scatter can exceed the noise by chance
LEAST_REPEATS = 16.0  # for the noise to be known at all
TAIL_ALLOWANCE = 1.08  # on the variance of normal errors of the same mean size
TAIL_FACTOR = 12.0  # on what the errors' variance has beyond that
CLIPPED_FACTOR = 1.3  # on the errors' variance, which is of clipped errors: the cap on that term
DRIFT_SHARE = 4e-4  # of the squared drift so far, whose pace is never quite steady


@kernel
def predict(state: State, x: Floats) -> float:
    f = state.live.model.map
    return evaluate(f, x, room(len(x)), room(len(f.weights)))


@kernel
def predict_columns(state: State, X: Floats, out: Floats) -> None:
    evaluate_columns(state.live.model.map, X, room(len(X) * WIDE), out)


@kernel(inline=True)
def _misfit_of_cells(model: Estimate) -> float:
    """The scatter of the cells about the map that the noise of repeats does not explain."""
    if model.repeats < LEAST_REPEATS:
        return 0.0
    noise = model.repeat_noise * (1.0 + NOISE_ALLOWANCE + 1.0 / math.sqrt(model.repeats))
    return max(model.scatter - model.noise_share * noise, 0.0)


@kernel(inline=True)
def _misfit_of_errors(model: Estimate) -> float:
    """With many inputs no place is ever repeated. But unlike noise, a misfit has a heavy tail."""
    surplus = model.squares - TAIL_ALLOWANCE * math.pi / 2.0 * model.sizes**2
    return min(TAIL_FACTOR * surplus, CLIPPED_FACTOR * model.squares) * model.noise


@kernel
def variance(state: State, x: Floats) -> float:
    """σ² φᵀ P φ plus the misfit: the uncertainty of the map, without the noise of a measurement."""
    model = state.live.model
    if not model.size:
        return np.inf
    k, phi = room(len(model.fitted)), room(len(model.fitted))
    evaluate(model.map, x, room(len(x)), k)
    whiten(model, k, phi)
    omitted = 1.0 if model.map.units else 0.0
    for j in range(1 + len(x), model.size):
        omitted -= phi[j] * phi[j]
    # A prior that suits the smooth part of a map can overrate the rest by far.
    prior = OMITTED_SHARE * model.noise / state.live.prior.ridges[UNITS]
    prior /= 1.0 + prior * model.omitted / (MOST_OMITTED * model.scatter + TINY)
    misfit = prior * max(omitted, 0.0) + max(_misfit_of_cells(model), DETAIL_FACTOR * model.detail)
    misfit = max(misfit, _misfit_of_errors(model))
    if model.drift:
        misfit += DRIFT_SHARE * inner(model.shift, k, len(k)) ** 2
    # Where the filter is surest, it is the prior that makes it so, and the prior is itself a guess.
    least = FREEDOM_SHARE * model.freedom * model.scatter
    return float(max(FILTER_SHARE * model.noise * variance_along(model.P, phi), least) + misfit)


@kernel
def jacobian(state: State, x: Floats, out: Floats) -> None:
    """∂f/∂x = w_x + Aᵀ Σ_j w_j g_j (A z_j - A x)."""
    f, inputs = state.live.model.map, len(x)
    u, k = room(inputs), room(len(f.weights))
    evaluate(f, x, u, k)
    for i in range(inputs):
        out[0, i] = f.weights[1 + i]
    for i in range(inputs):
        pull = 0.0
        for j in range(f.units):
            pull += f.weights[1 + inputs + j] * k[1 + inputs + j] * (f.centers[i, j] - u[i])
        for j in range(inputs):
            out[0, j] += pull * f.metric[i, j]


@kernel(inline=True)
def noise_variance(state: State) -> float:
    """Of a measurement. Until places have been revisited, it includes the model's own misfit."""
    model = state.live.model
    return model.repeat_noise if model.repeats >= LEAST_REPEATS else model.noise


@kernel(inline=True)
def change_count(state: State) -> int:
    """How many changes have been confirmed. It falls again if one proves false."""
    return state.probation.count
