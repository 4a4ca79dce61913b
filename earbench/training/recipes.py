"""Recipes: all that decides a trained model, except the audio."""

from dataclasses import dataclass
from typing import Literal

from earbench.audio.types import Task
from earbench.models.dpcrn import DpcrnConfig
from earbench.models.vocoder import VocoderConfig


@dataclass(frozen=True)
class Recipe:
    name: str
    task: Task
    summary: str
    network: DpcrnConfig | VocoderConfig
    steps: int
    seed: int = 0
    batch: int = 8
    seconds: float = 2.0  # of one example
    learning_rate: float = 8e-3
    weight_decay: float = 0.02
    loss: Literal["compressed", "authors"] = "compressed"  # for masking networks
    spectral_weight: float = 1.0  # λ in the authors' loss
    snr_db: tuple[float, float] = (-3.0, 22.0)
    gate_loss: float = 0.0  # weight of the gates' mean absolute change from step to step
    gate_warm_up: float = 0.0  # share of the steps over which the gates come in, from wide open
    adversarial_weight: float = 0.0  # above 0, three discriminators judge a direct vocoder's waveform


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("dpcrn-small", "enhance", "Dual-path denoiser, small enough to train on a CPU", DpcrnConfig(), 14_000),
        Recipe(
            "dpcrn",
            "enhance",
            "Dual-path denoiser at its authors' size",
            DpcrnConfig(
                window=400,
                features="normalised",
                erb_bands=0,
                channels=(32, 32, 32, 64, 128),
                frequency_kernels=(5, 3, 3, 3, 3),
                frequency_strides=(2, 2, 1, 1, 1),
                time_kernels=(2, 2, 2, 2, 2),
                skips="concatenate",
                mask="complex",
            ),
            steps=60_000,
            learning_rate=3e-3,
            loss="authors",
        ),
        Recipe(
            "gconv-aec",
            "echo",
            "Delay estimate, Kalman filter and gated suppressor",
            DpcrnConfig(gated=(1, 2, 3)),
            steps=11_000,
            batch=6,
            seconds=2.56,
        ),
        Recipe(
            "trgconv-vocoder",
            "vocode",
            "Gated vocoder: predicts the magnitude, then 32 Griffin-Lim steps find the phase",
            VocoderConfig(),
            steps=6_000,
            batch=16,
            seconds=1.024,
            learning_rate=3e-3,
        ),
        Recipe(
            "trgconv-vocoder-direct",
            "vocode",
            "Gated vocoder: makes the waveform in one pass, with no phase iteration",
            VocoderConfig("direct", channels=(160, 96, 64), upsampling=(4, 4), blocks=(2, 3, 3), fft=64),
            steps=12_000,
            seconds=0.768,
            learning_rate=3e-3,
        ),
    )
}
