"""Running a user's Python code or ONNX file in a process of its own.

There it can crash, hang, print, or import a package called `models`, and harm nothing else.
"""

import faulthandler
import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from earbench.audio.errors import InputError
from earbench.audio.files import Recording
from earbench.audio.types import Clip
from earbench.models.own.onnx_graph import OnnxModel
from earbench.models.own.python_code import PythonModel
from earbench.models.own.source import Source

_LOADING_SECONDS = 300.0
_IDLE_SECONDS = 120.0  # after which the process ends and frees its memory


@dataclass(frozen=True)
class Loaded:
    parameters: int
    imported: tuple[str, ...]  # the files of the modules that are not installed packages
    facts: dict[str, str] = field(default_factory=dict)  # what an ONNX file says of itself


def in_one_line(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    places = [place for place in traceback.extract_tb(error.__traceback__) if _is_users(place.filename)]
    where = f" ({os.path.basename(places[-1].filename)}, line {places[-1].lineno})" if places else ""
    return " ".join(f"{type(error).__name__}: {error}".split())[:300] + where


def _is_users(file: str) -> bool:
    ours = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    return os.path.isabs(file) and not file.startswith((sys.prefix + os.sep, sys.base_prefix + os.sep, ours + os.sep))


def host() -> None:
    """The other process: reads a source and then clips from standard input, and answers each."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)  # what the code prints must not end up in our JSON
    model: Callable[[Clip], Recording] | None = None
    while True:
        # This timer runs in C, so it ends even code that never lets go of the GIL, and even if the parent is gone.
        faulthandler.dump_traceback_later(_IDLE_SECONDS, exit=True, file=nowhere)
        try:
            request, limit = pickle.load(requests)
        except (EOFError, KeyboardInterrupt):
            os._exit(0)
        faulthandler.dump_traceback_later(limit, exit=True, file=nowhere)
        began = time.perf_counter()
        try:
            if model is None:
                model = (PythonModel if request.kind == "python" else OnnxModel)(request)
                network = getattr(model, "network", None)
                files = (vars(module).get("__file__") for module in list(sys.modules.values()) if module)
                imported = sorted({file for file in files if isinstance(file, str) and _is_users(file)})
                parameters = sum(weight.numel() for weight in network.parameters()) if network else 0
                answer: object = Loaded(parameters, tuple(imported), getattr(model, "facts", {}))
            else:
                answer = model(request), time.perf_counter() - began
        except BaseException as error:
            answer = InputError(in_one_line(error))
        pickle.dump(answer, answers)
        answers.flush()


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.communicate()


class Isolated:
    """One such process, started on first use and again after it has ended."""

    def __init__(self, source: Source) -> None:
        self._source, self._lock = source, threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._loaded, self._last_used = Loaded(0, ()), 0.0

    def _ask(self, request: object, limit: float) -> Any:
        process, began = self._process, time.monotonic()
        assert process and process.stdin and process.stdout
        try:
            pickle.dump((request, limit), process.stdin)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self._process, status = None, process.wait()
            late = time.monotonic() - began >= limit
            raise InputError(
                f"it was stopped after {limit:g} s" if late else f"it crashed with status {status}"
            ) from None
        self._last_used = time.monotonic()
        if isinstance(answer, InputError):
            raise answer
        return answer

    def load(self) -> Loaded:
        with self._lock:
            if self._process is None or time.monotonic() - self._last_used > 0.9 * _IDLE_SECONDS:
                # -P keeps the user's folder off the path until our own imports are done; -B writes no stale bytecode.
                command = [sys.executable, "-P", "-B", "-c", f"from {__name__} import host; host()"]
                folder = self._source.folder if os.path.isdir(self._source.folder) else None
                self._process = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                weakref.finalize(self, _end, self._process)
                try:
                    self._loaded = self._ask(self._source, _LOADING_SECONDS)
                except InputError:
                    self._process = None
                    raise
            return self._loaded

    def run(self, clip: Clip) -> tuple[Recording, float]:
        """The output, and the seconds that the model itself took."""
        with self._lock:
            self.load()
            return self._ask(replace(clip, reference=None), self._source.time_limit(clip))
