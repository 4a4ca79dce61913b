"""The preparation check: making one clip's versions fit to be compared, and noting what that took."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import soxr

from earbench.audio.align import estimate_delay
from earbench.audio.errors import InputError
from earbench.audio.level import active_level_db, decibels, is_silent
from earbench.audio.types import SAMPLE_RATE, Recording
from earbench.listening.methods import LOW_ANCHOR, MID_ANCHOR, Method
from earbench.listening.sounds import SPEECH_LEVEL_DB, Samples, anchor

MIN_SECONDS, MAX_SECONDS = 0.3, 60
ROUND_TRIP_SECONDS = 0.6  # by which an echo trial delays the output, or a prompt echo would merge with the far end

_RATES = range(8_000, 96_001)  # what every browser's audio engine accepts
_PEAK = 0.99
_CLIPPED_SHARE = 0.001
_LENGTH_SLACK_SECONDS, _LEVEL_SLACK_DB = 0.05, 0.5  # below which a difference is not worth a line
_HIGH_BAND_HZ, _HIGH_BAND_DB = 8200, -45.0  # 16 kHz material has nothing up there, even after resampling
_EXAMPLES = 3


@dataclass(frozen=True)
class Material:
    """One clip as it was given."""

    name: str
    versions: Mapping[str, Recording]  # by system
    far: Recording | None = None
    tags: Mapping[str, str] = field(default_factory=dict)


class Report:
    """Findings of one kind share a line, however many files they concern."""

    def __init__(self) -> None:
        self._subjects: dict[str, list[str]] = defaultdict(list)

    def note(self, finding: str, subject: str | None = None) -> None:
        self._subjects[finding] += [subject] if subject else []

    def lines(self) -> list[str]:
        def line(finding: str, subjects: list[str]) -> str:
            more = f" and {len(subjects) - _EXAMPLES} more" if len(subjects) > _EXAMPLES else ""
            return f"{finding}: {', '.join(subjects[:_EXAMPLES])}{more}." if subjects else f"{finding}."

        return [line(finding, subjects) for finding, subjects in self._subjects.items()]


def _resampled(recording: Recording, rate: int) -> Samples:
    return recording.samples if recording.rate == rate else soxr.resample(recording.samples, recording.rate, rate)


def _level(samples: Samples, rate: int) -> float | None:
    """The channels' mean active power. None for silence."""
    if all(is_silent(channel) for channel in samples.T):
        return None
    return float(decibels(float(np.mean([10 ** (active_level_db(channel, rate) / 10) for channel in samples.T]))))


def _gain(samples: Samples, rate: int) -> float:
    level = _level(samples, rate)
    return 1.0 if level is None else 10 ** ((SPEECH_LEVEL_DB - level) / 20)


def has_high_band(recording: Recording) -> bool:
    """Whether cutting it at 7 kHz could be heard."""
    power = (np.abs(np.fft.rfft(recording.samples, axis=0)) ** 2).sum(axis=1)
    high = np.fft.rfftfreq(len(recording.samples), 1 / recording.rate) > _HIGH_BAND_HZ
    return bool(decibels(power[high].sum() / power.sum()) > _HIGH_BAND_DB)


@dataclass(frozen=True)
class Preparer:
    method: Method
    reference: str | None
    microphone: str | None
    report: Report

    def _inspect(self, material: Material) -> None:
        usual = material.versions[self.reference or next(iter(material.versions))]
        for system, recording in material.versions.items():
            subject, samples = f"{system}/{material.name}", recording.samples
            seconds = len(samples) / recording.rate
            if not MIN_SECONDS <= seconds <= MAX_SECONDS:
                raise InputError(f"{subject} lasts {seconds:.2f} s; a clip must last {MIN_SECONDS} to {MAX_SECONDS} s")
            if samples.shape[1] > 2:
                raise InputError(f"{subject} has {samples.shape[1]} channels; headphones play one or two")
            if _level(samples, recording.rate) is None:
                if system == self.reference and self.method.key != "echo":
                    raise InputError(f"{subject} is silent, so it cannot be a reference")
                self.report.note("Silent, and rated as it is", subject)
            elif (peak := np.abs(samples).max()) > _PEAK and np.mean(np.abs(samples) > 0.999 * peak) > _CLIPPED_SHARE:
                self.report.note("Clipped in the file, which cannot be repaired", subject)
            if abs(excess := seconds - len(usual.samples) / usual.rate) > _LENGTH_SLACK_SECONDS:
                remedy = "padded with silence to the longest" if self.method.plays_side_by_side else "left as it is"
                self.report.note(f"Lengths differ within a clip; each is {remedy}", f"{subject} ({excess:+.2f} s)")

    def _one_format(self, material: Material) -> tuple[dict[str, Samples], int]:
        """The highest rate and the most channels among the versions, so that none loses anything."""
        recordings = material.versions.values()
        rate = min(max(_RATES[0], *(recording.rate for recording in recordings)), _RATES[-1])
        channels = max(recording.samples.shape[1] for recording in recordings)
        versions = {}
        for system, recording in material.versions.items():
            samples = _resampled(recording, rate)
            if recording.rate != rate:
                self.report.note(f"Resampled to {rate / 1000:g} kHz", f"{system}/{material.name}")
            if samples.shape[1] != channels:
                self.report.note("Mono copied to both channels", f"{system}/{material.name}")
            versions[system] = np.broadcast_to(samples, (len(samples), channels))
        return versions, rate

    def _in_step(self, clip: str, versions: dict[str, Samples], rate: int) -> dict[str, Samples]:
        """Early versions wait for the latest one. Cutting a late one instead could lose sound."""
        signals = {system: Recording(samples, rate).signal() for system, samples in versions.items()}
        lead = self.reference or next(iter(versions))
        delays = dict.fromkeys(versions, 0)
        for system, signal in signals.items():
            if system == lead or is_silent(signal) or is_silent(signals[lead]):
                continue
            if (delay := estimate_delay(signals[lead], signal)) is None:
                self.report.note(f"Too unlike {lead} to be aligned with it", f"{system}/{clip}")
            elif delay:
                delays[system] = round(delay * rate / SAMPLE_RATE)
                self.report.note(f"Aligned with {lead}", f"{system}/{clip} ({1000 * delay / SAMPLE_RATE:+.1f} ms)")
        waits = {system: max(delays.values()) - delay for system, delay in delays.items()}
        length = max(waits[system] + len(samples) for system, samples in versions.items())
        return {s: np.pad(x, ((waits[s], length - waits[s] - len(x)), (0, 0))) for s, x in versions.items()}

    def _levelled(self, clip: str, versions: dict[str, Samples], rate: int) -> dict[str, Samples]:
        if self.method.key == "echo":  # how loud the residual is, is what is judged
            loudest = min(_gain(samples, rate) for samples in versions.values())
            gain = _gain(versions[self.microphone], rate) if self.microphone else min(loudest, 1.0)
            return {system: samples * np.float32(gain) for system, samples in versions.items()}
        gains = {system: _gain(samples, rate) for system, samples in versions.items()}
        for system, gain in gains.items():
            if abs(change := 20 * np.log10(gain)) > _LEVEL_SLACK_DB:
                self.report.note("Brought to -26 dBov active level", f"{system}/{clip} ({change:+.1f} dB)")
        return {system: samples * np.float32(gains[system]) for system, samples in versions.items()}

    def _as_call(self, far: Recording, versions: dict[str, Samples], rate: int) -> dict[str, Samples]:
        """The far end in the left ear, and what comes back to that talker in the right."""
        left, wait = _resampled(far, rate), round(ROUND_TRIP_SECONDS * rate)
        level = _level(left, rate)
        # In near-end single talk the far end holds only a noise floor, which must stay one.
        left = left.mean(axis=1) * np.float32(_gain(left, rate) if level and level > SPEECH_LEVEL_DB - 30 else 1)
        length = wait + max(map(len, versions.values()))
        calls = {system: np.zeros((length, 2), np.float32) for system in versions}
        for system, samples in versions.items():
            calls[system][: len(left), 0] = left[:length]
            calls[system][wait : wait + len(samples), 1] = samples.mean(axis=1)
        return calls

    def __call__(self, material: Material) -> dict[str, Recording]:
        """The stimuli by system. For MUSHRA the anchors are among them, the second only where it can be heard."""
        self._inspect(material)
        versions, rate = self._one_format(material)
        if self.method.plays_side_by_side:
            versions = self._in_step(material.name, versions, rate)
        versions = self._levelled(material.name, versions, rate)
        if material.far:
            versions = self._as_call(material.far, versions, rate)
        if self.method.layout == "multiple" and self.reference:
            clean = versions[self.reference]
            for name in (LOW_ANCHOR, MID_ANCHOR) if has_high_band(Recording(clean, rate)) else (LOW_ANCHOR,):
                versions[name] = anchor(clean, rate, name)
        if (peak := max(float(np.abs(samples).max()) for samples in versions.values())) > _PEAK:
            subject = f"{material.name} ({20 * np.log10(_PEAK / peak):+.1f} dB)"
            self.report.note("All versions turned down alike, so that none clips", subject)
            versions = {system: samples * np.float32(_PEAK / peak) for system, samples in versions.items()}
        return {system: Recording(samples, rate) for system, samples in versions.items()}
