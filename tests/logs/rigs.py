"""Logs of plants whose truth is known."""

import math

import numpy as np
from scipy.signal import lfilter


def steps(rng, rows, hold, low=-1.0, high=1.0):
    return np.repeat(rng.uniform(low, high, rows), rng.integers(hold // 2, 2 * hold, rows))[:rows]


def lag(u, time_constant, delay=1):
    """With a gain of 1."""
    pole = math.exp(-1 / time_constant)
    return lfilter([0] * delay + [1 - pole], [1, -pole], u)


def loop(pole, kp, ki, reference, load, delay=1):
    """y[k] = pole y[k-1] + 0.5 u[k-delay] + load[k], under a PI controller."""
    u, y, integral = np.zeros(len(load)), np.zeros(len(load)), 0.0
    for k in range(delay, len(load)):
        y[k] = pole * y[k - 1] + 0.5 * u[k - delay] + load[k]
        integral += ki * (reference[k] - y[k])
        u[k] = kp * (reference[k] - y[k]) + integral
    return {"u": u.round(5), "y": y.round(5)}


def oven(rows, seed):
    """An element that warms a radiating body, 12 s late. The sensor reads to 0.1 K."""
    rng = np.random.default_rng(seed)
    power = steps(rng, rows, 100, 0, 70)
    room = 21 + 2 * np.sin(np.arange(rows) / 250) + 25 * lag(rng.normal(size=rows), 200)
    element, body = room[0], np.full(rows, room[0])
    for k in range(13, rows):
        flow = 5 * (element - body[k - 1])
        loss = (
            body[k - 1] - room[k - 1] + 3e-9 * ((body[k - 1] + 273) ** 4 - (room[k - 1] + 273) ** 4)
        )
        element += (1.3 * power[k - 13] - flow) / 50
        body[k] = body[k - 1] + (flow - loss) / 100
    return {"power": power, "room": room.round(1), "T": (body + rng.normal(0, 0.03, rows)).round(1)}


def axis(rows, seed):
    """A mass with dry friction, which a PD controller moves about at 1 kHz. An encoder reads it."""
    rng, count = np.random.default_rng(seed), 2 * math.pi / 2**14
    reference, dither = lag(steps(rng, rows, 350), 100), np.repeat(rng.normal(0, 0.08, rows), 10)
    torque, read, position, speed, estimate = np.zeros(rows), np.zeros(rows), 0.0, 0.0, 0.0
    for k in range(1, rows):
        read[k] = round(position / count) * count
        estimate += 0.3 * (1000 * (read[k] - read[k - 1]) - estimate)
        torque[k] = min(1, max(-1, 4 * (reference[k] - read[k]) - 0.15 * estimate + dither[k]))
        for _ in range(5):
            speed += 2e-4 * (torque[k] - 0.08 * math.tanh(speed / 0.05) - 0.015 * speed) / 0.004
            position += 2e-4 * speed
    return {"torque": torque, "position": read}


class Geared:
    """A motor that sticks and slips, and turns a load through a shaft with play, at 1 kHz."""

    def __init__(self):
        self.state = 0.0, 0.0, 0.0, 0.0

    def step(self, torque):
        """Hold the torque for a row, and read the load's encoder."""
        (motor, spin, load, speed), count = self.state, 2 * math.pi / 2**14
        for _ in range(10):
            wound = math.copysign(max(0, abs(motor - load) - 0.004), motor - load)
            shaft = 80 * wound + 0.05 * (spin - speed) * bool(wound)
            friction = (0.06 + 0.03 * math.exp(-4 * spin**2)) * math.tanh(50 * spin) + 0.01 * spin
            spin, speed = (
                spin + (torque - shaft - friction) / 20,
                speed + (shaft - speed / 250) / 20,
            )
            motor, load = motor + 1e-4 * spin, load + 1e-4 * speed
        self.state = motor, spin, load, speed
        return round(load / count) * count


def servo(rows, seed):
    """The same controller as that of `axis`, on a `Geared` rig."""
    rng, rig, estimate = np.random.default_rng(seed), Geared(), 0.0
    reference, dither = lag(steps(rng, rows, 350), 100), np.repeat(rng.normal(0, 0.08, rows), 10)
    torque, read = np.zeros((2, rows))
    for k in range(1, rows):
        read[k] = rig.step(float(torque[k - 1]))
        estimate += 0.3 * (1000 * (read[k] - read[k - 1]) - estimate)
        torque[k] = min(1, max(-1, 4 * (reference[k] - read[k]) - 0.15 * estimate + dither[k]))
    return {"torque": torque, "position": read}
