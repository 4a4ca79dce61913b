"""Means of votes, which are not independent: they share listeners and clips.

The variance of a mean is estimated three times, robustly to clusters of one listener (VL), one clip (VC) and
one listener on one clip (VLC), each scaled by G / (G - 1) for G clusters. The result is max(VL + VC - VLC, VL, VC),
with min(listeners, clips) - 1 degrees of freedom (after Cameron, Gelbach and Miller, 2011).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array

from earbench.stats.intervals import Estimate, critical_t

_GROWTH = np.geomspace(1, 50, 200)[1:]  # the sizes tried for a study, as multiples of its present one


class Shortfall(NamedTuple):
    """How many more listeners, and clips, a comparison needs."""

    listeners: int
    clips: int


@dataclass(frozen=True)
class ClusteredEstimate(Estimate):
    listeners: int
    clips: int
    clip_variance: float  # the part of the squared error that no number of listeners removes

    def shortfall(self, alpha: float) -> Shortfall | None:
        """What would make this difference significant if it kept its size. None if 50 times the study would not."""
        if self.degrees < 1:
            return None
        rest = self.error**2 - self.clip_variance
        for more_clips in (False, True):
            for growth in _GROWTH[(50 if more_clips else 10) >= _GROWTH]:
                listeners = math.ceil(self.listeners * growth)
                clips = math.ceil(self.clips * growth) if more_clips else self.clips
                variance = rest * self.listeners / listeners + self.clip_variance * self.clips / clips
                if critical_t(min(listeners, clips) - 1, alpha) * math.sqrt(variance) < abs(self.mean):
                    return Shortfall(listeners - self.listeners, clips - self.clips)
        return None


def _numbered(labels: ArrayLike) -> NDArray[np.intp]:
    return np.unique(np.asarray(labels), return_inverse=True)[1]


class ClusteredMeans:
    """The mean of each group of votes, such as each system's, and the difference between any two.

    Groups are numbered from 0 without gaps. Listeners and clips may have any labels.
    """

    def __init__(self, scores: ArrayLike, groups: ArrayLike, listeners: ArrayLike, clips: ArrayLike) -> None:
        values, group = np.asarray(scores, dtype=np.float64), np.asarray(groups, dtype=np.intp)
        listener, clip = _numbered(listeners), _numbered(clips)
        self._counts = np.bincount(group)
        self._means = np.bincount(group, values) / self._counts
        influence = (values - self._means[group]) / self._counts[group]
        covariances, sizes = [], []
        for cluster in (listener, clip, _numbered(listener * (clip.max() + 1) + clip)):
            sums = coo_array((influence, (group, cluster))).tocsr()  # [groups, clusters]; keeps sums of zero
            size = np.diff(sums.indptr)
            scale = np.sqrt(size / np.maximum(size - 1, 1))
            covariances.append((sums @ sums.T).toarray() * np.outer(scale, scale))
            sizes.append(size)
        self._covariances, self._sizes = np.array(covariances), np.array(sizes)  # [3, groups, groups], [3, groups]

    @staticmethod
    def _estimate(mean: float, n: int, variances: NDArray[np.float64], sizes: NDArray[np.intp]) -> ClusteredEstimate:
        by_listener, by_clip, by_cell = map(float, variances)
        listeners, clips = int(sizes[0]), int(sizes[1])
        variance = max(by_listener + by_clip - by_cell, by_listener, by_clip, 0.0)
        of_clips = min(max(by_clip - by_cell, 0.0), variance)
        degrees = min(listeners, clips) - 1
        return ClusteredEstimate(float(mean), int(n), math.sqrt(variance), degrees, listeners, clips, of_clips)

    def mean(self, group: int) -> ClusteredEstimate:
        variances = self._covariances[:, group, group]
        return self._estimate(self._means[group], self._counts[group], variances, self._sizes[:, group])

    def difference(self, first: int, second: int) -> ClusteredEstimate:
        """First minus second. What the two share, listeners or clips, cancels as it does in a paired test."""
        both, covariance = [first, second], self._covariances
        variances = covariance[:, first, first] + covariance[:, second, second] - 2 * covariance[:, first, second]
        difference = self._means[first] - self._means[second]
        return self._estimate(difference, self._counts[both].min(), variances, self._sizes[:, both].min(axis=1))


def clustered_mean(scores: ArrayLike, listeners: ArrayLike, clips: ArrayLike) -> ClusteredEstimate:
    return ClusteredMeans(scores, np.zeros(np.shape(scores), np.intp), listeners, clips).mean(0)
