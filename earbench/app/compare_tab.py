"""The Compare tab: a clip, some systems, the deck and the scores."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import gradio as gr

from earbench.app.clip_picker import ClipPicker, NothingChosen, Values
from earbench.app.deck import DeckValue, deck_component, deck_message, deck_value
from earbench.app.lanes import comparison_lanes
from earbench.app.score_table import score_table
from earbench.audio.errors import InputError
from earbench.audio.types import TASKS, Task
from earbench.evalsets.bundled import BUNDLED, render
from earbench.lab.compare import Comparison, compare, known_scores, score_progressively
from earbench.lab.systems import list_systems

_FIRST_CHOICE = {
    "dpcrn-small",
    "log-mmse",
    "gconv-aec",
    "linear-aec",
    "trgconv-vocoder",
    "trgconv-vocoder-direct",
    "griffin-lim",
}
_QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}


@dataclass
class _Visit:
    """One browser tab's state."""

    shown: Comparison | None = None


def warm_up() -> None:
    """Load the models and scorers, and finish the example that the page opens on."""
    for task in TASKS:
        clip = render(next(iter(BUNDLED[task].values())))
        comparison = compare(task, clip, [info for info in list_systems(task) if info.name in _FIRST_CHOICE])
        if task == "enhance":
            deck_value(clip, comparison_lanes(comparison))
            list(score_progressively(comparison))


def _system_choices(task: Task) -> list[str]:
    return [info.name for info in list_systems(task)]


def _scores(visit: _Visit) -> Iterator[Any]:
    comparison = visit.shown
    if comparison is None:
        yield gr.skip()
        return
    with closing(score_progressively(comparison)) as tables:
        for table in tables:
            if visit.shown is not comparison:  # the user has moved on
                yield gr.skip()
                return
            yield score_table(comparison, table)


def compare_tab(page: gr.Blocks) -> None:
    visit = gr.State(_Visit())
    with gr.Row(elem_classes="bench"):
        with gr.Column(scale=0, min_width=290, elem_classes="controls"):
            picker = ClipPicker("compare")
            systems = {}
            for task in TASKS:
                with picker.section(lambda chosen, source, task=task: chosen == task):  # type: ignore[misc]
                    names = _system_choices(task)
                    ticked = [name for name in names if name in _FIRST_CHOICE]
                    systems[task] = gr.CheckboxGroup(names, value=ticked, label="Systems", elem_classes="systems")
        with gr.Column(elem_classes="results"):
            deck = deck_component("compare-deck")
            table = gr.HTML(apply_default_css=False, elem_id="compare-scores", js_on_load=None)

    def show(values: Values) -> tuple[DeckValue, str]:
        task, state = values[picker.task], values[visit]
        before, state.shown = state.shown, None
        try:
            clip = picker.clip(values)
        except (InputError, NothingChosen) as reason:
            return deck_message(str(reason), is_error=isinstance(reason, InputError)), ""
        # A user's own system is read afresh for each clip, but not each time another one is ticked.
        same_clip = before and (before.task, before.clip.fingerprint) == (task, clip.for_task(task).fingerprint)
        kept = {info.name: info for info in before.systems} if before and same_clip else {}
        chosen = [kept.get(info.name, info) for info in list_systems(task) if info.name in values[systems[task]]]
        comparison = compare(task, clip, chosen)
        state.shown = comparison
        value = deck_value(comparison.clip, comparison_lanes(comparison), list(comparison.failures.values()))
        return value, score_table(comparison, known_scores(comparison))

    gr.on(
        [page.load, *picker.connect(), *(group.change for group in systems.values())],
        show,
        {*picker.controls, *systems.values(), visit},
        [deck, table],
        trigger_mode="always_last",
        concurrency_limit=4,
        show_progress="minimal",
        show_progress_on=deck,
        api_visibility="private",
    ).success(_scores, visit, table, trigger_mode="multiple", concurrency_limit=16, **_QUIET)
    # A model that was trained since the server started appears on the next page load.
    page.load(
        lambda: [gr.CheckboxGroup(choices=_system_choices(task)) for task in TASKS],
        None,
        list(systems.values()),
        **_QUIET,
    )
