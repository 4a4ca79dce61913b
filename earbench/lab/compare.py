"""Several systems on one clip: their takes first, then their scores as they arrive."""

import logging
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache, cached

from earbench.audio.errors import InputError
from earbench.audio.types import Clip, Signal, SystemInfo, Take, Task, digest
from earbench.lab.systems import run_system
from earbench.lab.workers import workers
from earbench.metrics.base import Metric, Subject
from earbench.metrics.catalogue import Scores, measure, metrics_for

log = logging.getLogger(__name__)

INPUT = "input"
_TAKE_CACHE_BYTES = 400 * 2**20

_scores: LRUCache[object, Scores] = LRUCache(20_000)
_scores_lock = threading.Lock()


@dataclass(frozen=True)
class Comparison:
    task: Task
    clip: Clip
    systems: Sequence[SystemInfo]
    takes: dict[str, Take]  # by system
    failures: dict[str, str]  # why a system has no take

    @property
    def metrics(self) -> list[Metric]:
        return metrics_for(self.task, has_reference=self.clip.reference is not None)

    def signals(self) -> dict[str, Signal]:
        """What is scored: the input, then each take."""
        return {INPUT: self.clip.input} | {name: take.audio for name, take in self.takes.items()}


class _Job(NamedTuple):
    row: str
    signal: Signal
    metrics: list[Metric]
    key: object  # in the cache: the audio's content, and the metrics' versions


@cached(
    LRUCache(_TAKE_CACHE_BYTES, getsizeof=lambda take: take.audio.nbytes),
    key=lambda info, clip: (info, clip.fingerprint, clip.name),
    lock=threading.Lock(),
)
def cached_take(info: SystemInfo, clip: Clip) -> Take:
    return run_system(info, clip)


def compare(task: Task, clip: Clip, systems: Sequence[SystemInfo]) -> Comparison:
    """Run each system. One that fails costs the others nothing."""
    clip = clip.for_task(task)
    takes, failures = {}, {}
    for info in systems:
        try:
            takes[info.name] = cached_take(info, clip)
        except InputError as error:
            failures[info.name] = str(error)
        except Exception as error:
            log.exception("%s failed on %s", info.name, clip.name)
            failures[info.name] = f"{info.name} failed: {error!r}"
    return Comparison(task, clip, systems, takes, failures)


def _stages(metrics: Sequence[Metric]) -> list[list[Metric]]:
    """DNSMOS takes several times as long as all the others together, so they do not wait for it."""
    stages = [m for m in metrics if m.name != "dnsmos"], [m for m in metrics if m.name == "dnsmos"]
    return [stage for stage in stages if stage]


def _jobs(comparison: Comparison) -> list[_Job]:
    signals = comparison.signals()
    digests = {name: digest(signal) for name, signal in signals.items()}
    return [
        _Job(
            name, signal, metrics, (digests[name], comparison.clip.fingerprint, *((m.name, m.version) for m in metrics))
        )
        for metrics in _stages(comparison.metrics)
        for name, signal in signals.items()
    ]


def _look_up(jobs: Sequence[_Job]) -> tuple[dict[str, Scores], list[_Job]]:
    """The cached scores by row, and the jobs that are still to do."""
    table, to_do = {job.row: Scores() for job in jobs}, []
    for job in jobs:
        with _scores_lock:
            known = _scores.get(job.key)
        if known:
            table[job.row] |= known
        else:
            to_do.append(job)
    return table, to_do


def known_scores(comparison: Comparison) -> dict[str, Scores]:
    """By row, those that need no work."""
    return _look_up(_jobs(comparison))[0]


def score_progressively(comparison: Comparison) -> Generator[dict[str, Scores], None, None]:
    """The scores so far by row: at once, and again whenever there are more. Closing it drops the waiting work."""
    table, to_do = _look_up(_jobs(comparison))
    waiting = {workers().submit(measure, Subject(job.signal, comparison.clip), job.metrics): job for job in to_do}
    try:
        yield dict(table)
        for future in as_completed(waiting):
            job = waiting[future]
            try:
                scores = future.result()
            except Exception as error:
                log.exception("scoring %s failed", job.row)
                scores = Scores.none(job.metrics, f"the scorer failed: {type(error).__name__}", failed=False)
            else:
                with _scores_lock:
                    _scores[job.key] = scores
            table[job.row] |= scores
            yield dict(table)
    finally:
        for future in waiting:
            future.cancel()
