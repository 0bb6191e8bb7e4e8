"""Turn the public Gigaword archive into the files that the configs name."""

import logging
import random
import statistics
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from onmt_postens.errors import InputError
from onmt_postens.files.atomic import write_text_file
from onmt_postens.files.digests import content_digest
from onmt_postens.files.lines import aligned_lines
from onmt_postens.training.archive import SPLITS, find_parts, unpack_parts
from onmt_postens.training.records import read_record, require_space, write_record

PAPER_PAIRS = {"train": 3_803_957, "valid": 189_651, "test": 1_951}
#: A file of this name beside the data marks it, and every table made from it, as synthetic.
SYNTHETIC_MARK = "SYNTHETIC.txt"

_RECORD = "corpus.json"
_SPECIALS = ("<unk>", "<blank>", "<s>", "</s>")
_FILES = (
    *(f"{split}.{side}" for split in (*SPLITS, "lm.train", "lm.valid") for side in ("src", "tgt")),
    *(f"vocab.{kind}" for kind in ("src", "tgt", "shared", "lm")),
)

Pair = tuple[str, ...]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Corpus:
    """A prepared folder: {train,valid,test,lm.train,lm.valid}.{src,tgt} and vocab.{src,tgt,shared,lm}."""

    folder: Path
    pairs: dict[str, int]
    synthetic: bool

    def describe(self) -> str:
        counts = "{train:,} training, {valid:,} validation and {test:,} test pairs".format(**self.pairs)
        if self.synthetic:
            return f"SYNTHETIC, {counts}"
        if self.pairs == PAPER_PAIRS:
            return f"{counts}, as in the paper"
        return f"{counts}; the paper has {PAPER_PAIRS['train']:,} training pairs"


def open_corpus(folder: Path) -> Corpus | None:
    """The corpus in `folder`, if one has been prepared there and is whole."""
    record = read_record(folder / _RECORD)
    if record and all((folder / name).is_file() for name in _FILES):
        return Corpus(folder, record["pairs"], record["synthetic"])
    return None


def prepare_corpus(data: Path, out: Path) -> Corpus:
    """Check, shuffle and write the corpus, unless `data` is already prepared or `out` already holds it."""
    if corpus := open_corpus(data):
        return corpus
    if not data.exists():
        raise InputError(f"--data: {data} does not exist; give summary.tar.gz or its unpacked folder")
    parts = find_parts(data) if data.is_dir() else {}
    origin = content_digest(*(parts.values() or [data]))
    if read_record(out / _RECORD).get("origin", origin) != origin:
        raise InputError(
            f"{out} was prepared from other data than {data}; delete it, or choose another --out"
        )
    if corpus := open_corpus(out):
        return corpus

    log.info("preparing %s", data)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix="unpacked-") as scratch:
        parts = parts or unpack_parts(data, Path(scratch))
        splits = {split: _read_split(split, [parts[name] for name in SPLITS[split]]) for split in SPLITS}
    # The language model's files hold every sentence a second time.
    size = sum(len(source) + len(headline) for pairs in splits.values() for source, headline in pairs)
    require_space(out, int(2.3 * size))
    _write(splits, out)
    pairs = {split: len(splits[split]) for split in SPLITS}
    synthetic = (data / SYNTHETIC_MARK).is_file()
    write_record(out / _RECORD, {"origin": origin, "pairs": pairs, "synthetic": synthetic})
    return Corpus(out, pairs, synthetic)


def _read_split(split: str, files: list[Path]) -> list[Pair]:
    pairs = list(aligned_lines(files))
    _check_alignment(pairs, files)
    if split != "test":
        # The host's vocabulary reader fails on a word with a no-break space in it, as Gigaword's fractions
        # have, and its trainer takes ￨ for the mark of a word feature.
        for number, pair in enumerate(pairs):
            pairs[number] = tuple(" ".join(text.replace("￨", "|").split()) for text in pair)
        whole = [pair for pair in pairs if all(pair)]
        if len(whole) < len(pairs):
            log.warning("%s: left out %d pairs with an empty side", files[0], len(pairs) - len(whole))
        pairs = whole
    if not pairs:
        raise InputError(f"{files[0]} and {files[1]} hold no pair of a source and a headline")
    return pairs


def _check_alignment(pairs: Sequence[Pair], files: Sequence[Path], block: int = 1000) -> None:
    """Equal lengths do not prove alignment: a headline must share more words with its own source."""
    shifts = (0, -1, 1, -2, 2, -3, 3)
    for start in range(0, len(pairs), block):
        lines = range(start + 3, min(start + block, len(pairs) - 3), 10)
        if len(lines) < 10:
            continue
        overlap = {
            shift: statistics.fmean(_overlap(pairs[line + shift][0], pairs[line][1]) for line in lines)
            for shift in shifts
        }
        best = max(shifts, key=overlap.__getitem__)
        if overlap[best] > overlap[0] + 0.1:
            raise InputError(
                f"{files[1]}, from about line {start + 1}: each headline fits the source {abs(best)} "
                f"{'further on' if best > 0 else 'back'} in {files[0]} better than its own; "
                "the files have slipped out of line, so unpack them again"
            )
        if overlap[0] < 0.15:
            raise InputError(
                f"{files[1]}, from about line {start + 1}: the headlines share few words with their sources "
                f"in {files[0]}; unpack both again, or give other kinds of text to `onmt_postens train --src`"
            )


def _overlap(source: str, headline: str) -> float:
    words = set(headline.split())
    return len(words.intersection(source.split())) / max(len(words), 1)


def _write(splits: dict[str, list[Pair]], out: Path) -> None:
    # The host reads a corpus in file order and shuffles only within a bucket.
    shuffler = random.Random(1)
    shuffler.shuffle(splits["train"])
    for split, pairs in splits.items():
        for side, name in enumerate(("src", "tgt")):
            write_text_file(out / f"{split}.{name}", (pair[side] for pair in pairs))

    counts: dict[str, Counter[str]] = {"shared": Counter(), "tgt": Counter()}
    for source, headline in splits["train"]:
        counts["shared"].update(f"{source} {headline}".split())
        counts["tgt"].update(headline.split())
    counts["src"] = counts["shared"] - counts["tgt"]
    counts["lm"] = Counter(["unused"])
    for kind, words in counts.items():
        write_vocabulary(out / f"vocab.{kind}", words)

    for split in ("train", "valid"):
        sentences = [text for pair in splits[split] for text in pair]
        shuffler.shuffle(sentences)
        write_text_file(out / f"lm.{split}.tgt", sentences)
        # Each is an unknown word. They differ because the host drops repeated sources from a batch.
        write_text_file(out / f"lm.{split}.src", map(str, range(len(sentences))))


def write_vocabulary(path: Path, counts: Counter[str]) -> None:
    # Left out of the file, the special tokens take the first ids, where the host expects them.
    write_text_file(
        path, (f"{word}\t{count}" for word, count in counts.most_common() if word not in _SPECIALS)
    )
