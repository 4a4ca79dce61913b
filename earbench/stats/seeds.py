"""Scores of trained models, whose intervals must cover both the choice of clips and the luck of a seed.

A table is [seeds, clips]. The two variances are added, with Satterthwaite's degrees of freedom. What is
particular to one seed on one clip enters both, so the interval errs on the wide side.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from earbench.stats.intervals import Estimate, mean_of

Table = NDArray[np.float64]


def _seed_variance(tables: Sequence[Table]) -> tuple[float, int]:
    """Of one run's mean, pooled over the tables, and its degrees of freedom."""
    degrees = sum(len(table) - 1 for table in tables)
    squares = sum(float(np.square(table.mean(1) - table.mean()).sum()) for table in tables)
    return (squares / degrees if degrees else 0.0), degrees


def _combined(by_clip: Estimate, seed_variance: float, seed_degrees: int) -> Estimate:
    parts = [
        (variance, df) for variance, df in ((by_clip.error**2, by_clip.degrees), (seed_variance, seed_degrees)) if df
    ]
    total, spread = sum(variance for variance, _ in parts), sum(variance**2 / df for variance, df in parts)
    degrees = total**2 / spread if spread else max(by_clip.degrees, seed_degrees)
    return Estimate(by_clip.mean, by_clip.n, total**0.5, degrees)


def mean_over_seeds(table: Table) -> Estimate:
    """With one seed, the interval is for that one model."""
    variance, degrees = _seed_variance([table])
    return _combined(mean_of(table.mean(0)), variance / len(table), degrees)


def difference_over_seeds(first: Table, second: Table, spread_from: Table | None = None) -> Estimate:
    """First minus second, paired by clip. Both are taken to vary alike from seed to seed.

    If neither has two seeds, `spread_from` stands in. Without any spread between seeds there is no interval.
    """
    by_clip = mean_of(first.mean(0) - second.mean(0))
    variance, degrees = _seed_variance([first, second])
    if not degrees and spread_from is not None:
        variance, degrees = _seed_variance([spread_from])
    if not degrees:
        return Estimate(by_clip.mean, by_clip.n, 0.0, 0)
    return _combined(by_clip, variance * (1 / len(first) + 1 / len(second)), degrees)
