"""Compares runs that were made back to back, so that what slows a whole round cancels."""

from math import comb
from statistics import median
from typing import NamedTuple

CONFIDENCE = 0.9

# Each contestant's time in each round.
Times = dict[str, list[float]]


def order_in(round_number: int, names: list[str]) -> list[str]:
    """Every rotation and then every reversed one, so that nobody always has the same place or predecessor."""
    cycle, first = divmod(round_number, len(names))
    order = names[first:] + names[:first]
    return order[::-1] if cycle % 2 else order


def median_interval(samples: list[float]) -> tuple[float, float] | None:
    """The sign test's, which assumes no distribution. Four samples or fewer give none."""
    ordered, count = sorted(samples), len(samples)
    for outside in reversed(range(count // 2)):
        if 2 * sum(comb(count, below) for below in range(outside + 1)) / 2**count <= 1 - CONFIDENCE:
            return ordered[outside], ordered[-1 - outside]
    return None


class Speedup(NamedTuple):
    """Of rucx over one rival. The least is that over the best rival."""

    median: float
    rival: str
    interval: tuple[float, float] | None


def speedup_over(rival: str, times: Times) -> Speedup:
    ratios = [theirs / ours for theirs, ours in zip(times[rival], times["rucx"], strict=True)]
    return Speedup(median(ratios), rival, median_interval(ratios))
