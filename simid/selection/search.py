"""Choosing lags, delay and settings for a learner, by validation error on the training rows.

The search is limited by an estimate of its work, never by the clock, so it repeats exactly.
"""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simid.core.sampling import even_points
from simid.learning.algorithm import Algorithm
from simid.learning.learner import resolve_learner
from simid.models.layout import Lags
from simid.selection.linear.structure import MOST_REGRESSORS
from simid.selection.signals import Signals
from simid.selection.training import Candidate, untrained
from simid.selection.validation import Validator
from simid.settings import Searched

# Long lags average out the noise on the measured outputs, which otherwise biases a free run.
ORDERS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 48)
SIZE_PRICE = 0.1  # twice the size must lower the error by 7%
NEGLIGIBLE = 1e-4  # errors below this share of the outputs' spread count as equal

# A learner with one width cannot find out for itself which regressors matter most.
WEIGHTS = {"input_weight": (0.25, 0.5, 1.0, 2.0, 4.0), "fading": (1.0, 0.5, 0.25, 0.1)}

# Work is counted in rows learned times the bytes of the learner's state, since an update passes
# over most of that. A core does roughly 2e10 a second.
SEARCH_WORK = 8e10
WORK_A_ROW, WORK_A_FIT, WORK_A_PYTHON_ROW = 4e3, 2e7, 2e6
EXPLORING_SHARE = 0.5
PARENTS, FINALISTS = 3, 8
FEWEST_TRIES, MOST_TRIES = 10, 600
MANY_AXES = 8  # a grid with fewer gets fewer tries


Delay = int | tuple[int, ...]


class Choice(NamedTuple):
    candidate: Candidate
    error: float


def priced(error: float | None, size: int) -> float:
    """Validation cannot tell models a few per cent apart, and the smaller is then the better."""
    return math.inf if error is None else float((error + NEGLIGIBLE) * size**SIZE_PRICE)


class Limits(NamedTuple):
    """What the user fixed, and how far back the rows allow a model to look."""

    lags: tuple[int, ...]  # nothing; outputs and inputs; or those and each input's delay
    reach: int
    signals: Signals
    delays: list[Delay]  # to choose from
    prior: tuple[float, float]  # as a `Candidate` has it
    is_looped: bool  # whether a controller may have set the inputs

    def orders(self, axis: int) -> tuple[int, ...]:
        if self.lags:
            return (self.lags[axis],)
        longest = min(ORDERS[-1], self.reach + axis)
        return (*(order for order in ORDERS[axis:] if order < longest), longest)

    def width(self, lags: Lags) -> int:
        return lags.outputs * len(self.signals.outputs) + lags.inputs * len(self.signals.inputs)

    def allow(self, lags: Lags) -> bool:
        narrow = self.width(lags) <= MOST_REGRESSORS or max(lags[:2]) == 1 or bool(self.lags)
        return narrow and lags.history <= self.reach


class _Space:
    """The candidates for one learner, as a grid with an axis for each thing to choose."""

    def __init__(self, learner: Any, fixed: Mapping[str, Any], limits: Limits) -> None:
        self._learner, self._fixed, self._limits = learner, fixed, limits
        tuned = searched(learner, fixed, "plain", "width")
        self._widths = searched(learner, fixed, "width")
        self.axes: dict[str, Sequence[Any]] = {
            "outputs": limits.orders(0),
            "inputs": limits.orders(1),
            "delay": limits.delays,
            "residual": (True, False),
            **tuned,
            **(WEIGHTS if self._widths else {}),
        }
        self.sizes = np.array([len(values) for values in self.axes.values()])

    def candidate(self, point: Sequence[int]) -> Candidate:
        values = {name: axis[k] for (name, axis), k in zip(self.axes.items(), point, strict=True)}
        lags = Lags(*(values.pop(name) for name in Lags._fields))
        if not self._limits.lags:
            lags = lags._replace(
                inputs=min(lags.inputs, self._limits.reach + 1 - lags.longest_delay)
            )
        own = {name: values.pop(name) for name in ("residual", *WEIGHTS) if name in values}
        for name in self._widths:
            values[name] = round(values[name] * math.sqrt(self._limits.width(lags)), 2)
        settings = tuple({**values, **self._fixed}.items())
        return Candidate(self._learner, lags, settings, prior=self._limits.prior, **own)

    def spread(self) -> Iterator[tuple[int, ...]]:
        """Points all over the grid. The first are the likeliest, as work may allow no more."""
        outputs, inputs, delays = self.sizes[:3] - 1
        middle = (self.sizes[4:] // 2).tolist()
        for order in (5, 8, 3, 10, 2):
            for residual in (0, 1):
                yield (min(order, outputs), min(order, inputs), delays, residual, *middle)
        shares = np.random.default_rng(0).permutation(even_points(MOST_TRIES, len(self.sizes)))
        yield from map(tuple, (shares * self.sizes).astype(int).tolist())

    def near(self, point: Sequence[int], rng: np.random.Generator) -> tuple[int, ...]:
        moves = rng.choice([-2, -1, -1, 1, 1, 2], len(point)) * (rng.random(len(point)) < 0.4)
        return tuple(np.clip(point + moves, 0, self.sizes - 1).tolist())


def searched(learner: Any, fixed: Mapping[str, Any], *kinds: str) -> dict[str, Sequence[Any]]:
    """The values that a learner declares for its settings of these kinds, unless they are fixed."""
    definition = resolve_learner(learner)
    fields = definition.settings.model_fields if isinstance(definition, Algorithm) else {}
    marks = ((name, mark) for name in fields if name not in fixed for mark in fields[name].metadata)
    return {name: m.values for name, m in marks if isinstance(m, Searched) and m.kind in kinds}


def work_a_row(candidate: Candidate, signals: Signals) -> float:
    learner = untrained(candidate, signals).learner
    if not isinstance(learner.definition, Algorithm):
        return WORK_A_PYTHON_ROW
    return WORK_A_ROW + sum(array.nbytes for array in learner.arrays().values())


def search_learner(
    learner: Any, fixed: Mapping[str, Any], validator: Validator, limits: Limits, effort: float
) -> list[Choice]:
    """Try points all over the grid, and then points near the best few, which are the result."""
    space, rng = _Space(learner, fixed, limits), np.random.default_rng(0)
    tried: dict[Any, tuple[float, tuple[int, ...]]] = {}
    row_works: dict[int, float] = {}  # by the number of regressors
    spread, spent, budget = space.spread(), 0.0, effort * SEARCH_WORK
    # Among too many tries on few rows, the luckiest would win.
    tries = validator.rows // 4 * min(1, len(space.sizes) / MANY_AXES) ** 2
    least_work = SEARCH_WORK / min(MOST_TRIES, FEWEST_TRIES + tries)
    for attempt in range(2 * MOST_TRIES):
        finalists = heapq.nsmallest(FINALISTS, tried.values())
        leaders = finalists[:PARENTS]
        exploring = spent < EXPLORING_SHARE * budget and attempt < MOST_TRIES
        point = (
            next(spread) if exploring else space.near(leaders[rng.integers(len(leaders))][1], rng)
        )
        candidate = space.candidate(point)
        if (key := (candidate.lags, *point[3:])) in tried or not limits.allow(candidate.lags):
            continue
        if (width := limits.width(candidate.lags)) not in row_works:
            row_works[width] = work_a_row(candidate, limits.signals)
        work = WORK_A_FIT + validator.rows * row_works[width]
        if tried and spent + work > budget:
            break
        before = validator.folds_run
        bound = finalists[-1][0] if len(finalists) == FINALISTS else math.inf
        tried[key] = validator.error(candidate, bound), point
        spent += max(least_work, work * (validator.folds_run - before))
    leaders = sorted(tried.values())[: math.ceil(effort * FINALISTS)]
    return [Choice(space.candidate(point), error) for error, point in leaders]
