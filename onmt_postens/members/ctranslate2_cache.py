"""Runs a checkpoint on CTranslate2, from a cache of conversions that follows the checkpoint's content."""

import dataclasses
import logging
import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.checkpoints.compatibility import require_finite_weights
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.errors import InputError, MemberError
from onmt_postens.files.digests import content_digest
from onmt_postens.members.ctranslate2_conversion import as_converted, write_folder
from onmt_postens.members.ctranslate2_member import load_translator
from onmt_postens.members.ctranslate2_search import Decoder, Search
from onmt_postens.search.settings import DecodeSettings
from onmt_postens.search.source_reader import MAX_TRANSFORMER_TOKENS
from onmt_postens.search.token_search import TokenSearch

#: Part of each folder's name. Raise it when a conversion's result changes.
FORMAT_VERSION = 1
#: Beyond this, the conversions that have gone unused the longest are deleted.
MOST_BYTES = 10 * 10**9
_FOLDER_NAME = re.compile(r"v\d+-.+-(int8|float32)-[0-9a-f]{24}")

log = logging.getLogger(__name__)


def converted_search(checkpoint: Checkpoint, settings: DecodeSettings, device: str) -> TokenSearch | None:
    """None, with a warning, if the cache cannot be written or CTranslate2 cannot use the device."""
    try:
        folder = _converted(checkpoint, "int8" if settings.speed == "fast" else "float32")
    except ImportError as error:
        log.warning("our own decoder runs, since CTranslate2 cannot be imported (%s).", error)
        return None
    except OSError as error:
        log.warning(
            "our own decoder runs, since CTranslate2's cache cannot be written (%s); set ONMT_POSTENS_CACHE.",
            error,
        )
        return None
    try:
        translator = load_translator(str(folder), "default", device)
        # A GPU's libraries are loaded at the first product.
        translator.translate_batch([["word"]], max_decoding_length=1)
    except (InputError, RuntimeError) as error:
        if device == "cpu":  # Then the folder is damaged, and the next run makes it anew.
            shutil.rmtree(folder, ignore_errors=True)
        log.warning("our own decoder runs, since CTranslate2 does not: %s", error)
        return None
    search = Search(translator, settings, Decoder(positions=MAX_TRANSFORMER_TOKENS), is_checkpoint=True)
    return lambda lines: search.run(
        {key: dataclasses.replace(line, source=as_converted(line.source)) for key, line in lines.items()}
    )


def _converted(checkpoint: Checkpoint, weight_type: str) -> Path:
    import ctranslate2

    cache = Path(os.environ.get("ONMT_POSTENS_CACHE") or user_cache_path("onmt_postens")) / "ctranslate2"
    content = content_digest(*map(Path, checkpoint.files))
    folder = cache / f"v{FORMAT_VERSION}-{ctranslate2.__version__}-{weight_type}-{content}"
    if folder.is_dir():
        with suppress(OSError):  # A cache that is only read still serves.
            os.utime(folder)
        return folder
    require_finite_weights([checkpoint.path])  # CTranslate2 would search on among NaNs.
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
        with suppress(OSError):  # Another worker was quicker.
            unfinished.rename(folder)
    return folder


def _make_room(cache: Path) -> None:
    ours = (folder for folder in cache.iterdir() if _FOLDER_NAME.match(folder.name))
    with suppress(FileNotFoundError):  # Another worker is doing the same.
        used = 0
        for folder in sorted(ours, key=os.path.getmtime, reverse=True):
            used += sum(file.stat().st_size for file in folder.rglob("*"))
            if used > MOST_BYTES:
                shutil.rmtree(folder, ignore_errors=True)
