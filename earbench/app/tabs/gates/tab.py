"""The Gates tab: one model's layers under its spectrograms, forced takes in the same player, and reports."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import gradio as gr

from earbench.app.components.clip_picker import NothingChosen
from earbench.app.components.clip_sets import ClipSet
from earbench.app.components.controls import DOWNLOAD_JS, QUIET, Updates, Values
from earbench.app.components.deck.deck import deck_message
from earbench.app.components.links import Link, LinkedTab, task_in
from earbench.app.components.score_table.filling import filling_in
from earbench.app.components.score_table.table import score_table
from earbench.app.components.tab_sync import Choices, SyncedTab
from earbench.app.tabs.gates import downloads
from earbench.app.tabs.gates.layout import EVERY_CHANNEL, NO_MODEL, Layout
from earbench.app.tabs.gates.maps import View
from earbench.app.tabs.gates.models import models_for
from earbench.app.tabs.gates.reports import legend, message
from earbench.app.tabs.gates.state import PLAIN, Choice, OpenModel, PageState, open_model
from earbench.core.errors import InputError
from earbench.gating.inspection import parse_channels, parse_modules
from earbench.gating.scoring import comparison_of

_STRETCH_IN_VIEW = """() => {
  const { deck } = document.querySelector("#gates-deck .deck");
  return deck.stretch?.map((seconds) => seconds.toFixed(2)) ?? ["", ""];
}"""


def _seconds(text: str) -> float | None:
    try:
        return float(text) if text.strip() else None
    except ValueError:
        raise InputError(f"a time is a number of seconds, not '{text}'") from None


def _channel_of(link: gr.EventData) -> int:
    return int(getattr(link, "channel", EVERY_CHANNEL))


class GatesTab:
    def __init__(self) -> None:
        self._state = gr.State(PageState())
        self._openings = gr.State(0)  # changes once the tab has caught up with the others, or Force has loaded a model
        self._ui = Layout()
        self.controls = {*self._ui.picker.controls, *self._ui.models.values(), *self._ui.besides.values()}
        self._connect()

    def synced(self, tab: gr.Tab) -> SyncedTab:
        def read(values: Values) -> Choices:
            models: Choices = {("model", task): values[menu] for task, menu in self._ui.models.items()}
            return {"task": values[self._ui.picker.task], "clip": self._ui.picker.choice(values), **models}

        def write(changes: Choices, values: Values) -> Updates:
            updates: Updates = self._ui.picker.taking_over(changes["clip"], values) if "clip" in changes else {}
            if "task" in changes:
                updates[self._ui.picker.task] = gr.update(value=changes["task"])
            for task, menu in self._ui.models.items():  # always, so that a model trained meanwhile appears
                models = models_for(task, values[menu])
                ticked = [name for name in changes.get(("systems", task), ()) if name in models]
                chosen = ticked[-1] if ticked and values[menu] not in ticked else values[menu]
                updates[menu] = gr.update(choices=list(models), value=chosen if chosen in models else None)
                beside = self._ui.besides[task]
                updates[beside] = gr.update(choices=[NO_MODEL, *models], value=values[beside])
            return updates | {self._openings: gr.update(value=values[self._openings] + 1)}

        return SyncedTab(tab, {*self.controls, self._openings}, read, write)

    def linked(self, tab: gr.Tab) -> LinkedTab:
        picker, menus = self._ui.picker, self._ui.models

        def read(values: Values) -> Link:
            return picker.link(values) | {"model": values[menus[values[picker.task]]] or ""}

        def write(link: Link, values: Values) -> Updates:
            task, name = task_in(link), link.get("model")
            models = models_for(task, name)
            if name and name not in models:
                raise InputError(f"no model for this task is called {name} here")
            menu = gr.update(choices=list(models), value=name or menus[task].value)
            return picker.following(link, picker.clips_in(link, values)) | {menus[task]: menu}

        return LinkedTab(tab, self.controls, [*picker.changes, *(menu.change for menu in menus.values())], read, write)

    def handing_over(self, task: str, system: str, clips: ClipSet, chosen: str) -> Updates:
        """Updates to `controls` that open one of some clips with this model."""
        menu = gr.Dropdown(choices=list(models_for(task, system)), value=system)
        return self._ui.picker.handing_over(task, clips, chosen) | {self._ui.models[task]: menu}

    def _connect(self) -> None:
        ui, state = self._ui, self._state
        often = {"trigger_mode": "always_last", "concurrency_limit": 4, **QUIET}
        busy: dict[str, Any] = often | {"show_progress": "minimal", "show_progress_on": ui.deck}
        chosen = gr.on(
            [
                self._openings.change,
                *ui.picker.connect(),
                ui.modules.submit,
                ui.frequency.submit,
                *(menu.input for menu in ui.besides.values()),
                *(menu.change for menu in ui.models.values()),
            ],
            self._choose,
            {*self.controls, ui.modules, ui.frequency, ui.channels, state},
            [*ui.view_outputs, ui.scores],
            **busy,
        )
        changes = [ui.picker.task.change, *(menu.change for menu in ui.models.values())]
        gr.on(changes, None, None, [ui.modules, ui.frequency], js="() => ['', '']")
        shown = [state, ui.channels]
        viewed = [
            ui.layer.input(self._show_layer, [*shown, ui.layer], ui.view_outputs, **often),
            ui.channel.input(self._show_channel, [*shown, ui.channel], ui.view_outputs, **often),
            ui.reports.report.click(self._follow_link, shown, ui.view_outputs, **often),
            ui.legend.select(self._follow_drag, shown, [*ui.view_outputs, ui.start, ui.stop], **often),
        ]
        ui.beside_layer.input(self._show_beside, [*shown, ui.beside_layer], ui.view_outputs, **often)
        ui.run.input(self._show_run, [*shown, ui.run], ui.view_outputs, **busy)
        ui.legend.expand(self._zoom, state, [ui.deck, ui.legend, ui.complaint], **often)
        ui.sets.connect(state, ui.picker.task, ui.download)
        handed: Any = {*self.controls, self._openings}  # Gradio's types omit that it takes a set
        ui.sets.report.click(self._open_clip, [state, self._openings], handed, **often)
        ui.rows.input(self._show_rows, [*shown, ui.rows], ui.view_outputs, **often)

        waits = {"trigger_mode": "multiple", "concurrency_limit": 8, **QUIET}
        ui.reports.connect(state, [event.success for event in (chosen, *viewed)], **waits)

        ui.use_stretch.click(None, None, [ui.start, ui.stop], js=_STRETCH_IN_VIEW)
        fields = [state, ui.setting, ui.channels, ui.start, ui.stop, self._openings]
        forced = ui.force.click(self._force, fields, [*ui.view_outputs, self._openings], **busy)
        cleared = ui.clear.click(self._clear, shown, ui.view_outputs, **often)
        for event in (forced, cleared):
            event.success(self._score, state, ui.scores, **waits)

        figures = [(button, partial(downloads.figure, suffix)) for suffix, button in ui.save_figure.items()]
        for button, write in (*figures, (ui.save_arrays, downloads.activations)):
            saved = button.click(write, state, ui.download, **QUIET)
            saved.success(None, ui.download, js=DOWNLOAD_JS)

    def _choose(self, values: Values) -> Updates:
        """Controls that change together each call this at once. In turn, the later calls find the model open."""
        with values[self._state].choosing:
            return self._open_chosen(values[self._state], values)

    def _open_chosen(self, state: PageState, values: Values) -> Updates:
        task, before = values[self._ui.picker.task], state.opened
        state.opened = state.failed = choice = None
        name = values[self._ui.models[task]]
        modules, frequency = state.typed_for((task, name), (values[self._ui.modules], values[self._ui.frequency]))
        try:
            if (info := models_for(task, name).get(name)) is None:
                raise NothingChosen("Choose a model.")
            choice = Choice(info, self._ui.picker.clip(values).for_task(task), parse_modules(modules), frequency)
            is_same = before and before.choice.identity() == choice.identity()
            opened = (
                before
                if before and is_same and not before.inspection.system.is_outdated
                else open_model(choice, before)
            )
            state.opened = opened
        except (InputError, NothingChosen) as reason:
            state.failed = choice
            deck = deck_message(str(reason), is_error=isinstance(reason, InputError))
            return {self._ui.deck: deck, self._ui.legend: "", self._ui.scores: "", self._ui.complaint: ""}
        view, complaint = opened.view, {}
        try:
            is_changed = opened.put_beside(models_for(task).get(values[self._ui.besides[task]]))
        except InputError as error:  # the first model is worth seeing all the same
            is_changed, complaint = opened.put_beside(None), self._complaint(error)
        if state.wanted and state.wanted[0] == values[self._ui.picker.set.name] and self._ui.picker.open_clips(values):
            opened.look_at(state.wanted[1])
            state.wanted = None
        if opened is before and not is_changed and opened.view == view:
            return {self._ui.deck: gr.skip()} | complaint
        scores = {} if opened is before else {self._ui.scores: ""}
        return self._showing(state, opened, values[self._ui.channels]) | scores | complaint

    def _complaint(self, error: InputError) -> Updates:
        return {self._ui.complaint: message(str(error), is_error=True)}

    def _showing(self, state: PageState, opened: OpenModel, channels: str) -> Updates:
        """A forced run's maps and a close-up each run the model, which may fail. The plain maps are there already."""
        try:
            return self._ui.showing(state, opened, channels)
        except InputError as error:
            opened.run, opened.zoom = PLAIN, None
            return self._ui.showing(state, opened, channels) | self._complaint(error)

    def _show(self, state: PageState, channels: str, **changes: Any) -> Any:
        if (opened := state.opened) is None:
            return gr.skip()
        before = opened.view
        opened.look_at(replace(before, **changes))
        return gr.skip() if opened.view == before else self._showing(state, opened, channels)

    def _show_layer(self, state: PageState, channels: str, layer: str) -> Any:
        if state.opened and state.opened.view.layer == layer:
            return gr.skip()
        return self._show(state, channels, layer=layer, channel=None, beside_layer=None)

    def _show_channel(self, state: PageState, channels: str, channel: int) -> Any:
        return self._show(state, channels, channel=channel)

    def _show_rows(self, state: PageState, channels: str, rows: str) -> Any:
        return self._show(state, channels, by_channel=rows == "channels")

    def _show_beside(self, state: PageState, channels: str, layer: str) -> Any:
        return self._show(state, channels, beside_layer=layer)

    def _show_run(self, state: PageState, channels: str, run: str) -> Any:
        if (opened := state.opened) is None:
            return gr.skip()
        opened.run = run if opened.last_force else PLAIN
        return self._showing(state, opened, channels)

    def _zoom(self, state: PageState, zoom: gr.EventData) -> Any:
        if (opened := state.opened) is None:
            return gr.skip()
        opened.zoom = stretch = zoom.stretch and (float(zoom.stretch[0]), float(zoom.stretch[1]))
        if not opened.is_pooled:
            return gr.skip()
        try:
            deck, words = opened.deck(), legend(opened.sharpest_maps(), opened.view)
        except InputError as error:
            opened.zoom = None
            return self._complaint(error)
        is_current = state.opened is opened and opened.zoom == stretch
        return {self._ui.deck: deck, self._ui.legend: words} if is_current else gr.skip()

    def _follow_link(self, state: PageState, channels: str, link: gr.EventData) -> Any:
        return self._show(state, channels, layer=link.layer, channel=_channel_of(link), beside_layer=None)

    def _follow_drag(self, state: PageState, channels: str, drag: gr.EventData) -> Any:
        """Fill in what to force. In the overview, that opens the layer, since Force is of the one in view."""
        if (opened := state.opened) is None:
            return gr.skip()
        updates = {self._ui.start: f"{drag.start:.2f}", self._ui.stop: f"{max(drag.stop, drag.start + 0.01):.2f}"}
        if opened.view.layer != drag.layer:
            opened.look_at(View(drag.layer, by_channel=True))
            updates = self._showing(state, opened, channels) | updates
        if drag.channels and opened.view.channel is None:
            updates[self._ui.channels] = "-".join(map(str, dict.fromkeys(drag.channels)))
        return updates

    def _open_clip(self, state: PageState, openings: int, link: gr.EventData) -> Any:
        if (surveyed := state.surveyed) is None:
            return gr.skip()
        state.wanted = link.clip, View(link.layer, _channel_of(link))
        updates = self.handing_over(surveyed.task, surveyed.report.model, surveyed.clips, link.clip)
        return updates | {self._openings: openings + 1}  # the clip may be the one that is open already

    def _force(self, state: PageState, action: str, channels: str, start: str, stop: str, openings: int) -> Any:
        opened, updates = state.opened, {}
        try:
            if opened is None or opened.inspection.system.is_outdated:
                if (choice := opened.choice if opened else state.failed) is None:
                    raise InputError("Wait for a model to be shown on a clip.")
                fresh = open_model(choice, opened)
                if state.opened is not opened or (not opened and state.failed is not choice):  # the user has moved on
                    return gr.skip()
                fresh.beside = opened.beside if opened else None
                state.opened = opened = fresh
                updates = self._showing(state, opened, channels) | {self._openings: openings + 1}
            if not (force := opened.actions().get(action)):
                raise InputError("Choose how to force the layer in view.")
            force = replace(force, channels=parse_channels(channels), start=_seconds(start) or 0.0, stop=_seconds(stop))
            take = opened.force(force)
            shown = {self._ui.deck: opened.deck(take.system), self._ui.run: gr.Radio(interactive=True)}
            if opened.run != PLAIN:
                shown[self._ui.legend] = legend(opened.sharpest_maps(), opened.view)
        except InputError as error:
            return updates | self._complaint(error)
        if state.opened is not opened:
            return gr.skip()
        return updates | shown | {self._ui.complaint: ""}

    def _clear(self, state: PageState, channels: str) -> Any:
        if (opened := state.opened) is None:
            return gr.skip()
        opened.clear()
        return self._showing(state, opened, channels)

    def _score(self, state: PageState) -> Iterator[Any]:
        if (opened := state.opened) is None or not (forced := opened.forced):
            yield ""
            return
        comparison = comparison_of(opened.inspection, forced)
        draw = partial(score_table, baseline=opened.inspection.info.name)
        yield from filling_in(comparison, draw, lambda: state.opened is opened and opened.forced is forced)
