"""What a log's training rows tell before any learner is tried.

The linear model comes first, and tells the others what to expect: the delays, whether a free run can
judge them, and how much of the output nothing can predict.
"""

import functools
import math
import threading

import numpy as np

from simid.core.signals import column
from simid.logs.recording import Stretch
from simid.models.narx import NarxModel
from simid.selection.excitation import examine, is_stepped
from simid.selection.linear.fitting import LOW_ORDER
from simid.selection.linear.plant import LinearPlant, identify, refitted
from simid.selection.linear.series import LogSeries
from simid.selection.linear.structure import SETTLING
from simid.selection.runs import calibrate
from simid.selection.search import Limits
from simid.selection.signals import Signals
from simid.selection.split import Split
from simid.selection.validation import PARTS, Fold, Validator, count_rows, make_folds, sample

STRUCTURE_ROWS = 6_000  # a longer log's linear structure is chosen on a sample of its rows
SEARCH_ROWS = 16_000  # and so are other learners' lags and settings
LINEAR_ROWS = 50_000  # the linear model is fitted on a larger one
FINAL_ROWS = 100_000  # and finalists are compared on a larger one still
FINAL_PARTS = 7  # cut elsewhere than in the search, whose winners were partly lucky
HORIZON = 50  # rows ahead, at which a plant that does not settle is judged
MOST_GROWTH = 2.0  # but no further than an unstable one needs to multiply an error by this
DIRECT = 3.0  # a direct term that lowers the prediction error this many times is the plant's own
UNSETTLED = 2.5  # times the output's spread, that the input's would move it if held
DRIFTING = 0.15  # of the output's spread
MOVE = 0.1  # of an input's range: a smaller change does not count as an experiment


class Groundwork:
    def __init__(self, split: Split, signals: Signals) -> None:
        self._split, self._lags, self.signals = split, split.lags, signals
        self.stretches, self.rows = split.training, count_rows(split.training)
        self._series = self._series_of(STRUCTURE_ROWS)
        self.excitation = examine(self._series)
        self.interrupted = threading.Event()  # set it to end the searches of other threads

    def sample(self, rows: int, reach: int) -> list[Stretch]:
        return sample([each for each in self.stretches if each.rows > reach], rows, reach)

    def _series_of(self, rows: int) -> LogSeries:
        longest = self._split.longest
        return LogSeries(self.sample(rows, longest), self.signals, longest + LOW_ORDER)

    @property
    def refusal(self) -> str:
        """Why these rows cannot determine the plant, if so."""
        pairs = zip(self.signals.inputs, self.excitation.held, strict=True)
        held = [signal.name for signal, is_held in pairs if is_held]
        if not held or (self._lags[2:] and not max(self._lags[2:])):
            return ""
        return (
            f"'{held[0]}' does nothing but follow the outputs, as a controller does at a held set "
            "point, so the log cannot tell the plant from the controller. Step the set point, or add "
            "steps or noise to the controller's output. If there is no controller, and the plant "
            "answers within the same row, give --lags with a delay of 0"
        )

    @functools.cached_property
    def linear(self) -> LinearPlant:
        whole = self._series if self.rows <= STRUCTURE_ROWS else self._series_of(LINEAR_ROWS)
        fed_back, longest = self.excitation.fed_back, self._split.longest
        plant = identify(self._series, whole, self._lags, fed_back, longest)
        # Negative feedback of a sensor's noise looks like a direct term that opposes the gain.
        opposed = [
            j for j, signal in enumerate(self._series.inputs[: len(self.signals.controls)])
            if plant.opposes(self.signals, j) and not is_stepped(self._series, signal)
        ]  # fmt: skip
        if opposed and not self._lags[2:]:
            looped = [was or j in opposed for j, was in enumerate(fed_back)]
            other = identify(self._series, whole, self._lags, looped, longest)
            if (other.noise < DIRECT * plant.noise).all():
                plant, fed_back[:] = other, looped
        return plant

    @functools.cached_property
    def reach(self) -> int:
        """The most earlier rows that any model may need."""
        split = self._split
        return min(split.longest, max(split.reach, self.linear.lags.history + LOW_ORDER))

    @property
    def memory(self) -> int:
        """The rows that a free run needs to forget how it started."""
        return math.ceil(SETTLING / max(-self.linear.growth, 1e-6))

    @functools.cached_property
    def horizon(self) -> int:
        """How far ahead models are judged, or 0 for a free run."""
        # A tight loop never lets a slow plant settle, and a free run then gathers every error.
        drifts = self.linear.unexplained > DRIFTING or self.memory > self.rows / 2
        is_slow = self.memory > SETTLING * HORIZON and drifts
        is_slow = is_slow and self.linear.swing(self.signals) > UNSETTLED
        if self.memory < self.rows and not is_slow:
            return 0
        growing = math.log(MOST_GROWTH) / max(self.linear.growth, 1e-6)
        held_out = (max(each.rows for each in self.stretches) - self.reach) // (2 * FINAL_PARTS)
        return max(1, min(HORIZON, int(growing), held_out, self._split.longest))

    @functools.cached_property
    def is_repeated(self) -> bool:
        """Whether the inputs move in more than one fold, so that one can check what another taught."""
        series, count = self._series, len(self.signals.controls)
        inputs = series.values[series.outputs :][:count]
        parts = np.array_split(inputs[:, series.age >= self.reach], 2 * PARTS, axis=1)
        sizes = MOVE * np.ptp(inputs, axis=1)
        moving = [
            k for k, part in enumerate(parts) if part.size and (np.ptp(part, axis=1) > sizes).any()
        ]
        return len(moving) > 1

    def _validator(self, rows: int, parts: int) -> Validator:
        if not (self.is_repeated or self.horizon):
            # The only step cannot be held out, so all rows are simulated, from the first.
            return Validator(
                [Fold([], self.sample(rows, self.reach))], self.signals, 1, 0, self.interrupted
            )
        folds = make_folds(self.sample(rows, self.reach), self.reach, parts)
        return Validator(folds, self.signals, self.reach, self.horizon, self.interrupted)

    @functools.cached_property
    def quick(self) -> Validator:
        return self._validator(SEARCH_ROWS, PARTS)

    @functools.cached_property
    def thorough(self) -> Validator:
        return self._validator(FINAL_ROWS, FINAL_PARTS)

    @functools.cached_property
    def limits(self) -> Limits:
        """For the other learners."""
        # A linear model can miss an input's first effect, if that is even in the input.
        found = np.array(self.signals.layout(self.linear.lags).delays)
        # A plant that does not settle is nearly always under feedback, even where no test shows it.
        is_looped = any(self.excitation.fed_back) or bool(self.horizon)
        least = found if self._lags[2:] else np.minimum(found, int(is_looped))
        tried = (np.maximum(least, each).tolist() for each in (0, found // 2, found - 1, found))
        delays = list(dict.fromkeys(tuple(each) if np.ptp(each) else each[0] for each in tried))
        plant, layout = self.linear, self.signals.layout(self.linear.lags)
        sizes = column(layout.measured, "half_range")
        slopes = plant.slopes * column(layout.regressors, "half_range") / sizes[:, None]
        effect = np.abs(slopes[:, layout.first_input :]).sum(axis=1).max()
        prior = float((plant.noise / sizes).min()), float(np.clip(effect, 1e-4, 1))
        return Limits(self._lags, self.reach, self.signals, delays, prior, is_looped)

    def calibrated(self, model: NarxModel) -> NarxModel:
        """The same model, which now starts its runs in the way that suits these rows."""
        ahead = self.horizon or min(HORIZON, self.memory // SETTLING + 1)
        calibrate(model, self.sample(SEARCH_ROWS, self.reach), self.reach, self.signals, ahead)
        return model

    def linear_of(self, fold: Fold) -> LinearPlant:
        """The same structure, fitted without the rows that the fold holds out."""
        history = self.linear.lags.history
        learned = [each for each in fold.learned if each.rows > history + 1]
        return refitted(self.linear, LogSeries(learned, self.signals, history + LOW_ORDER))
