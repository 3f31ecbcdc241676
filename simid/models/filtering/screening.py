"""Which readings the filter may use.

A reading that surprises the filter is either an outlier, or a move of the plant that the map did not
expect. It is held back for one row, and the next readings show which it was.

Even a surprise that they bear out is not always for the learner. From a noisy sensor it may be a run of
outliers, or the start of a change that the learner would hide from the monitor. But surprises that keep
coming back, with calm between them, are a feature of the plant such as a contact, and must be learned.

A sensor whose noise is well above its resolution never gives one value twice running, unless it is
stuck.
"""

import math
from dataclasses import dataclass

import numpy as np

from simid.compiled import kernel
from simid.core.arrays import Floats
from simid.kernels.angles import wrapped
from simid.models.filtering.kalman import GATE
from simid.models.filtering.noise import is_clean
from simid.models.filtering.state import Filter, expected_square, innovation

NOISY = 2.0  # a repeat means "stuck" if the noise is this many steps, and R is above Q
LATELY = 4.0  # the usual squared innovation is at most this many times the mean of the recent ones,
LEAST_SQUARE = 1e-3  # plus this, which is all there is to go by at the start
CALM = 24  # rows without a true surprise, after which the next begins a new spell
SPELL_MEMORY = 2000.0  # rows
RECURRING = 2.0  # spells
LONGEST_STUCK = 1000  # rows, after which the value is believed


@dataclass
class Screen:
    last: Floats  # (outputs,) the readings
    resolution: Floats  # (outputs,) their smallest step, scaled
    suspects: Floats  # (outputs,) the readings held back, and otherwise NaN
    jumps: Floats  # (outputs,) their innovations, and otherwise 0
    bridges: Floats  # (outputs,) the estimates that were made without them
    holding: bool = False
    expects_jumps: bool = False  # whether the last clear verdict was that a suspect was right
    calm: int = 0  # rows since such a verdict
    spells: float = 0.0  # how many there have lately been
    stuck: int = 0  # for how many rows


def new_screen(outputs: int) -> Screen:
    last, suspects = np.full(outputs, np.nan), np.full(outputs, np.nan)
    return Screen(last, np.ones(outputs), suspects, np.zeros(outputs), np.zeros(outputs))


@kernel(inline=True)
def _usual_square(f: Filter, i: int) -> float:
    """Of an innovation. A young filter expects large ones, and would let outliers in by those."""
    return min(expected_square(f, i), float(LATELY * f.misses[i] + LEAST_SQUARE))


@kernel(allocates=False)
def drop_stuck(screen: Screen, f: Filter, y: Floats, usable: Floats) -> None:
    """Copy the readings. If any sensor is stuck, all that repeat themselves become NaN."""
    is_stuck = False
    for i in range(len(y)):
        step = abs(y[i] - screen.last[i]) / f.scratch.half_range[i]
        if 0.0 < step < screen.resolution[i]:
            screen.resolution[i] = step
        is_noisy = f.noise.R[i] > max(f.noise.Q[i], (NOISY * screen.resolution[i]) ** 2)
        is_stuck |= step == 0.0 and is_noisy
    screen.stuck = screen.stuck + 1 if is_stuck else 0
    for i in range(len(y)):
        is_dropped = 0 < screen.stuck <= LONGEST_STUCK and y[i] == screen.last[i]
        usable[i] = np.nan if is_dropped or not math.isfinite(y[i]) else y[i]
        screen.last[i] = y[i]


@kernel(allocates=False)
def were_right(screen: Screen, f: Filter, y: Floats) -> bool:
    """Whether the suspects explain the next readings y better than the filter's prediction does."""
    lead = 0.0
    for i in range(len(y)):
        if not math.isnan(y[i]):
            e, shift = innovation(f, i, y[i]), 0.0
            for j in range(len(y)):
                shift += f.scratch.G[i, j] * screen.jumps[j]
            # Student's likelihood, since this reading may be an outlier too, which neither explains.
            wide, rest = GATE * _usual_square(f, i), wrapped(e - shift, f.scratch.period[i])
            lead += GATE * math.log((wide + e * e) / (wide + rest * rest))
    if abs(lead) > GATE / 4:
        screen.expects_jumps = lead > 0.0
        if screen.expects_jumps:
            screen.spells, screen.calm = screen.spells + (screen.calm > CALM), 0
    return screen.expects_jumps > 0


@kernel(inline=True)
def surprises_recur(screen: Screen) -> bool:
    return screen.spells > RECURRING


@kernel(inline=True)
def is_lesson(screen: Screen, f: Filter, i: int) -> bool:
    """Whether a surprise in output i that proves true is to be learned."""
    return is_clean(f.noise, i) or surprises_recur(screen)


@kernel(allocates=False)
def hold_surprises(screen: Screen, f: Filter, usable: Floats, follows: bool) -> bool:
    """Make new suspects NaN, and return whether a surprise that is no lesson was let through.

    That happens to a sensor's second in a row, and to all of them if the filter `follows` a jump.
    """
    is_surprised = screen.holding = False
    screen.spells, screen.calm = screen.spells * (1.0 - 1.0 / SPELL_MEMORY), screen.calm + 1
    for i in range(len(usable)):
        e, was_suspect = innovation(f, i, usable[i]), screen.jumps[i] != 0.0
        screen.suspects[i], screen.jumps[i] = np.nan, 0.0
        if e * e > GATE * _usual_square(f, i):
            if follows or was_suspect:
                is_surprised |= not is_lesson(screen, f, i)
            else:
                screen.suspects[i], screen.jumps[i], usable[i] = usable[i], e, np.nan
                screen.holding = True
    return is_surprised
