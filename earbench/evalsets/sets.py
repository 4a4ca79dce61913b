"""Opening a test set by its name or path."""

import os
from pathlib import Path

from earbench.audio.errors import InputError
from earbench.evalsets.archives import as_folder
from earbench.evalsets.entries import MAX_CLIPS, EvalSet, FileEntry
from earbench.evalsets.folders import AUDIO_SUFFIXES
from earbench.evalsets.layouts import folder_entries
from earbench.evalsets.manifests import manifest_entries


def _entries(path: Path, notes: list[str]) -> list[FileEntry]:
    if path.is_file():
        return [FileEntry(path.stem, path)] if path.suffix.lower() in AUDIO_SUFFIXES else manifest_entries(path)
    # A zip file often holds one folder, which holds the set.
    inside = [child for child in path.iterdir() if not child.name.startswith((".", "__MACOSX"))]
    if len(inside) == 1 and inside[0].is_dir():
        return _entries(inside[0], notes)
    manifests = [child for child in inside if child.name.lower() == "manifest.csv"]
    return manifest_entries(manifests[0]) if manifests else folder_entries(path, notes)


def open_set(text: str) -> EvalSet:
    """A folder, a zip file, a manifest, or the name of a simulated set."""
    path = Path(os.path.expanduser(text))
    if not (text and path.exists()):
        from earbench.evalsets.simulated import SIMULATED, simulated_set  # mixing needs torch, which is slow to import

        if text not in SIMULATED:
            raise InputError(f"{text} does not exist, and is none of the simulated sets: {', '.join(SIMULATED)}")
        return simulated_set(text)

    notes: list[str] = []
    entries = _entries(as_folder(path).absolute(), notes)
    if not entries:
        raise InputError(f"{text} holds no usable clip" + (f": {notes[0]}" if notes else ""))
    if len(entries) > MAX_CLIPS:
        raise InputError(f"{text} has {len(entries):,} clips, and the limit is {MAX_CLIPS:,}")
    calls = sum(entry.far is not None for entry in entries)
    if 0 < calls < len(entries):
        raise InputError(
            f"{text} has a far end for only {calls} of its {len(entries)} clips; evaluate the two kinds apart"
        )
    has_reference = any(entry.reference for entry in entries)
    return EvalSet(
        path.resolve().stem if path.is_file() else path.resolve().name,
        tuple(entries),
        "echo" if calls else None,
        has_reference,
        tuple(notes),
    )
