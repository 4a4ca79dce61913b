"""Several systems on one clip: their takes first, then their scores as they arrive."""

import logging
import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial

from cachetools import LRUCache, cached

from earbench.audio.limit import limited
from earbench.core.errors import InputError
from earbench.core.types import Clip, Recording, Take, digest
from earbench.evaluation.scoring import INPUT as INPUT
from earbench.evaluation.scoring import Job, Loaded, Outcome, score_jobs, stored_outcomes
from earbench.metrics.base import Metric
from earbench.metrics.catalogue import defaults_lacking, metrics_for
from earbench.metrics.echo_tables import judged_together
from earbench.metrics.scores import Scores
from earbench.metrics.subject import Subject
from earbench.system.base import System, of_right_length

log = logging.getLogger(__name__)

_TAKE_CACHE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Comparison:
    task: str
    clip: Clip
    systems: Sequence[System]
    takes: dict[str, Take]  # by system
    failures: dict[str, str]  # why a system has no take

    @cached_property
    def _metrics_and_lacks(self) -> tuple[list[Metric], list[str]]:
        metrics, lacks = [], defaults_lacking(self.task)
        for metric in metrics_for(self.task, self.clip.reference is not None, self.clip.reference_rate):
            try:
                metrics.append(metric.ready())
            except InputError as error:
                lacks.append(str(error))
        return metrics, lacks

    @property
    def metrics(self) -> list[Metric]:
        return self._metrics_and_lacks[0]

    @property
    def lacks(self) -> list[str]:
        """Why some of the task's metrics cannot be computed here."""
        return self._metrics_and_lacks[1]

    def recordings(self) -> dict[str, Recording]:
        """What is scored: any input, then each take."""
        takes = {name: take.as_made for name, take in self.takes.items()}
        return {INPUT: self.clip.input_recording} | takes if self.clip.has_input else takes


@cached(
    LRUCache(
        _TAKE_CACHE_BYTES, getsizeof=lambda take: take.audio.nbytes + (0 if take.raw is None else take.raw.nbytes)
    ),
    key=lambda info, clip: (info, clip.fingerprint, clip.name, clip.file),
    lock=threading.Lock(),
)
def _take(info: System, clip: Clip) -> Take:
    return info.run_to_score(clip)


def cached_take(info: System, clip: Clip) -> Take:
    return of_right_length(_take(info, clip))


def compare(task: str, clip: Clip, systems: Sequence[System], limit_db: float | None = None) -> Comparison:
    """Run each system. One that fails costs the others nothing."""
    clip = clip.for_task(task)
    takes, failures = {}, {}
    for info in systems:
        try:
            takes[info.name] = limited(_take(info, clip), clip, limit_db)
        except InputError as error:
            failures[info.name] = str(error)
        except Exception as error:
            log.exception("%s failed on %s", info.name, clip.name)
            failures[info.name] = f"{info.name} failed: {error!r}"
    return Comparison(task, clip, systems, takes, failures)


def _stages(metrics: Sequence[Metric]) -> list[list[Metric]]:
    """The quick ones first, so that they do not wait for the slow ones."""
    stages = [m for m in metrics if not m.is_slow], [m for m in metrics if m.is_slow]
    return [stage for stage in stages if stage]


def _loaded(output: Recording, clip: Clip) -> Loaded:
    return Loaded(Subject(output, clip))


def _jobs(comparison: Comparison) -> list[Job[str]]:
    outputs, clip = comparison.recordings(), comparison.clip
    keys = {row: (digest(output.samples), output.rate, clip.fingerprint) for row, output in outputs.items()}
    return [
        Job(row, keys[row], partial(_loaded, output, clip), metrics)
        for metrics in _stages(comparison.metrics)
        for row, output in outputs.items()
    ]


def _by_row(table: dict[str, Outcome]) -> dict[str, Scores]:
    judged = judged_together({row: {None: outcome.scores} for row, outcome in table.items()})
    return {row: clips[None] for row, clips in judged.items()}


def known_scores(comparison: Comparison) -> dict[str, Scores]:
    """By row, those that need no work."""
    return _by_row(stored_outcomes(_jobs(comparison)))


def score_progressively(comparison: Comparison) -> Generator[dict[str, Scores]]:
    """The scores so far by row: at once, and then at least twice a second. Closing it drops the waiting work."""
    table = {row: Outcome() for row in comparison.recordings()}
    with closing(score_jobs(_jobs(comparison), table)) as reports:
        for _ in reports:
            yield _by_row(table)
