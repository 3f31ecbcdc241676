"""What the network sees of its regressors, and how it becomes a model of those.

The outputs' past enters as its latest value and its differences, each scaled to a spread of 1, so that
a unit can depend on a speed as easily as on a position. Long lags are pooled into means over ever
longer spans, which keeps the weights few and averages out the noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from simid.core.arrays import Floats
from simid.logs.recording import Stretch, filled
from simid.models.layout import Lags
from simid.selection.signals import Signals

FEWEST_ROWS = 4  # past its history, that make a stretch worth simulating


class Rows(NamedTuple):
    """A stretch, scaled. The outputs begin as many rows before the inputs as they have lags."""

    inputs: Floats  # their part of z, with the 1
    outputs: Floats  # NaN where not measured
    filled: Floats  # the same, with the holes filled


def speed_of(stretches: Sequence[Stretch], signals: Signals) -> Floats:
    """The size of each output's change over a row, in its spreads, without the sensor's noise."""
    steps = np.concatenate([np.diff(each.outputs(), axis=0) for each in stretches]) / signals.spread
    steps = np.nan_to_num(steps)
    # Noise makes neighbouring steps cancel, which gives its share of them.
    squares, products = np.mean(steps**2, axis=0), np.mean(steps[1:] * steps[:-1], axis=0)
    return np.asarray(np.sqrt(np.clip((squares + 2 * products) / 3, squares / 30, squares)) + 1e-4)


def _means(count: int, widening: float) -> Floats:
    """Each row averages a span of `count` values, which is `widening` times as long as the last."""
    ends = np.round(widening ** np.arange(count)).cumsum()
    spans = np.searchsorted(ends, np.arange(count), "right")
    members = np.unique(spans)[:, None] == spans
    return np.asarray(members / members.sum(axis=1, keepdims=True))


class Features:
    """z = [T · the outputs' lags, B · the inputs' lags, 1]. A `widening` of 1 pools nothing."""

    def __init__(self, signals: Signals, lags: Lags, speed: Floats, widening: float) -> None:
        self._signals, self.layout = signals, signals.layout(lags)
        latest, steps = np.eye(lags.outputs)[:1], np.diff(np.eye(lags.outputs), axis=0)
        speeds, inputs = -_means(len(steps), widening) @ steps, _means(lags.inputs, widening)
        self.T = np.vstack(
            [np.kron(latest, np.eye(len(speed))), np.kron(speeds, np.diag(1 / speed))]
        )
        self._B = np.kron(inputs, np.eye(len(signals.inputs)))
        # Of each feature: its place among those of its signal.
        self.ages = np.r_[
            np.arange(len(self.T)) // len(speed), np.arange(len(self._B)) // len(signals.inputs)
        ]
        self.size = len(self.ages) + 1  # of z

    def rows(self, stretches: Sequence[Stretch]) -> list[Rows]:
        signals, lags, found = self._signals, self.layout.lags, []
        columns, ages = np.array(self.layout.terms[self.layout.first_input :]).T
        for stretch in (each for each in stretches if each.rows > lags.history + FEWEST_ROWS):
            values, k = signals.scaled(stretch.signals()), np.arange(lags.history, stretch.rows)
            inputs = np.column_stack(
                [values[k[:, None] - ages, columns] @ self._B.T, np.ones(len(k))]
            )
            kept = np.s_[lags.history - lags.outputs :, : len(signals.outputs)]
            found.append(Rows(inputs, values[kept].copy(), filled(values, signals.periods)[kept]))
        return found

    def in_own_units(self, weights: Floats) -> tuple[Floats, Floats]:
        """The slopes and constants by which the log's own regressors give these sums of z."""
        columns = np.array(self.layout.terms)[:, 0]
        slopes = weights[:, :-1] @ block_diag(self.T, self._B) / self._signals.scale[columns]
        return slopes, weights[:, -1] - slopes @ self._signals.mean[columns]

    def weights_for(self, slopes: Floats, constants: Floats) -> Floats:
        """The inverse of `in_own_units`, for features that pool nothing."""
        columns = np.array(self.layout.terms)[:, 0]
        own = slopes * self._signals.scale[columns] @ np.linalg.inv(block_diag(self.T, self._B))
        return np.column_stack([own, constants + slopes @ self._signals.mean[columns]])
