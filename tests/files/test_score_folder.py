import gzip
import math

import numpy as np
import pytest

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.files import score_folder
from onmt_postens.files.beside import read_beside
from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.line_pool import line_pool
from onmt_postens.files.lines import read_lines
from onmt_postens.files.score_folder import score_files
from tests.helpers import write


def read_scores(folder, lines, **options):
    return score_folder.read_scores(folder, lines, lines_of=lambda path, _: read_lines(path), **options)


NAN = math.nan


@pytest.fixture
def scores(tmp_path):
    """The scores in a file with this content, of a member with so many candidates on each line."""

    def call(content, counts=(1, 1, 1), **options):
        (tmp_path / "a.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        lines = [[Candidate("text", "a")] * count for count in counts]
        found = read_scores(tmp_path, lines, **options)
        assert list(map(len, found)) == list(counts)
        return np.concatenate(found).tolist()

    return call


@pytest.mark.parametrize(
    "content",
    [
        "0.5\n-2\n1.125",
        "\ufeff0.5\r\n-2\r\n1.125\r\n\r\n\r\n",
        "0.5\n-2\n1.125\n".encode("utf-16"),
        gzip.compress(b"0.5\n-2\n1.125\n", mtime=0),
        " .5 \n\u22122\n1125e-3\n",
        "0,5\n-2\n1,125\n",
        '"0,5"\n"-2"\n"1,125"\n',
        "comet_score\n0.5\n-2\n1.125\n",
        "a\n0.5;\n-2;\n1.125;\n;\n",
    ],
)
def test_files_as_people_save_them(scores, caplog, content):
    assert scores(content) == [0.5, -2, 1.125]
    assert not caplog.text


def test_gaps_and_verdicts(scores):
    found = scores("\nNone\nNA\nn/a\nNaN\nTrue\nfalse\nPASS\nfail\n\n", [1] * 10)
    np.testing.assert_equal(found, [NAN] * 5 + [1, 0, 1, 0, NAN])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\n-inf\n3\n", "line 2: .*finite"),
        ("1\n1e999\n3\n", "line 2: .*finite"),
        ("1\n1_5\n3\n", "line 2: found '1_5'"),
        ("good\n2\n3\n4\n", "line 1: found 'good'.*title"),
        ("7\n1,250\n3\n", "line 2: .*thousands"),
        ("1.250\n0,5\n3\n", "line 2: .*have a point"),
        ("0,4\n1,5\n2,3\n", "line 1: .*line's number"),
        ("1\t0.5\n2\t0.5\n3\t0.5\n", "line 1: .*expected 1 score"),
        ("1\n2\n", "has 2 lines.*3 candidates"),
        ("0\n1\n2\n3\n", "has 4 lines.*3 candidates.*title"),
        ("\n1\n2\n3\n", "has 4 lines"),
        ("1\n2\n3\nNA\n", "has 4 lines"),
    ],
)
def test_what_is_unclear_is_refused(scores, content, message):
    with pytest.raises(InputError, match=rf"a\.txt.* {message}"):
        scores(content)


def test_a_lost_line_cannot_hide_behind_a_blank_end(scores):
    with pytest.raises(InputError, match="a.txt, line 3.*write NA"):
        scores("1\n3\n\n")


@pytest.mark.parametrize(
    "content",
    [
        "1\n2.5\n\n4\n5\n6\n",
        "1\n2.5 NA 4\n\n5 6\n",
        "1\t\t\n2.5\t\t4\n\t\t\n5\t6\t\n",
        "1,nan,nan\n2.5,,4\nNA\n5,6,nan\n",
        "1\n2,5;;4\n\n5;6\n",
        "[1]\n[2.5, null, 4]\n[]\n[5, 6]\n",
    ],
)
def test_ragged_lists_in_either_layout(scores, content):
    np.testing.assert_equal(scores(content, (1, 3, 0, 2)), [1, 2.5, NAN, 4, 5, 6])


@pytest.mark.parametrize("content", ["1\n2\n", "\n1\n\n2\n\n", "NA\n1\nNA\n2\nNA\n"])
def test_a_member_that_misses_lines(scores, content):
    assert scores(content, (0, 1, 0, 1, 0)) == [1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [("1 2\n3\n", "line 2: .*expected 2 scores"), ("1,2\n3,4\n", "one score or two"), ("1\n2\n", "2 lines")],
)
def test_lists_that_do_not_fit(scores, content, message):
    with pytest.raises(InputError, match=message):
        scores(content, (2, 2))


def test_longer_files_go_only_with_the_first_lines(scores, caplog):
    assert scores("1\n2\n3\n4\n", first=3) == [1, 2, 3]
    with pytest.raises(InputError, match="has 4 lines"):
        scores("1\n2\n3\n4\n", first=10)
    assert not caplog.text
    assert scores("1\n2\n3\n4\n", (1, 0, 1), first=3) == [1, 2]


def test_the_first_lines_of_unequal_files_are_refused(tmp_path):
    for name, lines in {"a": [1, 2, ""], "b": [1, 2, 3], "c": [1], "d": [2, 3]}.items():
        write(tmp_path / name, lines)
    read_scores(tmp_path, [[Candidate("text", name) for name in "abc"]], first=1)
    with pytest.raises(InputError, match="b has more lines than .*d, so"):
        read_scores(tmp_path, [[Candidate("text", name) for name in "abcd"]], first=1)


def test_files_are_found_by_their_members_names(tmp_path):
    files = {"m": "m.scores", "m.big": "m.big", "v1.5": "v1.5.txt.gz", "x/out": "x/out.txt", "é": "e\u0301"}
    (tmp_path / "x").mkdir()
    paths = [write(tmp_path / name, [number]) for number, name in enumerate([*files.values(), "README.md"])]
    for ignored in (".m.txt", "m.scores~"):
        write(tmp_path / ignored, ["junk"])
    line = [Candidate("text", member) for member in files]
    assert read_scores(tmp_path, [line[::-1]])[0].tolist() == [4, 3, 2, 1, 0]
    assert score_files(tmp_path) == sorted(paths)


def test_a_folder_that_does_not_fit(tmp_path):
    def refused(folder, member, message):
        with pytest.raises(InputError, match=message):
            read_scores(folder, [[Candidate("text", member)]])

    for name in ("a.txt", "a.csv", "gpt-3.5"):
        write(tmp_path / name, [1])
    refused(tmp_path, "a", r"a\.csv and .*a\.txt")
    refused(tmp_path, "gpt-3", "no file of scores for the member 'gpt-3'")
    refused(tmp_path / "a.txt", "a", r"a\.txt is a file")
    refused(tmp_path / "absent", "a", "cannot read .*absent")


def test_peoples_ratings_are_read_without_a_warning(shared, caplog):
    folders = sorted(shared.glob("data/rated/*/human"))
    assert folders
    for folder in folders:
        systems = sorted(folder.parent.glob("systems/*"))
        lines, _ = read_beside(line_pool(InputFiles(systems)), [])
        expected = np.stack([np.loadtxt(folder / system.name) for system in systems], 1)
        np.testing.assert_equal(np.stack(read_scores(folder, lines)), expected)
    assert not caplog.text
