"""Runs a checkpoint on CTranslate2, from a cache of conversions that follows the checkpoint's content."""

import dataclasses
import logging
import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.checkpoints.compatibility import require_finite_weights
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.decoder.source_reader import MAX_TRANSFORMER_TOKENS
from onmt_postens.decoder.token_search import TokenSearch
from onmt_postens.errors import MemberError
from onmt_postens.files.cache import cache_folder
from onmt_postens.files.digests import content_digest
from onmt_postens.members.checkpoint.conversion import as_converted, write_folder
from onmt_postens.members.ctranslate2.member import load_translator
from onmt_postens.members.ctranslate2.search import Decoder, Search

#: Part of each folder's name. Raise it when a conversion's result changes.
FORMAT_VERSION = 2
#: Beyond this, the conversions that have gone unused the longest are deleted.
MOST_BYTES = 10 * 10**9
#: It holds the size of the other files of its folder, to show one that is lost or cut off.
_SIZE_FILE = "bytes.txt"
_FOLDER_NAME = re.compile(r"v\d+-.+-(int8|float32)-[0-9a-f]{24}")

log = logging.getLogger(__name__)


def converted_search(checkpoint: Checkpoint, settings: DecodeSettings, device: str) -> TokenSearch | None:
    """None, with a warning, if CTranslate2 is missing or cannot use the device."""
    require_finite_weights([checkpoint.path])  # CTranslate2 would search on among NaNs.
    try:
        translator = _translator(checkpoint, "int8" if settings.speed == "fast" else "float32", device)
        # A GPU's libraries are loaded at the first product.
        translator.translate_batch([["word"]], max_decoding_length=1)
    except MemberError:
        raise
    except (ImportError, RuntimeError, ValueError) as error:
        log.warning("our own decoder runs, since CTranslate2 does not: %s", error)
        return None
    search = Search(translator, settings, Decoder(positions=MAX_TRANSFORMER_TOKENS), is_checkpoint=True)
    return lambda lines: search.run(
        {key: dataclasses.replace(line, source=as_converted(line.source)) for key, line in lines.items()}
    )


def _translator(checkpoint: Checkpoint, weight_type: str, device: str) -> Any:
    """The state of the cache never changes the text."""
    cache = cache_folder("ctranslate2")
    try:
        folder = _converted(checkpoint, weight_type, cache)
    except OSError as error:
        log.warning(
            "each run converts anew, since the cache cannot be written (%s); set ONMT_POSTENS_CACHE.", error
        )
        with tempfile.TemporaryDirectory() as temporary:
            return load_translator(
                str(_converted(checkpoint, weight_type, Path(temporary))), "default", device
            )
    return load_translator(str(folder), "default", device)


def _converted(checkpoint: Checkpoint, weight_type: str, cache: Path) -> Path:
    import ctranslate2

    content = content_digest(*map(Path, checkpoint.files))
    folder = cache / f"v{FORMAT_VERSION}-{ctranslate2.__version__}-{weight_type}-{content}"
    if _is_whole(folder):
        with suppress(OSError):  # A cache that is only read still serves.
            os.utime(folder)
        return folder
    if folder.exists() and not _is_whole(folder):  # Not one that another worker has just finished.
        shutil.rmtree(folder, ignore_errors=True)
    cache.mkdir(parents=True, exist_ok=True)
    _make_room(cache)
    log.info("%s: converting it for CTranslate2, into %s", checkpoint.path, cache)
    # If a killed run leaves this behind, its name lets it make room in its turn.
    with tempfile.TemporaryDirectory(dir=cache, prefix=f"{folder.name}.") as temporary:
        unfinished = Path(temporary) / "unfinished"
        unfinished.mkdir()
        write_folder(open_checkpoint(checkpoint.path), weight_type, unfinished)
        if content_digest(*map(Path, checkpoint.files)) != content:  # As when a trainer saves over it.
            raise MemberError(f"{checkpoint.path} changed during the run; run it again.")
        (unfinished / _SIZE_FILE).write_text(str(_size(unfinished)))
        with suppress(OSError):  # Another worker was quicker.
            unfinished.rename(folder)
    return folder


def _is_whole(folder: Path) -> bool:
    try:
        return (folder / _SIZE_FILE).read_text() == str(_size(folder))
    except OSError:
        return False


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.name != _SIZE_FILE)


def _make_room(cache: Path) -> None:
    ours = (folder for folder in cache.iterdir() if _FOLDER_NAME.match(folder.name))
    with suppress(FileNotFoundError):  # Another worker is doing the same.
        used = 0
        for folder in sorted(ours, key=os.path.getmtime, reverse=True):
            used += _size(folder)
            if used > MOST_BYTES:
                shutil.rmtree(folder, ignore_errors=True)
