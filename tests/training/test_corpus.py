import gzip
import shutil
import tarfile
from collections import Counter

import pytest

from tests.helpers import assert_refused, read, write


@pytest.fixture
def copy(synthetic, tmp_path):
    return shutil.copytree(synthetic, tmp_path / "sumdata")


def test_pairs_are_shuffled_together_and_words_counted(synthetic, prepared):
    given = list(
        zip(
            read(synthetic / "train/train.article.txt"),
            read(synthetic / "train/train.title.txt"),
            strict=True,
        )
    )
    written = list(zip(read(prepared / "train.src"), read(prepared / "train.tgt"), strict=True))
    assert written != given
    assert sorted(written) == sorted(given)
    assert read(prepared / "test.src") == read(synthetic / "Giga/input.txt")
    counts = Counter(word for _, headline in given for word in headline.split())
    assert sorted(read(prepared / "vocab.tgt")) == sorted(
        f"{word}\t{count}" for word, count in counts.items()
    )
    assert sorted(read(prepared / "lm.train.tgt")) == sorted(text for pair in given for text in pair)


def test_an_archive_with_gzipped_parts_gives_the_same(copy, prepared, command, tmp_path):
    for path in list(copy.glob("train/train.*")):
        path.with_name(f"{path.name}.gz").write_bytes(
            gzip.compress(path.read_bytes().replace(b"\n", b"\r\n"))
        )
        path.unlink()
    with tarfile.open(tmp_path / "summary.tar.gz", "w:gz") as archive:
        archive.add(copy, "sumdata")
    for number, data in enumerate((tmp_path / "summary.tar.gz", copy, tmp_path)):
        assert (
            "800 training" in command("paper", "prepare", "--data", data, "--out", tmp_path / str(number)).out
        )
        assert read(tmp_path / f"{number}/train.src") == read(prepared / "train.src")
    (tmp_path / "cut.tar.gz").write_bytes((tmp_path / "summary.tar.gz").read_bytes()[:5000])
    assert_refused(
        command("paper", "prepare", "--data", tmp_path / "cut.tar.gz", "--out", tmp_path / "x"),
        "not a whole tar",
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lines: lines[1:], "has 799"),
        (lambda lines: lines[1:] + lines[:1], "slipped out of line"),
        (lambda lines: ["other text"] * len(lines), "share few words"),
        (None, "lacks train/train.title.txt"),
    ],
)
def test_a_broken_corpus_is_named(copy, command, tmp_path, change, cause):
    titles = copy / "train/train.title.txt"
    if change:
        write(titles, change(read(titles)))
    else:
        titles.unlink()
    assert_refused(command("paper", "prepare", "--data", copy, "--out", tmp_path / "out"), cause)
