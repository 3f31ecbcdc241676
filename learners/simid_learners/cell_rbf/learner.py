"""The learner's settings and state, and the steps that it takes for each sample."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from simid import Problem
from simid.compiled import NUMBER, VECTOR, Closure, Frame, bind, call, kernel
from simid.core.arrays import Floats
from simid.kernels.cusum import Cusum, is_calm, new_cusum, note_error, reset, watch
from simid.settings import Searched, Settings, Units
from simid_learners.cell_rbf.change import begin_change
from simid_learners.cell_rbf.job import Job, begin_job, enqueue, new_job, new_worker
from simid_learners.cell_rbf.learned import (
    Learned,
    absorb,
    appraise,
    copy_learned,
    new_learned,
)
from simid_learners.cell_rbf.memory import (
    FAMILIAR,
    TRUSTED,
    is_ready,
    is_stale,
    nearest_cell,
    relative_gap,
    remoteness,
)
from simid_learners.cell_rbf.model import evaluate
from simid_learners.cell_rbf.probation import (
    PROBATION,
    Probation,
    new_probation,
    put_on_probation,
    retract,
    take_copy,
    was_false,
)
from simid_learners.cell_rbf.schedule import is_due

NEGLIGIBLE = 1e-4  # an error within this share of the targets' variance is no sign of change
SUSPICIOUS = 7.0  # a z² above this has the learner copied, if the change test was calm
COPY_LIFE = 100.0  # samples before an onset, beyond which a copy is too old to go back to
WILD = 3.0  # an error of this many times the targets' spread may be a bad reading anywhere
FIRST_SAMPLES = 3.0  # up to this many, that spread is not known at all
LARGEST = 1e100  # a target or a squared input beyond this could overflow, and is not learned


class CellRbfSettings(Settings):
    units: Units = 64  # the budget; the memory holds 8 cells for each
    detect_changes: Annotated[bool, Searched((True, False))] = True  # false: it never changes


class Subroutines(NamedTuple):
    appraise: Closure  # of `live`
    absorb: Closure
    work: Closure  # does a slice of the job


@dataclass
class State:
    live: Learned  # what answers
    job: Job
    watch: Cusum
    probation: Probation
    scratch: Subroutines
    units: int
    detect_changes: int
    now: float = 0.0  # the number of samples seen
    last_target: float = 0.0
    last_error: float = 0.0
    still: int = 0  # for how many samples the target has not moved
    outliers: int = 0  # how many samples in a row were suspect
    doubted: int = 0  # whether the last target looked like a bad reading
    recovering: int = 0  # whether the job that follows an alarm is still running


def init(settings: CellRbfSettings, problem: Problem) -> State:
    units, detects = settings.units, settings.detect_changes
    live, snapshot, draft, fallback = (new_learned(problem.inputs, units) for _ in range(4))
    job: Any = Frame(new_job(snapshot))
    scratch = Subroutines(
        bind(appraise, live, VECTOR, NUMBER),
        bind(absorb, live, VECTOR, NUMBER, NUMBER),
        new_worker(job, live, draft, units),
    )
    return State(live, job, new_cusum(), new_probation(fallback), scratch, units, int(detects))


@kernel(allocates=False)
def doubts(state: State) -> float:
    return float(state.doubted)


@kernel(inline=True)
def _note_bad_readings(state: State, y: float, now: float) -> None:
    """Keep count of outliers, and of a target that stands still, as a stuck sensor's does."""
    sample = state.live.scratch.sample
    state.outliers = state.outliers + 1 if sample.trust < TRUSTED else 0
    is_wild = now > FIRST_SAMPLES and sample.error**2 > WILD**2 * state.live.model.spread
    state.doubted = state.outliers == 1 or is_wild
    state.still = state.still + 1 if y == state.last_target else 0


@kernel(inline=True)
def _can_tell_of_change(state: State) -> bool:
    """An error tells of a change only where the map was known, or if outliers persist in a cell."""
    memory, sample = state.live.memory, state.live.scratch.sample
    if not state.detect_changes or state.recovering:
        return False
    if state.outliers > 1 and not sample.place.is_new:
        return True
    is_current = is_ready(memory) and not is_stale(memory, sample.place.cell)
    # A model that is too small, whose errors come in bursts, is known only close to its cells.
    return is_current and sample.gap <= max(FAMILIAR / state.watch.tolerance, 1.0)


@kernel(inline=True)
def _copy_if_suspicious(state: State, now: float) -> None:
    """Keep a way back, before the first of the errors that may lead to an alarm is learned."""
    sample, calm = state.live.scratch.sample, is_calm(state.watch)
    is_large = sample.error**2 > SUSPICIOUS * (sample.noise + sample.doubt)
    if is_large and calm and not state.probation.alarmed:
        take_copy(state.probation, state.live, now)


@kernel(inline=True)
def _alarm_was_false(state: State, x: Floats, y: float) -> bool:
    """Try the alarm that is on probation, if any, on one sample."""
    probation, live, old = state.probation, state.live, state.probation.fallback
    if state.now > probation.alarmed + PROBATION:
        probation.alarmed = 0.0
    if probation.alarmed and not live.memory.began:
        retract(probation)  # a refit found no change in the cells
    if not probation.alarmed:
        return False
    sample, spare = live.scratch.sample, old.scratch.sample
    cell = nearest_cell(old.memory, x, spare.place.distances, old.memory.size)
    if relative_gap(old.memory, cell, spare.place.distances[cell]) > FAMILIAR:
        return False
    usual = max(old.model.noise, live.model.repeat_noise) + NEGLIGIBLE * live.model.spread
    miss = y - evaluate(old.model.map, x, spare.u, spare.k)
    before, after = miss**2 / usual, sample.error**2 / (usual + sample.doubt)
    return was_false(probation, state.watch, before, after, state.still > 0, state.now)


@kernel(inline=True)
def _raise_alarm(state: State, x: Floats, onset: float) -> None:
    probation, live = state.probation, state.live
    if probation.confirmed or not probation.alarmed:
        if probation.alarmed or probation.copied < onset - COPY_LIFE:
            take_copy(probation, live, state.now)
        put_on_probation(probation, onset, state.still > 1, state.now)
    square = min(live.scratch.sample.error**2, state.last_error**2)
    begin_change(live.memory, live.prior, live.model, x, onset, square)
    live.schedule.turns.timings = 0


@kernel(inline=True)
def _follow_changes(state: State, x: Floats, y: float, telling: bool, now: float) -> bool:
    """Undo a false alarm, or raise a new one. Returns whether either happened."""
    live, sample, loss = state.live, state.live.scratch.sample, state.probation.loss
    if _alarm_was_false(state, x, y):
        copy_learned(state.probation.fallback, live)
        return True
    usual = sample.noise + NEGLIGIBLE * live.model.spread
    if is_ready(live.memory) and not state.recovering:
        note_error(state.watch, sample.error / math.sqrt(usual + sample.doubt))
    # While the old map is gaining on the corrected one, an error is no sign of a further change.
    if not telling or state.probation.loss > loss:
        return False
    # A model that is too small also overrates what it knows between the cells.
    doubt = sample.doubt * (1.0 if sample.is_repeat else state.watch.tolerance**2)
    onset = watch(state.watch, sample.error / math.sqrt(usual + doubt), now)
    if onset:
        _raise_alarm(state, x, onset)
    return onset > 0.0


@kernel(inline=True)
def _keep_refitting(state: State, x: Floats, y: float, upset: bool, now: float) -> None:
    """After an upset a running job is out of date, and the change test waits for a new one."""
    job, live = state.job, state.live
    if upset:
        reset(state.watch)
        live.schedule.patience, state.recovering = 1.0, 1
    if job.running and not upset:
        enqueue(job, x, y, now)
    elif upset or not live.model.size or is_due(live.schedule, live.memory, live.model, live.prior):
        begin_job(job, live, now)
    if job.running:
        call(state.scratch.work)
        state.recovering &= job.running


@kernel(allocates=False)
def update(state: State, x: Floats, y: float) -> float:
    """Overwrites everything in the state."""
    sample, now = state.live.scratch.sample, state.now
    state.now += 1.0
    if not (abs(y) < LARGEST and remoteness(x) < LARGEST):
        return evaluate(state.live.model.map, x, sample.u, sample.k)
    call(state.scratch.appraise, x, y)
    _note_bad_readings(state, y, now)
    telling = _can_tell_of_change(state)
    if telling:
        _copy_if_suspicious(state, now)
    call(state.scratch.absorb, x, y, now)
    upset = _follow_changes(state, x, y, telling, now)
    state.last_target, state.last_error = y, sample.error
    _keep_refitting(state, x, y, upset, now)
    return sample.prediction
