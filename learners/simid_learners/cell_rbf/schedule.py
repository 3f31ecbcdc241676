"""When a refit is due: often while samples bring news, and rarely once the model has settled."""

from dataclasses import dataclass

from simid.compiled import kernel
from simid_learners.cell_rbf.challenge import Rotation
from simid_learners.cell_rbf.memory import Memory
from simid_learners.cell_rbf.model import Estimate
from simid_learners.cell_rbf.prior import Prior, crowding
from simid_learners.cell_rbf.tuning import is_unsettled

CELLS_PER_PAUSE = 8  # refits begin at least one sample apart for this many cells
NEWS_PER_FEATURE = 0.2  # this much news makes a refit due at the end of the pause
PATIENCE_GROWTH = 1.3
UNSETTLED = 4.0  # patience grows this many times more slowly while the units' shape is on the move
MOST_PATIENCE = 256.0


@dataclass
class Timetable:
    waited: int  # samples since the last refit began
    news: float  # how much they taught, in weights determined
    patience: float  # without news, the next refit comes after this many pauses
    turns: Rotation


def new_timetable() -> Timetable:
    return Timetable(0, 0.0, 1.0, Rotation(0, 0, 0, 0))


@kernel(inline=True)
def is_due(schedule: Timetable, memory: Memory, model: Estimate, prior: Prior) -> bool:
    pause = max(2, memory.size // CELLS_PER_PAUSE)
    if schedule.waited < pause:
        return False
    if schedule.news >= NEWS_PER_FEATURE * model.size * memory.size / memory.capacity:
        schedule.patience = max(schedule.patience / PATIENCE_GROWTH, 1.0)
    elif schedule.waited >= pause * schedule.patience:
        # Widths are tried one input at a time, so more inputs need more refits.
        slowness = crowding(len(memory.gain)) * (UNSETTLED if is_unsettled(prior) else 1.0)
        growth = PATIENCE_GROWTH ** (1.0 / slowness)
        schedule.patience = min(schedule.patience * growth, MOST_PATIENCE)
    else:
        return False
    return True
