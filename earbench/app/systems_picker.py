"""The lists from which systems are ticked."""

from typing import Any

import gradio as gr

from earbench.audio.types import TASKS, Task
from earbench.lab.systems import list_systems

FIRST_CHOICE = {
    "dpcrn-small",
    "log-mmse",
    "gconv-aec",
    "linear-aec",
    "trgconv-vocoder",
    "trgconv-vocoder-direct",
    "griffin-lim",
}
QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}  # for an event


def systems_picker(task: Task) -> gr.CheckboxGroup:
    names = [info.name for info in list_systems(task)]
    ticked = [name for name in names if name in FIRST_CHOICE]
    return gr.CheckboxGroup(names, value=ticked, label="Systems", elem_classes="systems")


def fresh_system_choices() -> list[gr.CheckboxGroup]:
    """For each task, so that a system trained or added since the server started appears."""
    return [gr.CheckboxGroup(choices=[info.name for info in list_systems(task)]) for task in TASKS]
