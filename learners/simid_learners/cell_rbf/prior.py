"""What a fit takes as given, and each refit improves: the units' shape and sites, and the ridges."""

import math
from dataclasses import dataclass

import numpy as np

from simid.compiled import kernel
from simid.core.arrays import Floats
from simid.kernels import padded, zeros
from simid_learners.cell_rbf.algebra import copy

FIRST_WIDTH = 1.5  # in half ranges of the data
LOG_WIDTHS = (-4.5, 4.0)  # the minimum, and the maximum above the usual
WIDTH_VARIANCE = 1.5  # of the prior on a log width, which keeps inputs in play while cells are few
FEW_INPUTS = 4.0  # with more, cells lie further apart, and the units start wider
FIRST_BUDGET = 64  # units. More must earn their place
SLANT_COST = 3.0  # the log evidence that a slant of 1 must earn

# The groups of weights that share a ridge. Those of a change follow, in the same order.
AFFINE = 0
UNITS = 1
CHANGE = 2
FIRST_RIDGES = (1e-4, 1e-2, 1.0, 1.0)
LEAST_RIDGE = 1e-10
MOST_RIDGE = 1e3
MOST_AFFINE_RIDGE = 1.0  # of the map itself, so that a trend is never ruled out


@dataclass
class Prior:
    """The metric is A = diag(1 / widths) (I + slant), on inputs that are scaled to the data."""

    shape: Floats  # (inputs, padded): log widths on the diagonal, and the slant off it
    steps: Floats  # like `shape`: the last step of each entry
    units: int  # that have a site. A fit chooses the others among the cells
    sites: Floats  # (inputs, padded) the centres z_j, as columns
    moves: Floats  # like `sites`: the last step of each
    ridges: Floats  # (4,) λ: σ² over the prior variance of a weight, for each group
    budget: int  # the most units that a fit may use
    # (inputs,) the mean of each log width's prior. An input that has moved less than the others, for
    # its bounds, is taken to matter less. So its sensor's noise is not mistaken for its whole range.
    usual: Floats


@kernel(inline=True)
def crowding(inputs: int) -> float:
    """At least 1. The more inputs there are, the more shapes there are to choose from."""
    return max(inputs / FEW_INPUTS, 1.0)


def new_prior(inputs: int, units: int) -> Prior:
    shape, sites = zeros(inputs, padded(inputs)), zeros(inputs, padded(units))
    np.fill_diagonal(shape, math.log(FIRST_WIDTH * math.sqrt(max(inputs / FEW_INPUTS, 1.0))))
    steps, moves, ridges = zeros(*shape.shape), zeros(*sites.shape), np.array(FIRST_RIDGES)
    return Prior(shape, steps, 0, sites, moves, ridges, min(units, FIRST_BUDGET), zeros(inputs))


@kernel(inline=True)
def widest(prior: Prior, j: int) -> float:
    return float(prior.usual[j] + LOG_WIDTHS[1])


@kernel(allocates=False)
def copy_prior(source: Prior, target: Prior) -> None:
    target.units, target.budget = source.units, source.budget
    copy(source.shape, target.shape)
    copy(source.steps, target.steps)
    copy(source.sites, target.sites)
    copy(source.moves, target.moves)
    for group in range(len(source.ridges)):
        target.ridges[group] = source.ridges[group]
    for j in range(len(source.usual)):
        target.usual[j] = source.usual[j]


@kernel(allocates=False)
def shape_cost(prior: Prior) -> float:
    """The negative log of the shape's own prior."""
    cost, slant_cost = 0.0, SLANT_COST * crowding(len(prior.shape))
    for j in range(len(prior.shape)):
        for k in range(len(prior.shape)):
            entry = prior.shape[j, k] - (prior.usual[j] if j == k else 0.0)
            cost += 0.5 * entry * entry / WIDTH_VARIANCE if j == k else slant_cost * abs(entry)
    return cost
