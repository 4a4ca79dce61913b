"""A study from a folder or zip of `system/clip.wav`."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from earbench.audio.errors import InputError
from earbench.audio.files import read_recording
from earbench.evalsets.archives import as_folder
from earbench.evalsets.folders import AUDIO_SUFFIXES, audio_files, challenge_stem, distinct_stems, stem_key
from earbench.evalsets.tables import column_key, read_table
from earbench.listening.creation import Cast, create_study
from earbench.listening.methods import method_named
from earbench.listening.preparation import MAX_SECONDS, Material, Report
from earbench.listening.study import Study

Key = tuple[str, ...]

_USUAL_NAMES = {
    "reference": ("reference", "ref", "clean"),
    "microphone": ("microphone", "mic"),
    "far": ("far", "farend", "lpb", "loopback"),
}
_CLIP_COLUMNS = ("clip", "file", "filename", "item", "utterance")


@contextmanager
def _unpacked(source: Path) -> Iterator[Path]:
    folder = as_folder(source)
    try:
        yield folder
    except InputError as error:  # the user knows a zip's name, not where it was unpacked
        raise InputError(str(error).replace(str(folder), str(source))) from error


def _text(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which no database takes."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def _paired(systems: Mapping[str, dict[Key, Path]]) -> dict[str, dict[Key, Path]]:
    """By stem or, if no stem is common to all, by what the files of Microsoft's challenges share."""
    loose = {
        name: {(*key[:-1], challenge_stem(key[-1])): file for key, file in own.items()} for name, own in systems.items()
    }
    is_lossless = all(len(loose[name]) == len(own) for name, own in systems.items())
    return loose if is_lossless and not set.intersection(*map(set, systems.values())) else dict(systems)


def _systems(folder: Path, report: Report) -> tuple[Path, dict[str, dict[Key, Path]]]:
    """The folder that holds the systems, below any that only wrap it, and each system's files."""
    files = audio_files(folder)
    distinct_stems(files)
    while True:
        parts = [file.relative_to(folder).parts for file in files]
        if len({first for first, *_ in parts}) > 1 or min(map(len, parts)) < 3:
            break
        folder /= parts[0][0]
    systems: dict[str, dict[Key, Path]] = defaultdict(dict)
    for file, (system, *rest) in zip(files, parts, strict=True):
        if rest:
            systems[_text(system)][stem_key(Path(*rest))] = file
        else:
            report.note("Left out, being in no system's subfolder", _text(system))
    if not systems:
        raise InputError(f"{folder} must hold a subfolder for each system, as in {folder / 'system' / 'clip.wav'}")
    return folder, _paired(systems)


def _subfolder(part: str, chosen: str | None, systems: Sequence[str], report: Report) -> str | None:
    by_key = {system.casefold(): system for system in systems}
    if chosen:
        if found := by_key.get(_text(Path(chosen).name).casefold()):
            return found
        raise InputError(f"there is no subfolder '{chosen}' for the {part}; there are {', '.join(systems)}")
    by_key = {column_key(system): system for system in systems}
    if found := next((by_key[name] for name in _USUAL_NAMES[part] if name in by_key), None):
        report.note(f"Taken as the {'far end' if part == 'far' else part}", found)
    return found


def _tags(folder: Path, clips: Sequence[Key], report: Report) -> dict[Key, dict[str, str]]:
    """From the subfolders that clips are in, and from a table with a row for each clip."""
    tags = {clip: {"folder": _text("/".join(clip[:-1]))} if len(clip) > 1 else {} for clip in clips}
    for file in sorted(path for path in folder.iterdir() if path.name.lower() == "tags.csv"):
        header, rows = read_table(file, lambda header: any(column_key(heading) in _CLIP_COLUMNS for heading in header))
        place = next((n for n, heading in enumerate(header) if column_key(heading) in _CLIP_COLUMNS), None)
        if place is None:
            raise InputError(f"{file.name} needs a column called clip")
        for line, row in rows:
            name = row[place].replace("\\", "/")
            clip = stem_key(Path(name if Path(name).suffix.lower() in AUDIO_SUFFIXES else f"{name}.wav"))
            if clip not in tags:
                report.note(f"Named in {file.name}, but not among the clips", row[place] or f"line {line}")
                continue
            for tag, value in zip(map(str.lower, header), row, strict=True):
                if tag and value and tag != header[place].lower() and tags[clip].setdefault(tag, value) != value:
                    raise InputError(f"{file.name}, line {line} gives {row[place]} a second value for {tag}")
    return tags


def _common_clips(systems: Mapping[str, Mapping[Key, Path]], report: Report) -> list[Key]:
    """A clip that one system lacks is left out for all, or their means would be of different material."""
    common = []
    for clip in sorted({clip for files in systems.values() for clip in files}):
        if lacking := [system for system, files in systems.items() if clip not in files]:
            report.note(f"Left out for all systems, being missing from {', '.join(lacking)}", _text("/".join(clip)))
        else:
            common.append(clip)
    if not common:
        examples = ", ".join(
            f"{system}/{next(iter(files.values())).name}" for system, files in list(systems.items())[:3]
        )
        raise InputError(f"no clip has the same name in every subfolder ({examples}); rename them to match")
    return common


def study_from_folder(
    name: str,
    source: Path,
    method: str,
    reference: str | None = None,
    microphone: str | None = None,
    far: str | None = None,
    trials: int | None = None,
) -> Study:
    """`reference`, `microphone` and `far` name subfolders. The last two serve the echo method only."""
    chosen, report = method_named(method), Report()
    if chosen.key != "echo" and (microphone or far):
        raise InputError("only the echo method takes a microphone and a far end")
    with _unpacked(source) as top:
        folder, systems = _systems(top, report)
        reference = _subfolder("reference", reference, list(systems), report)
        if chosen.key == "echo":
            microphone = _subfolder("microphone", microphone, list(systems), report)
            far = _subfolder("far", far, list(systems), report)
        if far and far in (reference, microphone):
            raise InputError(f"{far} cannot be the far end and also be rated")
        clips = _common_clips(systems, report)
        tags = _tags(folder, clips, report)

        def material(clip: Key) -> Material:
            versions = {system: read_recording(files[clip], MAX_SECONDS) for system, files in systems.items()}
            file = next(iter(systems.values()))[clip]
            spelt = file.with_suffix("").parts[-len(clip) :] if stem_key(file)[-1] == clip[-1] else clip
            played = versions.pop(far) if far else None
            return Material(_text("/".join(spelt)), versions, played, tags[clip])

        cast = Cast([system for system in systems if system != far], reference, microphone)
        return create_study(name, chosen, cast, map(material, clips), len(clips), report, trials)
