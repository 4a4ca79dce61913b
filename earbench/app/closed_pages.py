"""Letting go of what closed pages held.

Gradio expires only state that an event has returned. Ours is changed in place, so the audio and gate maps of
10,000 pages would stay.
"""

import gradio as gr

# A laptop that sleeps looks like a closed page, so the most recently used ones keep their state.
KEPT = 3


def forget_closed_pages(page: gr.Blocks) -> None:
    """Call it inside the page's `with` block."""

    def forget() -> None:
        holder = page.state_holder
        with holder.lock:
            closed = [key for key, session in list(holder.session_data.items()) if session.is_closed]
            for key in closed[:-KEPT]:
                del holder.session_data[key]
                holder.time_last_used.pop(key, None)

    page.unload(forget)
