"""Choosing the network's lags and size, by growing it for as long as validation improves.

One kind of network adds units to the linear model, and is trained on long free runs. The other has
long lags, from which it can tell what is not measured, such as a vibration or a second tank's level.
It starts from a linear model of those lags, and is trained on short runs from the readings.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simid.core.arrays import Floats
from simid.logs.recording import Stretch
from simid.models.layout import Lags
from simid.models.narx import NarxModel
from simid.selection.linear.filters import ONE, filtered
from simid.selection.linear.plant import LOOSE, LinearPlant
from simid.selection.network.ahead import RunsAhead, ridge
from simid.selection.network.descent import Runs, WeightPrior, descend
from simid.selection.network.features import Features, speed_of
from simid.selection.network.shooting import cut_shots
from simid.selection.network.simulation import Weights
from simid.selection.runs import AS_READ
from simid.selection.search import NEGLIGIBLE, Limits, priced
from simid.selection.training import Candidate, around, untrained
from simid.selection.validation import Validator

NETWORK = "tanh-net"
FIRST_UNITS, MOST_WEIGHTS = 4, 700
STEPS, FINAL_STEPS = 40, 200  # of one training; and of the last, on a log too long to overfit
GAIN = 0.03  # the share by which a larger network must lower the error
# The sizes expected of the weights in V, beside `_effect`, and of those in W.
GENTLE, STEEP, LONG = (3.0, 0.4), (1.0, 3.0), (1.0, 1.0)
# The units overlap, and online learning would otherwise pull them apart along what the rows left open.
FIRMLY = {"weight_variance": 1e-5}
SHOT_ROWS, RUN_ROWS = 1000, 50
FEWEST_LONG_LAGS, MOST_LONG_LAGS = 8, 32
ROWS_A_LAG = 60  # the training rows that earn a long network one more lag of the outputs
WIDENING = 1.2  # of the spans in which its lags are pooled
HOPE = 1.5  # the long network is given up if its error is this many times the other's
# Work is counted in multiplications, of which a core does roughly 2e10 a second.
LEAST_WORK, WORK_A_ROW, MOST_WORK = 1.5e10, 4e6, 3e11


class Shape(NamedTuple):
    lags: Lags
    units: int
    prior: tuple[float, float] = GENTLE  # a steep one expects kinks, as of friction
    is_long: bool = False


class Grown(NamedTuple):
    shape: Shape
    weights: list[Weights]  # for each fold
    error: float


class _Problem(NamedTuple):
    runs: Runs
    L: Floats  # of the linear model, on which the prior is centred
    sizes: Floats  # expected of the changes in L
    effect: float  # as `_effect` gives it


def _effect(slopes: Floats, lags: int, rows: int) -> float:
    """The change in each step that moves a linear model's run of this many rows by 1, at most."""
    count, impulse, edges = len(slopes), np.eye(1, rows)[0], np.array([0, rows])
    own = (each[k : lags * count : count] for k, each in enumerate(slopes))
    with np.errstate(all="ignore"):
        gains = [np.abs(filtered(ONE, np.r_[1, -a], impulse, edges)).sum() for a in own]
    return float(np.clip(1 / np.nanmax(gains), 1e-6, 1))


def _shot_rows(horizon: int) -> int:
    return 2 * horizon + 20 if horizon else SHOT_ROWS


class Growth:
    """`rows` is the length of the log, which earns a larger budget of work.

    Runs start as the linear model's do, with its `noise_ratio`.
    """

    def __init__(
        self,
        plant: LinearPlant,
        validator: Validator,
        limits: Limits,
        settings: Mapping[str, Any],
        rows: int,
        effort: float,
        noise_ratio: Floats | None,
    ) -> None:
        self._plant, self._validator, self._limits = plant, validator, limits
        self._signals, self._settings = limits.signals, {**FIRMLY, **settings}
        self._noise_ratio = noise_ratio
        self._rng, self._work = np.random.default_rng(0), 0.0
        self._budget = effort * min(MOST_WORK, LEAST_WORK + WORK_A_ROW * rows)
        self._shot_rows = _shot_rows(validator.horizon)
        learned, held_out = validator.folds[0]
        self._speed = speed_of([*learned, *held_out], self._signals)
        self._effect = _effect(plant.slopes, plant.lags.outputs, self._shot_rows)

    def _features(self, shape: Shape) -> Features:
        return Features(self._signals, shape.lags, self._speed, WIDENING if shape.is_long else 1)

    def _relagged(self, weights: Floats, old: Lags, new: Lags) -> Floats:
        """Weights of z, with zeros for the lags that are new."""
        terms = [(*self._signals.layout(lags).terms, None) for lags in (old, new)]
        same: Floats = np.array([[a == b for b in terms[1]] for a in terms[0]], float)
        return weights @ same

    def _linear(self, lags: Lags) -> Floats:
        """The linear model, as the weights L."""
        plant, spread = self._plant, self._signals.spread
        constant = (plant.constant - self._signals.mean[: len(spread)]) / spread
        L = self._features(Shape(plant.lags, 0)).weights_for(
            plant.slopes / spread[:, None], constant
        )
        return self._relagged(L, plant.lags, lags)

    def _with_units(self, weights: Weights, shape: Shape) -> Weights:
        """Further units are random, but change nothing yet."""
        features, added = self._features(shape), shape.units - len(weights.W)
        # Older lags start smaller, since most responses fade.
        fading, past = 1 / (1.0 + features.ages), len(features.T)
        older = np.maximum(features.ages[:past] - 1, 0)
        fading[:past] = 1 / (1 + older) if shape.is_long else 0.5**older
        W = self._rng.normal(size=(added, len(fading))) * fading / np.linalg.norm(fading)
        W = np.vstack([weights.W, np.column_stack([W, self._rng.uniform(-1, 1, added)])])
        return Weights(weights.L, np.pad(weights.V, ((0, 0), (0, added))), W)

    def _problem(self, shape: Shape, stretches: Sequence[Stretch]) -> _Problem | None:
        """Nothing, if the stretches are too short or too broken to start a run in."""
        features = self._features(shape)
        rows, T = features.rows(stretches), features.T
        if not shape.is_long:
            L, shots = self._linear(shape.lags), cut_shots(rows, T, self._shot_rows)
            return _Problem(shots, L, self._effect + np.abs(L) / 2, self._effect) if shots else None
        if not (runs := RunsAhead(rows, T, self._validator.horizon or RUN_ROWS)):
            return None
        change = ridge(rows, T, self._speed)
        L = change + np.eye(*change.shape)
        effect = _effect(L[:, : len(T)] @ T, shape.lags.outputs, _shot_rows(RUN_ROWS))
        return _Problem(runs, L, effect / 2 + np.abs(change) / 4, effect)

    def _train(
        self,
        shape: Shape,
        start: Weights | None,
        stretches: Sequence[Stretch],
        steps: int,
        most_work: float,
    ) -> Weights:
        """From `start`, or else from the linear model."""
        problem = self._problem(shape, stretches)
        L = problem.L if problem else np.zeros((len(self._speed), self._features(shape).size))
        weights = self._with_units(start or Weights(L, L[:, :0], L[:0]), shape)
        if not problem:
            return weights
        V, W = np.ones_like(weights.V), np.ones_like(weights.W)
        sizes = Weights(problem.sizes, shape.prior[0] * problem.effect * V, shape.prior[1] * W)
        prior, steps = WeightPrior(Weights(L, 0 * V, 0 * W), sizes), steps // (1 + shape.is_long)
        try:
            weights, work = descend(problem.runs, weights, prior, steps, most_work)
        except np.linalg.LinAlgError:  # The free run has left the range of numbers.
            work = most_work
        self._work += work
        return weights

    def model(self, shape: Shape, weights: Weights) -> NarxModel:
        """L is the baseline, and the learner holds the rest."""
        signals, features = self._signals, self._features(shape)
        slopes, constant = features.in_own_units(signals.spread[:, None] * weights.L)
        reach = np.maximum(self._effect * signals.spread, 3 * self._plant.noise)
        targets = around(signals.mean[: len(constant)] + constant, reach)
        model = untrained(self._candidate(shape.lags, len(weights.W)), signals, targets)
        model.baseline[:] = slopes
        (state,), scaling = model.learner.states, model.learner.input_scaling
        W, bias = features.in_own_units(weights.W)
        state.layer[:] = np.column_stack([W / scaling.gain, bias + W @ scaling.middle])
        V = (signals.spread / model.learner.output_scaling.scale)[:, None] * weights.V
        state.top.weights[:, W.shape[1] : W.shape[1] + len(W)] = V
        if (ratio := np.array([AS_READ]) if shape.is_long else self._noise_ratio) is not None:
            model.findings["noise_ratio"] = ratio
        return model

    def _candidate(self, lags: Lags, units: int) -> Candidate:
        return Candidate(NETWORK, lags, tuple({**self._settings, "units": units}.items()))

    def _size(self, shape: Shape) -> int:
        return self._features(shape).size * (shape.units + len(self._speed))

    def _allows(self, shape: Shape) -> bool:
        return self._limits.allow(shape.lags) and self._size(shape) <= MOST_WEIGHTS

    def _bound(self, best: Grown, shape: Shape) -> float:
        """The error that this shape must get below. A long log's one fold can tell smaller gains."""
        price = priced(1, self._size(best.shape)) / priced(1, self._size(shape))
        return best.error * (1 - GAIN) * (price if best.weights[1:] else 1.0)

    def _try(self, shape: Shape, parent: Grown | None, bound: float) -> Grown:
        """It stops as soon as the error is sure to be above `bound`."""
        found, mean_square, folds = [], 0.0, self._validator.folds
        for k, fold in enumerate(folds):
            start = parent.weights[k] if parent else None
            if parent and start and parent.shape.lags != shape.lags:
                L, W = (
                    self._relagged(w, parent.shape.lags, shape.lags) for w in (start.L, start.W)
                )
                start = Weights(L, start.V, W)
            work = self._budget / (2 if shape.is_long else 6) / len(folds)
            found.append(self._train(shape, start, fold.learned, STEPS, work))
            mean_square += self._validator.part(self.model(shape, found[-1]), fold, denoise=True)
            if not mean_square <= bound**2:
                return Grown(shape, found, math.inf)
        return Grown(shape, found, math.sqrt(mean_square))

    def _lags(self, outputs: int, further: int, earlier: int, lags: Lags) -> Lags:
        """With input lags that reach further back, and start earlier."""
        if self._limits.lags:
            return lags
        # In a loop, a free run could read the true outputs off further lags of the inputs.
        further *= not self._limits.is_looped
        delays = np.array(self._signals.layout(lags).delays)
        # A direct term hinders a controller, so none is added to a linear model that fits well.
        first = np.minimum(delays, int(self._plant.unexplained < LOOSE))
        starts = np.maximum(np.maximum(self._limits.delays[0], first), delays - earlier)
        inputs = min(
            lags.inputs + int((delays - starts).max()) + further,
            self._limits.reach + 1 - int(starts.max()),
        )
        return Lags(
            min(outputs, self._limits.reach),
            inputs,
            tuple(starts.tolist()) if np.ptp(starts) else int(starts[0]),
        )

    def _starts(self) -> Iterator[Shape]:
        lags, units = self._plant.lags, self._settings.get("units", FIRST_UNITS)
        yield Shape(lags, units)
        yield Shape(self._lags(max(2, lags.outputs), 2, 2, lags), units, STEEP)
        # A linear model can miss an input altogether, if its effect is even in the input.
        first = self._lags(lags.outputs, 0, 10**6, lags)._replace(inputs=lags.inputs)
        yield Shape(self._lags(max(1, lags.outputs), 16, 0, first), units)

    def _long_starts(self) -> Iterator[Shape]:
        limits, lags = self._limits, self._plant.lags
        if not limits.lags:
            outputs = np.clip(self._validator.rows // ROWS_A_LAG, FEWEST_LONG_LAGS, MOST_LONG_LAGS)
            lags = self._lags(int(outputs), 0, FEWEST_LONG_LAGS, lags)
            lags = lags._replace(inputs=min(MOST_LONG_LAGS, limits.reach + 1 - lags.longest_delay))
        shape = Shape(lags, self._settings.get("units", FIRST_UNITS), LONG, is_long=True)
        if lags.outputs >= FEWEST_LONG_LAGS and self._allows(shape):
            yield shape

    def _moves(self, shape: Shape) -> list[Shape]:
        lags, units, prior, is_long = shape
        larger = shape._replace(units=self._settings.get("units", units + max(2, units // 2)))
        if is_long:
            # A short log's folds cannot tell its variants apart, and it gets their average instead.
            return [] if self._validator.folds[1:] else [shape._replace(prior=STEEP), larger]
        return [
            larger,
            shape._replace(lags=self._lags(lags.outputs, max(3, lags.inputs // 2), 1, lags)),
            shape._replace(prior=STEEP if prior == GENTLE else GENTLE),
            shape._replace(lags=self._lags(lags.outputs + 2, 0, 0, lags)),
        ]

    def _grow(self, best: Grown, most_work: float) -> Grown:
        failures = 0
        for turn in itertools.count():
            moves = self._moves(best.shape)
            is_over = failures == len(moves) or self._work > most_work
            if is_over or not NEGLIGIBLE < best.error < math.inf:
                break
            bound = self._bound(best, shape := moves[turn % len(moves)])
            grown = self._try(shape, best, bound) if self._allows(shape) else best
            best, failures = (grown, 0) if grown.error < bound else (best, failures + 1)
        return best

    def search(self) -> Iterator[Grown]:
        """The best network of each kind."""
        first, *others = dict.fromkeys(self._starts())
        best = self._try(first, None, math.inf)
        for shape in filter(self._allows, others):
            grown = self._try(shape, None, bound := self._bound(best, shape))
            best = grown if grown.error < bound else best
        yield (best := self._grow(best, self._budget))
        for shape in self._long_starts() if best.error > NEGLIGIBLE else ():
            if (grown := self._try(shape, None, HOPE * best.error)).error < math.inf:
                yield self._grow(grown, self._work + self._budget / 2)

    def finish(self, grown: Grown, stretches: Sequence[Stretch]) -> tuple[NarxModel, Candidate]:
        """The folds' networks go on to learn all rows, and are averaged.

        Each has fitted the noise in its own way. The best one is kept if their average fits far worse.
        """
        shape, work = grown.shape, self._budget / 2 / len(grown.weights)
        steps = STEPS if grown.weights[1:] else FINAL_STEPS
        ends = [self._train(shape, start, stretches, steps, work) for start in grown.weights]
        if ends[1:] and "units" not in self._settings:
            L, V, W = zip(*ends, strict=True)
            ends.append(Weights(np.mean(L, axis=0), np.hstack(V) / len(V), np.vstack(W)))
        models = [self.model(shape, weights) for weights in ends]
        errors = [self._validator.error_of([model]) for model in models]
        is_sound = len(ends) > len(grown.weights) and errors[-1] < max(
            grown.error, 1.1 * min(errors)
        )
        best = -1 if is_sound else int(np.argmin(errors))
        return models[best], self._candidate(shape.lags, len(ends[best].W))
