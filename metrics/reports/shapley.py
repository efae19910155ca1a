"""Exact Shapley values for a sum of products, without visiting every coalition.

When every factor moves from its old value to its new one along a straight line, a factor's Shapley
value is its own change times the mean, along that line, of the product of the others (Owen, 1972).
That product is a polynomial, which Gauss-Legendre quadrature integrates with no error.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from math import prod, sqrt

ProductTerm = tuple[float, Sequence[str]]
"""A constant, and the names of the factors that it is multiplied by: at most ten, each once."""

# The five-point rule, moved to [0, 1]. It is exact up to degree nine.
_NEAR, _FAR = (sqrt(5 + sign * 2 * sqrt(10 / 7)) / 6 for sign in (-1, 1))
_HEAVY, _LIGHT = ((322 + sign * 13 * sqrt(70)) / 1800 for sign in (1, -1))
_POINTS = (0.5 - _FAR, 0.5 - _NEAR, 0.5, 0.5 + _NEAR, 0.5 + _FAR)
_WEIGHTS = (_LIGHT, _HEAVY, 64 / 225, _HEAVY, _LIGHT)


def compute_slopes(
    terms: Iterable[ProductTerm],
    before: Mapping[str, float],
    after: Mapping[str, float],
    wanted: Container[str],
) -> dict[str, float]:
    """Return the Shapley value of each `wanted` factor, per unit of its own change.

    A slope can also value changes that cancel out, such as one release's fault replacing another's.
    `wanted` must hold every factor that changed.
    """
    paths: dict[str, list[float]] = {}
    found: dict[str, float] = defaultdict(float)
    for constant, names in terms:
        fixed, moving = constant, []
        for name in names:
            if name not in wanted:
                fixed *= before[name]
                continue
            moving.append(name)
            if name not in paths:
                paths[name] = [before[name] + at * (after[name] - before[name]) for at in _POINTS]
        for name in moving:
            others = [paths[other] for other in moving if other != name]
            found[name] += fixed * sum(map(prod, zip(_WEIGHTS, *others, strict=True)))
    return found
