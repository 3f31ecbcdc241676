"""From training rows to a trained model for each learner, and the one to recommend."""

import copy
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simid.core.arrays import Floats
from simid.core.errors import InputError
from simid.models.narx import NarxModel
from simid.models.response import operating_point, slopes_at
from simid.selection.curve import LearningCurve
from simid.selection.groundwork import FINAL_ROWS, Groundwork
from simid.selection.network.growth import NETWORK, Growth
from simid.selection.search import NEGLIGIBLE, Choice, priced, search_learner, searched, work_a_row
from simid.selection.training import LINEAR, Candidate, linear_model, rehearse, train
from simid.selection.validation import (
    FOLDS_UP_TO,
    PARTS,
    Validator,
    blended,
    count_rows,
    expected_error,
)

MARGIN = 0.1  # the share by which a nonlinear model must lower the linear model's error
WIDE_MARGIN = 0.5  # or this, if the linear model's errors show no sign of a nonlinearity
TOKEN_EFFORT = 0.15  # the share of the usual search that such a log then gets
SIZE_GAIN = 0.03  # the share by which a larger learner must lower the error
COMPARED = 4  # finalists that learn all rows
TRAINING_WORK = 4e11  # a larger one is not tried if learning all rows would take more than this


class Trained(NamedTuple):
    """A model that has learned all training rows."""

    model: NarxModel
    candidate: Candidate
    error: float  # in validation, as a share of a constant's
    curve: Floats  # (points, 1 + outputs): samples learned, and the one-step RMSE since the last
    one_step_rmse: Floats  # (outputs,)
    us_per_sample: float
    eligible: bool = True  # whether it may be recommended
    objection: str = ""  # why it cannot be believed, whatever its scores


class Selection:
    """Once `linear` is known, threads may fit other learners side by side."""

    def __init__(self, ground: Groundwork) -> None:
        self._ground, self._signals = ground, ground.signals
        self._effort = 1.0 if ground.linear.is_curved else TOKEN_EFFORT

    @functools.cached_property
    def linear(self) -> Trained:
        ground, plant = self._ground, self._ground.linear
        model = ground.calibrated(linear_model(plant, self._signals))
        model.findings.update(mean=self._signals.mean, deviations=plant.deviations)
        errors = []
        for validator in (ground.quick, ground.thorough):
            models = [model] * len(validator.folds)
            # On a long log, a few parameters fit no better for having seen the held-out rows.
            if ground.is_repeated and ground.rows <= FOLDS_UP_TO:
                models = [linear_model(ground.linear_of(f), self._signals) for f in validator.folds]
                for each in models:
                    each.findings = model.findings
            errors.append(validator.error_of(models))
        return self._rehearsed(
            model, Candidate(LINEAR, plant.lags), self._expected(model, _rms(errors))
        )

    def fit(self, learner: Any, settings: Mapping[str, Any]) -> Trained:
        """The learner's best model. `settings` are fixed, and the rest is chosen."""
        ground, signals = self._ground, self._signals
        if learner == LINEAR and not settings:
            return self.linear
        if not ground.is_repeated:
            candidate = Candidate(learner, ground.linear.lags, tuple(settings.items()), True)
            objection = "the inputs move only once, so no rows are left to check the model on"
            return self._trained(Choice(candidate, 0))._replace(eligible=False, objection=objection)
        has_angles = bool(signals.layout(ground.linear.lags).periodic)
        search = self._grow if learner == NETWORK and not has_angles else self._search
        best, of_folds = search(learner, settings)
        best.model.findings.update(mean=signals.mean, deviations=self._spread(best.model, of_folds))
        # An output that only drifts can pass for curved, and some learner then fits it by luck.
        is_curved = ground.linear.is_curved and all(each.answers for each in ground.linear.found)
        margin = 0 if learner == LINEAR else MARGIN if is_curved else WIDE_MARGIN
        eligible = best.error + NEGLIGIBLE < (1 - margin) * (self.linear.error + NEGLIGIBLE)
        # Under feedback the inputs give the noise away, and a wrong model can simulate the better.
        if any(ground.excitation.fed_back):
            held_out = ground.quick.prediction_error(of_folds)
            learned = ground.quick.prediction_error([best.model] * len(of_folds))
            ratios = blended(held_out, learned) / ground.linear.noise
            if not np.mean(ratios**2) < 1:
                objection = (
                    "under feedback, it predicts the next row no better than the linear model"
                )
                return best._replace(eligible=False, objection=objection)
        return best._replace(eligible=eligible)

    def _grow(self, _: Any, settings: Mapping[str, Any]) -> tuple[Trained, list[NarxModel]]:
        """The network, and the model of each fold."""
        ground = self._ground
        growth = Growth(
            ground.linear, ground.quick, ground.limits, settings, ground.rows, self._effort,
            self.linear.model.findings.get("noise_ratio"),
        )  # fmt: skip
        ends = []
        for grown in growth.search():
            model, candidate = growth.finish(grown, ground.sample(FINAL_ROWS, ground.reach))
            ends.append(
                (self._expected(ground.calibrated(model), grown.error), model, candidate, grown)
            )
        error, model, candidate, grown = min(ends, key=lambda e: priced(e[0], len(e[1].regressors)))
        of_folds = [growth.model(grown.shape, weights) for weights in grown.weights]
        return self._rehearsed(model, candidate, error), of_folds

    def _search(self, learner: Any, settings: Mapping[str, Any]) -> tuple[Trained, list[NarxModel]]:
        """Any other learner's best model, and the model of each fold."""
        ground, quick = self._ground, copy.copy(self._ground.quick)  # It counts the folds it runs.
        finalists = search_learner(learner, settings, quick, ground.limits, self._effort)
        finalists = [Choice(c, _rms([error, ground.thorough.error(c)])) for c, error in finalists]
        finalists.sort(key=lambda choice: choice.error)
        for name, sizes in searched(learner, settings, "size").items() if self._effort == 1 else ():
            finalists = [*self._larger(finalists[0], name, sizes, quick), *finalists]
        compared = finalists[: COMPARED if ground.rows <= FINAL_ROWS else 1]
        best = min(map(self._trained, compared), key=lambda fit: fit.error)
        return best, [train(best.candidate, fold.learned, self._signals) for fold in quick.folds]

    def _larger(
        self, choice: Choice, setting: str, sizes: Sequence[Any], quick: Validator
    ) -> list[Choice]:
        """The larger learners that do better, the best first."""
        better, smallest, thorough = [choice], choice.candidate, self._ground.thorough
        for size in sizes:
            candidate = smallest._replace(settings=(*smallest.settings, (setting, size)))
            rows = max(self._ground.rows, thorough.rows * len(thorough.folds))
            try:
                if rows * work_a_row(candidate, self._signals) > TRAINING_WORK:
                    break
            except InputError:  # The user's other settings decide the size.
                break
            bound = (1 - SIZE_GAIN) * better[0].error - NEGLIGIBLE
            error = quick.error(candidate, 1.2 * bound)
            if error == math.inf or (error := _rms([error, thorough.error(candidate)])) >= bound:
                break
            better.insert(0, Choice(candidate, error))
        return better[:-1]

    def _spread(self, model: NarxModel, of_folds: list[NarxModel]) -> Floats:
        """The errors of its slopes at the mean of the data, by the jackknife."""
        point = operating_point(model, None, self._signals.mean)
        differences = [slopes_at(each, point) - slopes_at(model, point) for each in of_folds]
        return np.asarray(np.stack(differences, axis=1) * math.sqrt((PARTS - 1) / len(of_folds)))

    def _curve(self, candidate: Candidate) -> LearningCurve:
        samples = count_rows(self._ground.stretches, candidate.lags.history)
        return LearningCurve(samples, len(self._signals.outputs))

    def _rehearsed(self, model: NarxModel, candidate: Candidate, error: float) -> Trained:
        curve = self._curve(candidate)
        rehearse(model, self._ground.stretches, curve.add)
        return Trained(model, candidate, error, *curve.summary())

    def _trained(self, choice: Choice) -> Trained:
        curve = self._curve(choice.candidate)
        model = train(choice.candidate, self._ground.stretches, self._signals, curve.add)
        self._ground.calibrated(model)
        return Trained(
            model, choice.candidate, self._expected(model, choice.error), *curve.summary()
        )

    def _expected(self, model: NarxModel, held_out: float) -> float:
        """The error to expect of a model that has learned all rows."""
        return expected_error(held_out, self._ground.thorough.error_of([model]))


def _rms(errors: Sequence[float]) -> float:
    return math.hypot(*errors) / math.sqrt(len(errors))
