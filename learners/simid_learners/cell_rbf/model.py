"""The model, f(x) = w·k(x), and the Kalman filter that corrects it between refits.

    k(x) = [1, x, g_1(x) … g_m(x)],   g_j(x) = exp(-|A x - A z_j|² / 2)

The metric A gives the units their widths and their slant. Wide units are nearly collinear, so the
filter works on φ = B k, in which they are orthonormal: B = diag(D, L⁻¹), with L Lᵀ = [g_j(z_i)].
D scales the inputs to the data.
"""

import math
from dataclasses import dataclass

import numpy as np

from simid.compiled import kernel
from simid.compiled.lanes import WIDE, load_wide, multiply_add, splat_wide, store
from simid.core.arrays import Floats
from simid.kernels import Covariance, add_scaled, kalman_gain, new_covariance, padded, zeros
from simid.kernels.exponential import exp_lanes
from simid_learners.cell_rbf.algebra import LOWER, combine, inner, lower_times, row_length


@dataclass
class Map:
    units: int  # in use
    metric: Floats  # (inputs, padded) A
    centers: Floats  # (inputs, padded) A z_j as columns
    weights: Floats  # (padded,) w, zero past the units in use


@dataclass
class Estimate:
    map: Map
    size: int  # of φ, in whole tiles; 0 calls for a refit at once
    whitening: Floats  # (padded, padded) B
    P: Covariance  # of the weights of φ, over `noise`
    fitted: Floats  # (padded,) w without the filter's corrections
    shift: Floats  # (padded,) the part of w that is due to the latest change of the plant
    drift: float  # how much of `shift` each further sample adds
    noise: float  # σ², the variance of the residual of a cell that holds one sample
    scatter: float  # the variance of the cells about the map
    noise_share: float  # how much of a sample's noise variance is left in a cell, on average
    spread: float  # V, the variance of the targets across the memory
    repeat_noise: float = 0.0  # v, the variance of samples about their cell
    repeats: float = 0.0  # how many samples that averages
    freedom: float = 0.0  # the weights that the data decide, for each cell
    detail: float = 0.0  # the variance of what the residuals show along their roughest input
    omitted: float = 0.0  # the share of the prior variance that the units leave out, on average
    squares: float = 1.0  # the mean of e² / σ² over recent errors of prediction
    sizes: float = math.sqrt(2 / math.pi)  # the mean of |e| / σ. Both start as for normal errors


def feature_length(inputs: int, units: int) -> int:
    return row_length(1 + inputs + -(-units // WIDE) * WIDE)


def new_map(inputs: int, units: int) -> Map:
    weights = zeros(feature_length(inputs, units))
    return Map(0, zeros(inputs, padded(inputs)), zeros(inputs, row_length(units)), weights)


def new_model(inputs: int, units: int) -> Estimate:
    length = feature_length(inputs, units)
    whitening, P = zeros(length, length), new_covariance(np.zeros(1 + inputs + units))
    fitted, shift = zeros(length), zeros(length)
    return Estimate(new_map(inputs, units), 0, whitening, P, fitted, shift, 0.0, 0.0, 0.0, 0.0, 1.0)


@kernel(allocates=False)
def gaussians(points: Floats, count: int, u: Floats, out: Floats) -> None:
    """out[j] = exp(-|points[:, j] - u|² / 2) for j up to `count`, rounded up to WIDE."""
    for j in range(0, count, WIDE):
        squares = splat_wide(0.0)
        for i in range(len(points)):
            gap = load_wide(points, i * points.shape[1] + j) - u[i]
            squares = multiply_add(gap, gap, squares)
        store(out, j, exp_lanes(squares * -0.5))


@kernel(allocates=False)
def evaluate(f: Map, x: Floats, u: Floats, k: Floats) -> float:
    """Return f(x), and leave A x in u and k(x) in k."""
    inputs = len(x)
    k[0] = 1.0
    for i in range(inputs):
        along = 0.0
        for j in range(inputs):
            along += f.metric[i, j] * x[j]
        u[i], k[1 + i] = along, x[i]
    gaussians(f.centers, f.units, u, k[1 + inputs :])
    for j in range(1 + inputs + f.units, len(k)):
        k[j] = 0.0
    return inner(f.weights, k, len(k))


@kernel(inline=True)
def evaluate_columns(f: Map, X: Floats, U: Floats, out: Floats) -> None:
    """f at each column of X. U is room for (inputs, WIDE) numbers."""
    inputs, count = X.shape
    for p in range(0, count, WIDE):
        value = splat_wide(f.weights[0])
        for i in range(inputs):
            value = multiply_add(load_wide(X, i * count + p), f.weights[1 + i], value)
            along = splat_wide(0.0)
            for j in range(inputs):
                along = multiply_add(load_wide(X, j * count + p), f.metric[i, j], along)
            store(U, i * WIDE, along)
        for j in range(f.units):
            squares = splat_wide(0.0)
            for i in range(inputs):
                gap = load_wide(U, i * WIDE) - f.centers[i, j]
                squares = multiply_add(gap, gap, squares)
            value = multiply_add(exp_lanes(squares * -0.5), f.weights[1 + inputs + j], value)
        store(out, p, value)


@kernel(inline=True)
def whiten(model: Estimate, k: Floats, phi: Floats) -> None:
    """φ = B k."""
    for j in range(model.size, len(phi)):
        phi[j] = 0.0
    lower_times(model.whitening, k, phi, model.size)


@kernel(inline=True)
def leverage(model: Estimate, k: Floats, phi: Floats) -> float:
    """Begin a Kalman step at the features k, and return h = φᵀ P φ."""
    whiten(model, k, phi)
    gain = kalman_gain(model.P, phi, 1.0)
    return max(1.0 / gain - 1.0, 0.0) if gain else math.inf


@kernel(inline=True)
def correct(model: Estimate, error: float, S: float, step: Floats) -> None:
    """Complete the step: w += Bᵀ P φ error / S, where S is h plus the sample's noise over σ²."""
    P = model.P
    P.pending = 1.0 / S
    combine(P.v, model.whitening, step, min(model.size, len(P.v)), len(step), LOWER)
    add_scaled(model.map.weights, error / S, step)
