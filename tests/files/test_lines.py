import bz2
import codecs
import gzip
import itertools
import lzma
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens.errors import InputError
from onmt_postens.files.decode import decode_chunks
from onmt_postens.files.lines import MAX_LINE_CHARACTERS, aligned_lines, read_blocks, read_lines
from onmt_postens.files.names import member_names

LINES = ["café opens", "", "  naïve\x0b\x0c\x1c\x85\u2028\u2029 plan ", "東京 \U0001f600"]
TEXT = "\n".join(LINES) + "\n"
SAVED = {
    "clean": TEXT.encode(),
    "mark": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "crcrlf": TEXT.replace("\n", "\r\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "no final newline": TEXT[:-1].encode(),
    "dos end mark": TEXT.encode() + b"\x1a",
    "joined with cat": b"".join(f"{line}\n".encode("utf-8-sig") for line in LINES),
    "notepad": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
    "gzip": gzip.compress(TEXT.encode()),
    "joined gzip": gzip.compress(TEXT.encode()[:4]) + gzip.compress(TEXT.encode()[4:]),
    "gzip of utf-16": gzip.compress(TEXT.encode("utf-16")),
    "zstd": b"\x28\xb5\x2f\xfd\x20"
    + bytes([len(TEXT.encode())])
    + (len(TEXT.encode()) * 8 + 1).to_bytes(3, "little")
    + TEXT.encode(),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
}


@pytest.fixture
def saved(tmp_path):
    names = (f"{letter}.txt" for letter in "abcdefgh")

    def save(data):
        path = tmp_path / next(names)
        path.write_bytes(data)
        return path

    return save


@pytest.mark.parametrize("encoding", [None, "cp1252"])
@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_lines(saved, form, encoding):
    assert list(read_lines(saved(SAVED[form]), encoding)) == LINES


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_utf16_without_a_mark(saved, codec):
    assert list(read_lines(saved("café opens\nin 東京\n".encode(codec)))) == ["café opens", "in 東京"]
    assert list(read_lines(saved("東京\n大阪\n".encode(codec)), codec)) == ["東京", "大阪"]


@given(
    lines=st.lists(st.text("ab é語\u2028\U0001f600", max_size=40)),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    codec=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    chunk=st.integers(4, 40),
)
def test_where_the_reads_fall_changes_nothing(tmp_path_factory, lines, end, codec, chunk):
    path = tmp_path_factory.getbasetemp() / "chunked.txt"
    path.write_bytes("".join(line + end for line in lines).encode(codec))
    assert list(itertools.chain(*read_blocks(path, chunk=chunk))) == lines


def short_texts(alphabet, count=300):
    """A guess from statistics goes wrong on texts like these."""
    generator = random.Random(0)
    for _ in range(count):
        yield [
            "".join(generator.choices(alphabet, k=generator.randint(1, 9)))
            for _ in range(generator.randint(1, 3))
        ]


def decoded(data, encoding=None):
    return "".join(decode_chunks(iter([data]), "file", encoding))


@pytest.mark.parametrize("encoding", [None, "cp1252", "shift_jis", "utf-16"])
@pytest.mark.parametrize("alphabet", ["Ia “”–", "§¤©±×÷\x7f\x1b", "😀🎉 ", "東京は雨", "Ã©Â£", "+/v8"])
def test_valid_utf8_is_always_read_as_utf8(alphabet, encoding):
    for lines in short_texts(alphabet):
        text = "\n".join(lines) + "\n"
        assert decoded(text.encode(), encoding) == text


@pytest.mark.parametrize(("codec", "alphabet"), [("cp1252", "Which é’ü"), ("shift_jis", "東京は雨 a")])
def test_another_encoding_is_read_only_when_it_is_named(codec, alphabet):
    for lines in short_texts(alphabet):
        text = "\n".join(lines) + "§\n"
        assert decoded(text.encode(codec), codec) == text
        with pytest.raises(UnicodeDecodeError):
            decoded(text.encode(codec))


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_the_byte_order_of_short_utf16(codec):
    for lines in short_texts("If u.s.ü"):
        text = "\n".join(lines)
        assert decoded(text.encode(codec)) == text


def test_a_stray_nul_does_not_make_utf16():
    for lines in short_texts("french "):
        text = "the\0" + "\n".join(lines) + "\n"
        assert decoded(text.encode()) == text


@pytest.mark.parametrize("codec", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(saved, codec):
    path = saved(b"plain\n" * 20_000 + "café\n".encode(codec))
    assert list(read_lines(path, "cp1252"))[-1] == "café"


@pytest.mark.parametrize(
    ("codec", "bad"), [("utf-8-sig", b"\xe9\n"), ("utf-16", b"\x00\xd8\n\x00"), ("utf-32", b"abcd")]
)
def test_damage_in_a_marked_file_is_placed_whatever_the_flag(saved, codec, bad):
    with pytest.raises(InputError, match="line 3: the bytes .* are not valid utf-"):
        list(read_lines(saved("a\nb\n".encode(codec) + bad), "cp1252"))


def test_a_bad_byte_is_placed_and_the_encoding_mends_it(saved):
    path = saved(b"plain\r\n" * 20_000 + "café\r\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"a\.txt, line 20001: the bytes e9 .*--encoding"):
        list(read_lines(path))
    assert list(read_lines(path, "cp1252"))[-1] == "café"
    assert list(read_lines(saved("東京\n".encode("shift_jis")), "Shift-JIS")) == ["東京"]
    with pytest.raises(InputError, match="'hex' is not a known text encoding"):
        list(read_lines(path, "hex"))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"PK\x03\x04....", "zip archive"),
        (b"\x28\xb5\x2f\xfd....", "cut off or damaged"),
        (SAVED["gzip"][:-9], "cut off or damaged"),
        (SAVED["xz"][:-9], "cut off or damaged"),
        (b"some text\nmore\0text\n", "line 2: found a NUL byte"),
        (b"a\n" + b"x" * (MAX_LINE_CHARACTERS + 1) + b"\n", "line 2: longer than the limit of 1,000,000"),
        (gzip.compress(b"x" * 5_000_000), "line 1: longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_text_is_named(saved, data, message):
    with pytest.raises(InputError, match=message):
        list(read_lines(saved(data)))


def test_a_line_at_the_limit_is_read(saved):
    line = "é" * MAX_LINE_CHARACTERS
    assert list(read_lines(saved(f"{line}\r\n".encode("utf-8-sig")))) == [line]


def test_blank_lines_count_only_within_the_others_length(saved):
    paths = [saved(b"a\n\n"), saved(b"b\nc\n\n \n"), saved(b"\nd")]
    assert list(aligned_lines(paths)) == [("a", "b", ""), ("", "c", "d")]


def test_unequal_lengths_name_each_file(saved):
    paths = [saved(b"x\n" * 30_000), saved(b"longer\n" * 30_002 + b"\n"), saved(b"")]
    with pytest.raises(InputError, match=r"a\.txt has 30000, .*b\.txt has 30002, .*c\.txt has 0;"):
        list(aligned_lines(paths))


def test_files_of_unlike_line_lengths_stay_in_step(saved):
    columns = [[str(number).rjust(width) for number in range(9000)] for width in (1, 7, 150)]
    paths = [saved("\n".join(column).encode()) for column in columns]
    assert list(aligned_lines(paths)) == list(zip(*columns, strict=True))


def test_paths_that_cannot_be_read(tmp_path):
    for paths, message in [([tmp_path], "is a folder"), ([tmp_path / "x"], "No such"), (["-", "-"], "twice")]:
        with pytest.raises(InputError, match=message):
            list(aligned_lines(paths))


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("x/seed01.pt y/b.txt.gz -", "seed01 b stdin"),
        ("r/x/out.txt r/y/out.txt r/y/other.txt", "x/out y/out other"),
        ("x/out.de x/out.en", "out.de out.en"),
        ("a.txt a.txt ./a.txt", "a a#2 a#3"),
    ],
)
def test_member_names(paths, names):
    assert member_names(paths.split()) == names.split()
