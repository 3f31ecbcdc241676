"""Many short runs that overlap, each from the readings as they are.

With long lags a network can filter those readings itself. It is then trained on just what a
predictive controller asks of it, and cannot lean on a fitted state, which would know the future.
"""

from collections.abc import Sequence

import numpy as np

from simid.compiled import kernel
from simid.core.arrays import Floats, Integers
from simid.selection.network.features import Rows
from simid.selection.network.simulation import Weights, simulate

OVERLAP = 4  # runs that pass through each row
COUNTED = 10  # rows of each run, evenly spread, whose errors count
RUNS_AT_ONCE, FEWEST_RUNS = 200, 100


@kernel
def _run(
    weights: Weights,
    T: Floats,
    inputs: Floats,
    outputs: Floats,
    starts: Integers,
    scale: Floats,
    out: Floats,
) -> None:
    """`out` gets each counted error in its last column, and its derivatives in any others.

    `scale` holds a factor for each row of a run, which is 0 if that row does not count.
    """
    count, lags, horizon = outputs.shape[1], len(outputs) - len(inputs), len(scale)
    size, filled = out.shape[1] - 1, 0
    Y = np.empty((lags + horizon, count))
    S = np.zeros((len(Y) * count if size else 0, size))
    for start in starts:
        for k in range(lags):
            for o in range(count):
                Y[k, o] = outputs[start + k, o]
        simulate(weights, T, inputs[start : start + horizon], Y, S)
        for k in range(lags, len(Y)):
            for o in range(count if scale[k - lags] else 0):
                measured = outputs[start + k, o]
                factor = 0.0 if np.isnan(measured) else scale[k - lags]
                for p in range(size):
                    out[filled, p] = factor * S[k * count + o, p]
                out[filled, size] = factor * (Y[k, o] - measured) if factor else 0.0
                filled += 1


class RunsAhead:
    """Its length is the number of runs. None starts from a missing reading."""

    def __init__(self, stretches: Sequence[Rows], T: Floats, horizon: int) -> None:
        self._T, self._batches = T, list[tuple[Floats, Floats, Integers]]()
        ahead = np.unique(np.linspace(1, horizon, COUNTED).round().astype(np.int64))
        self._scale = np.zeros(horizon)
        self._scale[ahead - 1] = 1.0
        rows = sum(len(each.inputs) for each in stretches)
        stride = max(1, min(horizon // OVERLAP, rows // FEWEST_RUNS))
        for each in stretches:
            lags = len(each.outputs) - len(each.inputs)
            starts = np.arange(0, len(each.inputs), stride)
            holes = np.r_[0, np.isnan(each.outputs).any(axis=1).cumsum()]
            starts = starts[holes[starts + lags] == holes[starts]]
            # The last runs go on past the stretch, where nothing counts.
            inputs = np.pad(each.inputs, ((0, horizon), (0, 0)), "edge")
            outputs = np.pad(each.outputs, ((0, horizon), (0, 0)), constant_values=np.nan)
            for k in range(0, len(starts), RUNS_AT_ONCE):
                self._batches.append((inputs, outputs, starts[k : k + RUNS_AT_ONCE]))

    def __len__(self) -> int:
        return sum(len(starts) for _, _, starts in self._batches)

    def work(self, weights: int) -> float:
        outputs, past = self._batches[0][1].shape[1], self._T.shape[1]
        a_run = np.count_nonzero(self._scale) * weights / 2 + 4 * len(self._scale) * past
        return float(len(self) * outputs * weights * a_run)

    def _rows(self, weights: Weights, batch: tuple[Floats, Floats, Integers], size: int) -> Floats:
        rows = len(batch[2]) * np.count_nonzero(self._scale) * len(weights.L)
        _run(weights, self._T, *batch, self._scale, out := np.empty((rows, size + 1)))
        return out

    def errors(self, weights: Weights) -> Floats:
        return np.concatenate([self._rows(weights, batch, 0)[:, 0] for batch in self._batches])

    def normal_equations(self, weights: Weights) -> Floats:
        parts = (self._rows(weights, batch, len(weights.flat())) for batch in self._batches)
        return np.asarray(sum(J.T @ J for J in parts))[:-1]

    def settled(self, weights: Weights) -> "RunsAhead":
        """Errors grow along a run, so each counts by the inverse of its usual size."""
        counted = np.flatnonzero(self._scale)
        errors = self.errors(weights).reshape(len(self), len(counted), -1)
        sizes = np.sqrt(np.mean(errors**2, axis=(0, 2))) + 1e-12
        self._scale[counted] *= sizes[-1] / sizes
        return self

    def moved(self, step: Floats, damping: float) -> "RunsAhead":
        return self


def ridge(stretches: Sequence[Rows], T: Floats, speed: Floats) -> Floats:
    """The weights of z that predict each output's next change, by ridge regression.

    Each weight is expected to be about as large as that change, which is the output's `speed`.
    """
    parts, count = [], len(speed)
    for each in stretches:
        windows = np.lib.stride_tricks.sliding_window_view(each.outputs, T.shape[1] // count + 1, 0)
        past = windows[..., -2::-1].transpose(0, 2, 1).reshape(len(windows), -1)
        changes = (windows[..., -1] - windows[..., -2]) / speed
        parts.append(np.hstack([past @ T.T, each.inputs, changes]))
    rows = np.concatenate(parts)
    Z, changes = np.hsplit(rows[np.isfinite(rows).all(axis=1)], [-count])
    gram, products, identity = Z.T @ Z, Z.T @ changes, np.eye(Z.shape[1])
    errors = changes - Z @ np.linalg.solve(gram + 1e-3 * identity, products)
    noise = (errors**2).sum() / max(1, errors.size) + 1e-9
    return np.asarray(speed[:, None] * np.linalg.solve(gram + noise * identity, products).T)
