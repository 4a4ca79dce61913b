"""The real server over HTTP: who gets in, what it serves, and what it lets go."""

import gc
import time
import weakref
from concurrent.futures import Future
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import gradio
import gradio as gr
import numpy as np
import psutil
import pytest
import requests

import earbench
from earbench.app.components.deck import media
from earbench.app.components.score_table.filling import filling_in
from earbench.app.components.score_table.table import score_table
from earbench.app.page.closed_pages import KEPT, forget_closed_pages
from earbench.core import workers
from earbench.core.types import Recording
from earbench.evaluation.compare import compare
from tests.helpers import WITH_PASSWORD, running_server, speech

WORKBENCH = [
    "/",
    "/config",
    "/gradio_api/info",
    "/media/0.wav",
    "/media/plotly.js",
    "/docs",
    "/healthz/../config",
    "/listen/../config",
]


def test_it_listens_on_loopback_only_and_talks_to_nobody_else(home):
    with running_server(home) as server:  # the shared one may have been asked for Whisper
        assert requests.get(server.url).status_code == 200
        connections = psutil.Process(server.process.pid).net_connections()
    assert {c.laddr.ip for c in connections} == {"127.0.0.1"}
    assert {c.raddr.ip for c in connections if c.raddr} <= {"127.0.0.1"}


def test_a_chosen_password_guards_every_route_on_this_computer_too(server):
    for path in WORKBENCH:
        request = requests.Request("GET", server.url).prepare()
        request.url = server.url + path  # set afterwards, so that the dots are sent as they are
        assert requests.Session().send(request).status_code in ((401, 404) if ".." in path else (401,)), path
    assert requests.post(f"{server.url}/gradio_api/upload").status_code == 401
    assert requests.get(f"{server.url}/config", headers={"Authorization": "Basic é"}).status_code == 401
    assert requests.get(f"{server.url}/healthz").json() == {"status": "ok"}


@pytest.mark.parametrize("headers", [{"Origin": "http://other.example"}, {"Sec-Fetch-Site": "cross-site"}])
def test_another_site_cannot_act_through_the_owners_browser(server, headers):
    assert requests.post(f"{server.url}/gradio_api/upload", headers=headers | WITH_PASSWORD).status_code == 403


def test_gradios_script_keeps_no_statuses_for_inputs(server):
    [name] = (file.name for file in Path(gradio.__file__).parent.glob("templates/frontend/assets/Blocks-*.js"))
    assert ".progress_targets,[]," in requests.get(f"{server.url}/assets/{name}", headers=WITH_PASSWORD).text


def test_files_on_the_server_cannot_be_downloaded(server):
    (server.home / "private.txt").write_text("private")
    for path in (server.home / "private.txt", "pyproject.toml"):
        assert requests.get(f"{server.url}/gradio_api/file={path}", headers=WITH_PASSWORD).status_code == 403


def test_styles_and_scripts_are_open_to_all_but_code_and_templates_are_never_served(server):
    for path, status in (
        ("components/player/player.js", 200),
        ("tabs/gates/gates.css", 200),
        ("tabs/gates/tab.py", 404),
        ("tabs/evaluate/report.html", 404),
        ("tabs/gates/", 404),
    ):
        assert requests.get(f"{server.url}/static/earbench/{path}").status_code == status, path


@pytest.mark.parametrize(("minutes", "kept"), [(1, KEPT), (10, 1)])
def test_what_closed_pages_held_is_let_go_and_an_open_page_keeps_its_own(minutes, kept):
    held = []

    def hold(visit):
        visit.append(np.zeros(1))
        held.append(weakref.ref(visit[0]))
        media.publish(Recording.mono(np.full(minutes * 60 * 16_000, len(held), np.float32), 16_000))

    with gr.Blocks(analytics_enabled=False) as page:
        page.load(hold, gr.State([]), queue=False)
        forget_closed_pages(page)
    url = page.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)[1] + "gradio_api"
    try:
        beats = []
        for name in "abcdefg":
            beats.append(requests.get(f"{url}/heartbeat/{name}", stream=True))
            requests.post(f"{url}/run/hold", json={"data": [None], "session_hash": name}).raise_for_status()
        for beat in beats[1:]:
            beat.close()
        deadline = time.monotonic() + 20
        while sum(each() is not None for each in held) > 1 + kept and time.monotonic() < deadline:
            gc.collect()
        assert sum(each() is not None for each in held) == 1 + kept
        assert held[0]() is not None
    finally:
        page.close()
        for name in "abcdefg":
            media.release(name)


def test_stopping_with_a_page_open_prints_no_error(home, capfd):
    with running_server(home) as server:
        beat = requests.get(f"{server.url}/gradio_api/heartbeat/page", stream=True)
    assert beat.status_code == 200
    assert capfd.readouterr().err == ""


def test_a_table_that_waits_for_slow_scores_keeps_answering_and_ends_when_the_user_moves_on(monkeypatch):
    """One that waited in silence would hold up a stopping server until the scores came."""
    never = SimpleNamespace(submit=lambda *job: Future())
    monkeypatch.setattr(workers, "workers", lambda: never)
    in_view = [True]
    updates = filling_in(compare("enhance", earbench.load_clip(speech(seconds=1)), []), score_table, lambda: in_view[0])
    first, second = islice(updates, 2)
    assert "pending" in first and second == gr.skip()
    in_view[0] = False
    assert list(updates) == [gr.skip()]
