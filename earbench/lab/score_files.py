"""Scoring files and folders of outputs, and averaging the scores fairly."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

from earbench.audio.errors import InputError
from earbench.audio.files import read_signal
from earbench.audio.types import Talk
from earbench.evalsets.clips import load_clip
from earbench.evalsets.folders import Partners, audio_files, distinct_stems, stem_key
from earbench.lab.workers import workers
from earbench.metrics.base import Metric, Subject
from earbench.metrics.catalogue import Scores, measure

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoredFile:
    file: Path
    folder: Path | None  # the folder that it was found in, if it was not named itself
    reference: Path | None
    input: Path | None
    far: Path | None
    scores: Scores = field(default_factory=Scores)
    error: str | None = None  # why it, or a partner, could not be read


def _score(metrics: Sequence[Metric], talk: Talk | None, job: ScoredFile) -> ScoredFile:
    output = None
    try:
        output = read_signal(job.file)
        if job.input:
            subject = Subject(output, load_clip(job.input, job.reference, job.far, talk))
        else:
            subject = Subject(output, reference=read_signal(job.reference) if job.reference else None)
    except InputError as error:
        return replace(job, scores=Scores.none(metrics, str(error), failed=output is None), error=str(error))
    return replace(job, scores=measure(subject, metrics))


def _files(outputs: Sequence[Path]) -> Iterator[tuple[Path, Path | None]]:
    for output in outputs:
        if output.is_dir():
            distinct_stems(found := audio_files(output))
            yield from ((file, output) for file in found)
        else:
            yield output, None


def score_files(
    outputs: Sequence[Path],
    metrics: Sequence[Metric],
    reference: Path | None = None,
    input: Path | None = None,
    far: Path | None = None,
    talk: Talk | None = None,
) -> list[ScoredFile]:
    """Each of `reference`, `input` and `far` is one file for all outputs, or a folder that pairs by stem."""
    if far and not input:
        raise InputError("a far end is of use only with the microphone signal; give that as the input")
    sources = references, inputs, fars = Partners(reference), Partners(input), Partners(far)
    jobs = [
        ScoredFile(file, folder, references.of(file), inputs.of(file), fars.of(file))
        for file, folder in _files(outputs)
    ]
    for source in sources:
        for lack in filter(None, (source.lack(job.file) for job in jobs)):
            log.warning("%s", lack)
        if any(job.folder for job in jobs):
            for path in source.unused():
                log.warning("%s has no partner among the outputs", path)
    score = partial(_score, metrics, talk)
    if len(jobs) == 1:  # not worth starting a process for
        return [score(jobs[0])]
    return list(tqdm(workers().map(score, jobs), total=len(jobs), unit="file", leave=False, disable=None))


def by_folder(files: Sequence[ScoredFile]) -> dict[str, dict[object, Scores]]:
    """The scores of each folder's clips, by the part of their paths that other folders may share."""
    folders: dict[str, dict[object, Scores]] = {}
    for scored in files:
        if scored.folder:
            folders.setdefault(str(scored.folder), {})[stem_key(scored.file.relative_to(scored.folder))] = scored.scores
    return folders
