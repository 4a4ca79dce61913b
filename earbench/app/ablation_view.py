"""What the Ablations tab shows."""

from functools import partial
from typing import Any

import plotly.graph_objects as go

from earbench.app import report
from earbench.app.evaluation_view import in_house_style
from earbench.app.lanes import LINE_COLOURS
from earbench.lab.ablation.activity import Activity
from earbench.lab.ablation.files import BASE
from earbench.lab.ablation.report import gating_advice, tested_claims
from earbench.lab.ablation.results import Results

part = partial(report.part, template="ablation.html")

_LOSS_FIELDS = ("loss", "phase_share", "snr_weight", "spectral_weight", "silence_weight")


def claims() -> str:
    return part("claims", tested_claims(), gating_advice())


def learning_curves(results: Results, now: Activity | None) -> Any:
    """A line for each run, and a dotted one for the run in training. None if there is none yet."""
    ablation = results.ablation
    variants = [BASE, *ablation.variants]
    curves = [(variant, record.curve, "solid") for variant, runs in results.records.items() for record in runs]
    curves += [(now.variant, now.curve, "dot")] if now and now.curve and now.variant in variants else []
    if not curves:
        return None
    losses = {variant: [getattr(ablation.recipe_of(variant), key) for key in _LOSS_FIELDS] for variant in variants}
    figure, named = go.Figure(), set()
    for variant, curve, dash in curves:
        is_apart = losses[variant] != losses[BASE]  # its loss is another quantity
        figure.add_scatter(
            x=[point["step"] for point in curve],
            y=[point["validation"] for point in curve],
            name=f"{variant} (right axis)" if is_apart else variant,
            yaxis="y2" if is_apart else "y",
            mode="lines" if len(curve) > 1 else "markers",
            line={"color": LINE_COLOURS[variants.index(variant) % len(LINE_COLOURS)], "width": 1.5, "dash": dash},
            legendgroup=variant,
            showlegend=variant not in named,
        )
        named.add(variant)
    return in_house_style(figure, "Learning curves, one for each seed").update_layout(
        xaxis={"title": "Step", "zeroline": False},
        yaxis={"title": "Validation loss ↓", "zeroline": False},
        yaxis2={"overlaying": "y", "side": "right", "showgrid": False, "zeroline": False},
        legend={"x": 1.06, "tracegroupgap": 0},
    )
