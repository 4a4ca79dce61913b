"""Systems × clips: planning an evaluation, and running what is not already stored."""

import hashlib
import logging
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from earbench.audio.errors import InputError
from earbench.audio.files import file_hash, read_signal
from earbench.audio.home import home
from earbench.audio.types import SAMPLE_RATE, Clip, SystemInfo, Task
from earbench.db.score_cache import Record, ScoreCache, score_cache
from earbench.evalsets.entries import Entry, EvalSet
from earbench.lab.compare import INPUT
from earbench.lab.leaderboard import Leaderboard
from earbench.lab.own_systems import NoOutput, OwnSystem, code_version, output_file
from earbench.lab.systems import check_needs, find_system, ready, run_system, with_timeout
from earbench.lab.workers import Pool, in_home, open_pool
from earbench.metrics.base import Metric, Subject
from earbench.metrics.catalogue import Scores, measure, metrics_for

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]
_ATTEMPTS = 3  # for a job whose worker dies
_REPORT_SECONDS = 0.5


@dataclass
class Evaluation:
    """A plan, which `run` fills in. Its rows are the input and then each system."""

    set: EvalSet
    task: Task
    systems: Sequence[SystemInfo]
    metrics: Sequence[Metric]
    scores: dict[str, dict[str, Scores]] = field(default_factory=dict)  # by row and clip
    speeds: dict[str, list[float]] = field(default_factory=dict)  # real-time factors by system
    problems: dict[tuple[str, str], str] = field(default_factory=dict)  # why a row has no output for a clip

    @property
    def rows(self) -> list[str]:
        return [INPUT, *(info.name for info in self.systems)]


class Progress(NamedTuple):
    done: int
    total: int  # of the jobs that were not stored
    stored: int
    seconds_left: float | None


class _Job(NamedTuple):
    entry: Entry
    system: SystemInfo | None
    keys: dict[str, str]  # in the cache, by the name of each metric that is still to do
    attempt: int = 1

    @property
    def row(self) -> str:
        return self.system.name if self.system else INPUT


class _Outcome(NamedTuple):
    records: dict[str, Record]  # by metric
    problem: str | None = None
    systems_fault: bool = False


def plan(test_set: EvalSet, systems: Sequence[SystemInfo], metrics: Sequence[Metric] | None, task: Task) -> Evaluation:
    """Raises on any mistake that can be seen before the work starts."""
    names = [info.name for info in systems]
    if twice := next((name for name in names if names.count(name) > 1 or name == INPUT), None):
        raise InputError(f"{twice} is listed twice; the input is always a row")
    if test_set.task not in (None, task) or (task == "echo" and test_set.task != "echo"):
        reason = f"it is for {test_set.task}" if test_set.task else "it has no far end"
        raise InputError(f"{test_set.name} cannot be used for {task}: {reason}")
    for info in systems:
        if (info.task == "vocode") != (task == "vocode"):
            raise InputError(f"vocoders take clean speech, so {info.name} cannot be evaluated for {task}")
        check_needs(info, task == "echo", test_set.has_reference)
    if task == "vocode":
        test_set = replace(test_set, entries=tuple(e.for_vocoders() for e in test_set.entries), has_reference=True)
    return Evaluation(test_set, task, list(map(ready, systems)), metrics or metrics_for(task, test_set.has_reference))


def plan_by_names(
    test_set: EvalSet,
    names: Sequence[str],
    metrics: Sequence[Metric] | None,
    task: Task | None,
    timeout: float | None = None,
) -> Evaluation:
    """Unless it is given, the task is the set's, or else vocoding if a system is known to be a vocoder."""
    names = [name.strip() for name in names if name.strip() not in ("", INPUT)]
    task = (
        task or test_set.task or ("vocode" if any(find_system(name).task == "vocode" for name in names) else "enhance")
    )
    systems = [find_system(name, task) for name in names]
    return plan(
        test_set, systems if timeout is None else [with_timeout(info, timeout) for info in systems], metrics, task
    )


@cache
def own_code_version() -> str:
    """Stored scores do not outlive a change in how earbench reads, runs or scores."""
    files = sorted(
        file for part in ("audio", "models", "metrics", "evalsets") for file in (_PACKAGE / part).rglob("*.py")
    )
    return short_hash(list(map(file_hash, [*files, _PACKAGE / "lab/own_systems.py"])))


def short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _probe(task: Task) -> Clip:
    near, far = (
        read_signal(_PACKAGE / f"evalsets/sounds/speech/{name}.flac")[: 2 * SAMPLE_RATE]
        for name in ("french-1", "italian-1")
    )
    noise = 0.01 * np.random.default_rng(0).standard_normal(len(near), dtype=np.float32)
    return Clip("probe", near + noise + 0.3 * far, far=far if task == "echo" else None)


def _version(info: SystemInfo, task: Task) -> object:
    if not isinstance(info, OwnSystem):
        return info.version or info.name
    if info.links:
        return [_version(link, task) for link in info.links]
    return "outputs" if info.source.kind == "outputs" else code_version(info, _probe(task))


def _outputs_of(info: SystemInfo | None) -> OwnSystem | None:
    """The folder of outputs that a system is, or starts with."""
    if not isinstance(info, OwnSystem):
        return None
    return _outputs_of(info.links[0]) if info.links else info if info.source.kind == "outputs" else None


def _work(job: _Job, task: Task, metrics: Sequence[Metric]) -> _Outcome:
    """In a worker."""
    try:
        clip = job.entry.load().for_task(task)
    except InputError as error:
        return _Outcome({}, str(error))
    try:
        take = run_system(job.system, clip) if job.system else None
    except Exception as error:
        return _Outcome(
            {}, str(error) if isinstance(error, InputError) else f"{job.row} failed: {error!r}", systems_fault=True
        )
    subject, records = Subject(take.audio if take else clip.input, clip), {}
    for metric in (metric for metric in metrics if metric.name in job.keys):
        scores = measure(subject, [metric])
        if take and take.delay_ms:
            scores.delay_ms = (scores.delay_ms or 0) + take.delay_ms
        records[metric.name] = asdict(scores) | {
            "failed": sorted(scores.failed),
            "speed": take and take.real_time_factor,
        }
    return _Outcome(records)


def _enter(evaluation: Evaluation, row: str, clip: str, records: Sequence[Record]) -> None:
    is_first = clip not in evaluation.scores[row]
    for record in records:
        scores = Scores(record["values"], record["missing"], record["notes"], set(record["failed"]), record["delay_ms"])
        evaluation.scores[row][clip] = evaluation.scores[row].get(clip, Scores()) | scores
    if is_first and records and records[0]["speed"] is not None:
        evaluation.speeds.setdefault(row, []).append(records[0]["speed"])


def _enter_problem(evaluation: Evaluation, row: str, clip: str, problem: str, systems_fault: bool) -> None:
    """Problems are not stored, so the next run tries again."""
    evaluation.problems[row, clip] = problem
    evaluation.scores[row][clip] = Scores.none(evaluation.metrics, problem, failed=systems_fault)


def _jobs(evaluation: Evaluation, stored: ScoreCache) -> Generator[_Job | None, None, None]:
    """For each row and clip, the job that is left once the stored scores are entered, or None."""
    clip_keys: dict[str, str] = {}
    for info in (None, *evaluation.systems):
        row, outputs = info.name if info else INPUT, _outputs_of(info)
        version = own_code_version(), evaluation.task, info and _version(info, evaluation.task)
        evaluation.scores[row] = {}
        for entry in evaluation.set.entries:
            try:
                clip_key = clip_keys[entry.name] = clip_keys.get(entry.name) or short_hash(entry.key())
                output = outputs and file_hash(output_file(outputs, entry.file))
            except (NoOutput, OSError) as error:
                _enter_problem(evaluation, row, entry.name, str(error), systems_fault=False)
                continue
            keys = {m.name: short_hash((version, clip_key, output, m.name, m.version)) for m in evaluation.metrics}
            found = stored.get(list(keys.values()))
            _enter(evaluation, row, entry.name, list(found.values()))
            to_do = {name: key for name, key in keys.items() if key not in found}
            yield _Job(entry, info, to_do) if to_do else None
        if outputs and all((row, entry.name) in evaluation.problems for entry in evaluation.set.entries):
            example = evaluation.set.entries[0].file.stem
            raise InputError(f"{row} has no file named like any clip of {evaluation.set.name}, such as {example}")


def _finish(evaluation: Evaluation, job: _Job, outcome: _Outcome, stored: ScoreCache) -> None:
    if outcome.problem:
        _enter_problem(evaluation, job.row, job.entry.name, outcome.problem, outcome.systems_fault)
    else:
        stored.put({job.keys[name]: record for name, record in outcome.records.items()})
        _enter(evaluation, job.row, job.entry.name, list(outcome.records.values()))


def _work_off(evaluation: Evaluation, jobs: deque[_Job], stored: ScoreCache, pool: Pool) -> Generator[int, None, None]:
    """Yields the number of jobs left. Only a few are handed out at once, so memory stays flat and a cancel is quick."""
    running: dict[Future[_Outcome], _Job] = {}
    work = partial(in_home, home().absolute(), _work)
    try:
        while jobs or running:
            for _ in range(min(len(jobs), pool.room() - len(running))):
                job = jobs.popleft()
                running[pool.executor().submit(work, job, evaluation.task, evaluation.metrics)] = job
            for future in wait(running, _REPORT_SECONDS, FIRST_COMPLETED).done:
                job = running.pop(future)
                if not (error := future.exception()):
                    _finish(evaluation, job, future.result(), stored)
                elif isinstance(error, InputError):  # a metric cannot work at all, so no clip would fare better
                    raise error
                elif job.attempt < _ATTEMPTS:
                    jobs.append(job._replace(attempt=job.attempt + 1))
                else:
                    _finish(
                        evaluation, job, _Outcome({}, f"its worker failed: {type(error).__name__}: {error}"), stored
                    )
            yield len(jobs) + len(running)
    finally:
        for future in running:
            future.cancel()


def run(evaluation: Evaluation, scheduler: str | None = None) -> Generator[Progress, None, None]:
    """Fill the evaluation in, reporting about twice a second. Closing this cancels; what is finished stays stored."""
    with score_cache() as stored, open_pool(scheduler) as pool:
        jobs: deque[_Job] = deque()
        known, reported = 0, time.monotonic()
        for job in _jobs(evaluation, stored):
            jobs.extend([job] if job else [])
            known += job is None
            if time.monotonic() - reported > _REPORT_SECONDS:
                reported = time.monotonic()
                yield Progress(0, len(jobs), known, None)
        total, first = len(jobs), None
        yield Progress(0, total, known, None)
        for left in _work_off(evaluation, jobs, stored, pool):
            # The pace is taken from the first result on, which leaves out the workers' start.
            first = first or ((time.monotonic(), left) if left < total else None)
            pace = (time.monotonic() - first[0]) / (first[1] - left) if first and first[1] - left >= 3 else None
            yield Progress(total - left, total, known, pace and pace * left)


def finished(evaluation: Evaluation) -> Leaderboard:
    board = Leaderboard(evaluation)
    if not board.columns:
        metric, reason = next(iter(board.reasons().items()))
        raise InputError(f"no clip of {evaluation.set.name} could be scored for every system ({metric}: {reason})")
    return board


def run_with_bar(evaluation: Evaluation, scheduler: str | None = None) -> Leaderboard:
    with closing(run(evaluation, scheduler)) as reports, tqdm(unit="clip", leave=False, delay=1, mininterval=1) as bar:
        for progress in reports:
            bar.total = progress.total
            bar.update(progress.done - bar.n)
    log.info("%d outputs scored, and %d found already stored", progress.total, progress.stored)
    return finished(evaluation)
