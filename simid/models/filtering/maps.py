"""The two maps of a filtered model, each in the form that the other side needs.

The dual filter needs the learner's map as a change over a step. The model needs the joint filter's own
map as a remainder, for the times when that answers in the learner's place.
"""

from typing import Any, NamedTuple

import numpy as np

from simid.compiled import MATRIX, Closure, bind, call, kernel, room
from simid.compiled.lanes import WIDE
from simid.core.arrays import Floats
from simid.learning.description import Branch, FrozenMap, through
from simid.learning.scaling import input_scaling
from simid.models.course import Linear, baseline_at
from simid.models.filtering.basis import combine, evaluate
from simid.models.filtering.covariance import block
from simid.models.filtering.layers import as_branches
from simid.models.filtering.lead import Lead
from simid.models.filtering.state import KNOWN, Filter
from simid.models.layout import Layout


class _Learned(NamedTuple):
    linear: Linear
    predict_rows: Closure
    slopes_at: Closure
    X: Floats  # scratch
    out: Floats


def learned_change(linear: Linear, predict_rows: Closure, slopes_at: Closure) -> Closure:
    """A filter's `known`, from the closures of a remainder."""
    scratch = (np.zeros((1, count)) for count in linear.baseline.shape[::-1])
    return bind(_learned_change, _Learned(linear, predict_rows, slopes_at, *scratch), *KNOWN)


@kernel(allocates=False)
def _learned_change(m: _Learned, x: Floats, p: Floats, change: Floats, slopes: Floats) -> None:
    for a in range(len(x)):
        m.X[0, a] = x[a]
    call(m.predict_rows, m.X, m.out)
    call(m.slopes_at, x, slopes)
    baseline_at(m.linear, x, change)
    for i in range(len(change)):
        change[i] += m.out[0, i] - x[i]
        for a in range(len(x)):
            slopes[i, a] += m.linear.baseline[i, a] - (a == i)


class _Either(NamedTuple):
    linear: Linear
    other: Closure
    joint: Filter
    lead: Lead


def either_remainder(linear: Linear, learned: Closure, joint: Filter, lead: Lead) -> Closure:
    """The joint filter's map while it answers, and otherwise the learned one."""
    return bind(_remainder, _Either(linear, learned, joint, lead), MATRIX, MATRIX)


def either_for_plans(linear: Linear, predict_rows: Closure, joint: Filter, lead: Lead) -> Closure:
    """A model's `predict_rows`, but by the joint filter's map while that is the one to plan with."""
    return bind(_for_plans, _Either(linear, predict_rows, joint, lead), MATRIX, MATRIX)


@kernel
def _next_outputs(f: Filter, X: Floats, out: Floats) -> None:
    """Its scratch is its own, so several threads may predict at once."""
    s = f.scratch
    Z, table, phi = room(X.shape[1], WIDE), room(len(s.table), WIDE), room(len(s.phi), WIDE)
    changes = room(WIDE)
    for first in range(0, len(X), WIDE):
        rows = min(WIDE, len(X) - first)
        for a in range(len(Z)):
            middle, gain = s.middle[a], 1.0 / s.half_range[a]
            for lane in range(WIDE):
                Z[a, lane] = (X[first + min(lane, rows - 1), a] - middle) * gain
        evaluate(s.basis, Z, table, phi)
        for i in range(out.shape[1]):
            combine(f.mean[f.window + i * len(phi) :], phi, changes)
            for lane in range(rows):
                out[first + lane, i] = X[first + lane, i] + s.half_range[i] * changes[lane]


@kernel
def _remainder(e: _Either, X: Floats, out: Floats) -> None:
    if not e.lead.joint_answers:
        call(e.other, X, out)
        return
    _next_outputs(e.joint, X, out)
    held = room(out.shape[1])
    for row in range(len(X)):
        baseline_at(e.linear, X[row], held)
        for i in range(len(held)):
            out[row, i] -= held[i]


@kernel
def _for_plans(e: _Either, X: Floats, out: Floats) -> None:
    if e.lead.joint_plans:
        _next_outputs(e.joint, X, out)
    else:
        call(e.other, X, out)


def frozen_change(joint: Any, layout: Layout) -> FrozenMap:
    """A copy of the joint filter's map, which gives the change of the outputs over a step."""
    outputs, regressors = joint.scratch.slopes.shape
    W = joint.mean[joint.window :].reshape(outputs, -1) * joint.scratch.half_range[:outputs, None]
    branches = [Branch(own, W @ A) for own, A in as_branches(joint.scratch.basis, regressors)]
    affine = np.zeros(outputs), np.zeros((outputs, regressors))
    scaling = input_scaling(layout.bounds, (), True)
    return FrozenMap(scaling, *affine, branches, np.zeros((0, regressors)))


def deviations(joint: Any, X: Floats) -> Floats:
    """Of the joint filter's map: the doubt about its weights, and what they cannot represent."""
    s, outputs, count = joint.scratch, len(joint.misses), len(joint.scratch.phi)
    Z = (X - s.middle) / s.half_range
    phi = sum(through(own, Z) @ A.T for own, A in as_branches(s.basis, Z.shape[1]))
    blocks = (block(joint.P, joint.window + i * count, count) for i in range(outputs))
    variances = np.column_stack([(phi @ P * phi).sum(axis=1) for P in blocks]) + joint.noise.Q
    return np.asarray(np.sqrt(variances) * s.half_range[:outputs])
