"""Switch off each mechanism of cell-rbf in turn, and print how many times larger its errors become.

    python benchmarks/cell_rbf_ablation.py [--seeds N] [MECHANISM ...]

A mechanism is switched off by giving its constants neutral values before anything is compiled, so
each takes a process of its own: about 10 s of compiling, and 12 s for each seed. The error of a
kind of stream is the geometric mean over its scenarios and the seeds.
"""

import argparse
import importlib
import multiprocessing
import sys
import tomllib
from collections import defaultdict
from importlib import resources

import numpy as np
from scipy.signal import lfilter
from scipy.stats import gmean

import simid

NEVER = 1e30
MECHANISMS = {
    "scale from the data": {"TOLERANCE": NEVER},
    "slant": {"SLANT_COST": NEVER},
    "moving centres": {"SITE_COST": NEVER},
    "other centres": {"MARGIN": NEVER},
    "other widths": {"WIDTH_MARGIN": NEVER},
    "widths for a rough input": {"ROUGH": NEVER},
    "affine until beaten": {"OVERFIT_COST": 0.0},
    "cap on a cell's weight": {"SHARED_ERROR": 1e-3},
    "outliers": {"OUTLIER_DEVIATIONS": NEVER},
    "outliers that excuse themselves": {"ACCOMPLICES": 0.0},
    "remote inputs": {"FAR_OUT": NEVER},
    "refit on news": {"NEWS_PER_FEATURE": NEVER},
    "refit while unsettled": {"UNSETTLED": 1.0},
    "test of size": {"SIZE_LIMIT": NEVER},
    "test of sign": {"SIGN_LIMIT": NEVER},
    "correlated errors": {"LONGEST_CORRELATION": 1.0},
    "bursts of errors": {"LARGEST_BURST": 1.0},
    "familiar places only": {"FAMILIAR": NEVER},
    "negligible errors": {"NEGLIGIBLE": 0.0},
    "probation": {"PROBATION": 0.0},
    "ramps": {"RAMP_COST": NEVER},
    "recent cells under drift": {"DRIFTING_COUNT": NEVER},
    "parking": {"PARKED_RADIUS": 0.0},
}


def set_constants(values):
    importlib.import_module("simid_learners.cell_rbf")
    owners = ("simid_learners.cell_rbf", "simid.kernels.cusum")
    modules = [module for name, module in sys.modules.items() if name.startswith(owners)]
    for constant, value in values.items():
        users = [module for module in modules if hasattr(module, constant)]
        if not users:
            raise LookupError(f"cell-rbf has no constant {constant}")
        for module in users:
            setattr(module, constant, value)


def suite_errors(name, seeds):
    suite = tomllib.loads((resources.files("simid_scenarios") / f"{name}.toml").read_text("utf-8"))
    suite["defaults"]["checkpoints"] = 2
    for row in simid.run(suite, learners=["cell-rbf"], seeds=seeds, jobs=1).scores:
        kind = row["scenario"].split(" (")[0]
        yield f"{name}: {kind}", row["nmse_final"] if row["status"] == "ok" else np.inf


def ripple(X):
    return np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1]) + X[:, 1]


def plane(X):
    return X.sum(axis=1)


def faint(X):
    return np.sin(3 * X[:, 0]) + 0.4 * X[:, 2] + 0.1 * np.tanh(5 * X[:, 1])


def fault_errors(seed):
    """Streams that the suites lack, each as its true map, its bound, its inputs and its targets."""
    rng = np.random.default_rng(seed)
    X, probes = rng.uniform(-1, 1, (3000, 3)), rng.uniform(-1, 1, (500, 3))
    noise = rng.normal(0, 0.02, len(X))
    y = ripple(X) + noise
    stuck, wild = y.copy(), X.copy()
    stuck[2200:2260], wild[2000, 2] = y[2200], 1e3
    kept = X[:, 0] - X[:, 1] < 1.2
    cornered = X[kept]
    cornered[5, :2] = 0.95, -0.9
    idle = rng.normal(0.3, 0.02, (200_000, 3))
    coloured = ripple(idle) + lfilter([0.3], [1, -0.95], rng.normal(0, 0.05, len(idle)))
    streams = {
        "idle with coloured noise": (ripple, 1, np.r_[X, idle], np.r_[y, coloured]),
        "wide bounds": (ripple, 30, X, y),
        "stuck sensor": (ripple, 1, X, stuck),
        "wild input": (faint, 1, wild, faint(X) + noise),
        "bad input in an empty corner": (ripple, 1, cornered, y[kept]),
        "faint detail in heavy noise": (faint, 1, X, faint(X) + 4 * noise),
        "short, linear": (plane, 1, X[:60], plane(X[:60]) + 5 * noise[:60]),
    }
    for kind, (truth, bound, inputs, targets) in streams.items():
        net = simid.make_learner("cell-rbf", [(-bound, bound)] * 3)
        net.update_many(inputs, targets)
        yield kind, np.mean((net.predict(probes) - truth(probes)) ** 2)


def worst_jump(seeds):
    bursts = {"kind": "bursts", "steps": 12_000, "idle_share": 0.95, "jitter": 0.02}
    scenario = {"name": "jump", "plant": "simid_plants.maps.awkward:jump", "noise": 0.003}
    suite = {"scenario": [scenario | {"trajectory": [bursts], "checkpoints": 1}]}
    rows = simid.run(suite, learners=["cell-rbf"], seeds=15 * seeds, jobs=1).scores
    yield "worst seed of the jump", max(row["nmse_final"] for row in rows)


def measure(values, seeds):
    set_constants(values)
    errors = defaultdict(list)
    sources = [suite_errors(name, seeds) for name in ("accuracy", "standard")]
    for source in [*sources, *map(fault_errors, range(4 * seeds)), worst_jump(seeds)]:
        for kind, error in source:
            errors[kind].append(error)
    return {kind: gmean(values) for kind, values in errors.items()}


def in_new_process(values, seeds):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, (values, seeds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mechanisms", nargs="*", default=MECHANISMS, help="; ".join(MECHANISMS))
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    whole = in_new_process({}, options.seeds)
    print("| Without | All kinds | The kind most harmed | That kind |\n|---|---|---|---|")
    for name in options.mechanisms:
        errors = in_new_process(MECHANISMS[name], options.seeds)
        ratios = {kind: errors[kind] / whole[kind] for kind in whole}
        worst, overall = max(ratios, key=ratios.get), gmean(list(ratios.values()))
        print(f"| {name} | {overall:.2f} | {worst} | {ratios[worst]:,.1f} |", flush=True)
