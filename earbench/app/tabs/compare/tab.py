"""The Compare tab: a clip, some systems, the deck and the scores."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import gradio as gr
import numpy as np

from earbench.app.components.clip_picker import ClipPicker, NothingChosen
from earbench.app.components.clip_sets import ClipSet, order_in
from earbench.app.components.controls import QUIET, Updates, Values, html_box, menu, side_panel
from earbench.app.components.deck.deck import deck_component, deck_message, deck_value
from earbench.app.components.handlers import WITH_BARS, reporting_mistakes
from earbench.app.components.links import Link, LinkedTab, as_list, task_in, warn
from earbench.app.components.score_table.filling import filling_in
from earbench.app.components.score_table.table import score_table
from earbench.app.components.systems_picker import FIRST_CHOICE, SystemsPicker, refresh_on
from earbench.app.components.tab_sync import Choices, SyncedTab, synced_systems
from earbench.app.tabs.compare.lanes import comparison_lanes
from earbench.app.tabs.compare.order_menus import OrderMenus
from earbench.core.errors import InputError
from earbench.core.tasks import TASKS, default_task
from earbench.core.types import WIDEBAND, Clip
from earbench.evalsets.bundled import BUNDLED, render
from earbench.evaluation.compare import Comparison, compare, known_scores, score_progressively
from earbench.system.base import System
from earbench.system.catalogue import known_system, list_systems

_NO_SYSTEM = "Tick a system to hear this text. Add yours with: earbench systems add NAME 'COMMAND {text} {output}'"
_NO_LIMIT = "none"
_LIMITS = [("No limit", _NO_LIMIT), *((f"{decibels} dB", str(decibels)) for decibels in (30, 20, 15, 12, 9, 6, 3))]


@dataclass
class _PageState:
    """What the server holds for one page."""

    shown: Comparison | None = None
    handed_systems: dict[str, Sequence[System]] = field(default_factory=dict)  # handed over by another tab
    handed_clips: Collection[str] = ()  # the names of the clips that came with the latest


def _first_choices(task: str) -> list[System]:
    return [info for info in list_systems(task) if info.name in FIRST_CHOICE]


def prepare_example() -> None:
    """Finish the example that the page opens on, while a browser loads the page."""
    task = default_task()
    clip = render(next(iter(BUNDLED[task].values())))
    list(score_progressively(compare(task, clip, _first_choices(task))))


def load_first_choices() -> None:
    """Load the other tasks' models, on too little audio to hold up the first page."""
    silence = np.zeros(WIDEBAND // 10, np.float32)
    for task in BUNDLED:
        compare(task, Clip("silence", silence, far=silence), _first_choices(task))


def _scores(state: _PageState) -> Iterator[Any]:
    comparison = state.shown
    if comparison is None:
        yield gr.skip()
        return
    yield from filling_in(comparison, score_table, lambda: state.shown is comparison)


class CompareTab:
    def __init__(self, opened: Any) -> None:
        """`opened` is the event on which the page has followed its address."""
        self._state = gr.State(_PageState())
        # Counts what came from other tabs. Two sets may use the same names, so no other control need change.
        self._arrivals = gr.State(0)
        with gr.Row(elem_classes="bench"):
            with side_panel():
                self._picker = ClipPicker("compare")
                with self._picker.section(lambda task, source: source == "Set"):
                    self._order = OrderMenus()
                self._systems: dict[str, SystemsPicker] = {}
                for task in TASKS:
                    with self._picker.task_section(task):
                        self._systems[task] = SystemsPicker(task)
                with self._picker.section(lambda task, source: not task.resynthesises):
                    self._limit = menu("Take away at most", _LIMITS, value=_NO_LIMIT)
            with gr.Column(elem_classes="results"):
                self._deck = deck_component("compare-deck")
                self._table = html_box("compare-scores")

        ticks = [picker.ticks for picker in self._systems.values()]
        self.controls = {*self._picker.controls, *ticks, self._limit, self._state, self._arrivals}
        self._changes = [self._limit.change, *self._picker.connect(), *(group.change for group in ticks)]
        busy: dict[str, Any] = {"show_progress_on": self._deck, "api_visibility": "private", "concurrency_limit": 4}
        gr.on(
            [opened, self._arrivals.change, *self._changes],
            self._show,
            self.controls,
            [self._deck, self._table, *self._order.controls],
            trigger_mode="always_last",
            show_progress="minimal",
            **busy,
        ).success(_scores, self._state, self._table, trigger_mode="multiple", concurrency_limit=16, **QUIET)
        gr.on(
            [control.input for control in self._order.controls],
            self._reorder,
            {*self.controls, *self._order.controls},
            [self._picker.set.clips, self._picker.set.name],
            trigger_mode="always_last",
            **busy,
        )
        refresh_on(opened, self._systems.values())

    def linked(self, tab: gr.Tab) -> LinkedTab:
        def read(values: Values) -> Link:
            link = self._picker.link(values)
            link["systems"] = as_list(values[self._systems[link["task"]].ticks])
            return link if values[self._limit] == _NO_LIMIT else link | {"limit": values[self._limit]}

        return LinkedTab(tab, self.controls, self._changes, read, self._follow)

    def _follow(self, link: Link, values: Values) -> Updates:
        task, clips, state = task_in(link), self._picker.clips_in(link, values), values[self._state]
        if clips:
            state.handed_systems[task], state.handed_clips = clips.systems, set(clips.names)
        offered, ticked = self._offered(state, task, link.get("clip")), []
        for name in self._systems[task].named_in(link):
            try:
                if not (info := offered.get(name) or known_system(name, task)):
                    raise InputError(f"no system for this task is called {name} here")
                ticked.append(info)
            except InputError as error:
                warn(error)
        state.handed_systems[task] = [
            *state.handed_systems.get(task, ()),
            *(i for i in ticked if i.name not in offered),
        ]
        if clips and clips.names and clips.order != order_in(link):
            try:
                clips = clips.ordered(order_in(link), task, list(self._offered(state, task, link.get("clip")).values()))
            except InputError as error:
                warn(error)
        limit = link["limit"] if link.get("limit") in dict(_LIMITS).values() else _NO_LIMIT
        ticks = self._systems[task].ticking([info.name for info in ticked], values)
        return self._picker.following(link, clips) | ticks | {self._limit: limit}

    @reporting_mistakes
    def _reorder(self, values: Values, _: gr.Progress = WITH_BARS) -> Any:
        task, clips, order = values[self._picker.task], self._picker.open_clips(values), self._order.chosen(values)
        if not clips or clips.order == order:
            return gr.skip()
        offered = self._offered(values[self._state], task, values[self._picker.set.name])
        return self._picker.set.showing(clips.ordered(order, task, list(offered.values())))

    def synced(self, tab: gr.Tab) -> SyncedTab:
        systems = synced_systems(tab, self._picker.task, self._systems)

        def write(changes: Choices, values: Values) -> Updates:
            updates = systems.write(changes, values)
            if "clip" in changes:
                updates |= self._picker.taking_over(changes["clip"], values) | self._arrived(values)
            return updates

        def read(values: Values) -> Choices:
            return systems.read(values) | {"clip": self._picker.choice(values)}

        controls = {*systems.controls, *self._picker.controls, self._arrivals}
        return replace(systems, controls=controls, read=read, write=write)

    def _arrived(self, values: Values) -> Updates:
        return {self._arrivals: gr.update(value=values[self._arrivals] + 1)}

    def handing_over(
        self, values: Values, task: str, systems: Sequence[System], clips: ClipSet, chosen: str
    ) -> Updates:
        """Updates to `controls` that open one of some clips with these systems."""
        state: _PageState = values[self._state]
        state.shown, state.handed_systems[task] = None, systems
        state.handed_clips = set(clips.names)
        ticks = self._systems[task].ticking([info.name for info in systems], values)
        unlimited = {self._limit: gr.update(value=_NO_LIMIT)}  # as they were scored elsewhere
        return self._picker.handing_over(task, clips, chosen) | ticks | unlimited | self._arrived(values)

    def _offered(
        self, state: _PageState, task: str, clip: str | None, kept: Sequence[System] = ()
    ) -> dict[str, System]:
        offered = {info.name: info for info in list_systems(task)}
        offered |= {info.name: info for info in kept if info.name in offered}
        # On its own clips another tab's system comes first, since an evaluation paired its outputs with that set.
        for info in state.handed_systems.get(task, ()):
            if info.name not in offered or clip in state.handed_clips:
                offered[info.name] = info
        return offered

    def _show(self, values: Values) -> Updates:
        task, state = values[self._picker.task], values[self._state]
        before, state.shown = state.shown, None
        names, clips = values[self._systems[task].ticks], self._picker.open_clips(values)
        updates = (self._order.offering(clips, task, names) if clips else {}) | {self._table: ""}
        try:
            clip = self._picker.clip(values).to_process(task)
        except (InputError, NothingChosen) as reason:
            return updates | {self._deck: deck_message(str(reason), is_error=isinstance(reason, InputError))}
        # A user's own system is read afresh for each clip, but not each time another one is ticked.
        is_same = before and (before.task, before.clip.fingerprint) == (task, clip.fingerprint)
        offered = self._offered(state, task, clip.name, before.systems if is_same else ())
        ticked = [info for name, info in offered.items() if name in names]
        is_limited = values[self._limit] != _NO_LIMIT and not TASKS[task].resynthesises
        comparison = compare(task, clip, ticked, float(values[self._limit]) if is_limited else None)
        failures = list(comparison.failures.values())
        if not (clip.has_input or comparison.takes):
            return updates | {self._deck: deck_message(" ".join(failures) or _NO_SYSTEM, is_error=bool(failures))}
        state.shown = comparison
        return updates | {
            self._deck: deck_value(clip, comparison_lanes(comparison), failures),
            self._table: score_table(comparison, known_scores(comparison)),
        }
