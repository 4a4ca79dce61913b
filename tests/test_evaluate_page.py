"""The Evaluate tab in Chromium."""

import re
import shutil

import soundfile
import soxr
from playwright.sync_api import expect

from tests.helpers import write
from tests.test_compare_page import Compare
from tests.test_evaluate import make_set


def open_tab(page, server):
    compare = Compare(page, server.url)
    page.get_by_role("tab", name="Evaluate").click()
    expect(page.locator("#evaluate-overview")).to_contain_text("Pick a test set")
    return compare


def test_two_folders_are_decided_between_and_the_worst_clip_opens_in_compare(page, server, tmp_path):
    make_set(tmp_path)
    for file in (tmp_path / "better").iterdir():
        write(file, soxr.resample(soundfile.read(file)[0], 16_000, 48_000), 48_000)
    compare = open_tab(page, server)
    compare.choose("Path", "dpcrn-small", "pesq", "stoi", "estoi", "dnsmos")
    page.get_by_label("Path of the set").fill(f'"{tmp_path / "set"}"')
    page.get_by_label("Outputs made elsewhere").fill(f"{tmp_path / 'good'}\n\n")
    page.locator("#evaluate-outputs input[type=file]").set_input_files(
        shutil.make_archive(tmp_path / "better", "zip", tmp_path / "better")
    )
    expect(page.locator("#evaluate-outputs")).to_contain_text("MB")
    page.get_by_role("button", name="Evaluate", exact=True).last.click()

    expect(page.locator("[data-part=leaderboard] tr[data-system] th").first).to_have_text("better")
    expect(page.locator("[data-part=pairs] tr[data-system=input] td")).to_have_class("worse")
    expect(page.locator("#evaluate-cost .scatterlayer text")).to_have_text(["log-mmse"])
    for title, content in (("CSV", '"system","clip"'), ("LaTeX", r"\toprule"), ("HTML report", "<audio")):
        with page.expect_download() as download:
            page.get_by_role("button", name=f"Export {title}").click()
        assert content in download.value.path().read_text(encoding="utf-8")

    page.get_by_role("button", name="Make a listening study").click()
    expect(page.locator("#evaluate-study")).to_contain_text("The MUSHRA study set-mushra-1 is ready")
    assert page.request.get(f"{server.url}/listen/set-mushra-1").ok

    worst = page.locator("[data-part=contrasts] tbody tr").last
    expect(worst).to_contain_text("italian-2")
    worst.get_by_role("button").click()
    compare.shows("Input", "log-mmse", "good", "better", "Reference")
    expect(compare.deck.locator(".head a").first).to_have_attribute("download", "italian-2_input.wav")
    assert len(compare.download("better")) == 2 * 48_000


def test_a_run_shows_progress_and_can_be_cancelled_and_typed_code_is_never_run(page, server, tmp_path):
    open_tab(page, server).choose("dpcrn-small")
    start = page.get_by_role("button", name="Evaluate", exact=True).last
    start.click()
    expect(page.locator("#evaluate-overview")).to_contain_text(re.compile(r"of 64 outputs scored, about \d+"))
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#evaluate-overview")).to_contain_text("Cancelled")

    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    page.get_by_label("Outputs made elsewhere").fill(f"{tmp_path / 'code.py'}:f")
    start.click()
    expect(page.locator("#evaluate-overview")).to_contain_text("is not a folder or a zip file")
    assert not (tmp_path / "ran").exists()
