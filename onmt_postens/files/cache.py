"""The user's cache folder."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    from platformdirs import user_cache_path  # `select` would start slower.

    return Path(os.environ.get("ONMT_POSTENS_CACHE") or user_cache_path("onmt_postens")) / name


def make_private(folder: Path) -> None:
    """Makes a `cache_folder` that only its owner can open. For another user's, it raises OSError."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    folder.chmod(0o700)
