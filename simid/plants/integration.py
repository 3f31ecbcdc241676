"""One control step of a plant's equations, with the input held.

The method is classical Runge-Kutta. One more evaluation, at the end of a substep, gives a
third-order error estimate, and substeps shrink until that is within tolerance. Every step starts
from the full `dt`, so the result depends on the state and input alone, as a ground truth must.
"""

import math
from typing import NamedTuple

from simid.compiled import Closure, call_into, kernel
from simid.core.arrays import Floats
from simid.plants.system import FAILED, RUNNING

MAX_SUBSTEPS = 100_000


class Integrator(NamedTuple):
    dynamics: Closure  # (x, u) -> a tuple
    dt: float
    tolerance: Floats  # (states,) for one substep
    stops: Floats  # (states, 2)
    valid: Floats  # (states, 2)
    k: Floats  # (5, states) scratch: the slopes
    probe: Floats  # (states,) scratch: where the next slope is taken


@kernel(inline=True)
def _settle(plant: Integrator, x: Floats) -> float:
    """Move to the probe, within the stops."""
    outcome = RUNNING
    for i in range(len(x)):
        x[i] = min(max(plant.probe[i], plant.stops[i, 0]), plant.stops[i, 1])
        if not (math.isfinite(plant.probe[i]) and plant.valid[i, 0] <= x[i] <= plant.valid[i, 1]):
            outcome = FAILED
    return outcome


@kernel(inline=True)
def _try_substep(plant: Integrator, x: Floats, u: Floats, h: float) -> float:
    """Leave the substep's end in the probe, and return its error over the tolerance.

    `k[0]` must be the slope at x.
    """
    k, probe = plant.k, plant.probe
    for stage in range(1, 4):
        reach = h if stage == 3 else h / 2
        for i in range(len(x)):
            probe[i] = x[i] + reach * k[stage - 1, i]
        call_into(k[stage], plant.dynamics, probe, u)
    for i in range(len(x)):
        probe[i] = x[i] + h / 6 * (k[0, i] + 2 * k[1, i] + 2 * k[2, i] + k[3, i])
    call_into(k[4], plant.dynamics, probe, u)
    squares = 0.0
    for i in range(len(x)):
        squares += (h / 6 * (k[3, i] - k[4, i]) / plant.tolerance[i]) ** 2
    return math.sqrt(squares)


@kernel(inline=True)
def _take_last_slope(plant: Integrator, x: Floats, u: Floats) -> None:
    """A substep's last slope is the next one's first, unless a stop has moved the state."""
    is_stopped = False
    for i in range(len(x)):
        plant.k[0, i] = plant.k[4, i]
        is_stopped |= x[i] != plant.probe[i]
    if is_stopped:
        call_into(plant.k[0], plant.dynamics, x, u)


@kernel(allocates=False)
def integrate(plant: Integrator, x: Floats, u: Floats) -> float:
    remaining = h = plant.dt
    call_into(plant.k[0], plant.dynamics, x, u)
    for _ in range(MAX_SUBSTEPS):
        error = _try_substep(plant, x, u, h)
        if error <= 1.0:
            if _settle(plant, x) == FAILED:
                return FAILED
            if h >= remaining:
                return RUNNING
            remaining -= h
            _take_last_slope(plant, x, u)
        # The error goes as h⁴. One that is not a number means that the substep was far too long.
        h *= min(4.0, 0.9 / math.sqrt(math.sqrt(error + 1e-12))) if error < 1e4 else 0.1
        h = remaining / math.ceil(remaining / h) if h > 1e-12 * plant.dt else 0.0
        if h == 0.0:
            break
    return FAILED


@kernel(allocates=False)
def iterate(plant: Integrator, x: Floats, u: Floats) -> float:
    """The step of a discrete plant, whose dynamics give the next state."""
    call_into(plant.probe, plant.dynamics, x, u)
    return _settle(plant, x)
