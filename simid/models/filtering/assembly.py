"""A model's filters, put together for its layout and its learner."""

import functools
from typing import Any

import numpy as np

from simid.compiled import Closure, Frame, absent
from simid.compiled.frame import leaves
from simid.core.arrays import Array, Floats
from simid.core.signals import column
from simid.learning.learner import DEFAULT_LEARNER, Learner
from simid.models.filtering import maps, teaching
from simid.models.filtering.lead import Lead
from simid.models.filtering.state import new_filter
from simid.models.filtering.upsets import borne_out
from simid.models.layout import Layout
from simid.models.physics import WAIT, Physics

MOST_WORK = 64**3  # outputs × window², which the dual filter's cost goes as
MOST_WEIGHTS = 508  # of the joint filter, whose cost goes as their square
MOST_FUNCTIONS, FOR_EACH_REGRESSOR = 127, 26  # for one output


def can_filter(layout: Layout) -> bool:
    return 0 < len(layout.measured) * layout.first_input**2 <= MOST_WORK


def _count_functions(layout: Layout) -> int:
    """For each output of the joint filter; 0 if its budget allows little but an affine map."""
    regressors = len(layout.terms)
    count = min(
        MOST_FUNCTIONS, FOR_EACH_REGRESSOR * regressors, MOST_WEIGHTS // len(layout.measured)
    )
    return count if count > 4 * regressors else 0


class Filters:
    """`learned` is the remainder that the learner gives, with the physics if there is any.

    Filters that are `light` have no joint one, which takes most of the time and memory.
    """

    def __init__(
        self,
        layout: Layout,
        linear: Any,
        learner: Learner,
        learned: Closure,
        physics: Physics | None,
        light: bool,
    ) -> None:
        self._layout, self._linear, self._learner = layout, linear, learner
        self._learned, self._physics, self.is_light = learned, physics, light
        self.joint: Any = None
        functions = 0 if light else _count_functions(layout)
        if functions or (physics and not light):
            joint = physics.new_filter(functions) if physics else new_filter(layout, functions)
            self.joint = Frame(joint)
        # A learner that was asked for by name gives the answers itself. So does one that comes
        # trained, since it may know places that the filter never sees.
        is_new_default = learner.reference == DEFAULT_LEARNER and not learner.samples
        self._lead: Any = Frame(Lead(is_new_default and functions > 0))

    def unexplained(self) -> Closure:
        """What the baseline and the physics leave, by whichever map answers."""
        learned = self._learner.predict_rows
        if not self.joint:
            return learned
        return maps.either_remainder(self._linear, learned, self.joint, self._lead)

    def for_plans(self, predict_rows: Closure) -> Closure:
        """In place of the model's own closure: the map that is best near the latest path."""
        if self._physics or not self._lead.may_answer:
            return predict_rows
        return maps.either_for_plans(self._linear, predict_rows, self.joint, self._lead)

    @functools.cached_property
    def _teacher(self) -> Any:
        physics, slopes = self._physics, self._learner.slopes_at
        slopes, wait = (physics.slopes_with(slopes), WAIT) if physics else (slopes, 0.0)
        known = maps.learned_change(self._linear, self._learned, slopes)
        return teaching.new_teacher(self._layout, known, self.joint, self._lead, wait)

    def teaching(self, course: Any) -> Frame:
        """The state of `teaching.learn`."""
        outputs = len(self._layout.measured)
        scratch = np.zeros(outputs), np.zeros((1, outputs))
        economize = self._learner.economize or absent(), bool(self._learner.economize)
        pipeline: Any = self._learner.learn_rows.frames[0]
        return Frame(teaching.Teaching(course, self._teacher, pipeline, *economize, *scratch))

    def dated(self, onsets: list[int]) -> list[int]:
        """The rows of those of the learner's changes that the filter's errors bear out."""
        return borne_out(self._teacher.upsets, onsets)

    @property
    def joint_answers(self) -> bool:
        return bool(self._lead.joint_answers)

    @property
    def sensor_noise(self) -> Floats:
        """The standard deviations, in the outputs' units."""
        leader = self.joint if self._lead.joint_leads else self._teacher.dual
        return np.asarray(np.sqrt(leader.noise.R) * column(self._layout.measured, "half_range"))

    def arrays(self) -> dict[str, Array]:
        """A writable view of all that they have learned."""
        own = leaves(self._teacher, "filter.")
        return {name: array for name, array in own if "scratch" not in name.split(".")}
