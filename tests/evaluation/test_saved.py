"""Saved evaluations, and the check for continuous integration."""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

import earbench
from earbench.models.cards import SHIPPED
from tests.evaluation.test_evaluate import TALKERS, make_set, means
from tests.helpers import noisy, speech, write

QUICK = ("evaluate", "set", "--metrics", "si_sdr")
CHECK = (*QUICK, "--fail-if-worse")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_set(tmp_path)


def sha256(file):
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def outputs(folder, levels):
    for number, (talker, level) in enumerate(zip(TALKERS, levels, strict=True)):
        write(Path(f"{folder}/{talker}.wav"), noisy(speech(talker, 2), level, seed=number))


def test_it_reopens_whole_without_its_files_and_plays_only_what_was_scored(cli):
    Path("gain.txt").write_text("0.5")
    Path("net.py").write_text("def load():\n    gain = float(open('gain.txt').read())\n    return lambda x: gain * x")
    write(Path("good/french-1.wav"), np.zeros(32_000))
    exports = [word for kind in ("csv", "tex", "md") for word in ("--export", f"then.{kind}")]
    then = cli.json(*QUICK, "--systems", "good,net.py:load", "--baseline", "good", "--save", "week-1", *exports)
    assert then["provenance"]["systems"]["net.py:load"]["sha256"] == {
        str(Path(name).resolve()): sha256(name) for name in ("net.py", "gain.txt")
    }
    assert then["provenance"]["versions"]["numpy"] == np.__version__
    assert "already saved" in cli.error(*QUICK, "--save", "week-1")
    assert "cannot name" in cli.error(*QUICK, "--save", "../week-2")

    def report():
        cli.ok("evaluations", "week-1", "--export", "report.html")
        return Path("report.html").read_text(encoding="utf-8")

    assert "<audio" in report()
    Path("gain.txt").write_text("0.25")
    assert "net.py:load has changed" in report()
    for folder in ("set", "good"):
        shutil.rmtree(folder)
    assert "<audio" not in report()
    assert cli.json("evaluations", "week-1", *(word.replace("then", "now") for word in exports)) == then
    for kind in ("csv", "tex", "md"):
        assert Path(f"now.{kind}").read_bytes() == Path(f"then.{kind}").read_bytes()
    assert [(one["name"], one["clips"]) for one in cli.json("evaluations")] == [("week-1", 6)]
    cli.ok("evaluations", "week-1", "--remove")
    assert cli.json("evaluations") == []


def test_a_trained_model_is_known_by_its_weights():
    hashes = earbench.systems()[0].file_hashes()
    assert hashes == {"weights.safetensors": sha256(SHIPPED / "dpcrn-small/weights.safetensors")}


def test_a_saved_baseline_gives_the_same_differences_as_a_live_one_and_only_on_the_same_audio(cli, home):
    live = cli.json(*QUICK, "--systems", "good,better", "--baseline", "better", "--export", "base.json")
    shutil.rmtree(home)
    shutil.rmtree("better")
    Path("good").rename("better")  # a later commit made it worse
    later = cli.json(*QUICK, "--systems", "better", "--baseline", "base.json")
    [pair], [_, truth] = later["pairs"], live["pairs"]
    assert (pair["a"], pair["b"]) == ("better", "base.json:better")
    assert [pair[key] for key in ("difference", "ci95", "p")] == [truth[key] for key in ("difference", "ci95", "p")]
    assert cli(*CHECK, "--systems", "better", "--baseline", "base.json").status == 1
    cli.ok(*CHECK, "--systems", "better", "--baseline", "base.json:good")

    write(Path("set/noisy/french-1.wav"), noisy(speech("french-1", 2), 0.3))
    assert means(cli.json(*QUICK, "--systems", "better", "--baseline", "base.json"), "si_sdr")["better"]["n"] == 5
    outputs("set/noisy", [0.06] * 6)
    assert "no clip of set has" in cli.error(*QUICK, "--systems", "better", "--baseline", "base.json")
    Path("printed.json").write_text(json.dumps(live))
    assert "printed.json is damaged, or is not" in cli.error(*QUICK, "--baseline", "printed.json")


def test_the_check_fails_on_a_settled_loss_on_one_beyond_its_margin_and_on_a_lost_clip(cli):
    def failures(system, *options):
        cli(*CHECK, "--systems", f"good,{system}", "--baseline", "good", "--json", *options)
        found = [one["metric"] for one in json.loads(cli.out)["regressions"]]
        assert cli.status == bool(found)
        return found

    outputs("steadily", [0.0224] * 6)  # 1 dB behind on each clip
    outputs("once", [0.02] * 5 + [0.08])  # 12 dB behind on one, so 2 dB in the mean
    outputs("barely", [0.020001] * 6)
    assert failures("better") == failures("barely") == failures("once") == []
    assert failures("steadily") == failures("once", "--margin", "si_sdr=1.5") == ["si_sdr"]
    assert failures("steadily", "--margin", "1.5") == []
    Path("better/french-1.wav").unlink()
    assert failures("better", "--margin", "100") == [None]
    write(Path("better/french-1.wav"), np.zeros(32_000))
    assert failures("better", "--margin", "100") == [None]

    assert "--baseline" in cli.error(*CHECK, "--systems", "good")
    assert "no system to hold" in cli.error(*CHECK, "--systems", "good", "--baseline", "good")
    assert "scores are si_sdr" in cli.error(*CHECK, "--systems", "good", "--baseline", "input", "--margin", "pesq=1")


def test_the_summary_is_a_markdown_table_in_which_names_stay_text(cli):
    name = "<b>*a*|[b](c)_`d`_"
    Path("good").rename(name)
    assert cli(*CHECK, "--systems", f"{name},better", "--baseline", "better", "--export", "pr.md").status == 1
    html = MarkdownIt("commonmark").enable("table").render(Path("pr.md").read_text(encoding="utf-8"))
    assert "worse than better</h3>" in html and html.count("<table>") == 2
    assert html.count("<td>&lt;b&gt;*a*|[b](c)_`d`_</td>") == 2


def rounded(text):
    """Intervals are worked out anew, and SciPy's last digits differ between its versions."""
    return json.loads(text, parse_float=lambda digits: float(f"{float(digits):.6g}"))


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parents[1].glob("stored/evaluations/*")), ids=lambda p: p.name
)
def test_what_a_release_saved_and_tracked_opens_whole_and_is_still_a_baseline(cli, home, archive):
    """Each archive is a home with its set and outputs, and with what that release printed."""
    with tarfile.open(archive) as stored:
        stored.extractall(home, filter="data")
    for printed, now in (("evaluation", cli.json("evaluations", "kept")), ("run", cli.json("track", "kept", "--once"))):
        then = rounded((home / f"{printed}.json").read_text())
        assert rounded(json.dumps({key: now[key] for key in then})) == then
    again = cli.json("evaluate", home / "set", "--systems", home / "step-1", "--baseline", "kept:step-1")
    assert [(pair["n"], round(pair["difference"], 3)) for pair in again["pairs"]] == [(3, 0)]

    file = home / "evaluations/kept.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    assert "newer earbench" in cli.error("evaluations", "kept")
