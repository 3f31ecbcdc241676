"""When the network works, and which part answers each output."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simid.compiled import kernel
from simid.core.arrays import Floats
from simid.kernels import zeros
from simid_learners.cell_net.errors import Errors, new_errors
from simid_learners.cell_net.learner import VOTES_KEPT
from simid_learners.cell_net.memory import ReplayMemory, share_of

FIRST_VOTES = 100.0  # before the network may wake, and again before it may answer
MISFIT_SHARE = 0.25  # of cell-rbf's squared error, above which that is not just noise
WITHIN_REACH = 60.0  # over the votes squared: the smallest misfit, as a share of the variance
# A close race goes to cell-rbf, which is the more cautious far from the samples.
TAKES_OVER = 0.75  # the network's squared error over cell-rbf's, below which it takes an output
HANDS_BACK = 0.9
FLATTERED = 2.0  # T over E, beyond what noise that varies over time would explain
WORST_LOSS = 100.0  # times the targets' variance, so that a wild start is soon forgotten
PATIENCE = 2000.0  # samples without a win, after which the network gets less and less work


@dataclass
class Referee:
    errors: Errors  # of cell-rbf
    losses: Floats  # (2, outputs) the mean squared errors at new places: cell-rbf's, the network's
    by_network: NDArray[np.int64]  # (outputs,) 1 where the network answers
    wins: int = 0  # how many outputs those are
    awake: int = 0
    votes: float = 0.0  # in `losses`
    losing: float = 0.0  # samples' worth of training since the network last answered anything
    changed: float = 0.0  # the latest change of the plant that it has heard of


def new_referee(outputs: int) -> Referee:
    return Referee(new_errors(outputs), zeros(2, outputs), np.zeros(outputs, np.int64))


@kernel(inline=True)
def leaves_misfit(referee: Referee, memory: ReplayMemory) -> bool:
    """Whether cell-rbf leaves more than noise in any output, and enough for the network to gain.

    Errors that neighbours share are misfit. The further apart neighbours are, as with many inputs,
    the less of it they share, so that much of the rest is suspected too. So are errors that are
    rare and large, which may be contacts.
    """
    errors, found = referee.errors, False
    spreads = memory.samples.spread[-len(errors.E) :]
    for k in range(len(spreads)):
        misfit = max(errors.C[k], 0.0) + memory.spacing * errors.E[k]
        misfit += errors.gross[k] - errors.E[k]
        large = misfit * errors.votes**2 > WITHIN_REACH * spreads[k] ** 2
        found |= large and misfit > MISFIT_SHARE * errors.gross[k]
    return found and errors.votes > FIRST_VOTES


@kernel(inline=True)
def count_vote(
    referee: Referee, memory: ReplayMemory, y: Floats, rbf: Floats, net: Floats, of_net: Errors
) -> None:
    """Compare the two parts' predictions of one sample. An idle one has no vote."""
    losses, spreads = referee.losses, memory.samples.spread[-len(y) :]
    share = share_of(memory.visit.vote, referee.votes)
    referee.votes, referee.wins = referee.votes + memory.visit.vote, 0
    for k in range(len(y)):
        # An outlier lies far from both, and must not decide between them by itself.
        target = max(min(rbf[k], net[k]) - spreads[k], min(y[k], max(rbf[k], net[k]) + spreads[k]))
        most = WORST_LOSS * spreads[k] ** 2
        for part, error in enumerate((target - rbf[k], target - net[k])):
            loss = losses[part, k] + share * (error * error - losses[part, k])
            losses[part, k] = loss if loss < most else most
        # Along a path, cell-rbf's filter follows the last few samples. If it misses the places that it
        # has seen by far more than new ones, its errors at those flatter it.
        # Where the network misses them too, they were merely noisier.
        flattery = max(referee.errors.T[k] - FLATTERED * max(referee.errors.E[k], of_net.T[k]), 0.0)
        margin = HANDS_BACK if referee.by_network[k] else TAKES_OVER
        ahead = losses[1, k] < margin * (losses[0, k] + flattery)
        referee.by_network[k] = ahead and referee.votes >= FIRST_VOTES
        referee.wins += referee.by_network[k]
    if referee.wins:
        referee.losing = 0.0


@kernel(inline=True)
def share_of_work(referee: Referee) -> float:
    """A network that keeps losing is slowed down, so its cost grows as the cube root of the samples."""
    share = 1.0 / max(1.0, referee.losing / PATIENCE) ** 2
    referee.losing += share
    return share


@kernel(inline=True)
def follow_change(referee: Referee, memory: ReplayMemory) -> None:
    """What was learned of the two parts before the plant changed counts for little."""
    if referee.changed != memory.samples.changes[0]:
        referee.changed, referee.votes = memory.samples.changes[0], min(referee.votes, VOTES_KEPT)
        referee.errors.votes = 0.0
