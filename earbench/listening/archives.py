"""Zip files from users, which may try to leave their folder or to fill the disk."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from earbench.audio.errors import InputError

MAX_MEMBERS = 50_000
_MAX_RATIO, _RATIO_FROM_BYTES = 100, 64 * 2**20  # audio and tables shrink far less, unless they are small


@contextmanager
def checked_zip(file: Path, max_bytes: int) -> Iterator[zipfile.ZipFile]:
    """The stated sizes can be trusted, since `zipfile` reads no further than them."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            if len(members) > MAX_MEMBERS:
                raise InputError(f"{file.name} holds more than {MAX_MEMBERS:,} files")
            if size > min(max_bytes, max(_MAX_RATIO * file.stat().st_size, _RATIO_FROM_BYTES)):
                raise InputError(
                    f"{file.name} would unpack to {size >> 20:,} MiB; the limit is {max_bytes >> 20:,} MiB, "
                    f"and {_MAX_RATIO} times the file's own size"
                )
            for member in members:
                path = PureWindowsPath(member.filename)  # which knows both kinds of slash
                if path.anchor or ".." in path.parts:
                    raise InputError(f"{file.name} holds {member.filename!r}, which points outside it")
                if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise InputError(f"{file.name} is encrypted or unusually compressed; zip it again plainly")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{file.name} is damaged, or is not the kind of file that its name says") from error
