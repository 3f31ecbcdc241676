"""A dense quadratic programme with hard and soft limits, by a dual active-set method.

    minimise ½ xᵀ H x + gᵀ x,   with x and the values v = A x + b each between a low and a high

A value with the softness d > 0 may pass its limit by s, at the cost s² / 2d. With μ the multipliers
of the limits on x, and λ those on v, the tableau starts as the map

    [1, x, λ] → [·, μ = -g - H x - Aᵀ λ, b + A x - d λ]

A pivot on i swaps what goes in at i with what comes out. Pivots on all of x give the optimum without
limits. From there, as in Goldfarb and Idnani's method, each broken limit is pushed back until it
holds, and any limit whose multiplier falls to zero on the way is released.
"""

from typing import NamedTuple

import numpy as np

from simid.compiled import kernel
from simid.compiled.lanes import WIDE, load_wide, store
from simid.core.arrays import Floats
from simid.kernels import zeros
from simid.kernels.products import widened

SLACK = 1e-9  # a limit may be passed by this much, so values should be of order 1
DEPENDENT = 1e-13  # of a value's response to its multiplier: with less, other limits have fixed it


class Programme(NamedTuple):
    """Index 0 is the constant's, the variables follow, and then the values."""

    variables: int
    tableau: Floats  # (size, padded size). The rows [g H] and [b A -d] go in, and are overwritten
    low: Floats  # (size,)
    high: Floats
    x: Floats  # (padded size,) the solution: 1, the variables, and the values
    side: Floats  # (size,) -1 on the low limit, 1 on the high one, 0 if free
    multiplier: Floats  # (size,)
    response: Floats  # (size,) of each value to its own multiplier, without limits
    column: Floats  # (size,) scratch


def new_programme(variables: int, values: int) -> Programme:
    size = 1 + variables + values
    width = widened(size)
    vectors = map(zeros, (size, size, width, size, size, size, size))
    return Programme(variables, zeros(size, width), *vectors)


@kernel(allocates=False)
def _pivot(qp: Programme, i: int) -> None:
    T, factors, width = qp.tableau, qp.column, qp.tableau.shape[1]
    scale = -1.0 / T[i, i]
    for row in range(1, len(T)):
        factors[row], T[row, i] = T[row, i], 0.0
    T[i, i], factors[i] = -1.0, 0.0
    # A strip of columns at a time, so that the pivot's row stays in the registers.
    for j in range(0, width, WIDE):
        own = scale * load_wide(T, i * width + j)
        store(T, i * width + j, own)
        for row in range(1, len(T)):
            store(T, row * width + j, load_wide(T, row * width + j) + factors[row] * own)


@kernel(inline=True)
def _start_without_limits(qp: Programme) -> None:
    T, first_value = qp.tableau, 1 + qp.variables
    for i in range(1, first_value):
        for j in range(first_value):
            T[i, j] = -T[i, j]
        for j in range(first_value, len(T)):
            T[i, j] = -T[j, i]
    for i in range(1, first_value):
        _pivot(qp, i)
    qp.x[0] = 1.0
    for i in range(1, len(T)):
        qp.x[i], qp.response[i], qp.side[i], qp.multiplier[i] = T[i, 0], -T[i, i], 0.0, 0.0


@kernel(inline=True)
def _most_broken(qp: Programme) -> int:
    """The free value whose limit would cost the most to meet, or 0. Few such are released again."""
    worst, chosen = 0.0, 0
    for i in range(1, len(qp.side)):
        excess = max(qp.x[i] - qp.high[i], qp.low[i] - qp.x[i])
        if excess > SLACK and not qp.side[i]:
            cost = excess * excess / max(-qp.tableau[i, i], DEPENDENT * qp.response[i])
            if cost > worst:
                worst, chosen = cost, i
    return chosen


@kernel(inline=True)
def _push(qp: Programme, p: int, side: float) -> int:
    """Raise p's multiplier until it holds, or another limit lets go. Return which, or 0 if neither."""
    T, x = qp.tableau, qp.x
    limit, distance, chosen = qp.high[p] if side > 0 else qp.low[p], np.inf, 0
    if -T[p, p] > DEPENDENT * qp.response[p]:
        distance, chosen = side * (limit - x[p]) / T[p, p], p
    for i in range(1, len(T)):
        fall = -qp.side[i] * side * T[i, p]
        if fall > 0.0 and qp.side[i] * qp.multiplier[i] < distance * fall:
            distance, chosen = qp.side[i] * qp.multiplier[i] / fall, i
    if chosen:
        for i in range(1, len(T)):
            moved = side * distance * T[i, p]
            qp.multiplier[i] += moved if qp.side[i] else 0.0
            x[i] += 0.0 if qp.side[i] else moved
        qp.multiplier[p] += side * distance
    return chosen


@kernel(allocates=False)
def solve(qp: Programme, pivots: int) -> bool:
    """Tell whether that many pivots reached the optimum. If not, `x` may break some limits."""
    _start_without_limits(qp)
    p = _most_broken(qp)
    for _ in range(pivots):
        if not p:
            break
        side = 1.0 if qp.x[p] > qp.high[p] else -1.0
        i = _push(qp, p, side)
        if not i:
            break
        _pivot(qp, i)
        qp.side[i] = side if i == p else 0.0
        if i == p:
            p = _most_broken(qp)
    return not p
