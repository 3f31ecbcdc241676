"""What a filtered model does with each row: estimate the true outputs, and teach the learner those.

A sample runs from the estimate before a reading to the estimate after it. The two differ by the
filter's map plus a share of the innovation, which is uncorrelated with the first estimate. So the
learner gets what it takes for granted: exact inputs, and a target with a little independent noise.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from simid.compiled import INTEGER, VECTOR, Closure, Frame, bind, call, kernel
from simid.core.arrays import Floats
from simid.kernels.angles import wrapped
from simid.learning.pipeline import Pipeline, all_finite
from simid.models import changes
from simid.models.course import (
    LIVE,
    Course,
    baseline_at,
    complete,
    drop_glitches,
    prepare_row,
    teach,
)
from simid.models.filtering import kalman
from simid.models.filtering.kalman import LOST
from simid.models.filtering.lead import Lead, choose_leader
from simid.models.filtering.motion import RESTING, Motion, follow, new_motion, stir
from simid.models.filtering.screening import (
    Screen,
    drop_stuck,
    hold_surprises,
    is_lesson,
    new_screen,
    surprises_recur,
    were_right,
)
from simid.models.filtering.state import Filter, estimate_of, innovation, new_filter
from simid.models.filtering.upsets import Upsets, new_upsets, note_upset
from simid.models.layout import Layout
from simid.models.window import push, set_output

BELIEVED = 10.0  # a reading is used just as it is if Q is this many times R
WELL_KNOWN = 1.5  # an estimate is taught only if its variance is within this many times the usual
DOUBT_MEMORY = 128.0  # rows
# An estimate follows the filter's map, and so hides some of that map's error from the learner. Targets
# are therefore moved √(PULL Q / R) of the way to the readings, which adds noise only of the size of Q.
PULL = 2.0


@dataclass
class Teacher:
    dual: Filter
    joint: Filter
    predict: Closure  # bound to the dual filter, and to the joint one if that runs
    correct: Closure
    filters: int
    lead: Lead
    screen: Screen
    held_x: Floats  # (1, regressors) the sample whose readings are held back
    held_target: Floats  # (1, outputs)
    motion: Motion
    upsets: Upsets
    wait: float  # rows for which nothing is taught, at the start and after a change
    doubt: float = 1.0  # the window's usual variance, over that of a reading
    was_known: bool = False  # whether the estimate before this row could be taught


class Teaching(NamedTuple):
    course: Course
    teacher: Teacher
    pipeline: Pipeline  # the learner's
    economize: Closure  # likewise
    can_economize: bool
    usable: Floats  # (outputs,) scratch: the readings that passed the screen
    errors: Floats  # (1, outputs) scratch


def new_teacher(layout: Layout, learned: Closure, joint: Any, lead: Any, wait: float) -> Any:
    """`learned` is the dual filter's map. The joint filter is a `Frame`, or None."""
    dual, outputs = Frame(new_filter(layout, 0, learned)), len(layout.measured)
    filters: list[Any] = [dual, joint] if joint else [dual]
    predict = bind(kalman.predict, filters, VECTOR, INTEGER)
    correct = bind(kalman.correct, filters, VECTOR, INTEGER)
    held = np.zeros((1, len(layout.terms))), np.zeros((1, outputs))
    return Frame(
        Teacher(
            filters[0], filters[-1], predict, correct, len(filters),
            lead, new_screen(outputs), *held, new_motion(outputs), new_upsets(), wait,
        )
    )  # fmt: skip


@kernel(inline=True)
def _leader(t: Teacher) -> Filter:
    return t.joint if t.lead.joint_leads else t.dual


@kernel(inline=True)
def _predict(t: Teacher, x: Floats, afresh: int) -> None:
    for index in range(t.filters):
        call(t.predict[index], x, afresh)


@kernel(inline=True)
def _is_well_known(t: Teacher, f: Filter) -> bool:
    """Whether the window is about as certain as usual. It is not just after a start or a gap."""
    doubt = 0.0
    for a in range(f.window):
        doubt = max(doubt, f.P[a, a] / f.noise.R[a % len(f.misses)])
    t.doubt += (min(doubt, 1.0) - t.doubt) / DOUBT_MEMORY
    return doubt <= WELL_KNOWN * t.doubt


@kernel(inline=True)
def _is_believed(f: Filter, i: int, usable: Floats) -> bool:
    """The estimate would differ little, but on clean data that little would be all of the error."""
    return bool(f.noise.Q[i] > BELIEVED * f.noise.R[i]) and not math.isnan(usable[i])


@kernel(inline=True)
def _settle_suspects(s: Teaching, x: Floats) -> bool:
    """Give the verdict on the last row's suspects. If they were right, go on from them."""
    t, screen = s.teacher, s.teacher.screen
    are_right = were_right(screen, _leader(t), s.usable)
    for i in range(len(s.usable)):
        if screen.jumps[i] and not (are_right and is_lesson(screen, _leader(t), i)):
            t.held_target[0, 0] = np.nan
    teach(s.course, t.held_x, t.held_target, s.errors)
    for i in range(len(s.usable)):
        if screen.jumps[i]:
            x[i] = screen.suspects[i] if are_right else screen.bridges[i]
            set_output(s.course.window, 0, i, x[i])
    if are_right:
        _predict(t, x, 1)
    if are_right and surprises_recur(screen):
        t.doubt = 1.0  # The map is so wrong here that even raw readings will teach it.
    t.was_known = are_right and not math.isnan(t.held_target[0, 0])
    return are_right


@kernel(inline=True)
def _publish(s: Teaching, u: Floats, f: Filter) -> None:
    """Put the estimates into the window. A suspect stands in for its own if it is likely right."""
    screen, outputs = s.teacher.screen, len(s.usable)
    push(s.course.window, u, s.usable)
    for a in range(f.window):
        value = estimate_of(f, a) if f.P[a, a] < LOST else np.nan
        if a < outputs:
            screen.bridges[a] = value
        if a < outputs and screen.jumps[a] and screen.expects_jumps:
            value = screen.suspects[a]
        elif _is_believed(f, a % outputs, s.usable):
            continue
        set_output(s.course.window, a // outputs, a % outputs, value)


@kernel(inline=True)
def _correct(s: Teaching, x: Floats, f: Filter) -> None:
    """Take in the usable readings, and watch their innovations for a change of the plant."""
    t, errors = s.teacher, s.errors[0]
    for i in range(len(errors)):
        # The monitor limits an outlier by itself, and must not miss a suspect that is right.
        e = t.screen.jumps[i] or innovation(f, i, s.usable[i])
        errors[i] = e * f.scratch.half_range[i]
    for index in range(t.filters):
        call(t.correct[index], s.usable, t.motion.state)
    follow(t.motion, f)
    if changes.watch(s.course.monitor, x, errors):
        kalman.reopen(t.joint)
        kalman.reopen(t.dual)
        stir(t.motion)
    note_upset(t.upsets, s.course.monitor, s.pipeline.samples)


@kernel(inline=True)
def _teach(s: Teaching, f: Filter, is_surprised: bool) -> None:
    """A sample with a suspect is kept for the next row. One that is not to be learned gets a NaN."""
    course, t, screen, usable = s.course, s.teacher, s.teacher.screen, s.usable
    x, target, was_read = course.x[0], course.target[0], False
    baseline_at(course.linear, x, course.held)
    for i in range(len(target)):
        value = usable[i] if _is_believed(f, i, usable) else estimate_of(f, i)
        if screen.jumps[i]:
            value = screen.suspects[i]
        elif not math.isnan(usable[i]):
            pull = min(math.sqrt(PULL * f.noise.Q[i] / f.noise.R[i]), 1.0)
            if t.lead.joint_leads and f.has_known:
                pull = 0.0  # What physics leaves is so small that even that noise would bury it.
            value, was_read = value + pull * wrapped(usable[i] - value, course.ranges[2, i]), True
        target[i] = wrapped(value - course.held[i], course.ranges[2, i])
    is_known = _is_well_known(t, f) and not is_surprised
    is_due = t.motion.state != RESTING and f.noise.age >= t.wait
    if not (is_due and t.was_known and (screen.holding or (is_known and was_read))):
        target[0] = np.nan
    t.was_known = is_known
    if screen.holding:
        kalman.copy(x, t.held_x[0])
        kalman.copy(target, t.held_target[0])
        return
    if s.can_economize and t.lead.joint_answers:
        call(s.economize)
    teach(course, course.x, course.target, s.errors)


@kernel(inline=True)
def _filter_row(s: Teaching, u: Floats, out: Floats) -> None:
    course, t, screen = s.course, s.teacher, s.teacher.screen
    x, f = course.x[0], _leader(t)
    call(course.remainder, course.x, out)
    complete(course, course.held, out[0])
    _predict(t, x, course.is_fresh)
    if course.is_fresh:
        screen.jumps[:], screen.holding = 0.0, False
    follows = _settle_suspects(s, x) if screen.holding else False
    is_surprised = hold_surprises(screen, f, s.usable, follows)
    if course.is_fresh:  # Nothing has screened the first reading, so a surprise may be its fault.
        t.was_known, course.is_fresh = WELL_KNOWN * t.doubt >= 1.0 and not screen.holding, False
    _correct(s, x, f)
    _teach(s, f, is_surprised)
    if t.filters > 1:
        choose_leader(t.lead, t.joint, t.dual)
    _publish(s, u, _leader(t))


@kernel(allocates=False)
def learn(s: Teaching, U: Floats, Y: Floats, out: Floats, form: int) -> None:
    """As `course.learn`."""
    course, x = s.course, s.course.x[0]
    for row in range(len(U)):
        u, y = U[row], Y[row]
        if form == LIVE:
            drop_glitches(course, u, y)
            u, y = course.row[len(y) :], course.row[: len(y)]
        prepare_row(course, u, form, x)
        drop_stuck(s.teacher.screen, _leader(s.teacher), y, s.usable)
        if all_finite(x):
            _filter_row(s, u, out[row : row + 1])
        else:  # The learner counts the sample as skipped, and predicts NaN.
            teach(course, course.x, course.target, out[row : row + 1])
            push(course.window, u, s.usable)
            course.is_fresh, course.monitor.rows = True, course.monitor.rows + 1
