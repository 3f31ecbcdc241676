"""A log that has been read and split, on which learners are tried one at a time."""

import contextlib
import functools
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import loky
import numpy as np

from simid.core.arrays import Array, Floats
from simid.core.errors import InputError, describe
from simid.learning.algorithm import Algorithm
from simid.learning.learner import resolve_learner
from simid.logs.recording import Stretch
from simid.models.layout import Lags
from simid.models.narx import NarxModel
from simid.models.response import BAND, Response
from simid.models.starting import MOST_ERRORS
from simid.results.trial import DIVERGED, ERROR, OK, Trial, new_trial
from simid.scoring.grid import coverage, unevenness
from simid.selection import verdict
from simid.selection.assessment import Assessment, assess, count_boxes, density
from simid.selection.choice import Selection, Trained
from simid.selection.groundwork import Groundwork
from simid.selection.options import LogOptions
from simid.selection.runs import bridged
from simid.selection.signals import survey
from simid.selection.split import split_logs
from simid.selection.training import LINEAR, Candidate, for_live_use, untrained
from simid.selection.validation import count_rows
from simid.settings import plain

COLUMNS = (
    "scenario", "learner", "seed", "status", "message", "test", "output", "chosen", "verdict",
    "one_step_rmse", "prediction_rmse", "free_run_rmse", "horizon", "horizon_rmse", "constant_rmse",
    "fit_percent", "rows_scored", "rows_left_out", "validation_error",
    "lags", "settings", "equation", "responses", "doubts", "remarks", "eligible",
    "coverage", "unevenness", "us_per_sample",
)  # fmt: skip
MOST_RESPONSES = 6  # inputs, and outputs, whose responses are worked out
RESPONSE_POINTS = 300
FILTER_ROWS = 4_000  # in which a model's filter finds the noise


class Study:
    """A learner gets a trial for each test set and output.

    A trial's arrays are `rows`, `measured` and `error`, a sample of the free run; `correlation`, of
    the prediction errors over `correlated` rows; and `curve`, samples learned against one-step RMSE.
    `step` and `frequency` hold (inputs, 4, points): times or frequencies, the response and its band,
    and for `frequency` three more rows for the phase.
    """

    def __init__(
        self, name: str, logs: Sequence[Any], test_logs: Sequence[Any], options: LogOptions
    ) -> None:
        self._options = options
        self.split = split = split_logs(logs, test_logs, options)
        self.name = name
        self._signals = survey(split.training, split.units, len(options.disturbances), split.angles)
        self._ground = Groundwork(split, self._signals)
        # With a delay given, the user vouches for a structure, which may settle the matter.
        if (refusal := self._ground.refusal) and not split.lags[2:]:
            raise InputError(f"{refusal}.")

    @functools.cached_property
    def _selection(self) -> Selection:
        return Selection(self._ground)

    @functools.cached_property
    def _counts(self) -> Floats:
        return count_boxes(self.split.training, self._signals.bounds)

    @property
    def _warmup(self) -> int:
        return self._options.warmup or self._ground.reach

    @functools.cached_property
    def _tests(self) -> list[list[Stretch]]:
        shortest = self._warmup + min(self._ground.memory, 10 * MOST_ERRORS)
        return [bridged(test.stretches, shortest) for test in self.split.tests]

    def _assess(self, model: NarxModel) -> list[Assessment]:
        how = self._warmup, self._signals, self._ground.horizon
        return [assess(model, stretches, *how) for stretches in self._tests]

    @functools.cached_property
    def _linear_scores(self) -> list[Assessment]:
        return self._assess(self._selection.linear.model)

    def describe(self) -> dict[str, Any]:
        """JSON facts for the table and the report."""
        split, tested = self.split, [each for test in self.split.tests for each in test.stretches]
        return {
            "kind": "log",
            "rank_by": "horizon_rmse" if self._ground.horizon else "free_run_rmse",
            "description": "",
            "inputs": split.inputs,
            "outputs": split.outputs,
            "units": split.units,
            "bounds": self._signals.bounds.tolist(),
            "dt": self._signals.sample_time,
            "steps": count_rows(split.training),
            "test_rows": sum(count_rows(test.stretches) for test in split.tests),
            "warmup": self._warmup,
            "horizon": self._ground.horizon,
            "notes": [*split.notes, *verdict.remarks_about_log(self._ground, tested)],
            "unevenness": unevenness(self._counts),
            "density": density(split.training, self._signals).tolist(),
        }

    def check(self, learner: Any, settings: Mapping[str, Any]) -> None:
        """Raise InputError if the learner refuses its settings."""
        if taken := settings.keys() & {"bounds", "outputs", "learner"}:
            raise InputError(f"'{taken.pop()}' comes from the log; leave it out.")
        if not isinstance(filters := settings.get("filter", True), bool):
            raise InputError(f"filter must be true or false, got {filters!r:.60}.")
        lags = Lags(*self._options.lags[:2] or (1, 1))
        untrained(Candidate(learner, lags, tuple(_own(settings).items())), self._signals)

    def attempt_all(
        self, entrants: Sequence[tuple[str, Any, Mapping[str, Any]]]
    ) -> list[list[Trial]]:
        """Compiled learners run side by side. None depends on another, so the results are the same."""
        others = [k for k, e in enumerate(entrants) if e[1] != LINEAR and _is_compiled(e[1])]
        if len(others) < 2 or loky.cpu_count() < 2:
            return [self._attempt(*entrant) for entrant in entrants]
        with contextlib.suppress(Exception):  # Each learner's row will tell.
            _ = self._linear_scores  # All of them build on it.
        with ThreadPoolExecutor(len(others)) as pool:
            try:
                futures = {k: pool.submit(self._attempt, *entrants[k]) for k in others}
                return [
                    futures[k].result() if k in futures else self._attempt(*entrant)
                    for k, entrant in enumerate(entrants)
                ]
            except BaseException:
                self._ground.interrupted.set()
                raise

    def _attempt(self, label: str, learner: Any, settings: Mapping[str, Any]) -> list[Trial]:
        """Choose, train and test a model. An error that the learner raises becomes its result."""
        row = dict.fromkeys(COLUMNS) | {"scenario": self.name, "learner": label, "seed": 0}
        try:
            fit = self._selection.fit(learner, _own(settings))
            return self._trials(fit, row, filters=settings.get("filter", True))
        except (Exception, SystemExit) as error:
            return [Trial(row | {"status": ERROR, "message": describe(error)})]

    def _trials(self, fit: Trained, row: dict[str, Any], filters: bool) -> list[Trial]:
        model, signals, trials = fit.model, self._signals, []
        is_linear = fit is self._selection.linear
        assessments = self._linear_scores if is_linear else self._assess(model)
        responses = _responses(model)
        doubts = list(verdict.doubts_about_log(self._ground))
        if is_linear:
            controlled = [each for each in responses if each.input in model.inputs]
            doubts += verdict.doubts_about_linear(self._ground, controlled)
        remarks: list[str] = []
        for test, own, linear in zip(
            self.split.tests, assessments, self._linear_scores, strict=True
        ):
            where = f"the test rows of {test.name}" if self.split.tests[1:] else "the test rows"
            doubts += verdict.doubts_about_scores(signals, own, linear, fit.error, where)
            remarks += verdict.remarks_about_scores(signals, own, fit.error, where)
        doubts += [fit.objection] * bool(fit.objection)
        row = row | {
            "verdict": verdict.POOR if doubts else verdict.GOOD,
            "doubts": "\n".join(dict.fromkeys(doubts)),
            "remarks": "\n".join(remarks),
            "eligible": bool(fit.eligible),
            "validation_error": _finite(fit.error),
            "lags": ",".join(map(str, np.hstack(model.lags))),
            "settings": _settings(fit.candidate),
            "unevenness": unevenness(self._counts),
            "us_per_sample": fit.us_per_sample,
        }
        handed = for_live_use(model, self._ground.sample(FILTER_ROWS, 1)) if filters else model
        for test, scores in zip(self.split.tests, assessments, strict=True):
            reached = count_boxes(test.stretches, signals.bounds).clip(max=1)
            for k, output in enumerate(model.outputs):
                answers = [each for each in responses if each.output == output]
                cells = {
                    "test": test.name,
                    "output": output,
                    "one_step_rmse": _finite(fit.one_step_rmse[k]),
                    **_scores(scores, k, test.rows),
                    "coverage": coverage(self._counts, reached),
                    "equation": _equation(model, k) if fit.candidate.learner == LINEAR else None,
                    "responses": "\n".join(_summary(each, model, is_linear) for each in answers),
                }
                arrays = scores.arrays[k] | {"curve": fit.curve[:, [0, 1 + k]]} | _curves(answers)
                trials.append(new_trial(plain(row | cells), arrays, handed))
        return trials


def _own(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The learner's, without the model's."""
    return {name: value for name, value in settings.items() if name != "filter"}


def _is_compiled(learner: Any) -> bool:
    return isinstance(resolve_learner(learner), Algorithm)


def _scores(scores: Assessment, k: int, rows: int) -> dict[str, Any]:
    error, constant = scores.rmse[k], scores.constant_rmse[k]
    return {
        "status": DIVERGED if scores.divergence else OK,
        "message": scores.divergence,
        "prediction_rmse": _finite(scores.prediction_rmse[k]),
        "free_run_rmse": _finite(scores.free_run_rmse[k]),
        "horizon": scores.horizon or None,
        "horizon_rmse": _finite(error) if scores.horizon else None,
        "constant_rmse": _finite(constant),
        "fit_percent": _finite(100 * (1 - error / constant)) if constant else None,
        "rows_scored": int(scores.rows_scored[k]),
        "rows_left_out": rows - int(scores.rows_scored[k]),
    }


def _responses(model: NarxModel) -> list[Response]:
    inputs = (model.inputs + model.disturbances)[:MOST_RESPONSES]
    try:
        return [model.response(u, y) for y in model.outputs[:MOST_RESPONSES] for u in inputs]
    except InputError:  # It gives no numbers, which its scores show.
        return []


def _summary(response: Response, model: NarxModel, is_linear: bool) -> str:
    """`u to y: gain 0.7 ± 0.01, dead time 10, time constant 100`."""
    unit = "" if model.sample_time else " rows"
    text = f"{response.input} to {response.output}"
    if not is_linear:
        text += f", at {response.input} = {response.at[response.input]:.4g}"
    if not response.step.any():
        return f"{text}: no effect"
    dead_time = f"dead time {response.dead_time:.3g}{unit}"
    if math.isinf(response.gain):
        return f"{text}: does not settle, {dead_time}"
    band = f" ± {BAND * response.gain_std:.2g}" if math.isfinite(response.gain_std) else ""
    lag = f"time constant {response.time_constant:.4g}{unit}"
    return f"{text}: gain {response.gain:.4g}{band}, {dead_time}, {lag}"


def _curves(responses: list[Response]) -> dict[str, Array]:
    steps, frequencies = [], []
    for r in responses:
        kept = np.linspace(0, len(r.time) - 1, RESPONSE_POINTS).round().astype(np.int64)
        steps.append(np.vstack([r.time, r.step, r.step_band])[:, kept])
        frequencies.append(
            np.vstack([r.frequency, r.magnitude, r.magnitude_band, r.phase, r.phase_band])
        )
    with np.errstate(over="ignore"):
        return {"step": np.array(steps, np.float32), "frequency": np.array(frequencies, np.float32)}


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _settings(candidate: Candidate) -> str:
    usual = Candidate._field_defaults
    own = [(name, getattr(candidate, name)) for name in usual if name not in ("settings", "prior")]
    changed = [(name, value) for name, value in own if value != usual[name]]
    return ", ".join(f"{name}={value}" for name, value in (*candidate.settings, *changed))


def _equation(model: NarxModel, output: int) -> str:
    """`y[k] = 0.5 y[k-1] + 2 u[k-3] - 0.1`."""
    text = ""
    for name, values in model.coefficients.items():
        value = values[output] if isinstance(values, list) else values
        text += f" {'-' if value < 0 else '+'} {abs(value):.6g} {name}"
    text = text.removesuffix(" constant")
    return f"{model.outputs[output]}[k] = {'-' * (text[1] == '-')}{text[3:]}"
