"""Letting the filter's own map follow a change of the plant within a few rows.

The weights are taken to be constant, so in time the filter grows sure of them and hardly learns. A run
of large innovations with one sign shows that they no longer hold. The weights of that output then get
process noise, enough to explain the error. Most of it goes to those that are large, since a change of a
physical parameter scales the terms that the plant already has. What was learned is otherwise kept.
"""

import math

from simid.compiled import kernel
from simid.models.filtering.covariance import mirror_window
from simid.models.filtering.state import Filter, expected_square

BIAS_MEMORY = 3.0  # rows
# The limit on the running mean of e / √S, and on any one of those.
BIASED, LARGEST_Z = 3.2, 7.0
GROWTH = 3.0  # an error counts for at most this many times the last, since it may be an outlier
EXPLAINED = 0.5  # the share of the squared error that the weights may take up
UNUSED_SHARE = 0.008  # of its first prior, for any weight, so that new terms can appear too


@kernel(allocates=False)
def widen(f: Filter, i: int, square: float) -> None:
    """Add process noise to the weights of output i, which adds `square` to its variance."""
    prior, P = f.scratch.basis.prior, f.P
    first = f.window + i * len(prior)
    phi, shares, power, effect = f.scratch.G[i][first:], f.scratch.rows[0], 1e-300, 0.0
    for j in range(len(prior)):
        shares[j] = f.mean[first + j] ** 2 + P[first + j, first + j]
        power += shares[j]
    for j in range(len(prior)):
        shares[j] = shares[j] / power + UNUSED_SHARE * prior[j]
        effect += shares[j] * phi[j] ** 2
    for j in range(len(prior)):
        a, added = first + j, square * shares[j] / effect
        P[a, a] += added
        P[i, a] += added * phi[j]
        f.variances[a - f.window] += added
        f.faded[a - f.window] += added
    P[i, i] += square
    f.steady = 0.0
    mirror_window(P, f.window)


@kernel(inline=True)
def widen_if_biased(f: Filter, i: int, e: float) -> bool:
    """Take in an innovation of output i, before the filter is corrected by it."""
    z = min(max(e / math.sqrt(expected_square(f, i)), -LARGEST_Z), LARGEST_Z)
    f.bias[i] += (z - f.bias[i]) / BIAS_MEMORY
    last, f.innovations[i] = f.innovations[i], e
    if not (abs(f.bias[i]) > BIASED and e * last > 0.0):
        return False
    widen(f, i, EXPLAINED * min(e * e, (GROWTH * last) ** 2, 1.0))
    f.bias[i] = 0.0
    return True
