"""Where a user's state lives."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The folder for trained models and caches. It may not exist yet."""
    return Path(os.environ.get("EARBENCH_HOME") or platformdirs.user_data_dir("earbench")).expanduser()
