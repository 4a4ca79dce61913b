"""A MUSHRA page made of stock Gradio components, as the yardstick for the cost of a submit.

It does the least that such a page must: it takes seven scores, keeps them in memory, and shows the next seven clips.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from benchmarks.crowd import call_gradio
from tests.helpers import noisy, speech

CLIPS, SECONDS = 7, 10


def _serve(folder: Path) -> None:
    import gradio as gr
    import soundfile

    files, votes = [str(folder / f"{n}.wav") for n in range(2 * CLIPS)], []
    for number, file in enumerate(files):
        soundfile.write(file, noisy(speech(seconds=SECONDS), seed=number), 16_000)

    def submit(*scores: float) -> list[Any]:
        votes.append(scores)
        return [*files[len(votes) % 2 :: 2], *[0] * CLIPS]

    with gr.Blocks(analytics_enabled=False) as page:
        players = [gr.Audio(interactive=False) for _ in range(CLIPS)]
        sliders = [gr.Slider(0, 100) for _ in range(CLIPS)]
        gr.Button().click(submit, sliders, players + sliders)
    print(page.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)[1], flush=True)
    sys.stdin.read()


@dataclass
class StockPage:
    url: str
    pid: int
    session: requests.Session

    def submit(self) -> None:
        call_gradio(self.session, self.url, 0, [50] * CLIPS)


@contextmanager
def running(folder: Path) -> Iterator[StockPage]:
    """With an empty PATH: where Gradio finds ffprobe, it runs that on every file and is many times slower."""
    environment = os.environ | {
        "PATH": "",
        "GRADIO_TEMP_DIR": str(folder / "gradio"),
        "GRADIO_ANALYTICS_ENABLED": "False",
    }
    command = [sys.executable, "-m", __name__, str(folder)]
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            page = StockPage(process.stdout.readline().strip().rstrip("/"), process.pid, requests.Session())
            for _ in range(4):  # the first requests import things and fill the cache of files
                page.submit()
            yield page
        finally:
            process.terminate()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
