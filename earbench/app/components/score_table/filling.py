"""A table of scores that fills in while they are worked out."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import gradio as gr

from earbench.evaluation.compare import Comparison, score_progressively
from earbench.metrics.scores import Scores


def filling_in(
    comparison: Comparison, draw: Callable[[Comparison, dict[str, Scores]], str], is_in_view: Callable[[], bool]
) -> Iterator[Any]:
    """An event's updates. Some are empty, since Gradio can end an event only between two, as when the server stops."""
    shown = None
    with closing(score_progressively(comparison)) as tables:
        for table in tables:
            if not is_in_view():
                yield gr.skip()
                return
            yield gr.skip() if table == shown else draw(comparison, table)
            shown = table
