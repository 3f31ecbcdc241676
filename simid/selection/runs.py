"""Simulating stretches of a log with a frozen model: right through, or a fixed number of rows ahead.

An error is NaN where the output was not measured, and infinite where the model gave no number.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from simid.core.arrays import Floats, Integers
from simid.kernels.angles import shortest
from simid.logs.recording import Stretch, filled
from simid.models.course import ROWS
from simid.models.narx import NarxModel
from simid.models.starting import MOST_ERRORS, denoised
from simid.selection.signals import Signals
from simid.selection.training import chunks_for

AS_READ = 1e12  # a ratio of process noise to sensor noise, at which readings are taken as they are
NOISE_RATIOS, CALIBRATING_STARTS = (AS_READ, 1e-1, 1e-3, 1e-5, 1e-7), 60
ESCAPE = 100  # a free run this many times the output's range from the truth has diverged


class Simulated(NamedTuple):
    """Some rows of a simulation."""

    stretch: Stretch
    rows: Integers  # of its recording
    measured: Floats
    errors: Floats
    origins: Floats | None = None  # the readings from which each row was predicted


def _errors(measured: Floats, simulated: Floats, signals: Signals) -> Floats:
    simulated[np.isnan(simulated)] = np.inf
    with np.errstate(invalid="ignore"):
        errors = shortest(measured - simulated, signals.periods)
    return np.where(np.isinf(simulated), np.inf, errors) if signals.periods.any() else errors


def free_run(
    model: NarxModel,
    stretches: Sequence[Stretch],
    skip: int,
    signals: Signals,
    denoise: bool = True,
) -> Iterator[Simulated]:
    """It starts afresh after the first `skip` rows of each stretch, as `simulate` would."""
    count, twin = len(model.outputs), model.frozen()
    for stretch in (stretch for stretch in stretches if stretch.rows > skip):
        given = stretch._replace(stop=stretch.start + skip).signals()
        rows = filled(given, signals.periods)
        rows = (
            denoised(model, rows, model.findings, np.isnan(given[:, :count])) if denoise else rows
        )
        twin.resume(rows[np.maximum(0, np.arange(skip - model.lags.history, skip))])
        for chunk in chunks_for(model, stretch, skip):
            Y = chunk.outputs()
            twin.free_run.run(chunk.inputs(), out := np.empty(Y.shape), ROWS)
            yield Simulated(chunk, np.arange(chunk.start, chunk.stop), Y, _errors(Y, out, signals))


def run_ahead(
    model: NarxModel,
    stretches: Sequence[Stretch],
    skip: int,
    signals: Signals,
    horizon: int,
    starts: int,
    denoise: bool = True,
) -> Iterator[Simulated]:
    """About `starts` evenly spread rows, each simulated from the readings `horizon` rows before it."""
    count, twin = len(model.outputs), model.frozen()
    stride = max(1, sum(stretch.rows for stretch in stretches) // starts)
    for stretch in stretches:
        lead = max(skip, min(MOST_ERRORS, stretch.rows // 4))
        firsts = np.arange(stretch.start + lead, stretch.stop - horizon + 1, stride)
        if not len(firsts):
            continue
        given = np.array(
            [stretch._replace(start=k - lead, stop=k + horizon).signals() for k in firsts.tolist()]
        )
        known = np.array([filled(rows, signals.periods) for rows in given[:, :lead]])
        known = denoised(model, known, model.findings) if denoise else known
        out, U = np.empty((len(firsts), horizon, count)), given[:, lead:, count:].copy()
        for rows, inputs, simulated in zip(known, U, out, strict=True):
            twin.resume(rows[lead - model.lags.history :])
            twin.free_run.run(inputs, simulated, ROWS)
        origins, Y = given[:, lead - 1, :count], given[:, -1, :count]
        yield Simulated(stretch, firsts + horizon - 1, Y, _errors(Y, out[:, -1], signals), origins)


def calibrate(
    model: NarxModel, stretches: Sequence[Stretch], skip: int, signals: Signals, horizon: int
) -> None:
    """Fix how far `denoised` trusts the model, by what predicts best this many rows ahead.

    The most likely ratio suits the next row. It follows vibrations that soon die away, and takes the
    speed of a slow plant from too few readings.
    """

    def squares(ratio: float) -> float:
        model.findings["noise_ratio"] = np.array([ratio])
        runs = run_ahead(model, stretches, skip, signals, horizon, CALIBRATING_STARTS)
        with np.errstate(over="ignore"):
            return sum(float(np.nansum((run.errors / signals.spread) ** 2)) for run in runs)

    sums = [squares(ratio) for ratio in NOISE_RATIOS]
    model.findings["noise_ratio"] = np.array([NOISE_RATIOS[np.argmin(sums)]])
    if min(sums) == max(sums):  # The stretches are too short to tell.
        del model.findings["noise_ratio"]


def escape(run: Simulated, signals: Signals) -> int | None:
    """The first of its rows at which a run has diverged, if it does."""
    low, high = signals.bounds[: run.errors.shape[1]].T
    # The plant itself may leave the range that it was trained in.
    limit = ESCAPE * np.fmax(high - low, np.fmax.reduce(np.abs(run.measured - low)))
    beyond = np.abs(run.errors) > limit
    return int(beyond.any(axis=1).argmax()) if beyond.any() else None


def bridged(stretches: Sequence[Stretch], shortest_run: int) -> list[Stretch]:
    """One recording's stretches, with each that is too short joined to the one before.

    A run that restarted there would still live off its start when it ended, and be flattered. Across
    the break the inputs are held, for as many rows as its time takes, up to `shortest_run`.
    """
    groups: list[list[Stretch]] = []
    for stretch in stretches:
        if groups and stretch.rows < shortest_run:
            groups[-1].append(stretch)
        else:
            groups.append([stretch])
    return [_joined(group, shortest_run) if group[1:] else group[0] for group in groups]


def _joined(group: list[Stretch], most: int) -> Stretch:
    recording, start = group[0].recording, group[0].start
    rows, repeats = np.arange(start, group[-1].stop), np.ones(group[-1].stop - start, np.int64)
    if recording.times is not None and recording.sample_time:
        steps = (
            np.diff(filled(recording.times[rows, None], np.zeros(1))[:, 0]) / recording.sample_time
        )
        # A row that comes early takes the place of the one before it.
        repeats[:-1] = np.diff(np.round(np.cumsum(steps.clip(0, most))), prepend=0)
    rows = np.repeat(rows, repeats)
    is_first = np.diff(rows, prepend=-1) > 0

    def held(values: Floats) -> Floats:
        known = np.where(np.isfinite(values[rows]), rows, start)
        return np.asarray(values[np.maximum.accumulate(known)])

    outputs = [np.where(is_first, values[rows], np.nan) for values in recording.outputs]
    inputs = [held(values) for values in recording.inputs]
    whole = dataclasses.replace(recording, inputs=inputs, outputs=outputs, source_rows=rows)
    return Stretch(whole, 0, len(rows))
