"""The filter's covariance P, of which little more than the upper triangle is kept.

A pass over P is what a row costs, so this halves the time. Rows are padded to whole tiles of WIDE
numbers. The first rows, which include the window's, are whole. Each later one begins at the tile that
holds its diagonal, and what lies to the left of that is never read.
"""

import numpy as np

from simid.compiled import kernel
from simid.compiled.lanes import WIDE, load_wide, splat_wide, store, total
from simid.core.arrays import Floats


@kernel(inline=True)
def _in_tiles(length: int) -> int:
    return (length + WIDE - 1) // WIDE * WIDE


@kernel(inline=True)
def _row_start(a: int, window: int) -> int:
    return 0 if a < _in_tiles(window) else a // WIDE * WIDE


def block(P: Floats, first: int, size: int) -> Floats:
    """A whole copy of a square on the diagonal."""
    upper = np.triu(P[first : first + size, first : first + size])
    return upper + np.triu(upper, 1).T


@kernel(inline=True)
def copy_row(P: Floats, window: int, a: int, out: Floats) -> None:
    start = _row_start(a, window)
    for b in range(start):
        out[b] = P[b, a]
    for b in range(start, len(out), WIDE):
        store(out, b, load_wide(P[a], b))


@kernel(allocates=False)
def mirror_window(P: Floats, window: int) -> None:
    """Copy the window's rows to its columns, where those are kept."""
    for a in range(window):
        for b in range(a + 1, min(len(P), _in_tiles(window))):
            P[b, a] = P[a, b]


@kernel(allocates=False)
def detach(P: Floats, window: int, a: int, variance: float) -> None:
    """Make place a of the state independent of all others."""
    P[a, :] = 0.0
    for b in range(min(len(P), _in_tiles(max(a + 1, window)))):
        P[b, a] = 0.0
    P[a, a] = variance


@kernel(allocates=False)
def multiply(G: Floats, P: Floats, window: int, span: int, out: Floats) -> None:
    """Set out to G P. Of the weights, row i of G has only its own `span`."""
    width, shared = P.shape[1], window + len(G) * span
    for i in range(len(G)):
        g, row = G[i], out[i]
        first, stop = window + i * span, len(P) if shared < len(P) else window + (i + 1) * span
        row[:] = 0.0
        for a in range(stop):
            if a < window or a >= first:
                factor, own = g[a], P[a]
                for b in range(_row_start(a, window), width, WIDE):
                    store(row, b, load_wide(row, b) + factor * load_wide(own, b))
        # What those rows do not keep is in the columns above them.
        for a in range((stop - 1) // WIDE * WIDE if stop > _in_tiles(window) else 0):
            above, own = splat_wide(0.0), P[a]
            for b in range(max(_in_tiles(max(a + 1, window)), first // WIDE * WIDE), stop, WIDE):
                above = above + load_wide(own, b) * load_wide(g, b)
            row[a] += total(above)


@kernel(allocates=False)
def downdate(P: Floats, window: int, V: Floats, inverses: Floats, growth: float) -> None:
    """P = growth (P - Σ v vᵀ / S) over the rows v of V, which come in threes."""
    for a in range(len(P)):
        row = P[a]
        for k in range(0, len(V), 3):
            first, second, third, last = V[k], V[k + 1], V[k + 2], k + 3 >= len(V)
            x, y, z = (
                first[a] * inverses[k],
                second[a] * inverses[k + 1],
                third[a] * inverses[k + 2],
            )
            factor = growth if last else 1.0
            for b in range(_row_start(a, window), len(row), WIDE):
                lost = x * load_wide(first, b) + y * load_wide(second, b) + z * load_wide(third, b)
                store(row, b, factor * (load_wide(row, b) - lost))
