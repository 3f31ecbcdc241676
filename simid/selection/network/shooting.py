"""Long free runs, by multiple shooting.

The rows are cut into shots, each simulated from a state of its own. Those states are fitted too, so
that the sensor's noise in them does no harm, and are eliminated from the normal equations shot by shot.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from simid.core.arrays import Floats
from simid.selection.network.descent import STEP_WORK
from simid.selection.network.features import Rows
from simid.selection.network.simulation import Weights, simulate

NO_DERIVATIVES = np.empty((0, 0))


class Shot(NamedTuple):
    before: Floats  # the readings that give its first state, the latest first
    inputs: Floats  # (rows, ...): their part of z, with the 1
    outputs: Floats  # (rows, outputs), NaN where not measured


def cut_shots(stretches: Sequence[Rows], T: Floats, rows: int) -> "Shots | None":
    """Of at most so many rows each."""
    shots = []
    for each in stretches:
        count, lags = len(each.inputs), len(each.outputs) - len(each.inputs)
        for k in np.array_split(np.arange(count), math.ceil(count / rows)):
            before = each.filled[k[0] : k[0] + lags][::-1].ravel()
            if np.isfinite(before).all():
                shots.append(Shot(before, each.inputs[k], each.outputs[lags + k]))
    return Shots(shots, T, [shot.before for shot in shots]) if shots else None


@dataclass
class Shots:
    shots: list[Shot]
    T: Floats
    states: list[Floats]
    answers: list[Floats] = field(default_factory=list)  # of each state to [step, 1]

    def work(self, weights: int) -> float:
        past = self.T.shape[1]
        rows = sum(past + shot.outputs.size for shot in self.shots)
        return float(rows * weights * (weights / 2 + 8 * past) + len(self.shots) * STEP_WORK / 4)

    def _errors(self, weights: Weights, shot: Shot, state: Floats, S: Floats) -> Floats:
        """The readings that the state stands for count as well."""
        outputs = len(weights.L)
        first = len(state) // outputs
        Y = np.empty((first + len(shot.inputs), outputs))
        Y[:first] = state.reshape(first, outputs)[::-1]
        simulate(weights, self.T, shot.inputs, Y, S)
        Y[:first] -= shot.before.reshape(first, outputs)[::-1]
        Y[first:] -= shot.outputs
        Y[first:][np.isnan(shot.outputs)] = 0.0
        return Y.ravel()

    def errors(self, weights: Weights) -> Floats:
        pairs = zip(self.shots, self.states, strict=True)
        return np.concatenate([self._errors(weights, *pair, NO_DERIVATIVES) for pair in pairs])

    def normal_equations(self, weights: Weights) -> Floats:
        count, past, outputs = len(weights.flat()), self.T.shape[1], len(weights.L)
        total, self.answers = np.zeros((count + 1, count + 1)), []
        order = np.arange(past).reshape(-1, outputs)[::-1].ravel()
        for shot, state in zip(self.shots, self.states, strict=True):
            S = np.empty((past + shot.outputs.size, count + 1 + past))
            S[:past] = 0.0
            S[order, count + 1 + np.arange(past)] = 1.0
            S[:, count] = self._errors(weights, shot, state, S)
            S[past:][np.isnan(shot.outputs).ravel()] = 0.0
            J, Z = S[:, : count + 1], S[:, count + 1 :]
            self.answers.append(np.linalg.solve(Z.T @ Z + 1e-9 * np.eye(past), cross := Z.T @ J))
            total += J.T @ J - cross.T @ self.answers[-1]
        return total[:count]

    def moved(self, step: Floats, damping: float) -> "Shots":
        along = np.append(step, 1 / (1 + 10 * damping))
        pairs = zip(self.states, self.answers, strict=True)
        return replace(self, states=[state - answer @ along for state, answer in pairs])

    def settled(self, weights: Weights) -> "Shots":
        """Two Gauss-Newton steps on the states alone."""
        own = replace(self, states=list(self.states))
        for _ in range(2):
            own.normal_equations(weights)
            for k, (shot, answer) in enumerate(zip(own.shots, own.answers, strict=True)):
                tried = [own.states[k] - share * answer[:, -1] for share in (1, 0.3, 0)]
                squares = [
                    (own._errors(weights, shot, x, NO_DERIVATIVES) ** 2).sum() for x in tried
                ]
                own.states[k] = tried[int(np.nan_to_num(squares, nan=np.inf).argmin())]
        return own
