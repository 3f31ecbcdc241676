"""What one filter holds, and how to read it. `kalman` has the equations."""

from dataclasses import dataclass

import numpy as np

from simid.compiled import MATRIX, VECTOR, Closure, absent, kernel
from simid.compiled.lanes import WIDE
from simid.core.arrays import Floats
from simid.core.signals import column
from simid.kernels import zeros
from simid.kernels.angles import wrapped
from simid.kernels.products import widened
from simid.models.filtering.basis import Products, new_basis
from simid.models.filtering.noise import (
    Noise,
    new_noise,
)
from simid.models.layout import Layout

# (x, p, change, slopes), in the signals' units. The slopes are by x and then by p.
KNOWN = (VECTOR, VECTOR, VECTOR, MATRIX)

# The limits of a weight's prior variance, over the one that it began with.
LEAST_RELEVANCE, MOST_RELEVANCE = 1e-6, 1e4


@dataclass
class Scratch:
    x: Floats  # (regressors,)
    Z: Floats  # (regressors, WIDE) x scaled, and then moved along one regressor in each column
    change: Floats  # (outputs,)
    slopes: Floats  # (outputs, regressors + parameters)
    G: Floats  # (outputs, padded N) the derivatives of the next outputs by the state
    rows: Floats  # (outputs + 3, padded N) G P, and later the vectors v by which P loses v vᵀ / S
    inverses: Floats  # (outputs + 3,) those 1 / S
    middle: Floats  # (regressors,)
    half_range: Floats
    period: Floats  # (outputs,) scaled
    most_variances: Floats  # of each prior
    least_variances: Floats
    basis: Products
    table: Floats  # (factors, WIDE)
    phi: Floats  # (functions, WIDE)
    values: Floats  # (WIDE,) of one output's map


@dataclass
class Filter:
    known: Closure
    has_known: bool
    window: int  # how many numbers of the state it takes
    mean: Floats  # (N,)
    P: Floats  # (N, padded N), as `covariance` keeps it
    psi: Floats  # (window,) how a larger gain would have moved the estimate
    centers: Floats  # (weights + parameters,) the prior's means
    variances: Floats  # its variances
    faded: Floats  # and what forgetting has since made of those in P
    noise: Noise
    misses: Floats  # (outputs,) the running mean of the squared innovations
    bias: Floats  # (outputs,) that of the innovations, in standard deviations
    innovations: Floats  # (outputs,) the latest
    scratch: Scratch
    rows: float = 0.0  # how many have been learned
    steady: float = np.inf  # and how many since the weights were last widened
    turn: int = 0  # the weight whose prior is re-estimated next


def new_filter(
    layout: Layout,
    functions: int,
    known: Closure | None = None,
    parameters: int = 0,
    sizes: Floats | None = None,
    least_relevance: float = LEAST_RELEVANCE,
) -> Filter:
    """`sizes` scales the prior of each output's weights. Parameters start at 0 ± 1."""
    outputs, regressors, window = len(layout.measured), len(layout.terms), layout.first_input
    basis = new_basis(layout, functions, friction=known is not None)
    prior = np.outer(np.ones(outputs) if sizes is None else sizes**2, basis.prior).ravel()
    least, variances, most = (
        np.r_[factor * prior, np.ones(parameters)]
        for factor in (least_relevance, 1, MOST_RELEVANCE)
    )
    size, half_range = window + len(variances), column(layout.regressors, "half_range")
    width = widened(size)
    scratch = Scratch(
        x=np.zeros(regressors), Z=zeros(regressors, WIDE), change=np.zeros(outputs),
        slopes=np.zeros((outputs, regressors + parameters)), G=zeros(outputs, width),
        rows=zeros(outputs + 3, width), inverses=np.zeros(outputs + 3),
        middle=layout.bounds.mean(axis=1), half_range=half_range,
        period=2.0 * column(layout.measured, "wraps"), most_variances=most,
        least_variances=least, basis=basis,
        table=zeros(len(basis.factors), WIDE), phi=zeros(functions, WIDE), values=zeros(WIDE),
    )  # fmt: skip
    P = zeros(size, width)
    np.fill_diagonal(P, np.r_[np.zeros(window), variances])
    return Filter(
        known or absent(*KNOWN), known is not None, window, np.zeros(size), P, np.zeros(window),
        np.zeros(len(variances)), variances, variances.copy(), new_noise(outputs),
        np.zeros(outputs), np.zeros(outputs), np.zeros(outputs), scratch,
    )  # fmt: skip


@kernel(inline=True)
def scaled(f: Filter, i: int, value: float) -> float:
    return float((value - f.scratch.middle[i]) / f.scratch.half_range[i])


@kernel(inline=True)
def estimate_of(f: Filter, a: int) -> float:
    """Place a of the window, in its signal's units."""
    within = wrapped(f.mean[a], f.scratch.period[a % len(f.misses)])
    return float(f.scratch.middle[a] + f.scratch.half_range[a] * within)


@kernel(inline=True)
def innovation(f: Filter, i: int, reading: float) -> float:
    return wrapped(scaled(f, i, reading) - f.mean[i], f.scratch.period[i])


@kernel(inline=True)
def expected_square(f: Filter, i: int) -> float:
    """S, the variance of output i's innovation."""
    return float(f.P[i, i] + f.noise.R[i])
