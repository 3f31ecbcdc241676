"""The functions φ(z) from which the filter builds a map of its own, on regressors scaled to [-1, 1].

Smooth functions are products of up to three sinusoids, each of one regressor. Most are so slow that
they are all but z itself, which makes these products a cubic polynomial, and the others are cosines of
rising frequency. An angle has its harmonics instead, and an older lag of it enters as its difference
from the next. Plants are seldom far from affine in their inputs, so curvature in those comes last.

Bends let the map change its course where an output passes a knot, as at a stop or an overflow. Each is
a smooth step at the knot, times the distance from it or times an input. They vanish towards the middle
of the range, so a sharp feature in one place leaves no ripples in another.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from simid.compiled import kernel
from simid.compiled.lanes import (
    ROUNDING_SHIFT,
    WIDE,
    Lanes,
    load_wide,
    multiply_add,
    splat_wide,
    store,
    where_less,
)
from simid.core.arrays import Floats, Integers
from simid.models.layout import Layout

FACTORS = 3
SLOW = 0.1  # in a product z is sin(SLOW z) / SLOW, so that exporters can write it as cosines
REACH = 1.5  # the cosines are flat at ±REACH, which leaves them free at the ends of the range
# The prior variance of a weight falls by these for each further regressor, and for each curved one.
INTERACTION, CURVATURE = 0.03, 0.1
ROUGHNESS = 4  # It falls as this power of the degree,
STEEPER = 0.3  # and by this for each degree past the fourth.
VARYING_GAIN = 20.0  # It rises by this for an input times a function of one other regressor,
INPUT_CURVATURE = 0.003  # and falls by this for a product that is not affine in the inputs.
SMOOTH = 1e-3  # products with a smaller prior variance give way to bends
BEND, GAIN_BEND = 0.003, 1e-4  # the prior variances of a change of slope, and of an input's gain
FRICTION, REVERSALS = 0.1, (8.0, 40.0)  # that of a step where an output is zero, and its rates
FEWEST_KNOTS, MOST_KNOTS = 10, 16  # of one output
CROWDING = 0.5  # from 0 for even knots to 1 for Chebyshev's, which lie closest at the ends

WAVE, STEP, LINE = range(3)
_ODD = range(19, 0, -2)
_SINE = tuple((-1) ** (n // 2) * math.tau**n / math.factorial(n) for n in _ODD)


class Factor(NamedTuple):
    """amplitude · shape(rate (z[regressor] - z[origin]) + phase), without z[origin] if that is -1."""

    shape: int  # WAVE is the cosine, STEP is (1 + a / √(1 + a²)) / 2, and LINE is a itself
    regressor: int
    rate: float
    phase: float
    amplitude: float = 1.0
    origin: int = -1


ONE = Factor(LINE, 0, 0.0, 1.0)
_Function = tuple[float, tuple[Factor, ...]]  # the prior variance of its weight, and its factors


class Products(NamedTuple):
    factors: Floats  # (factors, fields of a Factor); the first is ONE
    first_step: int  # the factors from here on are the steps
    products: Integers  # (functions, FACTORS) the factors of each
    prior: Floats  # (functions,) the variance of each weight


def new_basis(layout: Layout, count: int, friction: bool = False) -> Products:
    """With `friction`, which physics so often leaves out, also steps where an output is zero."""
    smooth = _smoothest(layout, count)
    bends = _bends(layout, sum(variance < SMOOTH for variance, _ in smooth), friction)
    functions = smooth[: count - len(bends)] + bends
    factors = list(dict.fromkeys([ONE, *(each for _, own in functions for each in own)]))
    factors.sort(key=lambda factor: factor.shape == STEP)
    first_step = sum(factor.shape != STEP for factor in factors)
    products = np.zeros((count, FACTORS), np.int64)
    for row, (_, own) in zip(products, functions, strict=True):
        row[: len(own)] = [factors.index(each) for each in own]
    return Products(
        np.array(factors), first_step, products, np.array([v for v, _ in functions], np.float64)
    )


_Product = tuple[tuple[int, int], ...]  # (regressor, degree) of each regressor in it


def _smoothest(layout: Layout, count: int) -> list[_Function]:
    """The products with the largest prior variances."""
    size, periodic = len(layout.terms), set(layout.periodic)

    def variance(product: _Product) -> float:
        total = INTERACTION ** max(len(product) - 1, 0)
        for regressor, order in product:
            degree = (order + 1) // 2 * 2 - 1 if regressor in periodic else order
            total *= 1.0 if degree == 1 else CURVATURE * (2 / degree) ** ROUGHNESS
            total *= 1.0 if regressor in periodic else STEEPER ** max(degree - 4, 0)
        in_inputs = sum(order for regressor, order in product if regressor >= layout.first_input)
        if in_inputs > 1:
            return total * INPUT_CURVATURE
        return total * (VARYING_GAIN if in_inputs and len(product) == 2 else 1.0)

    chosen: list[_Function] = []
    waiting: list[tuple[float, _Product]] = [(-1.0, ())]
    while len(chosen) < count:
        product = heapq.heappop(waiting)[1]
        factors = tuple(each for term in product for each in _waves(layout, *term))
        if len(factors) == 1 and factors[0].rate == SLOW:
            factors = (Factor(LINE, factors[0].regressor, 1.0, 0.0),)
        if len(factors) <= FACTORS:
            chosen.append((variance(product), factors))
        # Each product follows from just one other: by a higher last order, or by a further regressor.
        last, order = product[-1] if product else (-1, 0)
        following = [(*product[:-1], (last, order + 1))] * bool(product)
        if len(factors) < FACTORS:
            following += [(*product, (later, 1)) for later in range(last + 1, size)]
        for each in following:
            heapq.heappush(waiting, (-variance(each), each))
    return chosen


def _waves(layout: Layout, i: int, order: int) -> list[Factor]:
    """The factors for one order of regressor i."""
    outputs = len(layout.measured)
    if i in layout.periodic:
        origin = i - outputs if outputs <= i < layout.first_input else -1
        rate, phase = math.pi * ((order + 1) // 2), -math.pi / 2 * (order % 2)
        return [Factor(WAVE, i, rate, phase, origin=origin)]
    if order <= FACTORS:
        return [Factor(WAVE, i, SLOW, -math.pi / 2, 1 / SLOW)] * order
    return [Factor(WAVE, i, order * math.pi / (2 * REACH), order * math.pi / 2)]


def _bends(layout: Layout, most: int, friction: bool) -> list[_Function]:
    """Along the latest value of each output but the angles, with as many knots as `most` allows."""
    outputs = [i for i in range(len(layout.measured)) if i not in layout.periodic]
    inputs = range(layout.first_input, layout.first_input + len(layout.inputs))
    for count in range(MOST_KNOTS, FEWEST_KNOTS - 1, -1):
        even = np.linspace(-1, 1, 2 * count + 1)
        places = even + CROWDING * (np.sin(math.pi / 2 * even) - even)
        bends: list[_Function] = []
        for i in outputs:
            low, high = layout.bounds[i]
            zero = (low + high) / (low - high)
            if friction and abs(zero) < 1:
                bends += [(FRICTION, (Factor(STEP, i, k, -k * zero),)) for k in REVERSALS]
            for knot, gap in zip(places[1::2], np.diff(places[::2]), strict=True):
                rate = math.copysign(1 / gap, knot)
                step = Factor(STEP, i, rate, -rate * knot)
                bends.append((BEND, (step, Factor(LINE, i, 1.0, -knot))))
                bends += [(GAIN_BEND, (step, Factor(LINE, j, 1.0, 0.0))) for j in inputs]
        if len(bends) <= most:
            return bends
    return []


@kernel(inline=True, exact=True)
def _cosine(angle: Lanes) -> Lanes:
    """As the sine of what is left to a quarter turn, by its series."""
    turns = angle * (1.0 / math.tau)
    turns = turns - ((turns + ROUNDING_SHIFT) - ROUNDING_SHIFT)
    x, total = where_less(turns, 0.0, 0.25 + turns, 0.25 - turns), splat_wide(0.0)
    for coefficient in _SINE:
        total = multiply_add(total, x * x, coefficient)
    return total * x


@kernel(allocates=False)
def evaluate(basis: Products, Z: Floats, table: Floats, phi: Floats) -> None:
    """Set φ, (functions, WIDE), at the WIDE columns of Z. The table has a row for each factor."""
    for k in range(len(table)):
        shape, regressor, rate, phase, amplitude, origin = basis.factors[k]
        z = load_wide(Z, int(regressor) * WIDE)
        if origin >= 0:
            z = z - load_wide(Z, int(origin) * WIDE)
        a = rate * z + phase
        store(table, k * WIDE, amplitude * _cosine(a) if shape == WAVE else a)
    sums = table.reshape(-1)[basis.first_step * WIDE :]
    for k in range(len(sums)):
        sums[k] = 0.5 + 0.5 * sums[k] / math.sqrt(1.0 + sums[k] * sums[k])
    for j in range(len(phi)):
        a, b, c = basis.products[j, 0], basis.products[j, 1], basis.products[j, 2]
        product = load_wide(table, a * WIDE) * load_wide(table, b * WIDE)
        store(phi, j * WIDE, product * load_wide(table, c * WIDE))


@kernel(inline=True)
def combine(weights: Floats, phi: Floats, out: Floats) -> None:
    """Set the WIDE values of weights · φ, from the first weights."""
    total = splat_wide(0.0)
    for j in range(len(phi)):
        total = total + weights[j] * load_wide(phi, j * WIDE)
    store(out, 0, total)
