"""Whether the plant has come to rest.

It has settled when its outputs move far less than they once did. Any map soon fits that one place, so
such rows cannot say which map is better. It rests when, besides, little but noise moves it. A long rest
teaches no map, since it would outweigh all that was learned before.
"""

from dataclasses import dataclass

import numpy as np

from simid.compiled import kernel
from simid.core.arrays import Floats
from simid.kernels.angles import wrapped
from simid.models.filtering.state import Filter

MOVING, SETTLED, RESTING = range(3)

MEMORY = 32.0  # rows
SMALL = 0.02  # of an output's largest variance so far
QUIET = 25.0  # times the variance of the noisiest sensor
HYSTERESIS = 4.0  # both limits are this much higher on the way out
PATIENCE = 1000  # rows after a change that are learned at any rate


@dataclass
class Motion:
    means: Floats  # (outputs,) running, of the scaled estimates
    variances: Floats
    largest: Floats
    stirred: int = 0  # rows until the plant may count as resting again
    state: int = MOVING


def new_motion(outputs: int) -> Motion:
    return Motion(np.full(outputs, np.nan), np.zeros(outputs), np.zeros(outputs))


@kernel(inline=True)
def stir(m: Motion) -> None:
    m.stirred = PATIENCE


@kernel(allocates=False)
def follow(m: Motion, f: Filter) -> None:
    m.stirred = max(m.stirred - 1, 0)
    is_settled, is_quiet = True, not m.stirred
    small = SMALL * (1.0 if m.state == MOVING else HYSTERESIS)
    quiet = QUIET * (HYSTERESIS if m.state == RESTING else 1.0)
    noisiest = 0.0  # Feedback spreads one sensor's noise to all outputs.
    for i in range(len(m.means)):
        noisiest = max(noisiest, f.noise.R[i])
    for i in range(len(m.means)):
        m.means[i] = f.mean[i] if np.isnan(m.means[i]) else m.means[i]
        # Cut off at the signal's range, a wild reading cannot make all later moves look small.
        gap = min(max(wrapped(f.mean[i] - m.means[i], f.scratch.period[i]), -2.0), 2.0)
        m.means[i] += gap / MEMORY
        m.variances[i] += (gap * gap - m.variances[i]) / MEMORY
        m.largest[i] = max(m.largest[i], m.variances[i])
        is_settled &= m.variances[i] <= small * m.largest[i]
        is_quiet &= m.variances[i] <= quiet * noisiest
    m.state = (RESTING if is_quiet else SETTLED) if is_settled else MOVING
