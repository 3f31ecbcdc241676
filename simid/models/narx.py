"""The model that users hold: a `Model` with a learner, checked calls and a file."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from simid.compiled import INTEGER, MATRIX, Closure, Frame, bind
from simid.compiled.frame import leaves
from simid.core.arrays import Array, Floats, as_floats, copy_arrays, in_blocks, named_within
from simid.core.errors import InputError
from simid.core.signals import column
from simid.learning import archive
from simid.learning.description import FrozenMap
from simid.learning.learner import Learner
from simid.models import changes, course
from simid.models.course import LIVE, ROWS
from simid.models.filtering import maps, teaching
from simid.models.filtering.assembly import Filters, can_filter
from simid.models.layout import Layout
from simid.models.model import Model, new_linear
from simid.models.physics import Physics
from simid.models.realization import control_system
from simid.models.response import Response, response
from simid.models.starting import denoised
from simid.models.symbolic import casadi_function
from simid.models.window import latest_rows


class NarxModel(Model):
    """y[k] = baseline · x + learner(x), where x holds the past outputs and inputs of `lags`.

    `make_model`, `Identify` and `replay` each make one, and `load_learner` reads one back. Signals are
    in their own units. One output is a number or an (n,) array; several are (outputs,) or
    (n, outputs). `u` and `U` hold the inputs and then the disturbances. Threads may share a model.

    Attributes
    ----------
    inputs, disturbances, outputs
        Their names. `layout` has the signals themselves.
    filter
        Whether the window holds a filter's estimates of the outputs, and not the readings.
    physics
        Of a grey box, whose change over a step is a third term of the equation; otherwise None.
    """

    def __init__(
        self,
        layout: Layout,
        learner: Learner,
        baseline: Floats | None = None,
        *,
        filter: bool = False,
        physics: Physics | None = None,
        light: bool = False,
    ) -> None:
        shape = len(layout.terms), len(layout.measured)
        if (learner.inputs, learner.outputs) != shape:
            raise InputError(
                f"the learner needs {shape[0]} input(s), for the past readings and inputs, and "
                f"{shape[1]} output(s); it has {learner.inputs} and {learner.outputs}."
            )
        linear, learned, learn = (
            new_linear(layout, baseline),
            learner.predict_rows,
            learner.learn_rows,
        )
        if physics:
            learned, learn = physics.predicting_with(learned), physics.learning_with(learn)
        self.filter, self.physics = filter and can_filter(layout), physics
        parts = layout, linear, learner, learned, physics, light
        self.filters = Filters(*parts) if self.filter else None
        own = self._unexplained = (
            self.filters.unexplained() if self.filters else learner.predict_rows
        )
        super().__init__(layout, physics.predicting_with(own) if physics else own, linear, learn)
        # Predictions may run side by side, unless they share the integrator of some physics.
        self._reading = learner.turns.writing if physics else learner.turns.reading
        self.learner, self.lags, self.sample_time = learner, layout.lags, layout.dt
        groups = (layout.measured, layout.inputs, layout.disturbances)
        self.outputs, self.inputs, self.disturbances = ([s.name for s in g] for g in groups)
        self._driving = self.inputs + self.disturbances
        self.findings: dict[str, Floats] = {}  # from replay, for `response`

    @functools.cached_property
    def learning(self) -> tuple[Any, Frame]:
        """The kernel behind `learn` and its state, for binding those of several models at once."""
        if self.filters:
            return teaching.learn, self.filters.teaching(self.course)
        return course.learn, self.course

    @functools.cached_property
    def learn(self) -> Closure:
        return bind(*self.learning, MATRIX, MATRIX, MATRIX, INTEGER)

    def sibling(self, light: bool) -> "NarxModel":
        """A model for another copy of the plant, which teaches the same learner.

        One that is `light` has no joint filter. Only this model estimates the physics' parameters.
        """
        parts = self.layout, self.learner, self.baseline
        return NarxModel(
            *parts, filter=self.filter, physics=self.physics, light=light or bool(self.physics)
        )

    @property
    def rows(self) -> int:
        """How many have come."""
        return int(self.course.monitor.rows)

    @property
    def changes(self) -> list[int]:
        """How many rows had come when each change of the plant began: the last 1,024 or so."""
        # A quick learner can mend a change before the monitor sees it, so its own word counts too.
        own = [int(count) for count in np.ravel(getattr(self.learner, "changes", ()))]
        left_out = self.rows - self.learner.samples
        rows = self.filters.dated(own) if self.filters else [count + left_out for count in own]
        return changes.onsets(self.course.monitor, rows)

    @property
    def noise_std(self) -> dict[str, float]:
        """The noise of each output's sensor, as the filter has found it."""
        if not self.filters:
            raise InputError("Only a model with a filter estimates its sensors' noise.")
        return dict(zip(self.outputs, self.filters.sensor_noise.tolist(), strict=True))

    @property
    def parameters(self) -> dict[str, float]:
        """All of the physics' parameters, with the estimates of those that are fitted."""
        return self.physics.parameters() if self.physics else {}

    @property
    def parameter_std(self) -> dict[str, float]:
        """The standard errors of those that are fitted; infinite if the data cannot determine one."""
        if not (self.physics and self.filters and self.filters.joint):
            return {}
        return dict(self._reading(self.physics.standard_errors)(self.filters.joint))

    @property
    def answered_by(self) -> str:
        """Whose map the model predicts with just now: the `"learner"`'s, or the `"filter"`'s."""
        return "filter" if self.filters and self.filters.joint_answers else "learner"

    def filter_map(self) -> FrozenMap | None:
        """A copy of the filter's map of the change over a step, if that is the one that answers."""
        if self.filters and self.filters.joint_answers:
            return maps.frozen_change(self.filters.joint, self.layout)
        return None

    def deviations(self, X: Floats) -> Floats:
        """The standard deviations of the map at rows of regressors, without checks or a turn."""
        if self.filters and self.filters.joint_answers:
            return maps.deviations(self.filters.joint, X)
        return self.learner.deviations(X)

    @property
    def regressors(self) -> list[str]:
        """A label for each of the learner's inputs, such as `u[k-3]`."""
        return self.layout.labels

    @property
    def coefficients(self) -> dict[str, Any]:
        """For a linear model, the coefficient of each regressor, and the `constant`."""
        slopes = self.baseline + self.learner.coefficients
        values = np.column_stack([slopes, np.atleast_1d(self.learner.intercept)]).T
        labels = [*self.regressors, "constant"]
        return dict(zip(labels, self._squeezed(values).tolist(), strict=True))

    def update(self, u: Any, y: Any) -> Any:
        """Learn the next row, and return the prediction made before.

        That is NaN, and nothing is learned, until `lags.history` good rows have come one after another.
        A glitch, such as -999 or an output's leap far out of its range, counts as a missing value.
        """
        U, Y = _one_row(u, self._driving, "u"), _one_row(y, self.outputs, "y")
        self.learner.turns.writing(self.learn.run)(U, Y, out := np.empty(Y.shape), LIVE)
        return out.item() if out.size == 1 else out[0]

    def update_many(self, inputs: Any, outputs: Any) -> Floats:
        """Learn the next rows, as `update` would, and return the predictions made before each."""
        U, Y = _rows(inputs, self._driving, "inputs"), _rows(outputs, self.outputs, "outputs")
        if len(U) != len(Y):
            raise InputError(f"There are {len(U):,} rows of inputs, but {len(Y):,} of outputs.")
        learn, out = self.learn.run, np.empty(Y.shape)
        self.learner.turns.writing(in_blocks)(lambda *rows: learn(*rows, LIVE), U, Y, out)
        return self._squeezed(out)

    def predict(self, u: Any, return_std: bool = False) -> Any:
        """The outputs of the next row, whose inputs are `u`. It changes nothing.

        With `return_std`, the result is those and their standard deviations, without sensor noise.
        """
        U, X = _one_row(u, self._driving, "u"), np.empty((1, self.learner.inputs))

        def answer() -> list[Floats]:
            self.predict_next.run(U[0], X, out := np.empty((1, self.learner.outputs)))
            return [out, self.deviations(X)] if return_std else [out]

        parts = tuple(self._squeezed(rows)[0] for rows in self._reading(answer)())
        return parts if return_std else parts[0]

    def unexplained(self, X: Any) -> Floats:
        """What the model adds to its baseline and its physics, at rows of `regressors`."""
        X = _rows(X, self.regressors, "X")
        self._reading(self._unexplained.run)(X, out := np.empty((len(X), len(self.outputs))))
        return self._squeezed(out)

    def simulate(self, inputs: Any, initial: Any = None) -> Floats:
        """The outputs for a series of inputs, each fed back to predict the next.

        Parameters
        ----------
        inputs
            (n, inputs), or a data frame or dict that has the model's input columns.
        initial
            The measured outputs for the first few rows, which the result repeats. For an exact start
            give at least `lags.history`; before row 0, signals are taken to have stood still. From
            more rows than that, the sensors' noise is estimated and taken out of the start.
        """
        U, rest = _rows(inputs, self._driving, "inputs"), column(self.layout.measured, "resting")
        known = _rows(rest if initial is None else initial, self.outputs, "initial")
        given = 0 if initial is None else len(known)
        if not len(known) or given >= len(U):
            raise InputError(
                f"There is nothing to simulate from {given:,} initial row(s) and {len(U):,} of "
                "inputs. Give the outputs of the first few rows only."
            )
        if not (np.isfinite(U).all() and np.isfinite(known).all()):
            raise InputError("The inputs and initial outputs of a simulation must be finite.")
        twin, Y = self.frozen(), np.empty((len(U), len(self.outputs)))
        rows = np.hstack([known, U[: len(known)]])
        rows = self.learner.turns.writing(denoised)(self, rows, self.findings)
        twin.resume(rows[np.r_[np.zeros(self.lags.history, int), :given]])
        Y[:given], run = known[:given], twin.free_run.run
        self._reading(in_blocks)(lambda *rows: run(*rows, ROWS), U[given:], Y[given:])
        return self._squeezed(Y)

    def response(
        self, input: str | None = None, output: str | None = None, at: Any = None
    ) -> Response:
        """The gain, dead time and time constant, and the step and frequency responses.

        They are for small changes of one input, by default the first, and for one output. `at` is a
        dict that moves signals of the operating point away from the mean of the data.
        """
        in_turn = self.learner.turns.writing(response)
        found: Response = in_turn(self, input, output, at, self.findings)
        return found

    def restart(self) -> None:
        """Say that the next row does not follow the last. What was learned stays."""
        self.learner.turns.writing(self.resume)(np.zeros((0, 0)))

    def slopes(self, x: Floats) -> Floats:
        if self.physics or self.answered_by == "filter":
            return np.asarray(self._reading(super().slopes)(x), np.float64)
        return np.asarray(self.baseline + self.learner.jacobian(x))

    def to_control(self, state: Any, action: Any) -> Any:
        """The linearisation that `linearize` makes, as a `control.StateSpace` from u to y."""
        return control_system(self, state, action)

    def to_casadi(self, wrap: bool = True) -> Any:
        """A symbolic `casadi.Function` (z, u) -> (z_next, y). Without `wrap`, angles run on."""
        return casadi_function(self, wrap)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, from which `load_learner` resumes it bit for bit."""
        archive.write(path, *self.learner.turns.writing(self.stored)())

    def stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The header and a copy of the arrays that a file holds. `from_stored` takes them back."""
        header, arrays = self.learner.stored()
        header |= {"layout": dataclasses.asdict(self.layout), "filter": self.filter}
        if self.physics:
            header["physics"] = self.physics.header()
        return header, arrays | self.arrays()

    def arrays(self) -> dict[str, Array]:
        """A copy of all that the model holds besides its learner."""
        own = self._arrays() | {f"findings.{name}": array for name, array in self.findings.items()}
        rows = latest_rows(self.course.window, self.lags.history)
        return {name: array.copy() for name, array in own.items()} | {"rows": rows}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        """Take up the `arrays` of a model that was built alike."""
        copy_arrays(arrays, own := {"rows": latest_rows(self.course.window, self.lags.history)})
        self.resume(own["rows"])
        copy_arrays(arrays, self._arrays())
        self.findings = named_within(arrays, "findings.")

    def _arrays(self) -> dict[str, Array]:
        kept = ("spoiled", "is_fresh", "monitor.")
        own = {name: array for name, array in leaves(self.course) if name.startswith(kept)}
        own |= self.filters.arrays() if self.filters else {}
        own |= {"parameters": self.physics.values} if self.physics else {}
        return own | {"baseline": self.baseline}

    def __reduce__(self) -> Any:
        light = self.filters is not None and self.filters.is_light
        options = {"filter": self.filter, "physics": self.physics, "light": light}
        arrays = self.learner.turns.writing(self.arrays)()
        return _rebuild, (self.layout, self.learner, options, arrays)

    def __repr__(self) -> str:
        signals = f"{', '.join(self._driving)} -> {', '.join(self.outputs)}"
        return f"<{self.learner.name} model of {signals}: {self.lags}>"

    def _squeezed(self, rows: Floats) -> Floats:
        return rows[:, 0] if len(self.outputs) == 1 else rows


def _rebuild(layout: Layout, learner: Learner, options: Any, arrays: Any) -> NarxModel:
    model = NarxModel(layout, learner, **options)
    model.restore(arrays)
    return model


def _one_row(values: Any, names: list[str], what: str) -> Floats:
    rows = _rows(values, names, what)
    if len(rows) != 1:
        raise InputError(f"{what} must be one value for each of {names}, got {rows.size}.")
    return rows


def _rows(values: Any, names: list[str], what: str) -> Floats:
    """(n, len(names)), from an array, a single row, or the named columns of a frame or dict."""
    if isinstance(values, Mapping) or hasattr(values, "columns"):
        from simid.logs.reading import read_table  # polars is slow to import

        if isinstance(values, Mapping):
            values = {name: np.atleast_1d(column) for name, column in values.items()}
        values = np.column_stack(list(read_table(values, names).columns.values()))
    rows = as_floats(values, what)
    if rows.ndim < 2 and len(names) in (1, rows.size):
        return rows.reshape(-1, len(names))
    if rows.ndim != 2 or rows.shape[1] != len(names):
        raise InputError(f"{what} must have a column for each of {names}, got shape {rows.shape}.")
    return rows
