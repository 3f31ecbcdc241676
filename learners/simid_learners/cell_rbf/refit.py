"""The refit, which makes the model anew from the cells. It goes through these phases:

| Phase | What it does |
|---|---|
| survey | fits the scale of the inputs to the cells |
| incumbent | fits the cells under the present prior |
| challenger | fits them under one alternative, and keeps whichever has the better evidence |
| affine | fits them without units, which are used only once they clearly beat that |
| adoption | gives the winner to the model |
| tuning | moves the prior one step towards better evidence, and judges the cells |

It overwrites a `Learned` of its own, a part at a time. The outcome depends on nothing else.
"""

from dataclasses import dataclass
from typing import Any

from simid.compiled import NUMBER, Closure, Frame, bind, call, kernel
from simid_learners.cell_rbf.adoption import adopt
from simid_learners.cell_rbf.algebra import LOWER, TILE, clip, multiply
from simid_learners.cell_rbf.challenge import propose, timing_cost
from simid_learners.cell_rbf.cursor import SCALAR, Cursor, finish_part
from simid_learners.cell_rbf.fit import Fit, continue_fit, new_fit
from simid_learners.cell_rbf.learned import Learned
from simid_learners.cell_rbf.memory import date_change, is_ready
from simid_learners.cell_rbf.prior import (
    AFFINE,
    LEAST_RIDGE,
    MOST_AFFINE_RIDGE,
    copy_prior,
    shape_cost,
)
from simid_learners.cell_rbf.scale import rescale, respace
from simid_learners.cell_rbf.trust import screen_first_targets
from simid_learners.cell_rbf.tuning import Gradient, continue_tuning, new_gradient

OVERFIT_COST = 2.0  # the log evidence by which each weight of the units must beat an affine map

SURVEY, INCUMBENT, CHALLENGER, WITHOUT_UNITS, ADOPTION, TUNING, DONE = range(7)


@dataclass
class Refit:
    known: Learned
    first: Fit
    second: Fit
    gradient: Gradient
    cursor: Cursor
    fitters: Closure  # `continue_fit` of each fit. Calls by address spare compiling it twice
    tuners: Closure  # likewise `continue_tuning`
    phase: int = DONE
    now: float = 0.0  # when it began
    cells: int = 0  # that are still to be respaced
    began: float = 0.0  # the incumbent's timing of the change,
    is_ramp: int = 0  # which is put back if the challenger loses
    margin: float = 0.0  # by which the challenger must win
    best: float = 0.0  # the winner's E, with the costs of its shape and timing
    upset: int = 0  # whether the winner is in `second`
    has_units: int = 0  # whether the winner is adopted, and not the affine fit


def new_refit(known: Learned, units: int) -> Refit:
    inputs, capacity = len(known.memory.gain), int(known.memory.capacity)
    fits: list[Any] = [Frame(new_fit(inputs, units, capacity)) for _ in range(2)]
    parts: list[Any] = [Frame(new_gradient(fits[0])), known.memory, known.prior, Frame(Cursor())]
    gradient, memory, prior, cursor = (part.numba_type for part in parts)
    fitters = bind(continue_fit, fits, memory, cursor, returns=NUMBER)
    tuners = bind(continue_tuning, fits, gradient, memory, prior, NUMBER, cursor, returns=NUMBER)
    return Refit(known, fits[0], fits[1], parts[0], parts[-1], fitters, tuners)


@kernel(inline=True)
def _enter(refit: Refit, phase: int) -> None:
    refit.phase, refit.cursor.stage, refit.cursor.part = phase, 0, 0


@kernel(inline=True)
def begin_refit(refit: Refit, now: float) -> None:
    schedule = refit.known.schedule
    refit.now, refit.upset, schedule.waited, schedule.news = now, 0, 0, 0.0
    _enter(refit, SURVEY)


@kernel(inline=True)
def _winner(refit: Refit) -> Fit:
    return refit.second if refit.upset else refit.first


@kernel(inline=True)
def _spare(refit: Refit) -> Fit:
    return refit.first if refit.upset else refit.second


@kernel(inline=True)
def _is_overdetermined(refit: Refit) -> bool:
    return refit.known.memory.size > len(refit.known.memory.gain) + 2


@kernel(inline=True)
def _continue_survey(refit: Refit) -> bool:
    known, memory, cursor = refit.known, refit.known.memory, refit.cursor
    place, work = known.scratch.sample.place, memory.size * (len(memory.gain) + 2)
    if not cursor.stage:
        screen_first_targets(memory, place.distances)
        changed = rescale(memory, known.prior, known.model.map.units > 0, place.distances)
        refit.cells = memory.size if changed else 0
        finish_part(cursor, 1, 2 * SCALAR * work)
    else:
        refit.cells -= 1
        respace(memory, refit.cells, place)
        finish_part(cursor, 1, 2 * work)
    return not refit.cells


@kernel(inline=True)
def _prepare_incumbent(refit: Refit) -> None:
    known, memory, fit = refit.known, refit.known.memory, refit.first
    refit.began, refit.is_ramp = memory.began, memory.duration > 0.0
    date_change(memory, refit.began, refit.is_ramp > 0, refit.now)
    copy_prior(known.prior, fit.prior)
    fit.prior.units *= known.schedule.turns.keeps_sites


@kernel(inline=True)
def _prepare_challenger(refit: Refit) -> None:
    known, fit, turns = refit.known, refit.second, refit.known.schedule.turns
    copy_prior(known.prior, fit.prior)
    refit.margin = propose(turns, fit.prior, known.memory, known.model, refit.first, refit.now)


@kernel(inline=True)
def _prepare_affine(refit: Refit) -> None:
    fit, model = _spare(refit), refit.known.model
    copy_prior(_winner(refit).prior, fit.prior)
    fit.prior.ridges[AFFINE] = clip(model.noise / model.spread, LEAST_RIDGE, MOST_AFFINE_RIDGE)
    fit.prior.units = fit.prior.budget = 0


@kernel(inline=True)
def _compare(refit: Refit, fit: Fit) -> None:
    """Weigh the fit that has just been finished against the best so far."""
    known, memory = refit.known, refit.known.memory
    E = fit.evidence + timing_cost(memory)
    if refit.phase == WITHOUT_UNITS:
        overfit = OVERFIT_COST * (_winner(refit).determined - fit.determined)
        refit.has_units = refit.best + overfit <= E or not _is_overdetermined(refit)
        copy_prior(_winner(refit).prior, known.prior)
        return
    E += shape_cost(fit.prior)
    if refit.phase == INCUMBENT or E + refit.margin < refit.best:
        refit.best, refit.upset = E, refit.phase == CHALLENGER
        known.schedule.turns.keeps_sites = fit.prior.units > 0
    else:
        date_change(memory, refit.began, refit.is_ramp > 0, refit.now)


@kernel(inline=True)
def _continue_adoption(refit: Refit) -> bool:
    """Form C for the winner, which tuning needs, and for the affine fit. Then adopt one of them."""
    cursor, known, stage = refit.cursor, refit.known, refit.cursor.stage
    if stage < 2:
        fit = _spare(refit) if stage else _winner(refit)
        count = fit.blocks * fit.size
        multiply(fit.root, fit.root, fit.C, count, count, cursor.part, LOWER)
        finish_part(cursor, count // TILE, count * count * TILE // 2)
        return False
    fit = _winner(refit) if refit.has_units else _spare(refit)
    adopt(fit, known.memory, known.model)
    finish_part(cursor, 1, SCALAR * fit.B.size + 2 * fit.size * fit.columns)
    return True


@kernel(inline=True)
def _enter_next_phase(refit: Refit) -> None:
    phase = refit.phase + 1
    if phase == CHALLENGER and not is_ready(refit.known.memory):
        phase += 1
    if phase == TUNING and not _is_overdetermined(refit):
        phase += 1
    _enter(refit, phase)
    if phase == INCUMBENT:
        _prepare_incumbent(refit)
    elif phase == CHALLENGER:
        _prepare_challenger(refit)
    elif phase == WITHOUT_UNITS:
        _prepare_affine(refit)


@kernel(allocates=False)
def continue_refit(refit: Refit) -> None:
    """Do the next part."""
    known, phase, cursor = refit.known, refit.phase, refit.cursor
    if phase == SURVEY:
        finished = _continue_survey(refit)
    elif phase == ADOPTION:
        finished = _continue_adoption(refit)
    elif phase == TUNING:
        # The units are tuned even while the model does without them, until they earn their place.
        tuner, noise = refit.tuners[refit.upset], known.model.noise
        finished = call(tuner, refit.gradient, known.memory, known.prior, noise, cursor) > 0.0
    else:
        which = 0 if phase == INCUMBENT else 1 - refit.upset
        finished = call(refit.fitters[which], known.memory, cursor) > 0.0
        if finished:
            _compare(refit, refit.second if which else refit.first)
    if finished:
        _enter_next_phase(refit)
