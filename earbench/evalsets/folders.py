"""Finding audio files in folders, and pairing them by stem."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from earbench.audio.errors import InputError

AUDIO_SUFFIXES = frozenset(
    ".wav .wave .rf64 .w64 .flac .mp3 .ogg .oga .opus .m4a .mp4 .mov .3gp .aac .webm .mkv .mka "
    ".aif .aiff .aifc .caf .sph .nist".split()
)


def audio_files(folder: Path) -> list[Path]:
    """Every audio file below a folder, in order, without hidden files and macOS's leftovers."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder" if folder.exists() else f"{folder} does not exist")
    found, visited = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        # Corpora are often assembled from links, and a link can lead back up.
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        found += [Path(parent, name) for name in files if not name.startswith(".")]
    found = sorted(path for path in found if path.suffix.lower() in AUDIO_SUFFIXES)
    if not found:
        raise InputError(f"{folder} holds no audio files")
    return found


def stem_key(path: Path) -> tuple[str, ...]:
    """A path's parts without extension, letter case or macOS's way of spelling accents."""
    return tuple(unicodedata.normalize("NFC", part).casefold() for part in path.with_suffix("").parts)


def challenge_stem(stem: str) -> str:
    """What the files of one clip share in Microsoft's challenges: `fileid_7`, or the name before `_mic` and `_lpb`."""
    numbered = re.search(r"fileid_\d+", stem)
    return numbered[0] if numbered else re.sub(r"_(mic|lpb|enh|enhanced)$", "", stem)


def listing(paths: Iterable[Path]) -> str:
    return ", ".join(map(str, paths))


class Partners:
    """Where partners of one kind, such as references, come from: a folder, one file for all, or nowhere."""

    def __init__(self, source: Path | None, loosely: bool = False) -> None:
        """Loosely, a file with no namesake may pair by `challenge_stem`."""
        if source and not source.exists():
            raise InputError(f"{source} does not exist")
        self._source = source
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_challenge_stem: dict[str, list[Path]] = defaultdict(list)
        self._used: set[Path] = set()
        for path in audio_files(source) if source and source.is_dir() else ():
            self._by_stem[stem_key(path)[-1]].append(path)
            if loosely:
                self._by_challenge_stem[challenge_stem(stem_key(path)[-1])].append(path)

    def of(self, path: Path) -> Path | None:
        """The file with the same stem. Among several, the one that also shares most of the folder names above it."""
        if not self._by_stem:
            return self._source
        key = stem_key(path.absolute())
        candidates = self._by_stem.get(key[-1]) or self._by_challenge_stem.get(challenge_stem(key[-1]), [])
        for depth in range(2, len(key) + 1):
            closer = [other for other in candidates if stem_key(other)[-depth:-1] == key[-depth:-1]]
            if len(candidates) < 2 or not closer:
                break
            candidates = closer
        if len(candidates) > 1:
            raise InputError(f"{path} could pair with any of {listing(candidates)}; rename or remove all but one")
        self._used.update(candidates)
        return candidates[0] if candidates else None

    def lack(self, path: Path) -> str | None:
        """A sentence if the file should have a partner and has none."""
        return f"{path} has no partner in {self._source}" if self._source and not self.of(path) else None

    def unused(self) -> list[Path]:
        return sorted(path for paths in self._by_stem.values() for path in paths if path not in self._used)


def distinct_stems(paths: Iterable[Path]) -> None:
    """Refuse files such as a.wav and A.flac side by side, which nothing could tell apart."""
    by_stem = defaultdict(list)
    for path in paths:
        by_stem[stem_key(path)].append(path)
    for twins in by_stem.values():
        if len(twins) > 1:
            raise InputError(f"{listing(twins)} share a stem; rename or remove all but one")
