"""The fault monitor: it sees the plant change by the errors of a model's predictions.

Errors are smoothed over a few rows, which leaves little of the sensors' noise and all of a bias. They
are then held against their usual size at that place, so that a model which is poor or new somewhere
raises no alarm. A cumulative sum (Page's CUSUM) gathers the excess. Places are the boxes of a coarse
grid over the latest outputs and inputs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simid.compiled import kernel
from simid.core.arrays import Floats, Integers
from simid.core.signals import column
from simid.models.layout import Layout

BOXES, MOST_BINS = 256, 4
SMOOTHING = 8.0  # rows
FAMILIAR = 12.0  # rows in a box before its errors count
FAR = 0.5  # a row this many widths outside the known part of its box makes the box new again
PASSAGE = 64  # rows in one box, after which what is usual there is looked up again
BOX_MEMORY, JOURNEY_MEMORY = 256.0, 32.0  # rows, and boxes reached from afar
# The sum grows by the squared error over its usual size, up to LARGEST, less SLACK.
SLACK, LARGEST, LIMIT = 3.0, 12.0, 200.0
SUSPICIOUS = 30.0
OUTLIER = 10.0  # an error is cut off at this many times the usual one, or at first at a half-range
NEGLIGIBLE = 1e-5  # of a half-range
CHANGES_KEPT = 1024


@dataclass
class Monitor:
    axes: Integers  # the regressors that the grid spans
    lows: Floats  # (axes,)
    gains: Floats  # (axes,) bins for each unit
    bins: int
    least: Floats  # (outputs,) the squared error that is too small to matter
    extents: Floats  # (boxes, 2, axes) the lowest and highest values that each has had
    visits: Floats  # (boxes,)
    entered: Floats  # (boxes,) the row at which each last was
    levels: Floats  # (boxes, outputs) the mean square of the smoothed errors
    overall: Floats  # (outputs,) its mean over the boxes lately entered
    usual: Floats  # (outputs,) the larger of the two, when the present passage began
    smoothed: Floats  # (outputs,)
    onsets: Integers  # a ring of the rows at which changes began
    count: int = 0  # of all changes
    rows: int = 0
    journeys: int = 0
    box: int = -1
    is_familiar: bool = False
    total: float = 0.0  # the cumulative sum
    rose: int = 0  # the row at which it last left zero


def new_monitor(layout: Layout) -> Monitor:
    outputs, first = len(layout.measured), layout.first_input
    latest = [*range(min(outputs, first)), *range(first, first + len(layout.delays))]
    axes = np.array(latest[: int(math.log2(BOXES))])
    bins = min(MOST_BINS, int(BOXES ** (1 / len(axes)) + 1e-9))
    (low, high), boxes = layout.bounds[axes].T, bins ** len(axes)
    least = (NEGLIGIBLE * column(layout.measured, "half_range")) ** 2
    return Monitor(
        axes, low, bins / (high - low), bins, least,
        extents=np.full((boxes, 2, len(axes)), [[np.inf], [-np.inf]]),
        visits=np.zeros(boxes), entered=np.zeros(boxes), levels=np.zeros((boxes, outputs)),
        overall=np.zeros(outputs), usual=np.zeros(outputs), smoothed=np.zeros(outputs),
        onsets=np.zeros(CHANGES_KEPT, np.int64),
    )  # fmt: skip


def onsets(monitor: Monitor, others: Sequence[int]) -> list[int]:
    """The monitor's latest, and any others that are not the same change, in order."""
    found: list[int] = monitor.onsets[: monitor.count].tolist()
    for other in others:
        if other >= 0 and all(abs(other - onset) > PASSAGE for onset in found):
            found.append(other)
    return sorted(found)


@kernel(inline=True)
def _box_of(m: Monitor, x: Floats) -> int:
    box = 0
    for j in range(len(m.axes)):
        place = (x[m.axes[j]] - m.lows[j]) * m.gains[j]
        box = box * m.bins + (int(min(place, m.bins - 1.0)) if place > 0.0 else 0)
    return box


@kernel(inline=True)
def _is_far_outside(m: Monitor, x: Floats, box: int) -> bool:
    """Of the part of the box that rows have fallen in, which then grows to take in x."""
    is_far, extent = False, m.extents[box]
    for j in range(len(m.axes)):
        value, low, high = x[m.axes[j]], extent[0, j], extent[1, j]
        if value < low or value > high:
            is_far |= max(low - value, value - high) > FAR * (high - low)
            extent[0, j], extent[1, j] = min(low, value), max(high, value)
    return is_far


@kernel(allocates=False)
def _begin_passage(m: Monitor, box: int) -> None:
    """Fix what is usual for the next rows, so that a change is not held against itself."""
    if m.total > SUSPICIOUS and m.visits[box] < FAMILIAR:
        return  # A fault may well drive the plant to a new place, so its errors go on counting.
    if not m.is_familiar and box != m.box:
        m.smoothed[:] = 0.0  # The errors at a new place say nothing about the next one.
    is_journey, m.is_familiar = m.rows - m.entered[box] > PASSAGE, m.visits[box] >= FAMILIAR
    is_journey &= m.is_familiar and box != m.box
    m.journeys += is_journey
    for i in range(len(m.usual)):
        if is_journey:
            m.overall[i] += (m.levels[box, i] - m.overall[i]) / min(m.journeys, JOURNEY_MEMORY)
        m.usual[i] = max(m.levels[box, i], m.overall[i], m.least[i])
    m.box, m.entered[box] = box, m.rows


@kernel(inline=True)
def watch(m: Monitor, x: Floats, errors: Floats) -> bool:
    """Take in one row's errors, of which any may be NaN. Return True if they complete an alarm."""
    m.rows += 1
    box, worst = _box_of(m, x), -1.0
    is_new = _is_far_outside(m, x, box)
    if is_new:
        m.visits[box] = 0.0
    if is_new or box != m.box or m.rows - m.entered[box] >= PASSAGE:
        _begin_passage(m, box)
    # A box's first errors are soon forgotten, since they are those of a model that was new there.
    rate = 1.0 / min(1.0 + m.visits[box] / 3, BOX_MEMORY)
    for i in range(len(errors)):
        error, usual = errors[i], m.usual[i]
        if math.isnan(error):
            continue
        most = OUTLIER**2 * (usual if m.is_familiar else max(usual, m.levels[box, i]))
        if not (m.journeys or m.visits[box]):
            most = m.least[i] / NEGLIGIBLE**2
        if error * error > most:
            error = math.copysign(math.sqrt(most), error)
        m.smoothed[i] += (error - m.smoothed[i]) / SMOOTHING
        square = m.smoothed[i] * m.smoothed[i]
        worst = max(worst, square / usual)
        # No bias is taken as smaller than what white noise of this size leaves after smoothing.
        square += error * error / (2 * SMOOTHING - 1)
        m.levels[box, i] += rate * (square - m.levels[box, i])
    if worst < 0.0:
        return False
    if box == m.box:  # Otherwise the errors are under suspicion, and cannot show what is usual.
        m.visits[box] += 1.0
    if not m.is_familiar:
        return False
    m.rose = m.rose if m.total else m.rows - 1
    m.total = max(m.total + min(worst, LARGEST) - SLACK, 0.0)
    if m.total <= LIMIT:
        return False
    m.onsets[m.count % len(m.onsets)] = m.rose
    m.count, m.total, m.visits[:], m.is_familiar = m.count + 1, 0.0, 0.0, False
    return True
