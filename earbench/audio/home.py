"""Where a user's state lives, and writing to it safely."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The folder for trained models and caches. It may not exist yet."""
    return Path(os.environ.get("EARBENCH_HOME") or platformdirs.user_data_dir("earbench")).expanduser()


def write_whole(path: Path, content: bytes) -> None:
    """Write under another name first, so that a failure leaves an existing file as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
