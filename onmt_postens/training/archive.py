"""Find the corpus's six files in the public archive (harvardnlp/sent-summary) or its unpacked folder."""

import gzip
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath

from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_bytes

#: Each split's sources and headlines, under the archive's `sumdata` folder.
SPLITS = {
    "train": ("train/train.article.txt", "train/train.title.txt"),
    "valid": ("train/valid.article.filter.txt", "train/valid.title.filter.txt"),
    "test": ("Giga/input.txt", "Giga/task1_ref0.txt"),
}
PARTS = [part for pair in SPLITS.values() for part in pair]


def find_parts(data: Path) -> dict[str, Path]:
    """Each part's file, plain or gzipped, in `data` or in its `sumdata` folder."""
    places = [(root, suffix) for root in (data, data / "sumdata") for suffix in ("", ".gz")]
    found = {
        part: path
        for part in PARTS
        for root, suffix in reversed(places)
        if (path := root / (part + suffix)).is_file()
    }
    if missing := [part for part in PARTS if part not in found]:
        raise InputError(_lacks(data, missing))
    return found


def unpack_parts(archive: Path, folder: Path) -> dict[str, Path]:
    """Copy the parts out of a tar archive, under names of our own choosing, and nothing else."""
    found = {}
    try:
        with tarfile.open(archive) as members:
            for member in members:
                name = "/".join(PurePosixPath(member.name).parts[-2:])
                part = name.removesuffix(".gz")
                if part in PARTS and member.isfile() and (stream := members.extractfile(member)):
                    found[part] = folder / name
                    found[part].parent.mkdir(exist_ok=True)
                    with atomic_bytes(found[part]) as copy:
                        shutil.copyfileobj(stream, copy)
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(
            f"{archive} is not a whole tar archive; download summary.tar.gz again, or give its folder"
        ) from None
    if missing := [part for part in PARTS if part not in found]:
        raise InputError(_lacks(archive, missing))
    return found


def _lacks(data: Path, missing: list[str]) -> str:
    return (
        f"{data} lacks {', '.join(missing)} (plain or .gz); "
        "--data takes the Gigaword archive summary.tar.gz or its sumdata folder: see docs/results.md"
    )
