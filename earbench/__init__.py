"""Hear, see and score speech models. The functions here are those of `earbench.api`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from earbench.api import (
        InputError,
        ablate,
        add_system,
        evaluate,
        export,
        gates,
        load_clip,
        run,
        save,
        score,
        serve,
        stream,
        systems,
        train,
    )

__all__ = [
    "InputError",
    "ablate",
    "add_system",
    "evaluate",
    "export",
    "gates",
    "load_clip",
    "run",
    "save",
    "score",
    "serve",
    "stream",
    "systems",
    "train",
]


def __getattr__(name: str) -> object:
    """Import on first use, so that `earbench --help` and each sub-package load only what they need."""
    if name not in __all__:
        raise AttributeError(f"module 'earbench' has no attribute '{name}'")
    return getattr(import_module("earbench.api"), name)
