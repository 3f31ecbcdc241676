"""The network as it is trained, and its free run with the derivatives of that.

    y[k] = L z + V tanh(W z),    z = [features of the outputs' past and of the inputs' past, 1]

All signals are scaled as in `Signals.scaled`.
"""

import math
from typing import NamedTuple

import numpy as np

from simid.compiled import kernel, room
from simid.core.arrays import Floats


class Weights(NamedTuple):
    L: Floats  # (outputs, regressors + 1)
    V: Floats  # (outputs, units)
    W: Floats  # (units, regressors + 1)

    def flat(self) -> Floats:
        return np.concatenate([part.ravel() for part in self])

    def moved(self, step: Floats) -> "Weights":
        parts = np.split(step, np.cumsum([self.L.size, self.V.size]))
        return Weights(*(own + d.reshape(own.shape) for own, d in zip(self, parts, strict=True)))


@kernel
def simulate(weights: Weights, T: Floats, inputs: Floats, Y: Floats, S: Floats) -> None:
    """Fill Y past its first rows, which are the state. z starts as T times the latest rows of Y.

    S, unless it is empty, gets the derivatives of Y by the weights. Any further columns carry on the
    derivatives that its first rows hold.
    """
    L, V, W = weights
    outputs, size, (features, past) = len(L), L.shape[1], T.shape
    first = len(Y) - len(inputs)
    z, g, dz, x = room(size), room(len(W)), room(features), room(past)
    for k in range(first, len(Y)):
        for m in range(past):
            x[m] = Y[k - 1 - m // outputs, m % outputs]
        for i in range(features):
            total = 0.0
            for m in range(past):
                total += T[i, m] * x[m]
            z[i] = total
        for i in range(features, size):
            z[i] = inputs[k - first, i - features]
        for j in range(len(W)):
            total = 0.0
            for i in range(size):
                total += W[j, i] * z[i]
            g[j] = 1 - 2 / (1 + math.exp(min(2 * total, 100.0)))
        for o in range(outputs):
            total = 0.0
            for i in range(size):
                total += L[o, i] * z[i]
            for j in range(len(W)):
                total += V[o, j] * g[j]
            Y[k, o] = total
            if not len(S):
                continue
            row = S[k * outputs + o]
            for p in range(len(row)):
                row[p] = 0.0
            for i in range(size):
                row[o * size + i] = z[i]
            for i in range(features):
                dz[i] = L[o, i]
            for j in range(len(W)):
                row[L.size + o * len(W) + j], slope = g[j], V[o, j] * (1 - g[j] ** 2)
                of_unit = row[L.size + V.size + j * size :]
                for i in range(size):
                    of_unit[i] = slope * z[i]
                for i in range(features):
                    dz[i] += slope * W[j, i]
            for m in range(past):
                earlier, a = S[(k - 1 - m // outputs) * outputs + m % outputs], 0.0
                for i in range(features):
                    a += dz[i] * T[i, m]
                for p in range(len(row)):
                    row[p] += a * earlier[p]
            for p in range(L.size + V.size + W.size, len(row)):  # Denormal numbers are slow.
                row[p] = row[p] if abs(row[p]) > 1e-30 else 0.0
