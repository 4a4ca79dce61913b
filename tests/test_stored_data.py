"""What released versions stored must open, whole, in this one.

Each archive in tests/stored is an EARBENCH_HOME as that version wrote it, with simulated votes, and beside it
that version's export of them, every eighth sample of its model's output and, from 0.2.0, its ablation's results.
Those in tests/stored/unfinished hold a run that was stopped after two of its four steps. From 0.4.0 they also hold that
run's snapshot, and a finished ablation with its results and every eighth sample of its base's output.
Add archives; never change one.
"""

import csv
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import earbench
from earbench.db import tables
from earbench.models.cards import read_card
from tests.helpers import SOUNDS, noisy, speech
from tests.listeners import Listener, count

VERSIONS = sorted(file.name.removesuffix(".tar.xz") for file in Path(__file__).parent.glob("stored/*.tar.xz"))


@pytest.fixture(params=VERSIONS, autouse=True)
def stored(request, home):
    with tarfile.open(Path(__file__).parent / f"stored/{request.param}.tar.xz") as archive:
        archive.extractall(home, filter="data")


def test_the_votes_are_all_there_and_the_study_goes_on(cli, home, tmp_path):
    cli.ok("study", "export", "kept", "-o", tmp_path / "now.csv")
    then, now = (file.read_text().splitlines() for file in (home / "kept.csv", tmp_path / "now.csv"))
    for earlier, row in zip(csv.reader(then), csv.reader(now), strict=True):
        assert row[: len(earlier)] == earlier  # new columns come last
    before = count(tables.votes)
    assert Listener("kept").finish().state["stage"] == "finished"
    assert count(tables.votes) == before * 3 / 2


def test_a_checkpoint_and_an_added_system_give_the_same_audio(home):
    clip = earbench.load_clip(noisy(speech(seconds=1)), far=speech("italian-1", 1))
    expected = np.load(home / "kept-chain.npy")
    np.testing.assert_allclose(
        earbench.run("kept-chain", clip).audio[::8], expected, atol=1e-3 * np.abs(expected).max()
    )


def test_the_same_training_command_finds_its_stored_run(home):
    before = (home / "models/kept-canceller/card.json").read_bytes()
    settings = {"name": "kept-canceller", "steps": 3, "batch": 1, "seconds": 0.5, "channels": (4, 4, 4), "blocks": 1}
    assert earbench.train("gconv-aec", SOUNDS / "speech", **settings) == "kept-canceller"
    assert (home / "models/kept-canceller/card.json").read_bytes() == before


@pytest.mark.parametrize("stored", ["0.3.0"], indirect=True)
def test_what_was_trained_with_the_varied_mix_runs_and_no_more_is_trained_with_it(cli, home):
    assert read_card(home / "models/kept.varied")["recipe"]["mix"] == "varied"
    assert earbench.run("kept.varied", noisy(speech(seconds=1))).audio.any()
    assert cli("train", "dpcrn-small", "--speech", SOUNDS / "speech", "--set", "mix=varied").status != 0
    assert "mix=varied has been removed" in cli.err


BEGUN = ["train", "dpcrn-small", "--speech", SOUNDS / "speech"]
BEGUN += ["--set", "name=begun", "steps=4", "batch=1", "seconds=0.5", "channels=8,8,8", "blocks=1"]


def check_that_it_went_on(home, saved):
    """The last two steps move the saved weights a little."""
    card = read_card(home / "models/begun")
    assert card["training"]["steps"] == 4
    weights = safetensors.torch.load_file(home / "models/begun/weights.safetensors")
    moved = [(weights[name] - value).abs().max() for name, value in saved["network"].items() if value.dim() > 1]
    assert 0 < max(moved) < 0.03
    return card


@pytest.mark.parametrize(
    ("stored", "mix"), [("unfinished/0.3.0", "plain"), ("unfinished/0.4.0", "broad")], indirect=["stored"]
)
def test_an_unfinished_run_goes_on_with_its_own_recipe_and_its_momenta(cli, home, mix):
    saved = torch.load(home / "models/begun/resume.pt")
    cli.ok(*BEGUN)
    assert "Resuming begun" in cli.err
    assert "2/4" in cli.err
    assert "0/4" not in cli.err
    card = check_that_it_went_on(home, saved)
    assert card["recipe"]["mix"] == mix
    assert not any(resumption["weights_only"] for resumption in card["training"]["resumed"])


@pytest.mark.parametrize("stored", ["unfinished/0.4.0"], indirect=True)
def test_a_run_goes_on_from_its_snapshot_alone(cli, home):
    shutil.rmtree(home / "models/begun")
    saved = torch.load(home / "begun.pt")
    cli.ok(*BEGUN, "--snapshot", home / "begun.pt")
    [resumption] = check_that_it_went_on(home, saved)["training"]["resumed"]
    assert (resumption["step"], resumption["weights_only"]) == (2, True)


@pytest.mark.parametrize("stored", ["unfinished/0.4.0"], indirect=True)
def test_a_card_that_names_its_architecture_gives_the_same_audio(home):
    expected = np.load(home / "kept-base.npy")
    output = earbench.run("kept.base", noisy(speech(seconds=1))).audio
    np.testing.assert_allclose(output[::8], expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("stored", [*VERSIONS[1:], "unfinished/0.4.0"], indirect=True)
def test_an_ablation_gives_the_same_results_without_its_file_or_audio(home):
    remembered = home / "ablations/kept.json"  # it names paths in /tmp, where this machine may have other files
    remembered.write_text(remembered.read_text().replace("/tmp/", f"{home}/gone/"))
    then, now = json.loads((home / "kept-ablation.json").read_text()), earbench.ablate("kept")
    assert now["variants"] == then["variants"]
    assert now["differences"] == [pytest.approx(difference) for difference in then["differences"]]


@pytest.mark.parametrize("stored", ["0.2.0"], indirect=True)
def test_an_ablation_whose_file_is_still_there_keeps_the_recipe_that_it_was_trained_with(home):
    """Its variant turns on what today's recipe has anyway."""
    remembered, file = home / "ablations/kept.json", home / "kept.toml"
    fields = json.loads(remembered.read_text())
    remembered.write_text(json.dumps(fields | {"file": str(file)}))
    settings = "\n".join(f"{key} = {value}" for key, value in fields["settings"].items())
    head = 'base = "dpcrn-small"\nseeds = 2\nmetrics = ["si_sdr"]'
    file.write_text(f"{head}\n[settings]\n{settings}\n[variants]\nlevel = {{ relative_level = true }}")
    then = json.loads((home / "kept-ablation.json").read_text())
    assert earbench.ablate(file)["variants"] == earbench.ablate("kept")["variants"] == then["variants"]


@pytest.mark.parametrize("stored", ["replaced/0.3.0"], indirect=True)
def test_an_ablation_that_started_from_replaced_weights_opens_and_gets_no_runs_from_the_new_ones(cli, home):
    remembered = home / "ablations/tuning.json"
    fields, then = json.loads(remembered.read_text()) | {"file": None}, json.loads((home / "tuning.json").read_text())
    remembered.write_text(json.dumps(fields))
    for _ in range(2):  # the second time in the new format, and without the runs' weights
        now = earbench.ablate("tuning")
        assert [row["scores"] for row in now["variants"]] == [row["scores"] for row in then["variants"]]
        shutil.rmtree(home / "models", ignore_errors=True)
    remembered.write_text(json.dumps(json.loads(remembered.read_text()) | {"seeds": 3}))
    assert "weights of dpcrn-small that tuning started from are no longer here" in cli.error("ablate", "tuning")


@pytest.mark.parametrize("stored", ["replaced/0.3.0"], indirect=True)
def test_a_chain_with_a_model_that_no_longer_ships_runs_its_successor():
    clip = earbench.load_clip(noisy(speech(seconds=1)), far=speech("italian-1", 1))
    np.testing.assert_array_equal(earbench.run("both", clip).audio, earbench.run("gconv-aec+dpcrn-small", clip).audio)
