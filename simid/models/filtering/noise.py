"""The variances of sensor noise R and process noise Q, one of each for each output.

The innovations e of a well-tuned filter have the variance S that it expects, and no larger or smaller
gain would have predicted them. So both variances follow e² / S, and their ratio follows the
correlation of e with ψ, the change that a larger gain would have made to the prediction. That is a
normalised gradient ascent on the likelihood. Process noise includes whatever the map gets wrong.

Variances are in squared half-ranges.
"""

import math
from dataclasses import dataclass

import numpy as np

from simid.compiled import kernel
from simid.core.arrays import Floats

FIRST_Q, FIRST_R = 1e-2, 1e-4  # readings are believed until they are shown to be noisy
LEAST_Q = 1e-10  # well above the rounding of the covariance
LEAST_RATIO, MOST_RATIO = 1e-5, 1e3  # Q / R
SIZE_RATE, RATIO_RATE = 0.01, 0.02  # the steps in the logarithms, once settled
HASTE, HEAD_START = 15.0, 30.0  # and this much larger at first: HASTE / (age + HEAD_START)
# Where the data cannot tell the two noises apart, the ratio drifts towards believing the readings.
LEANING = 0.02
BOOST = 0.4  # a small R hardly shows, so its steps are larger by this power of Q / R
LARGEST_Z = 3.0
SURPRISE_GROWTH = 4.0
# Q and R of an output that the plant forgets within a step show only as their sum. A small Q would
# then teach the map its own predictions, so Q / R is at least this times (1 - memory)⁴.
FORGETFUL_RATIO = 0.25


@dataclass
class Noise:
    Q: Floats
    R: Floats
    psi_squares: Floats  # the running mean of ψ² / S
    memory: Floats  # the running mean of how much each output moves the next outputs
    least_Q: Floats  # while the plant has settled, and otherwise 0
    age: float = 0.0  # rows since the start, or since the plant last changed


def new_noise(outputs: int) -> Noise:
    Q, R = np.full(outputs, FIRST_Q), np.full(outputs, FIRST_R)
    return Noise(Q, R, np.zeros(outputs), np.ones(outputs), np.zeros(outputs))


@kernel(inline=True)
def _clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@kernel(inline=True)
def _set(noise: Noise, i: int, Q: float, R: float) -> None:
    least_ratio = LEAST_RATIO + FORGETFUL_RATIO * max(1.0 - noise.memory[i], 0.0) ** 4
    noise.Q[i] = min(max(Q, LEAST_Q, noise.least_Q[i], least_ratio * R), 1.0)
    noise.R[i] = min(max(R, noise.Q[i] / MOST_RATIO), 1.0)


@kernel(inline=True)
def adapt(noise: Noise, i: int, e: float, S: float, psi: float) -> None:
    """Take in one innovation of output i."""
    Q, R, haste = noise.Q[i], noise.R[i], HASTE / (noise.age + HEAD_START)
    z, square = _clipped(e / math.sqrt(S), LARGEST_Z), psi * psi / S
    noise.psi_squares[i] += (RATIO_RATE + haste) * (square - noise.psi_squares[i])
    correlation = z * _clipped(psi / math.sqrt(S * noise.psi_squares[i] + 1e-300), LARGEST_Z)
    # While S is mostly the doubt about the weights, e says little about the size of the noise.
    size = (SIZE_RATE + haste / 2) * (Q + R) / S * (z * z - 1.0)
    ratio = _clipped((RATIO_RATE + haste) * (correlation + LEANING) * (1.0 + Q / R) ** BOOST, 1.0)
    # The smaller of the two takes most of the change in their ratio, so that S stays as it is.
    _set(
        noise, i, Q * math.exp(size + ratio * R / (Q + R)), R * math.exp(size - ratio * Q / (Q + R))
    )


@kernel(inline=True)
def note_memory(noise: Noise, G: Floats, window: int) -> None:
    """G has the derivatives of the next outputs, first those by the window."""
    for i in range(len(G)):
        effect = 0.0
        for j in range(len(G)):
            for a in range(i, window, len(G)):
                effect += abs(G[j, a])
        noise.memory[i] += RATIO_RATE * (min(effect, 1.0) - noise.memory[i])


@kernel(inline=True)
def is_clean(noise: Noise, i: int) -> bool:
    """Whether the map's error outweighs the sensor's noise in output i."""
    return bool(noise.Q[i] > noise.R[i])


@kernel(inline=True)
def has_clean_sensor(noise: Noise) -> bool:
    found = False
    for i in range(len(noise.Q)):
        found |= is_clean(noise, i)
    return found


@kernel(inline=True)
def keep_floor(noise: Noise, is_settled: bool) -> None:
    """A map is good where the plant has settled, but Q must still cover it when the plant moves on."""
    for i in range(len(noise.Q)):
        noise.least_Q[i] = (noise.least_Q[i] or noise.Q[i]) if is_settled else 0.0


@kernel(inline=True)
def note_surprise(noise: Noise, i: int) -> None:
    """Output i really went where the map did not expect it."""
    _set(noise, i, SURPRISE_GROWTH * noise.Q[i], noise.R[i])
