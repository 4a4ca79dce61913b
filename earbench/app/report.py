"""An evaluation as HTML: parts for the Evaluate tab, and a self-contained report with examples."""

from base64 import b64encode
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from earbench.app.pictures import LEVEL, levels
from earbench.audio.errors import InputError
from earbench.audio.files import compact_wav_bytes
from earbench.audio.home import write_whole
from earbench.audio.types import SAMPLE_RATE, Recording, Signal
from earbench.lab.compare import INPUT, compare
from earbench.lab.evaluation_exports import clips_csv, latex_table
from earbench.lab.leaderboard import Leaderboard
from earbench.metrics.base import Column

_EXAMPLES, _EXAMPLE_SECONDS = 5, 15
_HERE = Path(__file__).parent


def _number(value: float, column: Column) -> str:
    return f"{value:.{column.digits}f}".replace("-", "−")


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.globals["number"] = _number


def part(name: str, *arguments: object, template: str = "evaluation.html") -> str:
    """One macro of a template."""
    return str(getattr(_templates.get_template(template).module, name)(*arguments))


class _Example(NamedTuple):
    label: str
    score: float | None
    picture: str  # base 64, as is the audio
    audio: str


def _example(label: str, score: float | None, signal: Signal, original: Recording | None = None) -> _Example:
    signal = signal[: _EXAMPLE_SECONDS * SAMPLE_RATE]
    samples, rate = (original.samples, original.rate) if original else (signal, SAMPLE_RATE)
    files = LEVEL.png(levels(signal, 0, len(signal))[::2]), compact_wav_bytes(samples[: _EXAMPLE_SECONDS * rate], rate)
    return _Example(label, score, *(b64encode(file).decode() for file in files))


def _examples(board: Leaderboard, column: Column) -> dict[str, list[_Example]]:
    evaluation, examples = board.evaluation, {}
    entries = {entry.name: entry for entry in evaluation.set.entries}
    for name in board.spread(column, *board.rivals(column), _EXAMPLES):
        comparison = compare(evaluation.task, entries[name].load(), evaluation.systems)
        clip, scores = comparison.clip, {row: evaluation.scores[row][name].values.get(column.key) for row in board.rows}
        takes = [_example("Input", scores[INPUT], clip.input)]
        takes += [_example(row, scores[row], take.audio, take.original) for row, take in comparison.takes.items()]
        others = {"Reference": clip.reference, "Far end": clip.far}
        takes += [
            _example(label, None, signal)
            for label, signal in others.items()
            if signal is not None and signal is not clip.input
        ]
        examples[name] = takes
    return examples


def html_report(board: Leaderboard, baseline: str | None = None, metric: str | None = None) -> str:
    column = board.column(metric)
    facts: dict[str, Any] = {
        "board": board,
        "column": column,
        "baseline": baseline or INPUT,
        "rivals": board.rivals(column),
    }
    style = (_HERE / "static/evaluation.css").read_text(encoding="utf-8")
    page = _templates.get_template("report.html")
    return page.render(facts, examples=_examples(board, column), style=style, scale=LEVEL, seconds=_EXAMPLE_SECONDS)


# By file suffix. Each takes the leaderboard, the baseline and the leading metric.
EXPORTS: dict[str, Callable[[Leaderboard, str | None, str | None], str]] = {
    ".csv": lambda board, *_: clips_csv(board),
    ".tex": lambda board, *_: latex_table(board),
    ".html": html_report,
}


def check_export(file: Path) -> None:
    if file.suffix.lower() not in EXPORTS:
        raise InputError(f"{file} must end in {', '.join(EXPORTS)}, which says what to write")


def export(board: Leaderboard, file: Path, baseline: str | None = None, metric: str | None = None) -> None:
    check_export(file)
    text = EXPORTS[file.suffix.lower()](board, baseline, metric)
    write_whole(file, text.encode())
