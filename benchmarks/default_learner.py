"""Print the figures of docs/auto.md.

    python benchmarks/default_learner.py outside --data FOLDER
    python benchmarks/default_learner.py growth
    python benchmarks/default_learner.py intervals
    python benchmarks/default_learner.py speed

`outside` needs gymnasium[mujoco]. FOLDER holds sarcos/sarcos_inv_test.mat, from the data of Rasmussen
and Williams' "Gaussian Processes for Machine Learning"; without it that task is left out.
"""

import argparse
import itertools
import time

import numpy as np
import platformdirs
from cell_rbf import MAPS, standardised
from outside_tasks import load
from scipy.stats import gmean

import simid

RIVALS = ("mlp", "rff")
TASKS = (
    *("MountainCar", "Acrobot", "Reacher", "Hopper", "SARCOS"),
    *("CartPole", "HalfCheetah", "Pusher"),
    *("Pendulum", "DoublePendulum", "Swimmer", "Walker"),  # the constants were chosen on these
)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|---" * len(cells) + "|")


def trial(name, seed, X, Y, X_test, Y_test):
    """The held-out normalised squared error, and the trained learner."""
    net = simid.make_learner(name, np.c_[X.min(axis=0), X.max(axis=0)], Y.shape[1], seed)
    net.update_many(X, Y)
    errors = net.predict(X_test).reshape(Y_test.shape) - Y_test
    return np.mean(np.mean(errors**2, axis=0) / Y_test.var(axis=0)), net


def coverage(net, X, Y):
    mean, std = net.predict(X, return_std=True)
    return np.mean(np.abs(mean - Y) <= 1.96 * std)


def outside(options):
    names = ("auto", "cell-net", "cell-rbf", *RIVALS)
    print_header("Task", "Inputs, outputs", *names, "Best rival over auto", "Coverage")
    for task in options.tasks:
        if task == "SARCOS" and not options.data:
            continue
        streams = {seed: load(task, seed, options.data, options.cache) for seed in options.seeds}
        errors, covered = {}, []
        for name in names:
            trials = {seed: trial(name, seed, *stream) for seed, stream in streams.items()}
            errors[name] = gmean([error for error, _ in trials.values()])
            if name == "auto":
                covered = [coverage(net, *streams[seed][2:]) for seed, (_, net) in trials.items()]
        X, Y = streams[options.seeds[0]][:2]
        print_row(
            task, f"{X.shape[1]}, {Y.shape[1]}", *(f"{error:.2g}" for error in errors.values()),
            f"{min(errors[name] for name in RIVALS) / errors['auto']:.2g}",
            f"{min(covered):.2f} to {max(covered):.2f}",
        )  # fmt: skip


def robot_arm(X):
    """How far the end of a planar arm is from its base, from four lengths and four angles."""
    angles, lengths = np.cumsum(np.pi / 2 * X[:, :4], axis=1), (1 + X[:, 4:]) / 2
    return np.abs((lengths * np.exp(1j * angles)).sum(axis=1, keepdims=True))


def growth(options):
    print_header("Samples", "auto", "cell-rbf", "mlp")
    for count in (3000, 30_000):
        streams = {}
        for seed in options.seeds:
            X, X_test = np.random.default_rng(seed).uniform(-1, 1, (2, count, 8))
            streams[seed] = X, robot_arm(X), X_test, robot_arm(X_test)
        errors = (
            gmean([trial(name, seed, *stream)[0] for seed, stream in streams.items()])
            for name in ("auto", "cell-rbf", "mlp")
        )
        print_row(f"{count:,}", *(f"{error:.2g}" for error in errors))


def intervals(options):
    print_header("Noise", "Runs", "Below 0.90", "From 0.90 to 0.99", "Above 0.99")
    maps = [standardised(plant) for plant in MAPS.values()]
    for noise in (0.01, 0.1):
        covered = []
        for (f, inputs), seed, repeat in itertools.product(maps, options.seeds, range(10)):
            rng = np.random.default_rng([seed, repeat])
            X, probes = rng.uniform(-1, 1, (3860, inputs)), rng.uniform(-1, 1, (1000, inputs))
            net = simid.make_learner("auto", [(-1, 1)] * inputs, seed=seed)
            net.update_many(X, f(X) + rng.normal(0, noise, len(X)))
            covered.append(coverage(net, probes, f(probes)))
        counts = np.histogram(covered, [0, 0.9, 0.9901, 1])[0]
        print_row(f"{noise:.0%}", len(covered), *counts)


def update_times(name, X, Y):
    """Each update's time in µs. The least of five runs leaves out the operating system's pauses."""
    times, outputs = np.empty((5, len(X))), Y.shape[1]
    for run in times:
        net = simid.make_learner(name, np.c_[X.min(axis=0), X.max(axis=0)], outputs)
        for row, (x, y) in enumerate(zip(X, Y[:, 0].tolist() if outputs == 1 else Y, strict=True)):
            start = time.perf_counter()
            net.update(x, y)
            run[row] = time.perf_counter() - start
    return 1e6 * times.min(axis=0)


def speed(options):
    rng, gain = np.random.default_rng(options.seeds[0]), np.repeat([1.0, 1.5], 5000)
    cases = {}
    for inputs in (2, 5):
        X, noise = rng.uniform(-1, 1, (len(gain), inputs)), rng.normal(0, 0.01, len(gain))
        smooth = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2:].sum(axis=1)
        for kind, y in [("Smooth", smooth), ("With a jump", smooth + (X[:, 0] > X[:, -1] ** 2))]:
            cases[f"{kind}, {inputs} inputs"] = X, (gain * y + noise)[:, None]
    cases["Hopper"] = load("Hopper", options.seeds[0], None, options.cache)[:2]
    names = ("auto", "cell-rbf", "cell-net")
    print_header("Map", *(f"{name}: mean, slowest" for name in names))
    for case, stream in cases.items():
        times = (update_times(name, *stream) for name in names)
        print_row(case, *(f"{each.mean():.1f} µs, {each.max():.0f} µs" for each in times))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = {"outside": outside, "growth": growth, "intervals": intervals, "speed": speed}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", help="the folder that holds sarcos/")
    parser.add_argument("--cache", default=platformdirs.user_cache_path("simid") / "streams")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[21, 22, 23])
    options = parser.parse_args()
    parts[options.part](options)
