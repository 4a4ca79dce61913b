"""Letting go of what closed pages held.

Gradio expires only state that an event has returned. Ours is changed in place, so the audio and gate maps of
10,000 pages would stay.
"""

import ctypes
import gc
import platform
from datetime import datetime, timedelta

import gradio as gr

from earbench.app.components.deck import media

# A laptop that sleeps looks like a closed page, so the most recently used ones keep their state: the last one
# always, and others as long as their audio is small.
KEPT, KEPT_BYTES = 3, 64 * 2**20
_LAST_EVENTS = timedelta(seconds=60)  # a page that is used this long after it closed has woken up


def forget_closed_pages(page: gr.Blocks) -> set[str]:
    """Call it inside the page's `with` block. The set that it returns gathers the sessions that were let go."""
    forgotten: set[str] = set()
    closed_at: dict[str | None, datetime] = {}

    def forget(request: gr.Request) -> None:
        holder = page.state_holder
        with holder.lock:
            closed_at[request.session_hash] = datetime.now()
            closed = [
                key
                for key in list(holder.session_data)  # the least recently used first
                if key in closed_at and holder.time_last_used[key] < closed_at[key] + _LAST_EVENTS
            ]
            kept = closed[-KEPT:]
            while len(kept) > 1 and media.bytes_shown_to(kept) > KEPT_BYTES:
                del kept[0]
            for key in closed[: len(closed) - len(kept)]:
                del holder.session_data[key], holder.time_last_used[key], closed_at[key]
                forgotten.add(key)
                media.release(key)
        gc.collect()  # Python goes by the count of objects, so huge arrays in a cycle could wait long
        if platform.libc_ver()[0] == "glibc":  # it holds on to freed arrays that lie between cached ones
            ctypes.CDLL(None).malloc_trim(0)

    page.unload(forget)
    return forgotten
