"""From a click to six spectrograms and their audio in Chromium: the deck beside stock Gradio and Plotly.

    python -m benchmarks.screen

Both pages get the same six new signals at each click and run no model. The last figures are the real
workbench's, from a dropped 10 s file to playable sound and pictures through three systems.
"""

import itertools
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr
import numpy as np
import plotly.graph_objects as go
import psutil
import uvicorn
from fastapi import FastAPI
from playwright.sync_api import Browser, sync_playwright
from plotly.subplots import make_subplots

from earbench.app.assets import Assets
from earbench.app.components.deck import media
from earbench.app.components.deck.deck import deck_component, deck_value
from earbench.app.components.deck.lanes import AudioLane
from earbench.audio.spectrum import power_spectrogram
from earbench.core.types import Clip, Recording, Signal
from tests.helpers import CHROMIUM_ARGUMENTS, chromium_path, noisy, running_server, speech, write

ROUNDS = 5  # after one that warms each page up
_seeds = itertools.count()

DECK_HEAD = """<link rel="stylesheet" href="static/earbench/components/deck/deck.css">
<script async id="plotly-script" src="media/plotly.js"></script>"""

# Each resolves once the page shows what the click asked for, after which two frames are waited for.
DECK_IS_READY = """async (before) => {
  const deck = document.querySelector("#compare-deck .deck");
  const link = () => deck.querySelector(".head a")?.href;
  while (deck.dataset.ready !== "true" || link() === before) await new Promise(requestAnimationFrame);
  const sources = [...deck.querySelectorAll(".plot image")].map((image) => image.href.baseVal);
  await Promise.all(sources.map((src) => Object.assign(new Image(), { src }).decode()));
  return link();
}"""
STOCK_IS_READY = """async (before) => {
  const title = () => document.querySelector(".gtitle")?.textContent;
  const ready = () => title() && title() !== before && document.querySelectorAll(".heatmaplayer image").length === 6
    && [...document.querySelectorAll("#duration")].filter((time) => time.textContent !== "0:00").length === 6;
  while (!ready()) await new Promise(requestAnimationFrame);
  return title();
}"""
PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def six_signals(seconds: float) -> list[Signal]:
    return [noisy(speech(seconds=seconds), 0.03 / 2**number, next(_seeds)) for number in range(6)]


def deck_page(prepared: list[list[Signal]]) -> gr.Blocks:
    def show() -> Any:
        signals = prepared.pop()
        return deck_value(
            Clip("clip", signals[0]),
            [AudioLane(f"take {n}", Recording.mono(signal, 16_000)) for n, signal in enumerate(signals)],
        )

    with gr.Blocks(analytics_enabled=False) as page:
        gr.Button("Show").click(show, None, deck_component("compare-deck"))
    return page


def stock_page(prepared: list[list[Signal]]) -> gr.Blocks:
    def show() -> list[Any]:
        signals, figure = prepared.pop(), make_subplots(6, 1, shared_xaxes=True)
        for row, signal in enumerate(signals, start=1):
            levels = 10 * np.log10(power_spectrogram(signal, 512, 160).T + 1e-10)
            figure.add_trace(go.Heatmap(z=levels, showscale=False), row, 1)
        return [figure.update_layout(title=str(len(prepared)), height=700), *((16_000, signal) for signal in signals)]

    with gr.Blocks(analytics_enabled=False) as page:
        gr.Button("Show").click(show, None, [gr.Plot(), *(gr.Audio() for _ in range(6))])
    return page


def clocks() -> np.ndarray:
    """The time on the clock, and the processor time of the server and the browser together."""
    browser = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))
    return np.array([time.perf_counter(), time.process_time() + browser])


def median_seconds(page: Any, act: Callable[[], object], is_ready: str) -> np.ndarray:
    times, shown = [], None
    for _ in range(ROUNDS + 1):
        began = clocks()
        act()
        shown = page.evaluate(is_ready, shown)
        page.evaluate(PAINTED)
        times.append(clocks() - began)
        time.sleep(1)
    return np.median(times[1:], axis=0)


def click_to_screen(browser: Browser, make_page: Callable[..., gr.Blocks], is_ready: str, seconds: float) -> np.ndarray:
    app = FastAPI()
    app.include_router(media.router)
    app.mount("/static/earbench", Assets())
    blocks = make_page([six_signals(seconds) for _ in range(ROUNDS + 1)])
    gr.mount_gradio_app(app, blocks, "/", head=DECK_HEAD if make_page is deck_page else None, ssr_mode=False)
    with (
        socket.socket(proto=socket.IPPROTO_TCP) as listener,
        browser.new_page(viewport={"width": 1440, "height": 900}) as page,
    ):
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}")
        button = page.get_by_role("button", name="Show", exact=True)
        button.wait_for()
        page.wait_for_timeout(1500)
        result = median_seconds(page, lambda: button.dispatch_event("click"), is_ready)
        server.should_exit = True
        thread.join()
    return result


def click_to_sound(browser: Browser, task: str, ticks: list[str]) -> float:
    with tempfile.TemporaryDirectory() as scratch, running_server(scratch) as server, browser.new_page() as page:
        page.goto(server.url)
        page.wait_for_selector(".deck[data-ready=true]")
        for label in (task, "Upload", *ticks):
            page.locator("label:visible").get_by_text(label, exact=True).click()
            page.wait_for_timeout(700)
        box, times, shown = (
            page.locator("#compare-upload"),
            [],
            page.locator("#compare-deck .head a").first.evaluate("a => a.href"),
        )
        if task == "Echo":
            page.locator("#compare-far input").set_input_files(write(Path(scratch, "far.wav"), speech("italian-1", 10)))
        for _ in range(ROUNDS + 1):
            file = write(Path(scratch, "clip.flac"), noisy(speech(seconds=10), seed=next(_seeds)))
            page.wait_for_timeout(1000)
            began = time.perf_counter()
            box.locator("input[type=file]").set_input_files(file)
            shown = page.evaluate(DECK_IS_READY, shown)
            times.append(time.perf_counter() - began)
            page.wait_for_function("!document.querySelector('.scores .pending')")
            box.get_by_label("Clear").click()
        return statistics.median(times[1:])


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=CHROMIUM_ARGUMENTS)
        for seconds in (10, 60):
            ours = click_to_screen(browser, deck_page, DECK_IS_READY, seconds)
            stock = click_to_screen(browser, stock_page, STOCK_IS_READY, seconds)
            for clock, deck, other in zip(("clock", "processor"), ours, stock, strict=True):
                print(f"{seconds} s clip, {clock}: deck {deck:.2f} s, stock {other:.2f} s, ratio {other / deck:.1f}")
        for task, ticks in (("Enhance", ["unprocessed"]), ("Echo", ["nlms"]), ("Vocode", [])):
            print(
                f"{task}, three systems on a dropped 10 s file: {click_to_sound(browser, task, ticks):.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
