"""Everything that has been learned, and what one sample does to it.

The learner has four of these: the one that answers, the snapshot that a refit starts from, the one
that the refit works on, and a copy to go back to after a false alarm.
"""

import math
from dataclasses import dataclass
from typing import Any

from simid.compiled import Frame, kernel
from simid.core.arrays import Floats
from simid.kernels import add_scaled, zeros
from simid.kernels.copying import Spans, copy_spans, spans_of
from simid.kernels.cusum import LARGEST_ERROR
from simid_learners.cell_rbf.algebra import clip, inner
from simid_learners.cell_rbf.memory import (
    COUNT,
    FAMILIAR,
    FITTED,
    RESIDUAL,
    TRUST,
    TRUSTED,
    Memory,
    Place,
    average_into,
    is_ready,
    is_stale,
    locate,
    new_memory,
    new_place,
    note_motion,
    record,
    relative_gap,
    remoteness,
)
from simid_learners.cell_rbf.model import Estimate, correct, evaluate, leverage, new_model
from simid_learners.cell_rbf.prior import Prior, new_prior
from simid_learners.cell_rbf.schedule import Timetable, new_timetable
from simid_learners.cell_rbf.trust import excess, trust_at

NOISE_MEMORY = 2048.0  # repeated samples
ERROR_MEMORY = 500.0  # samples
LONGEST_TAIL = 5.0  # deviations, at which an error is clipped in the record of errors
IDLE_COUNT = 8.0  # beyond this many samples in a cell, each further one counts for less there


@dataclass
class Sample:
    """What `appraise` finds out about a sample."""

    place: Place
    u: Floats  # A x
    k: Floats
    phi: Floats
    prediction: float = 0.0
    residual: float = 0.0  # the target, less what the last refit expects of it
    is_repeat: int = 0  # whether it falls in a cell that is trusted and up to date
    gap: float = 0.0  # see `relative_gap`; infinite if no refit has taken the nearest cell in
    error: float = 0.0  # against its cell if it is a repeat, and otherwise against the prediction
    h: float = 0.0  # φᵀ P φ, or 0 for a repeat
    noise: float = 0.0  # the usual variance of an error
    doubt: float = 0.0  # what the uncertainty of its cell, or of the map, adds to that
    trust: float = 0.0


@dataclass
class Aside:
    sample: Sample
    spans: Spans


@dataclass
class Learned:
    memory: Memory
    prior: Prior
    model: Estimate
    schedule: Timetable
    scratch: Aside


def new_learned(inputs: int, units: int) -> Any:
    memory, model = new_memory(inputs, units), new_model(inputs, units)
    length = len(model.fitted)
    sample = Sample(new_place(memory), zeros(inputs), zeros(length), zeros(length))
    prior, schedule = new_prior(inputs, units), new_timetable()
    parts: list[Any] = [Frame(part) for part in (memory, prior, model, schedule)]
    return Frame(Learned(*parts, scratch=Aside(sample, spans_of(*parts))))  # type: ignore[misc]


@kernel(inline=True)
def copy_learned(source: Learned, target: Learned) -> None:
    copy_spans(source.scratch.spans, target.scratch.spans)


@kernel(allocates=False)
def appraise(known: Learned, x: Floats, y: float) -> None:
    """Fill in `scratch.sample`. `absorb` must follow, to complete the Kalman step."""
    memory, model, sample = known.memory, known.model, known.scratch.sample
    sample.prediction = evaluate(model.map, x, sample.u, sample.k)
    sample.residual = y - inner(model.fitted, sample.k, len(sample.k))
    locate(memory, x, sample.place)
    cells, place, cell = memory.cells, sample.place, sample.place.cell
    sample.gap = relative_gap(memory, cell, place.gap) if cells[FITTED, cell] else math.inf
    sample.is_repeat = not (place.is_new or is_stale(memory, cell) or cells[TRUST, cell] < TRUSTED)
    sample.noise = max(model.noise, model.repeat_noise)
    if sample.is_repeat:
        sample.h, sample.error = 0.0, sample.residual - cells[RESIDUAL, cell]
        sample.doubt = sample.noise / cells[COUNT, cell]
    else:
        sample.h, sample.error = leverage(model, sample.k, sample.phi), y - sample.prediction
        sample.doubt = model.noise * sample.h
    surplus = excess(sample.error, sample.noise + sample.doubt, model.spread)
    sample.trust = trust_at(surplus) if is_ready(memory) else 1.0


@kernel(inline=True)
def _absorb_repeat(known: Learned, now: float) -> None:
    """Average the sample into its cell, and into the estimate of the noise."""
    model, sample, cell = known.model, known.scratch.sample, known.scratch.sample.place.cell
    deviation = math.sqrt(sample.noise + sample.doubt)
    z = clip(sample.error / deviation, -LARGEST_ERROR, LARGEST_ERROR)
    residual = known.memory.cells[RESIDUAL, cell] + z * deviation
    average_into(known.memory, cell, residual, sample.trust, now)
    if sample.gap <= FAMILIAR:
        model.repeats = min(model.repeats + 1.0, NOISE_MEMORY)
        # The first repeats also hold the errors in a young map's slopes, so later ones count for more.
        share = 2.0 / (model.repeats + 1.0)
        model.repeat_noise += share * (z * z * sample.noise - model.repeat_noise)


@kernel(inline=True)
def _absorb_news(known: Learned, x: Floats, y: float, now: float) -> None:
    """Correct the weights by a Kalman step, and give the sample a cell."""
    memory, model, sample = known.memory, known.model, known.scratch.sample
    place, h, trust = sample.place, sample.h, sample.trust
    correct(model, sample.error, h + remoteness(x) / trust, sample.phi)
    known.schedule.news += max(h / (1.0 + h), 1.0 - trust)
    if place.is_new or trust > TRUSTED or memory.cells[TRUST, place.cell] < TRUSTED:
        shift = inner(model.shift, sample.k, len(sample.k))
        record(memory, place, x, y, trust, sample.residual, shift, now)


@kernel(inline=True)
def _record_error(known: Learned, y: float) -> None:
    """Keep two means of the errors of prediction, whose ratio shows how heavy their tail is."""
    model, sample = known.model, known.scratch.sample
    if sample.trust < TRUSTED or not is_ready(known.memory):
        return
    if is_stale(known.memory, sample.place.cell):  # The error is the change's, and will not last.
        return
    count = known.memory.cells[COUNT, sample.place.cell] if sample.is_repeat else 1.0
    share = min(IDLE_COUNT / count, 1.0) / ERROR_MEMORY
    size = min(abs(y - sample.prediction), LONGEST_TAIL * math.sqrt(sample.noise))
    size /= math.sqrt(model.noise)
    model.squares += share * (size * size - model.squares)
    model.sizes += share * (size - model.sizes)


@kernel(allocates=False)
def absorb(known: Learned, x: Floats, y: float, now: float) -> None:
    """Learn the sample that was last appraised."""
    memory, model = known.memory, known.model
    note_motion(memory, x, now)
    _record_error(known, y)
    if known.scratch.sample.is_repeat:
        _absorb_repeat(known, now)
    else:
        _absorb_news(known, x, y, now)
    if model.drift and now < memory.began + memory.reach:
        add_scaled(model.map.weights, model.drift, model.shift)
        add_scaled(model.fitted, model.drift, model.shift)
    known.schedule.waited += 1
