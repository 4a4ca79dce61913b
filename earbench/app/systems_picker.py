"""The list from which systems are ticked: the main ones, and the variants of one ablation at a time."""

from collections.abc import Collection, Iterable
from typing import Any

import gradio as gr

from earbench.audio.types import Task
from earbench.lab.ablation.results import variant_systems
from earbench.lab.systems import RECOMMENDED, list_systems

FIRST_CHOICE = {*RECOMMENDED, "log-mmse", "linear-aec", "griffin-lim"}
QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}  # for an event

_NO_ABLATION = ("Variants of an ablation…", "")


class SystemsPicker:
    def __init__(self, task: Task, left_out: Collection[str] = ()) -> None:
        self._task, self.left_out = task, left_out
        names = self._names("", ())
        ticked = [name for name in names if name in FIRST_CHOICE]
        self.ticks = gr.CheckboxGroup(names, value=ticked, label="Systems", elem_classes="systems")
        self._ablation = gr.Dropdown([_NO_ABLATION], value="", label="Variants", show_label=False, filterable=False)
        self.refresh_on(self._ablation.input)

    def _names(self, ablation: str, kept: Iterable[str]) -> list[str]:
        main = [info.name for info in list_systems(self._task) if not info.ablation and info.name not in self.left_out]
        variants = variant_systems(self._task).get(ablation, ()) if ablation else ()
        return list(dict.fromkeys([*main, *variants, *kept]))

    def refresh_on(self, event: Any) -> None:
        """So that what was trained or added since the server started appears. What is ticked stays."""

        def refreshed(ablation: str, ticked: list[str]) -> tuple[gr.CheckboxGroup, gr.Dropdown]:
            ablations = gr.Dropdown(choices=[_NO_ABLATION, *variant_systems(self._task)])
            return gr.CheckboxGroup(choices=self._names(ablation, ticked)), ablations

        event(refreshed, [self._ablation, self.ticks], [self.ticks, self._ablation], **QUIET)

    def ticking(self, names: Iterable[str]) -> dict[Any, Any]:
        """An update that ticks just these."""
        names = list(names)
        return {self.ticks: gr.update(choices=self._names("", names), value=names)}
