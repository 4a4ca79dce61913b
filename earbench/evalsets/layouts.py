"""Recognising how a folder of test audio is laid out."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from earbench.audio.errors import InputError
from earbench.evalsets.clips import talk_named
from earbench.evalsets.entries import FileEntry
from earbench.evalsets.folders import Partners, audio_files, challenge_stem, distinct_stems, listing, stem_key
from earbench.evalsets.tables import read_table

# A word in a folder's name gives its role. The first role that fits wins: `nearend_mic_signal` is an input.
_ROLES = {
    "input": {"noisy", "mic", "microphone", "mix", "mixed", "mixture", "mixtures", "input", "inputs", "degraded"},
    "far": {"far", "farend", "lpb", "loopback"},
    "reference": {"clean", "reference", "references", "ref", "refs", "target", "targets", "near", "nearend"},
}
_SYNTHETIC_TAGS = ("ser", "is_farend_nonlinear", "is_farend_noisy", "is_nearend_noisy", "split")


def _words(folder: Path) -> set[str]:
    return set(re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", folder.name).lower()))


def _role(folder: Path) -> str | None:
    return next((role for role, words in _ROLES.items() if words & _words(folder)), None)


def _partner_folder(inputs: Path, role: str, folders: set[Path]) -> Path | None:
    """The neighbour in that role. Of several, the one whose name is most like the inputs'."""
    likeness = {f: len(_words(f) & _words(inputs)) for f in folders if f.parent == inputs.parent and _role(f) == role}
    best = sorted(folder for folder in likeness if likeness[folder] == max(likeness.values()))
    if len(best) > 1:
        raise InputError(f"{inputs} could pair with any of {listing(best)}; list the pairs in a manifest")
    return best[0] if best else None


def _voicebank_log(parent: Path) -> dict[str, dict[str, str]]:
    """Tags by clip from VoiceBank-DEMAND's lines of name, noise and SNR."""
    logs = [*parent.glob("log_*.txt"), *parent.glob("logfiles/log_*.txt")]
    lines = (line for log in logs for line in log.read_text(errors="replace").splitlines())
    found = (re.fullmatch(r"(\S+)\s+(\S+)\s+(-?\d+\.?\d*(e[+-]\d+)?)\s*", line) for line in lines)
    return {match[1]: {"noise": match[2], "snr_db": f"{float(match[3]):g}"} for match in found if match}


def _synthetic_meta(parent: Path) -> dict[str, dict[str, str]]:
    """Tags by clip from the AEC Challenge's meta.csv."""
    if not (parent / "meta.csv").exists():
        return {}
    header, rows = read_table(parent / "meta.csv", lambda header: "fileid" in header)
    records = (dict(zip(header, row, strict=True)) for _, row in rows)
    return {f"fileid_{r.get('fileid')}": {tag: r[tag] for tag in _SYNTHETIC_TAGS if tag in r} for r in records}


def _paired(inputs: Path, folders: set[Path], notes: list[str]) -> Iterator[FileEntry]:
    references, fars = (Partners(_partner_folder(inputs, role, folders), loosely=True) for role in ("reference", "far"))
    is_synthetic = inputs.name == "nearend_mic_signal"
    known_tags = _synthetic_meta(inputs.parent) if is_synthetic else _voicebank_log(inputs.parent)
    transcripts = {path.stem: path for path in inputs.parent.glob("*txt*/*.txt")}
    distinct_stems(files := audio_files(inputs))
    for file in files:
        if lack := references.lack(file) or fars.lack(file):
            notes.append(f"{lack}, and is left out")
            continue
        tags = dict(known_tags.get(challenge_stem(file.stem), {}))
        if snr := re.search(r"_snr(-?\d+)_", file.stem):
            tags["snr_db"] = snr[1]
        text = transcripts[file.stem].read_text(errors="replace").strip() if file.stem in transcripts else None
        yield _named(FileEntry("", file, references.of(file), fars.of(file), tags, None, text, is_synthetic), inputs)
    notes += [f"{path} has no partner in {inputs}" for path in references.unused() + fars.unused()]


def _named(entry: FileEntry, root: Path) -> FileEntry:
    """By its path below the root, which also gives it a tag."""
    path = entry.input.relative_to(root).with_suffix("")
    folder = {"folder": path.parent.as_posix()} if len(path.parts) > 1 else {}
    return replace(entry, name=path.as_posix(), tags={**folder, **entry.tags})


def _recorded_calls(root: Path, files: list[Path], notes: list[str]) -> Iterator[FileEntry]:
    """The AEC Challenge's real recordings: NAME_mic beside NAME_lpb."""
    calls: dict[tuple[str, ...], dict[str, Path]] = defaultdict(dict)
    for file in files:
        *folders, stem = stem_key(file)
        if stem.endswith(("_mic", "_lpb")):
            calls[*folders, stem[:-4]][stem[-3:]] = file
    for call in calls.values():
        talk = talk_named(next(iter(call.values())).stem)
        if len(call) < 2:
            notes.append(f"{listing(call.values())} has no partner, and is left out")
            continue
        tags = {"talk": talk or "unknown", "movement": "yes" if "movement" in call["mic"].stem else "no"}
        yield _named(FileEntry("", call["mic"], far=call["lpb"], tags=tags), root)


def folder_entries(root: Path, notes: list[str]) -> list[FileEntry]:
    """The clips below a folder. What is left out is told in `notes`."""
    files = audio_files(root)
    folders = {root / parent for file in files for parent in file.relative_to(root).parents[:-1]}
    inputs = [
        f
        for f in sorted(folders)
        if _role(f) == "input" and any(_partner_folder(f, r, folders) for r in ("reference", "far"))
    ]
    if not inputs:
        distinct_stems(files)
        if any(file.stem.lower().endswith("_lpb") for file in files):
            return list(_recorded_calls(root, files, notes))
        clean = sorted(folder for folder in folders if _role(folder) == "reference" and folder.parent == root)
        if clean and any(clean[0] not in file.parents for file in files):
            raise InputError(f"{root} has references in {clean[0].name}, but no noisy or input folder beside it")
        return [_named(FileEntry("", file), root) for file in files]

    if tests := [folder for folder in inputs if "testset" in _words(folder)]:  # VoiceBank comes with its training sets
        inputs = tests
    entries = []
    for folder in inputs:
        subset = (
            (folder.parent if [f.parent for f in inputs].count(folder.parent) == 1 else folder)
            .relative_to(root)
            .as_posix()
        )
        for entry in _paired(folder, folders, notes):
            several = len(inputs) > 1
            entries.append(
                replace(entry, name=f"{subset}/{entry.name}", tags={"subset": subset, **entry.tags})
                if several
                else entry
            )
    homes = {folder.parent for folder in inputs}
    if apart := sorted({file.parent for file in files if homes.isdisjoint(file.parents)}):
        notes.append(f"left out, since they are not among the pairs: {listing(apart)}")
    return entries
