"""The memory: a fixed number of cells, spread evenly over the inputs that have been seen.

A sample near a cell is averaged into it, so a million idle samples fill about one cell. Any other
sample takes a free cell or, once there is none, one of the two cells that lie closest together.
Nothing is discarded for its age.

The memory also dates the plant's latest change. A cell recorded at time t holds
f_old(x) + s(t) c(x), where c is the change and s, its `progress`, is a step or a ramp.
"""

from dataclasses import dataclass

import numpy as np

from simid.compiled import kernel
from simid.compiled.lanes import (
    WIDE,
    load_wide,
    multiply_add,
    smallest,
    splat_wide,
    store,
    where_less,
)
from simid.core.arrays import Floats
from simid.kernels import nearest, zeros
from simid_learners.cell_rbf.algebra import round_up, row_length

CELLS_PER_UNIT = 8
LEAST_RADIUS = 0.02  # of a cell. Distances are in half ranges of the data
PARKED_RADIUS = 0.3  # a plant that stays this close to one place is idling
RAMP_REACH = 1.1  # a ramp runs on to this many times its age at the last move,
RAMP_LAPSE = 4.0  # and is not taken up again once it is this many times older than that
FAMILIAR = 4.0  # a place is familiar within this many times the cells' squared spacing
FAR_OUT = 5.0  # half widths of the bounds: a sample further out pulls no harder on the slopes
TRUSTED = 0.5  # a cell or a sample with less trust is a suspected outlier
DRIFTING_COUNT = 32.0  # under drift a cell averages about this many samples, and so stays recent

# The rows of `Memory.cells`. The position follows, a row for each input.
TARGET = 0
COUNT = 1  # samples averaged
TRUST = 2  # in (0, 1]
TIME = 3  # the mean of the samples' numbers
RESIDUAL = 4  # the target, less what the last refit expects of it
SHIFT = 5  # c(x)
GAP = 6  # at most the squared distance to any cell that is older
FITTED = 7  # 1 once a refit has taken the cell in
REMOTENESS = 8  # see `remoteness`
POSITION = 9

_INDICES = np.arange(float(WIDE))


@dataclass
class Memory:
    cells: Floats  # (POSITION + inputs, padded): a cell is a column
    capacity: int
    size: int
    radius: float  # squared; between the closest cells when last looked at
    began: float  # when the latest change began; 0 if there was none
    duration: float  # of a ramp, from then to the last refit; 0 for a step
    reach: float  # the longest that the ramp is taken to last
    anchor: Floats  # (inputs,) where the plant last moved to
    moved: float  # and when
    middle: Floats  # (inputs,) of the data, which (x - middle) gain takes to about [-1, 1]
    gain: Floats  # (inputs,)
    least_radius: float = LEAST_RADIUS**2  # squared


@dataclass
class Place:
    """Where a sample falls among the cells."""

    cell: int  # the nearest
    gap: float  # the squared distance to it
    is_new: int  # whether that is far enough for a cell of its own
    first: int  # if so, and the memory is full, the two closest cells
    second: int
    distances: Floats  # spare, for each cell
    point: Floats  # spare, for each input


def new_memory(inputs: int, units: int) -> Memory:
    # However few the units, there must be cells enough to fit the affine part.
    capacity = CELLS_PER_UNIT * max(units, inputs + 2)
    cells = zeros(POSITION + inputs, row_length(capacity))
    anchor, middle, gain = zeros(inputs), zeros(inputs), np.ones(inputs)
    return Memory(cells, capacity, 0, 0.0, 0.0, 0.0, 0.0, anchor, 0.0, middle, gain)


def new_place(memory: Memory) -> Place:
    rows, length = memory.cells.shape
    return Place(0, 0.0, 0, 0, 0, zeros(length), zeros(rows - POSITION))


@kernel(inline=True)
def quorum(memory: Memory) -> int:
    """With no more cells than this, nothing can be called an outlier or a change."""
    return 2 * len(memory.gain) + 8


@kernel(inline=True)
def is_ready(memory: Memory) -> bool:
    return memory.size > quorum(memory)


@kernel(allocates=False)
def remoteness(x: Floats) -> float:
    """At least 1. A sample's weight is divided by it."""
    furthest = FAR_OUT
    for j in range(len(x)):
        furthest = max(furthest, abs(x[j]))
    return furthest * furthest / (FAR_OUT * FAR_OUT)


@kernel(inline=True)
def progress(memory: Memory, time: float) -> float:
    if time < memory.began:
        return 0.0
    return min(time - memory.began, memory.reach) / memory.duration if memory.duration else 1.0


@kernel(inline=True)
def date_change(memory: Memory, began: float, is_ramp: bool, now: float) -> None:
    memory.began, memory.reach = began, 1.0 + RAMP_REACH * max(memory.moved - began, 0.0)
    memory.duration = min(1.0 + now - began, memory.reach) if is_ramp else 0.0


@kernel(inline=True)
def note_motion(memory: Memory, x: Floats, now: float) -> None:
    """A ramp goes on only while the plant keeps moving, so that idling cannot run it away."""
    distance, age = 0.0, now - memory.began
    for j in range(len(x)):
        distance += ((x[j] - memory.anchor[j]) * memory.gain[j]) ** 2
    has_ended = memory.duration > 0.0 and age > RAMP_LAPSE * memory.reach
    if distance > PARKED_RADIUS * PARKED_RADIUS and not has_ended:
        memory.moved, memory.reach = now, 1.0 + RAMP_REACH * age
        for j in range(len(x)):
            memory.anchor[j] = x[j]


@kernel(inline=True)
def is_stale(memory: Memory, cell: int) -> bool:
    """Whether the cell is from before the latest change."""
    return bool(memory.cells[TIME, cell] < memory.began)


@kernel(allocates=False)
def nearest_cell(memory: Memory, x: Floats, distances: Floats, other_than: int) -> int:
    """Fill in the squared distances from x, and return the nearest cell but for `other_than`."""
    cells, stop = memory.cells, round_up(memory.size, WIDE)
    for j in range(0, stop, WIDE):
        squares = splat_wide(0.0)
        for i in range(len(x)):
            gap = (load_wide(cells, (POSITION + i) * cells.shape[1] + j) - x[i]) * memory.gain[i]
            squares = multiply_add(gap, gap, squares)
        store(distances, j, squares)
    for j in range(memory.size, stop):
        distances[j] = np.inf
    if other_than < stop:
        distances[other_than] = np.inf
    # Finding the least first, and then its place, spares a long chain of dependent selections.
    least = splat_wide(np.inf)
    for j in range(0, stop, WIDE):
        least = where_less(load_wide(distances, j), least, load_wide(distances, j), least)
    gap, at, indices = smallest(least), splat_wide(np.inf), load_wide(_INDICES, 0) + stop
    for j in range(stop - WIDE, -1, -WIDE):
        indices = indices - WIDE
        at = where_less(gap, load_wide(distances, j), at, indices)
    return int(smallest(at)) if stop else 0


@kernel(inline=True)
def neighbor(memory: Memory, cell: int, place: Place) -> int:
    """The cell nearest to another. The squared distances are left in `place`."""
    for j in range(len(place.point)):
        place.point[j] = memory.cells[POSITION + j, cell]
    return nearest_cell(memory, place.point, place.distances, cell)


@kernel(inline=True)
def relative_gap(memory: Memory, cell: int, gap: float) -> float:
    """The squared distance of a place from its nearest cell, over the cells' own spacing there."""
    return float(gap / max(memory.cells[GAP, cell], memory.radius, memory.least_radius))


@kernel(inline=True)
def locate(memory: Memory, x: Floats, place: Place) -> None:
    """Fill in `place`. A full memory's radius is the distance between its closest cells."""
    cells, distances = memory.cells, place.distances
    place.cell = nearest_cell(memory, x, distances, memory.size)
    place.gap = distances[place.cell] if memory.size else 0.0
    # The first samples are never averaged, since nobody can tell yet which of them are outliers.
    place.is_new = place.gap > max(memory.radius, memory.least_radius) or not is_ready(memory)
    while place.is_new and memory.size == memory.capacity:
        # A gap is out of date if the neighbour has gone since. Only the smallest needs checking.
        a = place.first = nearest(cells[GAP][: memory.size])
        b = place.second = neighbor(memory, a, place)
        if distances[b] <= cells[GAP, a]:
            memory.radius, place.is_new = distances[b], place.gap > distances[b]
            return
        cells[GAP, a] = distances[b]


@kernel(allocates=False)
def average_into(memory: Memory, cell: int, residual: float, count: float, time: float) -> None:
    """Add samples from near a cell. Averaging residuals, not targets, allows for the map's slope."""
    cells = memory.cells
    if memory.duration:
        cells[COUNT, cell] = min(cells[COUNT, cell], DRIFTING_COUNT)
    cells[COUNT, cell] += count
    share, before = count / cells[COUNT, cell], progress(memory, cells[TIME, cell])
    step = share * (residual - cells[RESIDUAL, cell])
    cells[TIME, cell] += share * (time - cells[TIME, cell])
    cells[RESIDUAL, cell] += step
    cells[TARGET, cell] += (
        step + (progress(memory, cells[TIME, cell]) - before) * cells[SHIFT, cell]
    )


@kernel(inline=True)
def vacate(memory: Memory, a: int, b: int) -> int:
    """Free the less valuable of two neighbours, and keep what it knew in the other."""
    cells = memory.cells
    if is_stale(memory, a) != is_stale(memory, b):
        return a if is_stale(memory, a) else b
    if cells[COUNT, b] * cells[TRUST, b] < cells[COUNT, a] * cells[TRUST, a]:
        a, b = b, a
    if cells[TRUST, a] > TRUSTED and cells[TRUST, b] > TRUSTED:
        average_into(memory, b, cells[RESIDUAL, a], cells[COUNT, a], cells[TIME, a])
    return a


@kernel(allocates=False)
def record(
    memory: Memory, place: Place, x: Floats, y: float, trust: float, residual: float, shift: float,
    now: float,
) -> None:  # fmt: skip
    """Give a sample a cell of its own if its place is new, and otherwise the nearest one's."""
    cells, cell = memory.cells, place.cell
    if place.is_new:
        if memory.size == memory.capacity:
            cell = vacate(memory, place.first, place.second)
        else:
            cell = memory.size
            memory.size += 1
        cells[GAP, cell] = place.gap
    cells[TARGET, cell], cells[COUNT, cell], cells[TRUST, cell] = y, 1.0, trust
    cells[TIME, cell], cells[RESIDUAL, cell], cells[SHIFT, cell] = now, residual, shift
    cells[FITTED, cell], cells[REMOTENESS, cell] = 0.0, remoteness(x)
    for j in range(len(x)):
        cells[POSITION + j, cell] = x[j]


@kernel(inline=True)
def remove(memory: Memory, cell: int) -> None:
    memory.size -= 1
    memory.radius = 0.0
    for row in range(len(memory.cells)):
        memory.cells[row, cell] = memory.cells[row, memory.size]
