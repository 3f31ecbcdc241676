"""The filter's basis as the layers that exporters know."""

import numpy as np

from simid.core.arrays import Floats
from simid.learning.description import Branch, Dense
from simid.models.filtering.basis import LINE, STEP, WAVE, Factor, Products


def as_branches(basis: Products, regressors: int) -> list[Branch]:
    """Branches whose outputs add up to φ(z)."""

    def affine(factor: Factor) -> Floats:
        """The factor's argument, as the coefficients of [z, 1]."""
        places = np.arange(regressors)
        along = 1.0 * (places == factor.regressor) - (places == factor.origin)
        return np.append(factor.rate * along, factor.phase)

    # For each unit of a layer: the function that it adds to, its amplitude, and its sums.
    units: dict[str, list[tuple[int, float, list[Floats]]]] = {"linear": [], "cos": [], "gated": []}
    for function, places in enumerate(basis.products):
        first, *others = (Factor(*basis.factors[k]) for k in places)
        if first.shape == LINE:
            units["linear"].append((function, 1.0, [affine(first)]))
        elif first.shape == STEP:
            units["gated"].append((function, 1.0, [affine(first), affine(others[0])]))
        else:
            waves = [(first.amplitude, affine(first))]
            for other in (each for each in others if each.shape == WAVE):
                # cos p cos q = (cos (p + q) + cos (p - q)) / 2
                gain, q = other.amplitude / 2, affine(other)
                waves = [(a * gain, p + sign * q) for a, p in waves for sign in (1, -1)]
            units["cos"] += [(function, amplitude, [p]) for amplitude, p in waves]
    branches = []
    for activation, own in units.items():
        if own:
            functions, amplitudes, sums = map(np.array, zip(*own, strict=True))
            rows = np.concatenate(sums.swapaxes(0, 1))
            weights = amplitudes * (functions == np.arange(len(basis.prior))[:, None])
            branches.append(Branch([Dense(rows[:, :-1], rows[:, -1], activation)], weights))
    return branches
