"""Scores of the shipped models and their baselines on public test sets.

    python -m benchmarks.quality TEST_DATA [enhance] [echo] [vocode] [--write-cards]

TEST_DATA holds voicebank, dns2020 and echo_real/blind2022, as docs/architecture.md describes.
"""

import argparse
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

import earbench
from earbench.audio.level import level_db
from earbench.core.home import home
from earbench.core.types import Clip, Signal, Span
from earbench.evalsets.bundled import ROOMS, EchoScene
from earbench.evalsets.sets import open_set
from earbench.evaluation.evaluate import run_with_bar
from earbench.evaluation.plan import plan_by_names
from earbench.metrics.catalogue import metrics_named
from earbench.models.cards import SHIPPED, read_card, write_card

Figures = dict[str, dict[str, float]]  # by system and figure

CANCELLERS = ("nlms", "linear-aec", "speex", "webrtc-aec3", "gconv-aec", "gconv-aec-8ms", "chain-12ms")
DENOISERS = ("log-mmse", "dpcrn-small", "dpcrn", "attention-8ms", "oracle-irm", "oracle-psm")


def evaluated(folder: Path, systems: Sequence[str], metrics: str) -> Figures:
    figures: Figures = defaultdict(dict)
    for row in earbench.evaluate(folder, systems, metrics)["summary"]:
        figures[row["system"]][row["metric"]] = row["mean"]
    return figures


def outputs(clip: Clip) -> Iterator[tuple[str, Signal]]:
    yield "input", clip.input
    yield from ((name, earbench.run(name, clip).audio) for name in CANCELLERS)


def means(scores: dict[str, dict[str, list[float]]]) -> Figures:
    return {system: {key: fmean(values) for key, values in figures.items()} for system, figures in scores.items()}


def real_echo(folder: Path) -> Figures:
    """What `earbench evaluate` gives for each state of talk."""
    board = run_with_bar(plan_by_names(str(folder), CANCELLERS, metrics_named(["erle"]), "echo"))
    figures: Figures = defaultdict(dict)
    for talk, key in (("far", "erle"), ("both", "aecmos_echo"), ("both", "aecmos_deg"), ("near", "aecmos_deg")):
        column = board.column(key)
        clips = {entry.name for entry in board.evaluation.set.entries if entry.tags["talk"] == talk}
        for system in board.rows:
            values = [found.a for found in board.contrasts(column, system, system) if found.clip in clips]
            figures[system][f"{talk}_{key}"] = fmean(values)
            if key == "erle":  # the mean of so few clips hides how far apart they lie
                figures[system]["far_erle_lowest"] = min(values)
    return figures


def steady_echo(folder: Path) -> Figures:
    """Twelve 20 s calls between the folder's talkers, over a steady path with slight distortion and noise at -45 dB.

    The far end talks alone for 10 s, of which the last 5 give ERLE. Then both talk, at 0 dB, which gives PESQ.
    """
    talk = [entry.load().input[:160_000] for entry in open_set(str(folder)).entries]
    talk = [signal * np.float32(10 ** ((-26 - level_db(signal)) / 20)) for signal in talk]
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number in range(12):
        far, near = np.r_[talk[number], talk[number + 1]], talk[-1 - number]
        echo = EchoScene("", "", ROOMS[number % 3], delay_ms=20 + 25 * number).echo_of(far)[0].numpy()
        echo *= np.float32(10 ** ((level_db(near) - level_db(echo[160_000:])) / 20))
        noise = 10 ** (-71 / 20) * np.random.default_rng(number).standard_normal(len(far), dtype=np.float32)
        clip = Clip("", echo + np.pad(near, (160_000, 0)) + noise, far=far)
        alone = replace(clip, spans=(Span("far", 80_000, 160_000), Span("both", 160_000, 320_000)))
        for system, output in outputs(clip):
            scores[system]["erle"].append(earbench.score(output, alone, "erle").values["erle"])
            scores[system]["pesq"].append(earbench.score(output[160_000:], Clip("", near, near), "pesq").values["pesq"])
    return means(scores)


def tables(data: Path, tasks: list[str]) -> Iterator[tuple[str, Figures]]:
    if "enhance" in tasks:
        int8 = earbench.export("dpcrn-small", home() / "dpcrn-small-int8.onnx", int8=True)
        for name in ("voicebank", "dns2020"):
            yield name, evaluated(data / name, [*DENOISERS, int8], "pesq,stoi,si_sdr")
    if "echo" in tasks:
        yield "echo_real/blind2022", real_echo(data / "echo_real/blind2022")
        yield "steady simulated echo", steady_echo(data / "dns2020/clean")
    if "vocode" in tasks:
        vocoders = "griffin-lim", "trgconv-vocoder-direct", "trgconv-vocoder"
        yield "voicebank, clean", evaluated(data / "voicebank", vocoders, "pesq,stoi,mel_distance")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tasks", nargs="*", default=["enhance", "echo", "vocode"])
    parser.add_argument("--write-cards", action="store_true", help="put the scores on the shipped models' cards")
    arguments = parser.parse_args()
    for title, figures in tables(arguments.data, arguments.tasks):
        keys = list(figures["input"])
        print(f"\n| {title} | {' | '.join(keys)} |\n{'|---' * (len(keys) + 1)}|")
        for system, values in figures.items():
            print(f"| {system} | {' | '.join(f'{values[key]:.3f}' for key in keys)} |", flush=True)
            if arguments.write_cards and (SHIPPED / system).is_dir():
                card = read_card(SHIPPED / system)
                card.setdefault("scores", {})[title] = {key: round(values[key], 3) for key in keys}
                write_card(SHIPPED / system, card)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["EARBENCH_HOME"]:
        main()
