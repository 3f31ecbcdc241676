"""One step of the prior towards better evidence: the ridges, the units' shape, and their sites.

The shape and the sites follow only the sign of the gradient, by steps that grow while it holds and
shrink when it turns (Rprop). Hence they need no learning rate.
"""

import math
from dataclasses import dataclass

from simid.compiled import kernel
from simid.compiled.lanes import WIDE, load_wide, multiply_add, splat_wide, store, total
from simid.core.arrays import Floats
from simid.kernels import zeros
from simid_learners.cell_rbf.algebra import DENSE, LOWER, TILE, clear, clip, inner, multiply
from simid_learners.cell_rbf.cursor import SCALAR, Cursor, finish_part
from simid_learners.cell_rbf.fit import Fit
from simid_learners.cell_rbf.memory import Memory
from simid_learners.cell_rbf.prior import (
    AFFINE,
    CHANGE,
    FIRST_WIDTH,
    LEAST_RIDGE,
    LOG_WIDTHS,
    MOST_AFFINE_RIDGE,
    MOST_RIDGE,
    SLANT_COST,
    UNITS,
    WIDTH_VARIANCE,
    Prior,
    crowding,
    widest,
)
from simid_learners.cell_rbf.trust import tune_trust

STEP_GROWTH = 1.3
STEP_DECAY = 0.5
WIDTH_STEPS = (0.015, 0.2, 0.3)  # the least, the first and the most, of a log width
SLANT_STEPS = (0.0015, 0.02, 0.1)
SITE_STEPS = (0.001, 0.015, 0.06)  # in widths
SITE_COST = 10.0  # the log evidence that moving a centre by one width must earn
LONG_STEP = 0.3  # of the most
IGNORED = 2.0  # the log width beyond which an input hardly matters

SPREAD, JUDGE, DERIVE, OWN_COLUMNS, UNWHITEN, PULL, STEP = range(7)  # the stages of tuning


@dataclass
class Gradient:
    """The workspace of tuning. E is the negative log evidence, and K holds the units' values."""

    G: Floats  # C Ψ, which is turned into ∂E/∂Φ and then into ∂E/∂K
    H: Floats  # see `_derive`
    HB: Floats
    pulls: Floats  # (inputs, columns) see `_find_pulls`
    S: Floats  # (inputs, inputs) see `_tune_shape`


def new_gradient(fit: Fit) -> Gradient:
    shapes = fit.Psi, fit.B, fit.B, fit.points, fit.metric
    return Gradient(*(zeros(*each.shape) for each in shapes))


@kernel(inline=True)
def _tune_ridges(fit: Fit, prior: Prior, n: int) -> None:
    """MacKay's rule, λ = σ² γ / |β|², where γ counts the weights that the data determine."""
    first, noise = 1 + len(prior.shape), fit.penalized / (n - 1)
    for group in range(2 * fit.blocks):
        start, units = group // CHANGE * fit.size, group % CHANGE == UNITS
        determined = squares = 0.0
        for j in range(start + (first if units else 0), start + (fit.size if units else first)):
            determined += 1.0 - fit.ridge[j] * fit.C[j, j]
            squares += fit.beta[j] * fit.beta[j]
        if determined > 1e-6:
            old, most = prior.ridges[group], MOST_AFFINE_RIDGE if group == AFFINE else MOST_RIDGE
            new = clip(noise * determined / (squares + 1e-300), 0.01 * old, 10.0 * old)
            prior.ridges[group] = clip(new, LEAST_RIDGE, most)


@kernel(inline=True)
def _derive(fit: Fit, gradient: Gradient, n: int) -> None:
    """Turn G into ∂E/∂Φ, and set H. Then ∂E/∂K = Bᵀ ∂E/∂Φ, plus Bᵀ H B in the centres' columns.

    ∂E/∂Φ = Σ_blocks (C Ψ - β eᵀ / ŝ) s W,   ŝ = (eᵀ W e + βᵀ Λ β) / (n - 1)
    H = Σ_blocks (λ (β βᵀ / ŝ + C) - I) / 2
    """
    G, C, H, beta, size = gradient.G, fit.C, gradient.H, fit.beta, fit.size
    first, precision = 1 + len(fit.metric), (n - 1) / fit.penalized
    clear(H, size)
    for at in range(0, fit.blocks * size, size):
        for j in range(first, size):
            pull, source, target = precision * beta[at + j], G[at + j], G[j]
            for i in range(0, fit.columns, WIDE):
                term = (load_wide(source, i) - load_wide(fit.e, i) * pull) * load_wide(fit.W, i)
                if at:
                    term = multiply_add(term, load_wide(fit.s, i), load_wide(target, i))
                store(target, i, term)
            for k in range(first, size):
                H[j, k] += 0.5 * fit.ridge[at + j] * (pull * beta[at + k] + C[at + j, at + k])
            H[j, j] -= 0.5


@kernel(inline=True)
def _add_own_columns(fit: Fit, gradient: Gradient) -> None:
    first = 1 + len(fit.metric)
    for j in range(first, fit.size):
        for unit in range(fit.units):
            gradient.G[j, int(fit.chosen[unit])] += gradient.HB[j, first + unit]


@kernel(inline=True)
def _find_pulls(fit: Fit, gradient: Gradient, j: int) -> None:
    """Set input j of the pull p_i on each column's position, such that ∂E/∂x_i = -Aᵀ A p_i.

    p_i = Σ_k K_ki ∂E/∂K_ki (x_i - z_k), and each centre's own column also takes the reaction.
    """
    x, pull, first = fit.Psi[1 + j], gradient.pulls[j], 1 + len(fit.metric)
    for i in range(0, fit.columns, WIDE):
        store(pull, i, splat_wide(0.0))
    for unit in range(fit.units):
        own, reaction = int(fit.chosen[unit]), splat_wide(0.0)
        K, slope = fit.K[unit], gradient.G[first + unit]
        for i in range(0, fit.columns, WIDE):
            term = load_wide(K, i) * load_wide(slope, i) * (load_wide(x, i) - x[own])
            store(pull, i, load_wide(pull, i) + term)
            reaction = reaction + term
        pull[own] -= total(reaction)


@kernel(allocates=False)
def _step_size(last: float, holds: bool, steps: tuple[float, float, float]) -> float:
    least, first, most = steps
    return clip(abs(last) * (STEP_GROWTH if holds else STEP_DECAY), least, most) if last else first


@kernel(inline=True)
def _tune_shape(fit: Fit, gradient: Gradient, prior: Prior) -> None:
    """∂E/∂A = -A S, where S = Σ_i p_i x_iᵀ. A slant stays at 0 until the evidence pays its cost."""
    inputs, S, A, shape, steps = len(prior.shape), gradient.S, fit.metric, prior.shape, prior.steps
    slant_cost = SLANT_COST * crowding(inputs)
    for j in range(inputs):
        for k in range(inputs):
            S[k, j] = inner(gradient.pulls[j], fit.Psi[1 + k], fit.columns)
    for j in range(inputs):
        along = (shape[j, j] - prior.usual[j]) / WIDTH_VARIANCE
        for k in range(inputs):
            slope, slant = 0.0, shape[j, k]
            for i in range(inputs):
                slope -= A[j, i] * S[k, i]
            along -= slope * A[j, k]
            slope *= A[j, j]
            if k != j and (slant or abs(slope) > slant_cost):
                slope += math.copysign(slant_cost, slant if slant else -slope)
                size = _step_size(steps[j, k], steps[j, k] * slope < 0.0, SLANT_STEPS)
                step = steps[j, k] = -math.copysign(size, slope)
                shape[j, k] = slant + step if slant * (slant + step) >= 0.0 else 0.0
        size = _step_size(steps[j, j], steps[j, j] * along < 0.0, WIDTH_STEPS)
        steps[j, j] = -math.copysign(size, along)
        shape[j, j] = clip(shape[j, j] + steps[j, j], LOG_WIDTHS[0], widest(prior, j))


@kernel(allocates=False)
def is_unsettled(prior: Prior) -> bool:
    """Whether a width or a slant that matters still moves by long steps."""
    found = False
    for j in range(len(prior.shape)):
        for k in range(len(prior.shape) if prior.shape[j, j] < IGNORED else 0):
            most = WIDTH_STEPS[2] if j == k else SLANT_STEPS[2]
            found |= prior.shape[j, k] != 0.0 and abs(prior.steps[j, k]) > LONG_STEP * most
    return found


@kernel(inline=True)
def _tune_sites(fit: Fit, gradient: Gradient, prior: Prior, n: int) -> None:
    """Keep the fit's centres as the prior's sites, each moved downhill."""
    inputs, A = len(prior.shape), fit.metric
    prior.units = fit.units
    for j in range(inputs):
        width, row = min(1.0 / A[j, j], FIRST_WIDTH), fit.by_feature[0]
        for k in range(inputs):
            row[k] = 0.0  # of Aᵀ A
            for i in range(inputs):
                row[k] += A[i, j] * A[i, k]
        for unit in range(fit.units):
            own, pull = int(fit.chosen[unit]), 0.0
            for k in range(inputs):
                pull += row[k] * gradient.pulls[k, own]
            last = prior.moves[j, own - n] if own >= n else 0.0
            move = math.copysign(_step_size(last, last * pull > 0.0, SITE_STEPS), pull)
            prior.moves[j, unit] = move if abs(pull) * width > SITE_COST else 0.0
            prior.sites[j, unit] = fit.Psi[1 + j, own] + width * prior.moves[j, unit]


@kernel(allocates=False)
def continue_tuning(
    fit: Fit, gradient: Gradient, memory: Memory, prior: Prior, noise: float, cursor: Cursor
) -> bool:
    """Do the next part of tuning `prior` and the cells' trust. Returns whether it was the last."""
    stage, part, n, inputs = cursor.stage, cursor.part, memory.size, len(fit.metric)
    G, size, count, columns = gradient.G, fit.size, fit.blocks * fit.size, fit.columns
    if stage == SPREAD:
        multiply(fit.C, fit.Psi, G, count, count, part, DENSE)
        finish_part(cursor, columns // TILE, count * count * TILE)
    elif stage == JUDGE:
        tune_trust(fit, G, memory, noise)
        _tune_ridges(fit, prior, n)
        finish_part(cursor, 1, columns * (3 * count + 4 * SCALAR))
    elif stage == DERIVE:
        _derive(fit, gradient, n)
        finish_part(cursor, 1, 3 * count * (columns + size))
    elif stage == OWN_COLUMNS:
        multiply(gradient.H, fit.B, gradient.HB, size, size, part, DENSE)
        finish_part(cursor, size // TILE, size * size * TILE)
    elif stage == UNWHITEN:
        if not part:
            _add_own_columns(fit, gradient)
        # Each row of the product needs only the rows of G from its own on, so it can replace them.
        multiply(fit.B, G, G, size, size, part, LOWER)
        finish_part(cursor, columns // TILE, size * size * TILE // 2)
    elif stage == PULL:
        _find_pulls(fit, gradient, part)
        finish_part(cursor, inputs, 4 * fit.units * columns)
    else:
        _tune_shape(fit, gradient, prior)
        _tune_sites(fit, gradient, prior, n)
        finish_part(cursor, 1, inputs * (inputs * columns + fit.units * 4 * SCALAR))
    return stage == STEP
