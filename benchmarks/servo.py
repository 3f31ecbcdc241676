"""Control a servo with friction and backlash from its encoder, for the figures in docs/rig.md.

    python benchmarks/servo.py

The model is the one that `replay` recommends. The PID is tuned on another reference of the same kind.
"""

import copy
import runpy
import time
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import simid

RIGS = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "logs" / "rigs.py"))
HORIZON, LIMITS = 80, {"torque": (-1, 1)}


def moves(steps, seed):
    """Between random places, faster at first than the motor can follow."""
    return RIGS["lag"](RIGS["steps"](np.random.default_rng(seed), steps, 350), 100)


def waves(steps, seed):
    t, phases = np.arange(steps) / 1000, np.random.default_rng(seed).uniform(0, 6, 2)
    return np.minimum(2 * t, 1) * (np.sin(np.outer(t, [3.1, 10.7]) + phases) @ [0.5, 0.15])


def drive(agent, reference):
    """The tracking error after the first second, and each step's seconds."""
    rig, position, errors, seconds = RIGS["Geared"](), 0.0, [], []
    for k in range(len(reference)):
        started = time.perf_counter()
        (torque,) = agent.step([position], reference[k : k + HORIZON])
        seconds.append(time.perf_counter() - started)
        position = rig.step(float(torque))
        errors.append(position - reference[k])
    return np.sqrt(np.mean(np.square(errors[1000:]))), seconds


def pid(x):
    signals = ([simid.Signal(name, "", -1, 1)] for name in ("position", "torque"))
    gains = dict(zip(("kp", "ki", "kd"), np.exp(x[:3]).tolist(), strict=True))
    shares = dict(
        zip(("reference_rate", "smoothing"), x[3:].clip(0, [1, 0.95]).tolist(), strict=True)
    )
    model = simid.make_model(*signals, dt=0.001, learner="linear")
    return simid.Agent(model, "pid", **gains, **shares)


def tuned(reference):
    first = np.r_[np.log([15, 50, 0.25]), 0.9, 0.4]
    simplex = np.vstack([first, first + np.diag([0.6, 1.5, 0.5, -0.3, -0.3])])
    options = {"maxfev": 100, "initial_simplex": simplex}
    return minimize(
        lambda x: drive(pid(x), reference)[0], first, (), "Nelder-Mead", options=options
    ).x


def main():
    model = simid.replay(RIGS["servo"](20_000, 0), "torque", "position", sample_time=0.001).model
    print(model)

    def mpc():
        return simid.Agent(copy.deepcopy(model), limits=LIMITS, horizon=HORIZON)

    for kind in (moves, waves):
        agents = pid(tuned(kind(4000, 9))), mpc()
        theirs, ours = (drive(agent, kind(10_000, 1))[0] for agent in agents)
        print(f"{kind.__name__}: pid {theirs:.4f} rad, mpc {ours:.4f} rad ({ours / theirs:.2f})")
    seconds = np.min([drive(mpc(), moves(100_000, 2))[1] for _ in range(3)], axis=0)
    print(f"a step takes {1e6 * seconds.mean():.0f} µs, and at most {1e6 * seconds.max():.0f} µs")


if __name__ == "__main__":
    main()
