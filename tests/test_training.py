import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import earbench
from earbench.models.cards import read_card
from earbench.training.corpus import Corpus
from earbench.training.losses import authors_loss
from tests.helpers import SOUNDS, noisy, speech

FOLDERS = ["--speech", SOUNDS / "speech", "--noise", SOUNDS / "noise", "--rir", SOUNDS / "rooms"]
TINY = ["--set", "batch=2", "seconds=0.5", "channels=8,8,8", "blocks=1"]


@pytest.mark.parametrize(
    ("layout", "speaker"),
    [
        ("p{speaker}_{take:03}.wav", lambda name: name[:4]),
        ("talker{speaker}/{take}.wav", lambda name: name[:9]),
        ("train/{speaker}/{take}/{speaker}-{take}-0.flac", lambda name: name[6:9]),
        ("wav/{speaker}/utt_{take}.wav", lambda name: name[4:7]),
    ],
)
@pytest.mark.parametrize("speakers", [2, 60])
def test_validation_shares_no_speaker_with_training(layout, speaker, speakers):
    names = [layout.format(speaker=100 + n, take=take) for n in range(speakers) for take in range(20)]
    corpus = Corpus({name: np.zeros(300 if speaker(name).endswith("100") else 100) for name in names})
    training, validation = ({speaker(name) for name in part.recordings} for part in corpus.split(corpus.speakers()))
    assert validation
    assert not training & validation
    assert len(training) >= 0.5 * speakers


def test_the_authors_loss_is_the_published_formula():
    target = torch.tensor(speech()[16_000:24_192])[None]
    estimate = torch.tensor(noisy(target[0].numpy()))[None]
    window = torch.hann_window(512).sqrt()
    wanted, made = (
        torch.stft(torch.nn.functional.pad(x, (256, 0)), 512, 256, window=window, center=False, return_complex=True)
        for x in (target, estimate)
    )
    mse = torch.nn.functional.mse_loss
    spectral = mse(made.abs(), wanted.abs()) + mse(made.real, wanted.real) + mse(made.imag, wanted.imag)
    snr = 10 * torch.log10(target.square().sum() / (target - estimate).square().sum())
    assert authors_loss(target, estimate, 0.05).item() == pytest.approx((0.05 * spectral.log() - snr).item(), abs=1e-3)


def test_a_killed_run_resumes_to_the_very_same_weights(cli, home):
    arguments = ["train", "dpcrn-small", *FOLDERS, *TINY, "steps=100"]
    cli.ok(*arguments, "name=unbroken")

    eager = "from earbench.training import loop; loop.SAVE_EVERY_SECONDS = 0.2; import earbench.__main__"
    with subprocess.Popen([sys.executable, "-c", eager, *map(str, arguments), "name=killed"]) as process:
        while not (home / "models/killed/resume.pt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert "killed" not in cli.ok("systems")
    cli.ok(*arguments, "name=killed")
    assert "Resuming" in cli.err
    assert "100/100" in cli.err

    unbroken, resumed = (read_card(home / "models" / name) for name in ("unbroken", "killed"))
    assert resumed["weights_sha256"] == unbroken["weights_sha256"]
    assert not (home / "models/killed/resume.pt").exists()
    clip = earbench.load_clip(noisy(speech(), 0.03), speech())
    before, after = (
        earbench.score(earbench.run(name, clip), clip, "si_sdr").values["si_sdr"] for name in ("unprocessed", "killed")
    )
    assert after > before + 2
    assert "is taken" in cli.error(*arguments, "name=killed", "seed=1")
    assert "is taken" in cli.error(*arguments, "name=dpcrn-small")


@pytest.mark.parametrize("recipe", ["gconv-aec", "trgconv-vocoder", "trgconv-vocoder-direct", "dpcrn"])
def test_every_recipe_trains_on_speech_alone_and_appears_among_the_systems(recipe):
    name = earbench.train(recipe, SOUNDS / "speech", steps=1, batch=1, seconds=0.25)
    assert name in {info.name for info in earbench.systems()}
    assert earbench.run(name, earbench.load_clip(speech(seconds=1), far=speech(seconds=1))).audio.any()
