"""The small JSON files, and the checks on disk space, that let a long experiment stop and go on."""

import json
import shutil
from pathlib import Path
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_text

VERSION = 1


def read_record(path: Path) -> dict[str, Any]:
    """What `write_record` stored, or an empty dict when there is no such file."""
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        version = record.pop("version")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged or is not ours; delete it, or choose another --out") from None
    if version != VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads {VERSION}; upgrade onmt_postens"
        )
    return record


def write_record(path: Path, record: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_text(path) as stream:
        json.dump({"version": VERSION, **record}, stream, ensure_ascii=False, indent=1)
        stream.write("\n")


def existing_folder(folder: Path) -> Path:
    """`folder`, or the nearest one above it that exists."""
    folder = folder.absolute()
    found = next(path for path in (folder, *folder.parents) if path.exists())
    if not found.is_dir():
        raise InputError(f"{found} is a file; --out takes a folder")
    return found


def free_bytes(folder: Path) -> int:
    """The space on the disk that holds `folder`, or that would hold it."""
    return shutil.disk_usage(existing_folder(folder)).free


def require_space(folder: Path, needed: int) -> None:
    if needed > (free := free_bytes(folder)):
        raise InputError(
            f"{folder} needs about {format_bytes(needed)} and its disk has {format_bytes(free)} free; "
            "make room, or choose another --out"
        )


def describe_space(folder: Path, needed: int) -> str:
    return f"Disk: about {format_bytes(needed)} needed, {format_bytes(free_bytes(folder))} free"


def format_bytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
