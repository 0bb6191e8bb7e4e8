import bz2
import gzip
import random
import tracemalloc

import numpy as np
import pytest

from onmt_postens.errors import InputError
from onmt_postens.files import vectors
from onmt_postens.files.vectors import VectorFile
from onmt_postens.files.words import VectorTable, fold

# 32.0 and 10.0 put a space among the bytes of the binary form; 2.15625 puts a newline there.
ROWS = {"Paris": [1, 2, 3], "café": [0.5, -2.15625, 10], "7": [4, 5, 32], "a\xa0b": [7, 8, 9]}
EXPECTED = {fold(word): values for word, values in ROWS.items()}
GLOVE = "".join(f"{word} {' '.join(map(str, values))}\n" for word, values in ROWS.items())
TEXT = "4 3\n" + GLOVE


def binary(rows, end=b"\n"):
    records = [word + b" " + np.array(values, "<f4").tobytes() + end for word, values in rows]
    return f"{len(rows)} {len(rows[0][1])}\n".encode() + b"".join(records)


BINARY = binary([(word.encode(), values) for word, values in ROWS.items()])
SAVED = {
    "glove": GLOVE.encode(),
    "word2vec text": TEXT.encode(),
    "fasttext": TEXT.replace("\n", " \n").encode(),
    "tabs": TEXT.replace(" ", "\t").encode(),
    "windows": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": TEXT.replace("\n", "\r").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "blank lines": ("\n" + TEXT.replace("\n", "\n\n")).encode(),
    "no final newline": GLOVE[:-1].encode(),
    "decomposed": TEXT.replace("é", "e\u0301").encode(),
    "cut by head": TEXT.replace("4 3", "400000 3").encode(),
    "binary": BINARY,
    "binary without newlines": binary([(word.encode(), values) for word, values in ROWS.items()], b""),
    "gzip": gzip.compress(BINARY),
    "joined gzip": gzip.compress(BINARY[:21]) + gzip.compress(BINARY[21:]),
    "bzip2": bz2.compress(TEXT.encode()),
}


@pytest.fixture
def load(tmp_path):
    def read(data, encoding=None):
        (tmp_path / "vectors").write_bytes(data)
        return VectorFile(tmp_path / "vectors", encoding)

    return read


def listed(source, words):
    return {word: vector.tolist() for word, vector in source.lookup(list(words)).items()}


@pytest.mark.parametrize("form", SAVED)
def test_every_layout_gives_the_same_vectors(load, form):
    assert listed(load(SAVED[form]), [*EXPECTED, "unknown", ""]) == EXPECTED


def test_an_exact_spelling_is_preferred_and_then_the_first(load):
    words = ["The", "the", "USA", "Usa", "the"]
    matrix = np.arange(10.0).reshape(5, 2)
    file = load(binary([(word.encode(), row) for word, row in zip(words, matrix, strict=True)]))
    for source in (file, VectorTable(words, matrix)):
        assert listed(source, ["the", "usa"]) == {"the": [2, 3], "usa": [4, 5]}


def test_a_word_with_spaces_does_not_stand_for_its_first_part(load):
    assert listed(load(b"a 1 2\n. . . 3 4\n. 5 6\n"), ["."]) == {".": [5, 6]}


def test_a_word_cut_inside_a_character_costs_only_itself(load, caplog):
    rows = [("東京".encode()[:-1], [1, 2]), ("大阪".encode(), [3, 4]), ("café".encode("cp1252"), [5, 6])]
    assert listed(load(binary(rows)), ["大阪", "東", "café"]) == {"大阪": [3, 4]}
    assert "2 words are not valid utf-8" in caplog.text
    assert listed(load(binary(rows), "cp1252"), ["大阪", "café"]) == {"大阪": [3, 4], "café": [5, 6]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n", "Git LFS pointer"),
        (b"", "holds no vectors"),
        (b"some plain text\n", "not a word2vec, GloVe or fastText vector file: line 1"),
        ((793712314).to_bytes(4, "little") + bytes(9), "whole fastText model"),
        (BINARY[:-8], "promises 4 words of 3 floats, but it breaks off after 3"),
        (BINARY + BINARY, "more data follows"),
        (TEXT.encode()[:-3], "line 5: found 2 numbers, not 3"),
        (TEXT.replace("0.5", "0,5").encode(), "line 3: found '0,5' in place of a number"),
        (gzip.compress(BINARY)[:-5], "cut off or damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(load, data, message):
    with pytest.raises(InputError, match=f"vectors.*{message}"):
        load(data).lookup(["café"])


def test_a_file_rewritten_in_use_is_not_misread(load, tmp_path):
    source = load(BINARY)
    (tmp_path / "vectors").write_bytes(TEXT.encode())
    with pytest.raises(InputError, match="changed while it was in use"):
        source.lookup(["7"])


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1)], ids=["plain", "gzip"])
def test_any_order_of_lookups_finds_the_right_rows(load, pack, monkeypatch):
    monkeypatch.setattr(vectors, "_CACHE_BYTES", 50_000)
    matrix = np.random.default_rng(0).normal(size=(6000, 50)).astype("f4")
    source = load(pack(binary([(b"w%d" % row, values) for row, values in enumerate(matrix)])))
    generator = random.Random(0)
    for size in (1, 3, 200) * 5:
        expected = {f"w{row}": matrix[row].tolist() for row in generator.sample(range(6000), size)}
        assert listed(source, expected) == expected


def test_the_vectors_stay_on_disk(load):
    data = binary([(b"w%d" % row, np.full(1000, row)) for row in range(8000)])
    tracemalloc.start()
    try:
        assert load(data).lookup(["w7999"])["w7999"][-1] == 7999
        assert tracemalloc.get_traced_memory()[1] < len(data) / 4
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("euclidean_vectors.bin", {"binary": True}),
        ("lee_fasttext.vec", {}),
        ("pang_lee_polarity_fasttext.vec", {"encoding": "latin-1"}),
        ("test_glove.txt", {"no_header": True}),
    ],
)
def test_agrees_with_gensim(shared, name, options):
    path = shared / "data" / "vectors" / name
    theirs = pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format(path, **options)
    spellings = {fold(word): word for word in reversed(theirs.index_to_key)}
    expected = {word: theirs[word if word in theirs else first].tolist() for word, first in spellings.items()}
    assert len(expected) >= 76
    assert listed(VectorFile(path, options.get("encoding")), expected) == expected
