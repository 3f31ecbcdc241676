"""Outliers. A sample or a cell that the rest cannot explain keeps its place, but loses its weight."""

import math

from simid.compiled import kernel
from simid.compiled.lanes import WIDE, load_wide, multiply_add, splat_wide, store
from simid.core.arrays import Floats
from simid_learners.cell_rbf.algebra import clip
from simid_learners.cell_rbf.fit import TINY, Fit
from simid_learners.cell_rbf.memory import TARGET, TRUST, Memory, quorum
from simid_learners.cell_rbf.scale import ranked

OUTLIER_DEVIATIONS = 4.0  # an outlier is off by more than this many standard deviations,
OUTLIER_SPREAD = 0.25  # and by more than this share of the targets' own
MOST_OUTLIERS = 0.1  # the share of the memory that can be distrusted
ABSURD = 100.0  # interquartile ranges from the median, among the first targets
ACCOMPLICES = 3.0  # so many outliers together cannot excuse each other either
MOST_EXCESS = 1e125  # keeps trust above zero


@kernel(inline=True)
def excess(error: float, variance: float, spread: float) -> float:
    """Above 1, the error is an outlier's."""
    return error * error / (OUTLIER_DEVIATIONS**2 * variance + OUTLIER_SPREAD**2 * spread)


@kernel(inline=True)
def trust_at(excess: float) -> float:
    share = 1.0 / clip(excess, 1.0, MOST_EXCESS)
    return share * share


@kernel(inline=True)
def screen_first_targets(memory: Memory, spare: Floats) -> None:
    """Distrust absurd targets while the cells are too few for a fit to outvote them."""
    targets, trust, n = memory.cells[TARGET][: memory.size], memory.cells[TRUST], memory.size
    if not 3 < n <= 2 * quorum(memory):
        return
    median = ranked(targets, n // 2, 1.0, math.inf, spare)
    low, high = (
        ranked(targets, n // 4, 1.0, math.inf, spare),
        ranked(targets, n // 4, -1.0, math.inf, spare),
    )
    usual = high - low if high > low else abs(median)
    for i in range(n if usual else 0):
        trust[i] = min(trust[i], trust_at(((targets[i] - median) / (ABSURD * usual)) ** 2))


@kernel(inline=True)
def tune_trust(fit: Fit, G: Floats, memory: Memory, noise: float) -> None:
    """Judge each cell by how well the others predict it. G is C Ψ."""
    cells, n = memory.cells, memory.size
    leverage = excesses = fit.by_cell  # each excess takes the place of its leverage
    for i in range(0, n, WIDE):
        terms = splat_wide(0.0)
        for j in range(fit.blocks * fit.size):
            terms = multiply_add(load_wide(G[j], i), load_wide(fit.Psi[j], i), terms)
        store(leverage, i, terms)
    for i in range(n):
        # Leaving the cell out would make its residual e / free.
        free = clip(1.0 - fit.W[i] * leverage[i], 1e-9, 1.0)
        # The prior is scaled to the weights, so a cell must not be excused by its own share of them.
        own = (1.0 - free) * fit.W[i] * fit.e[i] ** 2 / free / (fit.penalized - fit.squares + TINY)
        doubt = max(1.0 - ACCOMPLICES * own, 0.0) * abs(leverage[i]) / free
        variance = noise * (cells[TRUST, i] / (fit.W[i] + 1e-300) + doubt)
        excesses[i] = excess(fit.e[i] / free, variance, fit.spread)
    limit, suspects = 0.5, n
    while suspects > math.ceil(MOST_OUTLIERS * n):
        limit, suspects = 2.0 * limit, 0
        for i in range(n):
            suspects += excesses[i] > limit
    for i in range(n):
        cells[TRUST, i] = trust_at(excesses[i] / limit)
