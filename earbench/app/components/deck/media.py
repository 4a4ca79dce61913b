"""Audio and pictures for the browser, by the hash of the audio. They are held in memory only."""

import struct
import threading
from collections.abc import Collection, Iterator
from importlib.resources import files
from typing import Annotated, NamedTuple

from cachetools import Cache, LRUCache
from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse, StreamingResponse
from gradio.context import LocalContext

from earbench.app.components.deck.pictures import CHANGE, LEVEL, levels
from earbench.audio.files import RATES
from earbench.audio.loudness import turned_down
from earbench.core.types import Recording, digest, fit_length

BUDGET_BYTES = 2**30  # mono takes of ten minutes: 27 at 16 kHz, or 9 at 48 kHz
_FRAMES_AT_ONCE = 2**20
_FOR_EVER = {"Cache-Control": "private, max-age=86400, immutable"}
Seconds = Annotated[float | None, Query(ge=0, le=86_400)]
Rate = Annotated[int | None, Query(ge=RATES[0], le=RATES[-1])]


class _Held(NamedTuple):
    recording: Recording
    pages: set[str | None]  # the sessions that it was shown to


_held: LRUCache[str, _Held] = LRUCache(BUDGET_BYTES, getsizeof=lambda held: held.recording.samples.nbytes)
_lock = threading.Lock()
router = APIRouter(prefix="/media")


def publish(recording: Recording) -> str:
    """The key under which the routes below serve this audio. Nobody can guess it without having the audio."""
    key = f"{digest(recording.samples)}-{recording.rate}-{recording.samples.shape[1]}"
    request = LocalContext.request.get(None)
    with _lock:
        _held.setdefault(key, _Held(recording, set())).pages.add(request.session_hash if request else None)
    return key


def _all_held() -> list[tuple[str, _Held]]:
    """Unlike `_held[key]`, this does not count as a use of each."""
    return [(key, Cache.__getitem__(_held, key)) for key in _held]


def bytes_shown_to(pages: Collection[str]) -> int:
    with _lock:
        return sum(held.recording.samples.nbytes for _, held in _all_held() if not held.pages.isdisjoint(pages))


def release(page: str) -> None:
    """Let go of the audio that only this session was shown."""
    with _lock:
        for key, held in _all_held():
            held.pages.discard(page)
            if not held.pages:
                del _held[key]


def _look_up(key: str) -> Recording:
    with _lock:
        held = _held.get(key)
    if held is None:
        raise HTTPException(404, "This audio is no longer held. Pick the clip again.")
    return held.recording


def _recording(key: str, taken_from: str | None) -> Recording:
    """With `taken_from`, what a system removed from that input to make this output, at the higher of their rates."""
    output = _look_up(key)
    if taken_from is None:
        return output
    input = _look_up(taken_from)
    rate = max(input.rate, output.rate)
    before = input.signal(rate)
    return Recording.mono(before - fit_length(output.signal(rate), len(before)), rate)


def _wav_pieces(recording: Recording, cut_db: int) -> Iterator[bytes]:
    """A 32-bit float WAV file. Made whole, each of a deck's long takes would be in memory several times over."""
    samples, rate = recording.samples, recording.rate
    frames, channels = samples.shape
    yield (
        struct.pack("<4sI4s", b"RIFF", 50 + samples.nbytes, b"WAVE")
        + struct.pack("<4sIHHIIHHH", b"fmt ", 18, 3, channels, rate, 4 * channels * rate, 4 * channels, 32, 0)
        + struct.pack("<4sII4sI", b"fact", 4, frames, b"data", samples.nbytes)
    )
    for start in range(0, frames, _FRAMES_AT_ONCE):
        yield turned_down(samples[start : start + _FRAMES_AT_ONCE], cut_db).tobytes()


@router.get("/{key}.wav")
def audio(key: str, taken_from: str | None = None, cut_db: Annotated[int, Query(ge=0, le=1000)] = 0) -> Response:
    return StreamingResponse(
        _wav_pieces(_recording(key, taken_from), cut_db), media_type="audio/wav", headers=_FOR_EVER
    )


@router.get("/{key}.png")
def spectrogram(
    key: str,
    taken_from: str | None = None,
    against: str | None = None,
    start: Seconds = None,
    stop: Seconds = None,
    axis_rate: Rate = None,
) -> Response:
    """Up to half of `axis_rate`. With `against`, it shows how many dB louder each point is than in that audio."""
    recording = _recording(key, taken_from)
    start, stop = start or 0, recording.seconds if stop is None else stop
    if start >= min(stop, recording.seconds) or stop > recording.seconds + 1:
        raise HTTPException(400, "The stretch asked for lies outside the audio.")
    grid = start, stop, axis_rate or recording.rate
    shown = levels(recording, *grid)
    picture = LEVEL.png(shown) if against is None else CHANGE.png(shown - levels(_look_up(against), *grid))
    return Response(picture, media_type="image/png", headers=_FOR_EVER)


@router.get("/plotly.js")
def plotly_script() -> FileResponse:
    """The Python package's own copy, which is newer than Gradio's."""
    return FileResponse(str(files("plotly") / "package_data/plotly.min.js"), headers={"Cache-Control": "max-age=86400"})
