"""How the model takes up a finished fit."""

from simid.compiled import kernel
from simid.compiled.lanes import LANES
from simid_learners.cell_rbf.algebra import DENSE, LOWER, combine, copy
from simid_learners.cell_rbf.fit import Fit
from simid_learners.cell_rbf.memory import COUNT, FITTED, RESIDUAL, SHIFT, TRUST, Memory
from simid_learners.cell_rbf.model import Estimate, Map
from simid_learners.cell_rbf.roughness import SMOOTH, roughest_input


@kernel(inline=True)
def _adopt_units(fit: Fit, f: Map) -> None:
    """The fit scales inputs to the data, by the affine rows of B. The map takes them as they are."""
    inputs, B = len(fit.metric), fit.B
    f.units = fit.units
    for j in range(inputs):
        origin = 0.0
        for k in range(inputs):
            f.metric[j, k] = fit.metric[j, k] * B[1 + k, 1 + k]
            origin += fit.metric[j, k] * B[1 + k, 0]
        for unit in range(fit.units):
            f.centers[j, unit] = fit.points[j, int(fit.chosen[unit])] - origin


@kernel(inline=True)
def _adopt_weights(fit: Fit, memory: Memory, model: Estimate) -> None:
    size, length, change, both = fit.size, len(model.fitted), fit.by_feature[0], fit.by_feature[1]
    model.size, model.drift = size, 1.0 / memory.duration if memory.duration else 0.0
    copy(fit.B, model.whitening)
    for j in range(size):
        change[j] = fit.beta[size + j] if fit.blocks == 2 else 0.0
        both[j] = fit.beta[j] + change[j]
    both[0] += fit.mean
    combine(both, fit.B, model.map.weights, size, length, LOWER)
    combine(both, fit.B, model.fitted, size, length, LOWER)
    combine(change, fit.B, model.shift, size, length, LOWER)
    combine(change, fit.Psi, memory.cells[SHIFT], size, memory.size, DENSE)


@kernel(inline=True)
def _adopt_residuals(fit: Fit, memory: Memory, model: Estimate) -> None:
    cells, squares, shares, trust, omitted = memory.cells, 0.0, 0.0, 0.0, 0.0
    for i in range(memory.size):
        cells[RESIDUAL, i], cells[FITTED, i] = fit.e[i], 1.0
        squares += cells[TRUST, i] * fit.e[i] * fit.e[i]
        shares += cells[TRUST, i] / cells[COUNT, i]
        trust += cells[TRUST, i]
        omitted += cells[TRUST, i] * fit.novelty[i]
    model.spread = fit.spread
    model.noise = max(fit.squares / max(memory.size - fit.determined, 0.5), 1e-14 * fit.spread)
    model.scatter = squares / max(trust - fit.determined, 0.5)
    model.noise_share, model.freedom = shares / trust, fit.determined / trust
    model.omitted = omitted / trust
    surplus = roughest_input(fit, memory.size)[1] - SMOOTH
    model.detail = max(surplus, 0.0) * model.scatter / trust


@kernel(inline=True)
def _adopt_covariance(fit: Fit, model: Estimate) -> None:
    """P is the covariance of the old map's weights plus the change's, in `Covariance`'s tiles."""
    P, C, size, at = model.P, fit.C, fit.size, 0
    P.pending = 0.0
    for top in range(0, len(P.v), LANES):
        for left in range(0, top + LANES, LANES):
            for entry in range(LANES * LANES):
                i, j = top + entry // LANES, left + entry % LANES
                value = C[i, j] if i < size else 0.0
                if i < size and fit.blocks == 2:
                    value += C[size + i, j] + C[i, size + j] + C[size + i, size + j]
                P.tiles[at] = value
                at += 1


@kernel(allocates=False)
def adopt(fit: Fit, memory: Memory, model: Estimate) -> None:
    """Overwrites the model, and the cells' residuals and shifts. The fit's C must be set."""
    _adopt_units(fit, model.map)
    _adopt_weights(fit, memory, model)
    _adopt_residuals(fit, memory, model)
    _adopt_covariance(fit, model)
