"""Levenberg-Marquardt steps on the errors of a network's runs, under a Gaussian prior."""

from typing import NamedTuple, Protocol

import numpy as np
import scipy.linalg

from simid.core.arrays import Floats
from simid.selection.network.simulation import Weights

FIRST_DAMPING, MOST_DAMPING = 1e-2, 1e4
PATIENCE, PROGRESS = 8, 0.4  # it ends when so many steps gain less than this over the steps allowed
# However long the log, weights of the expected size cost this share of the squared error. Units that
# earn less die away, and do not bend the map beyond the range of the rows.
SIMPLICITY = 0.05
STEP_WORK = 2e6  # what a step costs however small it is, in multiplications
BLOCK = 20  # neighbouring errors, over which their correlation is measured


class Runs(Protocol):
    """The simulations whose errors are to be small."""

    def work(self, weights: int) -> float:
        """The multiplications that `normal_equations` takes for so many weights."""

    def settled(self, weights: Weights) -> "Runs":
        """With whatever is fitted besides the weights suited to these."""

    def errors(self, weights: Weights) -> Floats:
        """Simulated less measured, row by row."""

    def normal_equations(self, weights: Weights) -> Floats:
        """[JᵀJ, Jᵀe], where J holds the derivatives of the errors e by the weights."""

    def moved(self, step: Floats, damping: float) -> "Runs":
        """As they must be after this step from the weights of the latest `normal_equations`."""


class WeightPrior(NamedTuple):
    center: Weights
    sizes: Weights  # the standard deviations


def _variance(errors: Floats, outputs: int) -> float:
    """Correlated errors tell less, and so count as larger."""
    blocks = max(1, len(errors) // (BLOCK * outputs))
    sums = errors[: BLOCK * blocks * outputs].reshape(blocks, -1, outputs).sum(axis=1)
    return float(max(np.mean(errors**2), np.mean(sums**2) / BLOCK, 1e-12))


@np.errstate(all="ignore")
def descend(
    runs: Runs, weights: Weights, prior: WeightPrior, steps: int, most_work: float
) -> tuple[Weights, float]:
    """The trained weights, and the work that they took."""
    center, sizes, history = prior.center.flat(), prior.sizes.flat(), list[float]()
    work = runs.work(len(sizes)) + len(sizes) ** 3 + STEP_WORK
    runs, damping = runs.settled(weights), FIRST_DAMPING
    errors = runs.errors(weights)
    while len(history) < min(steps, most_work / work - 2) and np.isfinite(errors).all():
        history.append(float(errors @ errors))
        least = 1 - PROGRESS / steps
        if len(history) > PATIENCE and history[-1] > least * history[-1 - PATIENCE]:
            break
        equations = runs.normal_equations(weights)
        variance = max(_variance(errors, len(weights.L)), SIMPLICITY * history[-1] / len(sizes))
        ridge, offsets = variance / sizes**2, weights.flat() - center
        gram, slope = equations[:, :-1], equations[:, -1] + ridge * offsets
        # Damping by the prior's scales keeps units that do nothing yet from leaping about.
        metric = ridge / ridge[-1] * history[-1]
        while damping < MOST_DAMPING:
            try:
                factor = scipy.linalg.cho_factor(gram + np.diag(ridge + damping * metric))
                step = -scipy.linalg.cho_solve(factor, slope)
            except (np.linalg.LinAlgError, ValueError):
                damping *= 10
                continue
            tried, moved = runs.moved(step, damping), weights.moved(step)
            trial = tried.errors(moved)
            if trial @ trial + ridge @ (offsets + step) ** 2 < history[-1] + ridge @ offsets**2:
                weights, errors, runs, damping = moved, trial, tried, damping / 3
                break
            damping *= 4
        else:
            break
    return weights, work * (2 + len(history))
