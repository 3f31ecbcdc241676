"""The alternatives that small steps cannot reach. Each refit tries one, and keeps the better."""

import math
from dataclasses import dataclass

from simid.compiled import kernel
from simid_learners.cell_rbf.algebra import clear, clip
from simid_learners.cell_rbf.fit import Fit
from simid_learners.cell_rbf.memory import Memory, date_change
from simid_learners.cell_rbf.model import Estimate
from simid_learners.cell_rbf.prior import CHANGE, FIRST_WIDTH, UNITS, Prior
from simid_learners.cell_rbf.roughness import roughest_input

MARGIN = 3.0  # of log evidence, by which new centres must win
WIDTH_MARGIN = 0.0  # new widths have had no tuning yet, which is handicap enough
GROWTH = 1.5  # of the budget of units, when more are tried
UNIT_COST = 1.0  # the log evidence that each of those must earn
CHANGE_COST = 10.0  # the log evidence that a change must earn,
RAMP_COST = 3.0  # and what it must add to be a ramp
OTHER_WIDTHS = (0.7, 4.0, 0.25, 1.5, 0.08)  # for one input,
FRESH_WIDTHS = (1.0, 4.0, 1.0, 2.0)  # and for all at once, over the finest that the units can cover
NARROWER = 2.0  # the least factor by which a width is worth narrowing
ROUGH = 30.0  # the χ² of an input's `roughness`, which chance passes once in 5,000 times
ROUGH_WIDTH = 3.0  # such an input is tried at a share of this width, or of its own if that is less
ROUGH_SHARES = (0.5, 0.25)

# A change's onset is moved by these shares of its age, in turn. The second turn tries no change.
STEP_TO_RAMP = (-0.25, -1.0, 0.0, -4.0)
RAMP_SHIFTS = (0.2, -0.5, 0.0, 0.5)  # the last tries a step


@dataclass
class Rotation:
    count: int  # of all challenges
    widths: int
    timings: int  # since the last alarm
    keeps_sites: int  # whether the last centres beat ones chosen afresh


@kernel(inline=True)
def timing_cost(memory: Memory) -> float:
    return (CHANGE_COST if memory.began else 0.0) + (RAMP_COST if memory.duration else 0.0)


@kernel(allocates=False)
def _other_timing(trial: Prior, memory: Memory, turn: int, now: float) -> None:
    began, ridges = memory.began, trial.ridges
    if turn == 2:
        began, is_ramp = 0.0, False
        for group in range(CHANGE):
            ridges[group] = min(ridges[group], ridges[CHANGE + group])
    else:
        shift = RAMP_SHIFTS[turn] if memory.duration else STEP_TO_RAMP[turn]
        began, is_ramp = max(began + shift * (now - began), 1.0), not memory.duration or turn != 3
    date_change(memory, began, is_ramp, now)


@kernel(allocates=False)
def _start_afresh(trial: Prior, model: Estimate, log_width: float) -> None:
    inputs = len(trial.shape)
    clear(trial.shape, inputs)
    for j in range(inputs):
        trial.shape[j, j] = log_width
    trial.ridges[UNITS] = clip(model.noise / model.spread, 1e-10, 0.1)


@kernel(inline=True)
def _narrow_next(trial: Prior, turns: Rotation, model: Estimate) -> None:
    """Narrow the next input that is wide enough for it. After the last, set all widths afresh."""
    inputs = len(trial.shape)
    while True:
        which, step = turns.widths % (inputs + 1), turns.widths // (inputs + 1)
        turns.widths += 1
        if which == inputs:
            break
        log_width = math.log(OTHER_WIDTHS[step % len(OTHER_WIDTHS)])
        if model.map.units and trial.shape[which, which] > log_width + math.log(NARROWER):
            trial.shape[which, which] = log_width
            return
    log_finest = -math.log(trial.budget) / inputs
    _start_afresh(trial, model, log_finest + math.log(FRESH_WIDTHS[step % len(FRESH_WIDTHS)]))


@kernel(inline=True)
def _other_widths(trial: Prior, turns: Rotation, model: Estimate, fit: Fit, cells: int) -> None:
    """The gradient is blind to detail much finer than the units, and to an input that they ignore.

    While the model does without units, their widths have proved nothing, and are not kept.
    """
    clear(trial.steps, len(trial.shape))
    j, roughness = roughest_input(fit, cells)
    share = turns.count // 2 % (len(ROUGH_SHARES) + 1)
    if roughness < ROUGH or share == len(ROUGH_SHARES):
        _narrow_next(trial, turns, model)
        return
    if not model.map.units:
        _start_afresh(trial, model, math.log(FIRST_WIDTH))
    log_width = min(trial.shape[j, j], math.log(ROUGH_WIDTH))
    trial.shape[j, j] = log_width + math.log(ROUGH_SHARES[share])


@kernel(allocates=False)
def propose(
    turns: Rotation, trial: Prior, memory: Memory, model: Estimate, incumbent: Fit, now: float
) -> float:
    """Alter `trial`, a copy of the prior, or the memory's timing. Returns the margin to win by."""
    units = len(incumbent.chosen)
    turns.count += 1
    turn = turns.count % 4
    if memory.began and (turn % 2 == 0 or turns.timings < 2):
        turns.timings += 1
        _other_timing(trial, memory, turns.timings % 4, now)
        trial.units *= turns.keeps_sites
        return 0.0
    if trial.units == trial.budget < units and turns.count % 3 == 0:
        trial.budget = min(int(GROWTH * trial.budget), units)
        added = trial.budget - trial.units
        trial.units *= turns.keeps_sites
        return UNIT_COST * added
    if turn % 2 == turns.count // 4 % 2:
        _other_widths(trial, turns, model, incumbent, memory.size)
        trial.units = 0
        return WIDTH_MARGIN
    if not turns.keeps_sites:
        return 0.0
    trial.units = 0
    return MARGIN
