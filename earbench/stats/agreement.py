"""How far raters agree with each other, and two sets of scores with each other."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Correlation(NamedTuple):
    pearson: float
    spearman: float
    n: int


def correlation(first: ArrayLike, second: ArrayLike) -> Correlation | None:
    """None for fewer than three pairs, or if either side is constant."""
    from scipy.stats import rankdata  # slow to import

    pairs = np.array([first, second], dtype=np.float64)
    if pairs.shape[1] < 3 or not np.ptp(pairs, axis=1).all():
        return None
    pearson, spearman = (float(np.corrcoef(values)[0, 1]) for values in (pairs, rankdata(pairs, axis=1)))
    return Correlation(pearson, spearman, pairs.shape[1])


def krippendorff_alpha(scores: ArrayLike, items: ArrayLike) -> float | None:
    """On an interval scale: 1 is full agreement and 0 is chance. Items with one score tell nothing and are left out."""
    _, item, counts = np.unique(np.asarray(items), return_inverse=True, return_counts=True)
    shared = counts[item] > 1
    values, item = np.asarray(scores, dtype=np.float64)[shared], item[shared]
    if len(values) == 0 or np.ptp(values) == 0:
        return None
    sizes = counts[item]
    deviations = values - np.bincount(item, values)[item] / sizes
    return float(1 - np.mean(deviations**2 * sizes / (sizes - 1)) / values.var(ddof=1))
