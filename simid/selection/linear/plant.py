"""The linear model of all outputs, in the log's own units and as a `Model` lays it out."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from simid.core.arrays import Floats
from simid.core.errors import InputError
from simid.core.limits import MAX_SIGNALS
from simid.models.layout import Lags, Layout
from simid.models.response import poles_of
from simid.selection.linear.filters import is_within
from simid.selection.linear.fitting import LOW_ORDER, OutputFit, Regression, Structure, basis
from simid.selection.linear.series import LogSeries
from simid.selection.linear.structure import EVIDENT, Bounds, Search
from simid.selection.signals import Signals

LOOSE = 0.3  # a free run that misses this share of the spread may have missed anything
STILL = 0.25  # an input that moves by less than this share of its range does nothing
STEADY = 0.01  # of an input's spread. A smooth input stays within more than this where it turns
QUIET = 0.2  # of an output's usual move over as many rows
FEWEST_QUIET = 4  # no more quiet rows than this may be chance


class _Found(NamedTuple):
    fit: OutputFit
    answers: bool  # whether the output evidently depends on the inputs
    doubt: Floats  # about each input's gain


class LinearPlant(NamedTuple):
    lags: Lags
    slopes: Floats  # (outputs, regressors)
    constant: Floats  # (outputs,)
    deviations: Floats  # (outputs, n, regressors): independent errors of the slopes
    noise: Floats  # (outputs,) the standard deviation of what no past row could predict
    unexplained: float  # the error of its free run on the rows, as a share of their spread
    found: list[_Found]
    growth: float  # the logarithm of the largest pole's size
    is_curved: bool = True  # whether its errors leave room for a nonlinear model

    def _gains(self, signals: Signals) -> Floats:
        """(outputs, inputs), a little outside the unit circle, where an integrator's is finite."""
        (columns, lags), count = np.array(signals.layout(self.lags).terms).T, len(self.slopes)
        weights = math.exp(max(0.0, self.growth) + 1e-6) ** -lags
        sums = (self.slopes * weights) @ (columns[:, None] == np.arange(len(signals.mean)))
        return np.linalg.solve(np.eye(count) - sums[:, :count], sums[:, count:])

    def opposes(self, signals: Signals, input: int) -> bool:
        """Whether this input has a direct term whose sign is not that of its gain."""
        layout = signals.layout(self.lags)
        direct = self.slopes[:, layout.first_input + input]
        return not layout.delays[input] and bool(
            (direct * self._gains(signals)[:, input] < 0).any()
        )

    def swing(self, signals: Signals) -> float:
        """How far an input's spread would move an output if it were held, in that output's spreads."""
        moves = self._gains(signals) * signals.std[len(self.slopes) :] / signals.spread[:, None]
        return float(np.abs(moves).max())


def identify(
    searched: LogSeries, whole: LogSeries, lags: Sequence[int], fed_back: Sequence[bool], reach: int
) -> LinearPlant:
    """The structure is chosen on the first series, and its parameters are fitted on the second.

    `lags` are the user's: none, the two orders, or those and each input's delay.
    """
    delays = [range(d, d + 1) for d in lags[2:]] or [range(int(f), reach + 1) for f in fed_back]
    bounds = Bounds(tuple(lags[:2]), delays, reach, _rests(searched, reach))
    plants = []
    for coupled in (False, True)[: searched.outputs]:
        found = _search(searched, bounds._replace(coupled=coupled))
        if lags and len({each.fit.structure.delays for each in found}) > 1:
            shared = np.min([each.fit.structure.delays for each in found], axis=0).tolist()
            same = [range(delay, delay + 1) for delay in shared]
            found = _search(searched, bounds._replace(coupled=coupled, delays=same))
        plants.append(_assemble(whole, found))
    plant = _apart_or_coupled(plants[0], plants[-1], any(fed_back))
    fits = [each.fit for each in plant.found]
    tests = (Regression(searched, k, fit.structure).is_curved(fit) for k, fit in enumerate(fits))
    is_loose = plant.unexplained > LOOSE or searched.is_sparse.any()
    return plant._replace(is_curved=is_loose or any(tests))


def refitted(plant: LinearPlant, series: LogSeries) -> LinearPlant:
    """With the same structure, on other rows."""
    return _assemble(series, plant.found)


def _apart_or_coupled(
    apart: LinearPlant, coupled_plant: LinearPlant, fed_back: bool
) -> LinearPlant:
    # One output helps to predict another that merely shares its noise, so coupling must earn more.
    is_smaller = coupled_plant.slopes.size < apart.slopes.size
    gain = np.log(apart.noise / coupled_plant.noise).mean()
    is_sound = coupled_plant.growth < max(0.0, apart.growth) + 1e-6 or fed_back
    return coupled_plant if is_sound and gain > (-0.01 if is_smaller else 0.1) else apart


def _rests(series: LogSeries, reach: int) -> tuple[bool, ...]:
    """An input that moves only in the first rows would be hidden by a start from an unknown state."""
    if not series.opens.any():
        return (False,)
    late = series.values[series.outputs :, series.age >= min(reach, series.age.max())]
    if (np.ptp(late, axis=1) < STILL * np.ptp(series.values[series.outputs :], axis=1)).any():
        return (True,)
    return (False, True)


def _quiet_rows(series: LogSeries, segment: int) -> int:
    """The rows before an input first moves, if the outputs stand far stiller in them than later."""
    values = series.values[:, (series.segment == segment) & (series.age >= 0)]
    Y, U = values[: series.outputs], values[series.outputs :]
    rows = int((np.abs(U - U[:, :1]) > STEADY).any(axis=0).argmax())
    if not 0 < rows <= len(Y.T) // 4:
        return 0
    moves = np.ptp(np.lib.stride_tricks.sliding_window_view(Y, rows, axis=1)[:, ::rows], axis=2)
    return rows if (moves[:, 0] < QUIET * np.median(moves[:, 1:], axis=1)).all() else 0


def _evidently_rests(series: LogSeries, structure: Structure) -> bool:
    """Whether each recording opens quietly, for longer than an earlier move could be on its way."""
    opening = np.flatnonzero(series.opens).tolist()
    quiet = min((_quiet_rows(series, segment) for segment in opening), default=0)
    return quiet > max(FEWEST_QUIET, structure.history)


def _search(series: LogSeries, bounds: Bounds) -> list[_Found]:
    found, signals = [], series.signals
    for k, signal in enumerate(signals.outputs):
        # After a whole turn an angle is where it was, which holds only for an integrator.
        turns = bool(signal.wraps and signals.leaps[k]) and bounds.orders[:1] != (0,)
        search = Search(series, k, bounds._replace(integrates=turns))
        if (fit := search.best()).cost == math.inf:
            raise InputError("There are too few training rows for a model with these lags.")
        # A fitted start can make up for what the structure lacks, but with a false level of rest.
        if not fit.structure.at_rest and _evidently_rests(series, fit.structure):
            search = Search(series, k, bounds._replace(integrates=turns, rests=(True,)))
            fit = search.best()
        # The best of many delays explains something by luck alone.
        luck = 2 * sum(math.log(len(own)) for own in bounds.delays)
        answers = search.without_inputs(fit) > fit.cost + EVIDENT + luck
        found.append(_Found(fit, answers, search.doubt(fit)))
    return found


def _assemble(series: LogSeries, found: list[_Found]) -> LinearPlant:
    signals, structures = series.signals, [each.fit.structure for each in found]
    delays = np.min([s.delays for s in structures], axis=0)
    span = max(int(np.max(s.delays - delays)) + s.terms for s in structures)
    delay = tuple(delays.tolist()) if np.ptp(delays) else int(delays[0])
    layout = signals.layout(Lags(max(s.poles for s in structures), span, delay))
    if len(layout.terms) > MAX_SIGNALS:
        raise InputError(
            "The outputs' delays differ too much for one model. Replay each by itself."
        )
    rows = [_equation(series, layout, k, each) for k, each in enumerate(found)]
    slopes, constant, deviations, noise, unexplained = map(list, zip(*rows, strict=True))
    most = max(map(len, deviations))
    padded = [np.pad(own, ((0, most - len(own)), (0, 0))) for own in deviations]
    growth = math.log(max(np.abs(poles_of(layout, np.array(slopes))).max(initial=0), 1e-9))
    return LinearPlant(
        layout.lags, np.array(slopes), np.array(constant), np.array(padded), np.array(noise),
        max(unexplained), found, growth,
    )  # fmt: skip


def _equation(series: LogSeries, layout: Layout, k: int, found: _Found) -> tuple[Any, ...]:
    """Output k's part of a `LinearPlant`: its slopes, constant, deviations, noise and error."""
    signals, columns = series.signals, np.array(layout.terms)[:, 0]
    places = {term: place for place, term in enumerate(layout.terms)}
    regression = Regression(series, k, found.fit.structure)
    fit = regression.refit(found.fit)
    groups = [(k, 1, fit.structure.poles), *regression.drivers]
    # From parameters to slopes. Those of A stand on the other side of the equation.
    blocks = [basis(count) * (-1 if signal == k else 1) for signal, _, count in groups]
    own = [places[signal, lag + age] for signal, lag, count in groups for age in range(count)]
    to_slopes = np.zeros((len(own), len(places)))
    to_slopes[:, own] = scipy.linalg.block_diag(*blocks)
    to_slopes *= (signals.std[columns] > 0) * signals.scale[k] / signals.scale[columns]
    slopes = fit.parameters[: len(own)] @ to_slopes
    constant, unexplained = _constant(series, k, fit, len(own))
    constant = signals.scale[k] * constant + signals.mean[k] - slopes @ signals.mean[columns]
    of_gains = slopes * (columns == np.array(series.inputs)[:, None]) * found.doubt[:, None]
    deviations = np.vstack([_root(regression.covariance(fit)) @ to_slopes, of_gains])
    return slopes, constant, deviations, math.sqrt(fit.variance) * signals.scale[k], unexplained


def _constant(series: LogSeries, output: int, fit: OutputFit, count: int) -> tuple[float, float]:
    """The one that centres the free run, which a model of drifting noise leaves open."""
    s, A = fit.structure, fit.polynomials.A
    plain = s._replace(noise_zeros=0, noise_poles=0, at_rest=False)
    simulated = is_within(A, 1 + 1e-6) and s.poles <= LOW_ORDER
    regression = Regression(series, output, plain._replace(on_output=simulated))
    return regression.constant(fit.parameters[:count], A)


def _root(covariance: Floats) -> Floats:
    """Rows whose outer products add up to it."""
    sizes = np.sqrt(np.abs(covariance.diagonal())) + 1e-300
    values, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
    return np.asarray((vectors * np.sqrt(np.abs(values))).T * sizes)
