"""The real server over HTTP: who gets in, and what its media routes give."""

import gc
import io
import socket
import time
import weakref

import gradio as gr
import numpy as np
import psutil
import pytest
import requests
from PIL import Image
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from earbench.app.closed_pages import KEPT, forget_closed_pages
from earbench.app.guard import Guard
from earbench.app.pictures import LEVEL, levels
from tests.helpers import running_server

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


def test_it_listens_on_loopback_only_and_talks_to_nobody_else(server):
    assert requests.get(server.url).status_code == 200
    connections = psutil.Process(server.process.pid).net_connections()
    assert {c.laddr.ip for c in connections} == {"127.0.0.1"}
    assert {c.raddr.ip for c in connections if c.raddr} <= {"127.0.0.1"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "bench.example"},
        {"Host": "localhost.example"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=x"},
        {"CF-Connecting-IP": "x"},
    ],
)
def test_a_tunnel_or_another_name_needs_the_password(server, headers):
    for path in WORKBENCH:
        request = requests.Request("GET", server.url, headers).prepare()
        request.url = server.url + path  # set afterwards, so that the dots are sent as they are
        assert requests.Session().send(request).status_code in ((401, 404) if ".." in path else (401,)), path
    assert requests.post(f"{server.url}/gradio_api/upload", headers=headers).status_code == 401
    assert requests.get(f"{server.url}/config", headers=headers, auth=("me", "guess")).status_code == 401
    assert requests.get(f"{server.url}/config", headers=headers | {"Authorization": "Basic é"}).status_code == 401
    assert requests.get(f"{server.url}/config", headers=headers, auth=("me", "sesame")).status_code == 200
    assert requests.get(f"{server.url}/healthz", headers=headers).json() == {"status": "ok"}


def test_a_proxy_that_adds_no_header_is_still_noticed(server):
    as_the_browser_sent_it = {"Origin": "https://bench.example", "Sec-Fetch-Site": "same-origin"}
    assert requests.post(f"{server.url}/gradio_api/upload", headers=as_the_browser_sent_it).status_code == 401
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as connection:
        connection.sendall(b"GET /config HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        assert connection.makefile().readline().split()[1] == "401"


@pytest.mark.parametrize(("trust", "client"), [(False, "127.0.0.1"), (True, "192.0.2.7")])
def test_another_address_needs_the_password(trust, client):
    visitor = TestClient(Guard(PlainTextResponse("in"), "sesame", trust), "http://localhost", client=(client, 1))
    assert visitor.get("/").status_code == 401
    assert visitor.get("/", auth=("", "sesame")).text == "in"


@pytest.mark.parametrize("headers", [{"Origin": "http://other.example"}, {"Sec-Fetch-Site": "cross-site"}])
def test_another_site_cannot_act_through_the_owners_browser(server, headers):
    assert requests.post(f"{server.url}/gradio_api/upload", headers=headers).status_code == 403


def test_files_on_the_server_cannot_be_downloaded(server):
    (server.home / "private.txt").write_text("private")
    for path in (server.home / "private.txt", "pyproject.toml"):
        assert requests.get(f"{server.url}/gradio_api/file={path}").status_code == 403


@pytest.mark.parametrize("seconds", [0.3, 8, 100])
def test_a_picture_shows_a_tone_at_its_time_frequency_and_level(seconds):
    time = np.arange(int(seconds * 16_000)) / 16_000
    signal = (0.01 * np.sin(2 * np.pi * 2000 * time) * (time >= 0.75 * seconds)).astype(np.float32)
    shades = np.array(Image.open(io.BytesIO(LEVEL.png(levels(signal, 0, len(signal))))))
    shown = LEVEL.low + shades / 255 * (LEVEL.high - LEVEL.low)
    row = shown[256 - 64]  # 2 kHz, counted from the top
    assert row[int(0.9 * len(row))] == pytest.approx(-40, abs=0.3)
    assert np.argmax(row > -46) / len(row) == pytest.approx(0.75, abs=0.01)
    assert shown[:, : len(row) // 2].max() == LEVEL.low


def test_what_closed_pages_held_is_let_go_and_an_open_page_keeps_its_own():
    held = []

    def hold(visit):
        visit.append(np.zeros(1))
        held.append(weakref.ref(visit[0]))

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
        while sum(each() is not None for each in held) > 1 + KEPT and time.monotonic() < deadline:
            gc.collect()
        assert sum(each() is not None for each in held) == 1 + KEPT
        assert held[0]() is not None
    finally:
        page.close()


def test_stopping_with_a_page_open_prints_no_error(home, capfd):
    with running_server(home) as server:
        beat = requests.get(f"{server.url}/gradio_api/heartbeat/page", stream=True)
    assert beat.status_code == 200
    assert capfd.readouterr().err == ""
