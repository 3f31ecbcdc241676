"""Detail along one input that a fit has missed.

Such detail can be too faint to show in the residuals' size, and still show in their means over
slices of that input, each of which averages many cells.
"""

from simid.compiled import kernel
from simid_learners.cell_rbf.algebra import clip
from simid_learners.cell_rbf.fit import TINY, Fit

SLICES = 8
SMOOTH = 5.0  # the χ² to expect of noise, since the fit takes up some of the means


@kernel(allocates=False)
def roughest_input(fit: Fit, cells: int) -> tuple[int, float]:
    """The input along which those means stray most from zero, and their χ²."""
    sums, weights, roughest, most = fit.by_feature[0], fit.by_feature[1], 0, 0.0
    for j in range(len(fit.metric)):
        sums[:SLICES], weights[:SLICES], squares = 0.0, TINY, 0.0
        for i in range(cells):
            place = int(clip((fit.Psi[1 + j, i] + 1.0) * SLICES / 2.0, 0.0, SLICES - 1.0))
            sums[place] += fit.W[i] * fit.e[i]
            weights[place] += fit.W[i]
        for place in range(SLICES):
            squares += sums[place] ** 2 / weights[place]
        if squares > most:
            roughest, most = j, squares
    return roughest, most * max(cells - fit.determined, 0.5) / (fit.squares + TINY)
