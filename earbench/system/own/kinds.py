"""The kinds of system that users bring: telling one from what was typed, and storing it under a name."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from earbench.core.errors import InputError
from earbench.core.home import home, read_stored, write_whole
from earbench.system.base import System
from earbench.system.own.base import OwnSystem
from earbench.system.own.chain import Chain
from earbench.system.own.command import Command
from earbench.system.own.dtln_folder import DtlnFolder
from earbench.system.own.keras_file import KerasFile
from earbench.system.own.onnx_file import OnnxFile
from earbench.system.own.outputs import Outputs
from earbench.system.own.python_code import PythonCode
from earbench.system.source import Source

# A text is offered to them in this order. The keys are stored with added systems.
KINDS: dict[str, type[OwnSystem]] = {
    "command": Command,
    "python": PythonCode,
    "onnx": OnnxFile,
    "dtln": DtlnFolder,
    "keras": KerasFile,
    "outputs": Outputs,
    "chain": Chain,
}

_FORMAT = 2  # of the JSON file that remembers a system; 2 has a hop, a checkpoint and more kinds
_SUCCESSORS = {"dpcrn-small-tuned": "dpcrn-small"}  # for stored chains that name a model which no longer ships


def system_in(text: str) -> System | None:
    """The system that some text names, if any kind knows its form."""
    for key, kind in KINDS.items():
        if target := kind.target_in(text):
            return kind.create(text.rstrip("/"), Source(key, target, str(Path.cwd())), None)
    return None


def added_folder() -> Path:
    return home() / "systems"


def remember(system: System) -> None:
    """One JSON file a system, with the links of a chain written out in full."""
    text = json.dumps({"format": _FORMAT, **system.record()}, indent=1) + "\n"
    write_whole(added_folder() / f"{system.name}.json", text.encode())


def from_record(record: dict[str, Any], named: Callable[[str], System]) -> System:
    """`named` finds a system whose record is only its name."""
    if "source" not in record:
        return named(record["name"])
    source, links = Source(**record["source"]), tuple(from_record(link, named) for link in record["links"])
    system = KINDS[source.kind].create(record["name"], source, record["task"], links)
    return replace(system, parameters=record["parameters"], latency_ms=system.latency_ms or record.get("latency_ms"))


def recall(file: Path, built_in: Mapping[str, System]) -> System:
    record = read_stored(file, _FORMAT)
    try:
        return from_record(record | {"name": file.stem}, lambda name: built_in[_SUCCESSORS.get(name, name)])
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{file} is damaged, or names a system that is gone: {error}") from error
