"""What released versions stored must open, whole, in this one.

Each archive in tests/stored is an EARBENCH_HOME as that version wrote it, with simulated votes, and beside it
that version's export of them, every eighth sample of its model's output and, from 0.2.0, its ablation's results.
Add archives; never change one.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import earbench
from earbench.db import tables
from tests.helpers import SOUNDS, noisy, speech
from tests.listeners import Listener, count

VERSIONS = sorted(file.name.removesuffix(".tar.xz") for file in Path(__file__).parent.glob("stored/*.tar.xz"))


@pytest.fixture(params=VERSIONS, autouse=True)
def stored(request, home):
    with tarfile.open(Path(__file__).parent / f"stored/{request.param}.tar.xz") as archive:
        archive.extractall(home, filter="data")


def test_the_votes_are_all_there_and_the_study_goes_on(cli, home, tmp_path):
    cli.ok("study", "export", "kept", "-o", tmp_path / "now.csv")
    assert (tmp_path / "now.csv").read_bytes() == (home / "kept.csv").read_bytes()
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


@pytest.mark.parametrize("stored", VERSIONS[1:], indirect=True)
def test_an_ablation_gives_the_same_results_without_its_file_or_audio(home):
    remembered = home / "ablations/kept.json"  # it names paths in /tmp, where this machine may have other files
    remembered.write_text(remembered.read_text().replace("/tmp/", f"{home}/gone/"))
    then, now = json.loads((home / "kept-ablation.json").read_text()), earbench.ablate("kept")
    assert now["variants"] == then["variants"]
    assert now["differences"] == [pytest.approx(difference) for difference in then["differences"]]
