"""Spells of unusual errors, by which the learner's own reports of a change are checked and dated.

A quick learner can mend a change before the monitor is sure of it, so its word must count too. But it
can also take the filter's improving targets for a change, and it counts only rows that it is taught.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from simid.compiled import kernel
from simid.core.arrays import Integers
from simid.models.changes import LARGEST, Monitor

KEPT = 1024
NEAR = 16  # samples


@dataclass
class Upsets:
    rows: Integers  # a ring of those at which the spells began
    samples: Integers  # how many the learner had when each was noticed
    count: int = 0


def new_upsets() -> Upsets:
    return Upsets(np.full(KEPT, -1), np.full(KEPT, -2 * NEAR))


@kernel(inline=True)
def note_upset(upsets: Upsets, monitor: Monitor, samples: int) -> None:
    """A spell is more than any one row can add to the monitor's sum."""
    if monitor.total > LARGEST and monitor.rose != upsets.rows[(upsets.count - 1) % KEPT]:
        upsets.rows[upsets.count % KEPT], upsets.samples[upsets.count % KEPT] = (
            monitor.rose,
            samples,
        )
        upsets.count += 1


def borne_out(upsets: Upsets, onsets: Iterable[int]) -> list[int]:
    """The rows of the spells that began at these counts of the learner's samples."""
    gaps = (np.abs(upsets.samples - onset) for onset in onsets)
    return [int(upsets.rows[gap.argmin()]) for gap in gaps if gap.min() <= NEAR]
