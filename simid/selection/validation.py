"""Judging a candidate by simulating training rows that it has not learned."""

import itertools
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from simid.core.arrays import Floats
from simid.kernels.angles import shortest
from simid.logs.recording import Stretch
from simid.models.narx import NarxModel
from simid.selection.runs import Simulated, escape, free_run, run_ahead
from simid.selection.signals import Signals
from simid.selection.training import Candidate, one_step, train

PARTS = 4  # a fold holds out one of this many parts of the rows
FOLDS_UP_TO = 6_000  # rows. Beyond them one held-out part is evidence enough
SAMPLED_BLOCKS, HELD_BLOCKS = 12, 3
NOISE_LAGS = 30
HELD_OUT_WEIGHT = 0.632
STARTS = 100  # of the predictions ahead, in a fold


class Fold(NamedTuple):
    learned: list[Stretch]
    held_out: list[Stretch]  # each with `reach` rows in front, to start its free run from


def count_rows(stretches: Sequence[Stretch], skip: int = 0) -> int:
    return sum(max(0, stretch.rows - skip) for stretch in stretches)


def sample(stretches: Sequence[Stretch], rows: int, reach: int) -> list[Stretch]:
    """About `rows` of a long log, in blocks drawn by how much the outputs move in them.

    Evenly spaced blocks of a log that mostly idles might hold no movement at all.
    """
    if count_rows(stretches) <= rows:
        return list(stretches)
    size = max(rows // SAMPLED_BLOCKS, 10 * reach)
    blocks = [block for each in stretches for block in each.chunks(0, size) if block.rows > reach]
    movement = np.array([_spread(block.outputs()) * block.rows for block in blocks])
    weights = (movement / np.maximum(movement.sum(axis=0), 1e-300)).sum(axis=1) + 1e-12
    count = max(PARTS, rows * len(blocks) // count_rows(blocks))
    marks = (np.arange(count) + 0.5) / count * weights.sum()
    return [blocks[k] for k in np.unique(np.searchsorted(weights.cumsum(), marks))]


def _spread(Y: Floats) -> Floats:
    return np.array([y.std() if len(y := each[np.isfinite(each)]) else 0.0 for each in Y.T])


def make_folds(stretches: Sequence[Stretch], reach: int, parts: int = PARTS) -> list[Fold]:
    """Folds that hold out the same rows for any lags up to `reach`."""
    if is_long := (rows := count_rows(stretches)) > FOLDS_UP_TO:
        # The one fold takes its rows from all along the log, whose end may be idle.
        size = max(rows // (HELD_BLOCKS * parts), 5 * reach)
        stretches = [block for stretch in stretches for block in stretch.chunks(0, size)]
    folds, turn = [Fold([], []) for _ in range(parts)], 0
    longest = count_rows(stretches, reach) / parts
    for stretch in stretches:
        # A few recordings are each split, so that every fold learns something of each.
        count = parts if len(stretches) < parts else math.ceil((stretch.rows - reach) / longest)
        size = math.ceil(max(1, stretch.rows - reach) / max(1, count))
        held = {(turn + k) % parts: piece for k, piece in enumerate(stretch.chunks(reach, size))}
        turn += len(held)
        for part, fold in enumerate(folds):
            if piece := held.get(part):
                fold.learned.append(stretch._replace(stop=piece.start))
                fold.learned.append(stretch._replace(start=piece.stop))
                fold.held_out.append(piece._replace(start=piece.start - reach))
            else:
                fold.learned.append(stretch)
    folds = [fold for fold in reversed(folds) if fold.held_out]
    return folds[:1] if is_long else folds


def blended(held_out: Any, learned: Any, weight: float = HELD_OUT_WEIGHT) -> Any:
    """The weighted geometric mean of two errors, or of two arrays of them."""
    return held_out**weight * learned ** (1 - weight)


def expected_error(held_out: float, learned: float) -> float:
    """On new rows, from the errors on held-out rows and on learned ones, as shares of a constant's.

    The first is too high, since a fold may hold out the only example of something, and the second is
    too low. They are weighted as in the .632+ rule (Efron and Tibshirani, 1997), but geometrically:
    the more of a model's fit is lost on held-out rows, the more those count. A model that fits the
    learned rows worse has suffered from learning them all, and is judged by that.
    """
    if not 0 < learned < held_out < 1:
        return max(held_out, learned)
    lost = (held_out - learned) / (1 - learned)
    weight = HELD_OUT_WEIGHT / (1 - (1 - HELD_OUT_WEIGHT) * lost)
    return float(blended(held_out, learned, weight))


class Validator:
    """Errors on folds of the training rows, as a share of those of a constant.

    With a horizon they are of predictions that many rows ahead, and the constant is the last reading.
    Otherwise they are of a free run, and it is the mean.
    """

    def __init__(
        self, folds: list[Fold], signals: Signals, reach: int, horizon: int, stop: threading.Event
    ) -> None:
        self.folds, self.signals, self.reach, self.horizon = folds, signals, reach, horizon
        self._stop = stop
        self.rows = count_rows(folds[0].learned) + count_rows(folds[0].held_out, reach)
        self.folds_run = 0
        held = [stretch for fold in folds for stretch in fold.held_out]
        self._scale, self._held_rows = signals.spread, count_rows(held, reach)
        if horizon:
            outputs = [each._replace(start=each.start + reach).outputs() for each in held]
            moves = np.concatenate([Y[horizon:] - Y[:-horizon] for Y in outputs])
            squares = np.nansum(shortest(moves, signals.periods) ** 2, axis=0)
            self._scale = np.sqrt(squares / max(1, len(moves))) + 1e-9 * signals.spread

    def error(self, candidate: Candidate, bound: float = math.inf) -> float:
        """The root mean square; or infinity, as soon as it is sure to be above `bound`."""
        mean_square = 0.0
        for fold in self.folds:
            self.folds_run += 1
            model = train(candidate, fold.learned, self.signals)
            # A model that learned from noisy readings expects them, so they are not denoised.
            mean_square += self.part(model, fold, denoise=False)
            if mean_square == math.inf or mean_square > bound**2:
                return math.inf
        return math.sqrt(mean_square)

    def error_of(self, models: Sequence[NarxModel]) -> float:
        """The same for trained models: one for each fold, or one for all."""
        pairs = zip(itertools.cycle(models), self.folds)
        return math.sqrt(sum(self.part(model, fold, denoise=True) for model, fold in pairs))

    def prediction_error(self, models: Sequence[NarxModel]) -> Floats:
        """Each output's RMS one-step error, in its own units, less what the errors' own past tells.

        That gives each fold's model a noise model, as the linear model has.
        """
        pairs = zip(models, self.folds, strict=True)
        parts = [e for model, fold in pairs for _, e in one_step(model, fold.held_out, self.reach)]
        errors, found = np.concatenate(parts), []
        lags = min(NOISE_LAGS, len(errors) // 10)
        for column in errors.T:
            rows = np.lib.stride_tricks.sliding_window_view(column, lags + 1)
            rows = rows[np.isfinite(rows).all(axis=1)]
            left = rows[:, -1] - rows[:, :-1] @ np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
            found.append(
                math.sqrt(left @ left / (len(left) - lags)) if len(left) > lags else np.inf
            )
        return np.array(found)

    def _runs(self, model: NarxModel, fold: Fold, denoise: bool) -> Iterator[Simulated]:
        where = model, fold.held_out, self.reach, self.signals
        if self.horizon:
            return run_ahead(*where, self.horizon, STARTS, denoise)
        return free_run(*where, denoise)

    def part(self, model: NarxModel, fold: Fold, denoise: bool) -> float:
        """The fold's share of the mean square."""
        if self._stop.is_set():
            raise KeyboardInterrupt
        squares, count = 0.0, 0
        for run in self._runs(model, fold, denoise):
            if escape(run, self.signals) is not None:
                return math.inf
            known = (run.errors / self._scale)[np.isfinite(run.errors)]
            squares, count = squares + float(known @ known), count + len(known)
        return squares / max(1, count) * count_rows(fold.held_out, self.reach) / self._held_rows
