"""The learner's state, and what it does with each sample."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

from simid import Problem
from simid.compiled import MATRIX, NUMBER, VECTOR, Closure, Frame, bind, call, kernel
from simid.compiled.frame import footprint
from simid.core.arrays import Floats
from simid.core.limits import require_memory
from simid.kernels import zeros
from simid.kernels.states import States
from simid_learners import cell_rbf
from simid_learners.auto.referee import (
    Referee,
    count_vote,
    follow_change,
    leaves_misfit,
    new_referee,
    share_of_work,
)
from simid_learners.cell_net import learner as cell_net
from simid_learners.cell_net.errors import note_errors
from simid_learners.cell_rbf.learner import CellRbfSettings
from simid_learners.neural.samples import is_learnable

# While the network sleeps, its memory is searched for only as many samples as this allows.
SEARCH_WORK = 2048.0  # cells for each sample,
MOST_SAVED = 512 * SEARCH_WORK  # which can be saved up for a burst


class AutoSettings(cell_net.CellNetSettings, CellRbfSettings):
    """Those of both parts."""


class Calls(NamedTuple):
    """The parts' kernels. Called by address, they are compiled once for `auto` and for the parts."""

    update: Closure  # this and the next two have an entry for each output's cell-rbf
    predict: Closure
    predict_columns: Closure
    net_predict: Closure
    net_predict_columns: Closure


class AutoScratch(NamedTuple):
    by_rbf: Floats  # (outputs,) predictions of the sample
    by_net: Floats
    recalled: Floats  # cell-rbf's, of the sample's neighbour
    squares: Floats  # the errors that the change test gets
    usual: Floats


@dataclass
class State:
    rbfs: States  # one for each output
    net: cell_net.State
    referee: Referee
    calls: Calls
    scratch: AutoScratch
    credit: float = 0.0  # cells that may be searched


def init(settings: AutoSettings, problem: Problem) -> State:
    outputs, alone = problem.outputs, dataclasses.replace(problem, outputs=1)
    first = Frame(cell_rbf.init(settings, alone))
    require_memory(outputs * footprint(first))
    rbfs = States([first, *(cell_rbf.init(settings, alone) for _ in range(outputs - 1))])
    net: Any = Frame(cell_net.init(settings, problem))
    calls = Calls(
        bind(cell_rbf.update, list(rbfs), VECTOR, NUMBER, returns=NUMBER),
        bind(cell_rbf.predict, list(rbfs), VECTOR, returns=NUMBER),
        bind(cell_rbf.predict_columns, list(rbfs), MATRIX, MATRIX),
        bind(cell_net.predict, net, VECTOR, VECTOR),
        bind(cell_net.predict_columns, net, MATRIX, MATRIX),
    )
    scratch = AutoScratch(*(zeros(outputs) for _ in AutoScratch._fields))
    return State(rbfs, net, new_referee(outputs), calls, scratch)


@kernel(inline=True)
def _teach_rbfs(state: State, x: Floats, y: Floats) -> None:
    memory, calls, spare = state.net.core.memory, state.calls, state.scratch
    asks = memory.visit.vote > 0.0 and memory.visit.neighbour >= 0
    for k in range(len(y)):
        recalled = call(calls.predict[k], memory.scratch.point) if asks else 0.0
        spare.by_rbf[k] = call(calls.update[k], x, y[k])
        # Without a vote, the sample lies within its neighbour.
        spare.recalled[k] = recalled if asks else spare.by_rbf[k]


@kernel(inline=True)
def _keep(state: State, x: Floats, y: Floats, guess: Floats) -> None:
    """Store the sample. An error speaks for a change of the plant only if both parts make it."""
    referee, spare = state.referee, state.scratch
    of_rbf, of_net = referee.errors, state.net.core.errors if referee.awake else referee.errors
    for k in range(len(y)):
        spare.squares[k] = min(of_rbf.latest[k], of_net.latest[k])
        spare.usual[k] = of_net.E[k] if referee.by_network[k] else of_rbf.E[k]
    call(state.net.keep, x, y, guess, spare.squares, spare.usual)


@kernel(allocates=False)
def update(state: State, x: Floats, y: Floats, out: Floats) -> None:
    """Overwrites everything in the state."""
    net, referee = state.net, state.referee
    by_rbf, by_net = state.scratch.by_rbf, state.scratch.by_net
    memory, learnable = net.core.memory, is_learnable(x, y)
    state.credit = min(state.credit + SEARCH_WORK, MOST_SAVED)
    searches = referee.awake or state.credit >= memory.samples.size
    if learnable:
        call(net.look, x, 1.0 if searches else 0.0)
    _teach_rbfs(state, x, y)
    if referee.awake and learnable:
        call(net.assess, x, y, by_net)
    elif referee.wins:
        call(state.calls.net_predict, x, by_net)
    for k in range(len(y)):
        out[k] = by_net[k] if referee.by_network[k] else by_rbf[k]
    if not (learnable and (searches or memory.visit.inside)):
        return
    note_errors(referee.errors, memory, y, by_rbf, state.scratch.recalled)
    _keep(state, x, y, out)
    follow_change(referee, memory)
    if referee.awake:
        count_vote(referee, memory, y, by_rbf, by_net, net.core.errors)
        call(net.train, share_of_work(referee))
    if memory.visit.vote:
        state.credit = max(state.credit - memory.samples.size, 0.0)
        referee.awake = referee.wins > 0 or leaves_misfit(referee, memory)


@kernel(allocates=False)
def predict(state: State, x: Floats, out: Floats) -> None:
    if state.referee.wins:
        call(state.calls.net_predict, x, out)
    for k in range(len(out)):
        if not state.referee.by_network[k]:
            out[k] = call(state.calls.predict[k], x)


@kernel(allocates=False)
def predict_columns(state: State, X: Floats, out: Floats) -> None:
    if state.referee.wins:
        call(state.calls.net_predict_columns, X, out)
    for k in range(len(out)):
        if not state.referee.by_network[k]:
            call(state.calls.predict_columns[k], X, out[k : k + 1])


@kernel
def jacobian(state: State, x: Floats, out: Floats) -> None:
    if state.referee.wins:
        cell_net.jacobian(state.net, x, out)
    for k in range(len(out)):
        if not state.referee.by_network[k]:
            cell_rbf.jacobian(state.rbfs[k], x, out[k : k + 1])


@kernel
def variances(state: State, x: Floats, out: Floats) -> None:
    if state.referee.wins:
        cell_net.variances(state.net, x, out)
    for k in range(len(out)):
        if not state.referee.by_network[k]:
            out[k] = cell_rbf.variance(state.rbfs[k], x)


@kernel(allocates=False)
def economize(state: State) -> None:
    """Put the network to sleep, and let cell-rbf answer. Later samples may wake it again."""
    state.referee.awake = state.referee.wins = 0
    state.referee.by_network[:] = 0


@kernel(allocates=False)
def doubts(state: State) -> float:
    doubted = cell_net.doubts(state.net) if state.referee.wins else 0.0
    for k in range(len(state.rbfs)):
        if not state.referee.by_network[k]:
            doubted = max(doubted, cell_rbf.doubts(state.rbfs[k]))
    return doubted
