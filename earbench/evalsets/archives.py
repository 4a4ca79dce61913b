"""Zip files, unpacked once into the user's folder so that they can be read like any other."""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from earbench.audio.errors import InputError
from earbench.audio.home import home
from earbench.evalsets.folders import AUDIO_SUFFIXES

MAX_UNPACKED_BYTES = 20 * 2**30
MAX_MEMBERS = 200_000
_MAX_RATIO, _RATIO_FROM_BYTES = 200, 2**28  # audio packs to a half at best, and a few silent files to nearly nothing
_KEPT_SUFFIXES = AUDIO_SUFFIXES | {".csv", ".tsv", ".txt"}


def _members(archive: zipfile.ZipFile, file: Path) -> list[zipfile.ZipInfo]:
    members = [member for member in archive.infolist() if Path(member.filename).suffix.lower() in _KEPT_SUFFIXES]
    for member in members:
        member.filename = member.filename.replace("\\", "/")  # as some Windows tools write them
        if member.filename.startswith("/") or ".." in PurePosixPath(member.filename).parts:
            raise InputError(f"{file} holds a path that leads out of its folder: {member.filename}")
    size = sum(member.file_size for member in members)  # zipfile never unpacks more than a member states
    if len(members) > MAX_MEMBERS or size > min(
        MAX_UNPACKED_BYTES, max(_MAX_RATIO * file.stat().st_size, _RATIO_FROM_BYTES)
    ):
        limits = f"{MAX_MEMBERS:,} files, {MAX_UNPACKED_BYTES >> 30} GiB or {_MAX_RATIO} times its size"
        raise InputError(f"{file} unpacks to more than the limit of {limits}; unpack it yourself and give the folder")
    return members


def as_folder(path: Path) -> Path:
    """The path itself, unless it is a zip file: then the folder of its audio and tables."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    try:
        with zipfile.ZipFile(path) as archive:
            members = _members(archive, path)
            listing = repr([(member.filename, member.file_size, member.CRC) for member in members])
            folder = home() / "unpacked" / hashlib.sha256(listing.encode()).hexdigest()[:16]
            if not folder.exists():
                folder.parent.mkdir(parents=True, exist_ok=True)
                partial = Path(tempfile.mkdtemp(dir=folder.parent, prefix="."))
                try:
                    archive.extractall(partial, members)
                    if not folder.exists():  # another process may have been quicker
                        partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"{path} is damaged, locked with a password, or not a zip file") from error
    return folder
