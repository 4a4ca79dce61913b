"""How well each objective metric agrees with a study's votes. What is scored is the audio that was rated."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from tqdm import tqdm

from earbench.audio.errors import InputError
from earbench.audio.types import SAMPLE_RATE, Clip, Recording, Signal, fit_length
from earbench.db import studies
from earbench.db.database import database
from earbench.evalsets.clips import load_clip
from earbench.lab.workers import worker_count, workers
from earbench.listening.preparation import ROUND_TRIP_SECONDS
from earbench.listening.results import Results
from earbench.listening.sounds import decode
from earbench.listening.study import Study
from earbench.metrics.base import Column, Metric, Subject
from earbench.metrics.catalogue import COLUMNS, measure, metrics_for
from earbench.stats.agreement import Correlation, correlation


@dataclass(frozen=True)
class MetricAgreement:
    """The sign is turned for a metric on which lower is better, so that agreement is always positive."""

    column: Column
    by_clip: Correlation | None
    by_system: Correlation | None


def _channel(wav: bytes, channel: int) -> Signal:
    recording = decode(wav)
    return Recording(recording.samples[:, channel, None], recording.rate).signal()


def _score(
    metrics: Sequence[Metric], is_call: bool, wav: bytes, reference: bytes | None, microphone: bytes | None
) -> dict[str, float]:
    def heard(file: bytes) -> Signal:
        return _channel(file, 1)[round(ROUND_TRIP_SECONDS * SAMPLE_RATE) :] if is_call else decode(file).signal()

    output, wanted = heard(wav), heard(reference) if reference else None
    clip: Clip | None = None
    if is_call and microphone:
        clip = load_clip(heard(microphone), wanted, fit_length(_channel(wav, 0), len(output)))
    return measure(Subject(output, clip, wanted), metrics).values


def score_stimuli(study: Study) -> None:
    """Score what has not been scored by the present versions of the metrics, and keep the scores with the study."""
    if study.is_imported:
        raise InputError(f"{study.name} was imported, so it has no audio to score")
    design = study.design
    metrics = metrics_for("echo" if design.has_far_end else "enhance", has_reference=design.reference is not None)
    versions = {metric.name: metric.version for metric in metrics}
    with database().reading() as connection:
        stimuli = studies.stimuli_of(connection, study.id)
    hashes = {(row.system, row.clip): row.audio_hash for row in stimuli if row.role in ("system", "reference")}
    to_do = [row for row in stimuli if row.role == "system" and (row.metrics or {}).get("versions") != versions]
    step = 4 * worker_count()  # a few at a time, so that the whole study is never in memory
    for start in tqdm(range(0, len(to_do), step), "Scoring", unit="batches", leave=False, disable=None):
        jobs = {}
        with database().reading() as connection:
            for row in to_do[start : start + step]:
                parts = (row.system, design.reference, design.microphone)
                wav, *others = (studies.wav_of(connection, hashes[part, row.clip]) if part else None for part in parts)
                jobs[row.id] = workers().submit(_score, metrics, design.has_far_end, wav or b"", others[0], others[1])
        scores = {stimulus: job.result() for stimulus, job in jobs.items()}
        with database().writing() as connection:
            for stimulus, values in scores.items():
                studies.set_metrics(connection, stimulus, {"versions": versions, "values": values})


def metric_agreement(results: Results, scale: str | None = None) -> list[MetricAgreement]:
    """From the scores that `score_stimuli` has kept, best first. The reference and the anchors take no part."""
    voted = results.on(scale).by_stimulus
    scored = [row for row in results.ballots.stimuli if row.metrics and row.id in voted]
    agreements = []
    for key, column in COLUMNS.items():
        sign = 1 if column.higher_is_better else -1
        rows = [
            (r.system, voted[r.id][0], sign * r.metrics["values"][key]) for r in scored if key in r.metrics["values"]
        ]
        if rows:
            table = pd.DataFrame(rows, columns=["system", "votes", "metric"])
            levels = (correlation(level["votes"], level["metric"]) for level in (table, table.groupby("system").mean()))
            agreements.append(MetricAgreement(column, *levels))
    return sorted(agreements, key=lambda agreement: -agreement.by_clip.pearson if agreement.by_clip else 2)
