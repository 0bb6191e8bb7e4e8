import json
import math
import pickle

import numpy as np
import pytest

from onmt_postens.candidates import Candidate
from onmt_postens.decoder.member import Chunk
from onmt_postens.errors import InputError
from onmt_postens.files.beside import read_beside
from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.line_pool import line_pool
from onmt_postens.runtime.rows import to_rows
from onmt_postens.runtime.saved import SavedCandidates
from onmt_postens.selection.given import candidate_lines
from tests.helpers import assert_refused, read, read_json_lines, write, write_systems

TEXTS = {"a": ["rain falls", "sun"], "b": ["rain", "sun shines"]}
RECORDS = [[{"text": texts[line], "member": name} for name, texts in TEXTS.items()] for line in (0, 1)]
EXPECTED = [[{"qe": 0.5}, None], [{"qe": -2}, {"qe": 4}]]


def folder_of(path, **members):
    path.mkdir(parents=True)
    write_systems(path, **members)
    return path


@pytest.fixture
def qe(tmp_path):
    return folder_of(tmp_path / "qe", a=[0.5, -2], b=["NA", 4])


@pytest.fixture
def details(command, tmp_path):
    """Each candidate's outside scores in the details of `select` with these arguments."""

    def call(*arguments):
        result = command(
            "select", *arguments, "--similarity", "operator:eq", "--details", tmp_path / "details.jsonl"
        )
        assert result.status == 0, result.err
        records = read_json_lines(tmp_path / "details.jsonl")
        return [[each.get("outside_scores") for each in record["candidates"]] for record in records]

    return call


def test_they_go_with_every_kind_of_pool(details, qe, tmp_path):
    table = write(tmp_path / "all.tsv", ["a\tb", *map("\t".join, zip(*TEXTS.values(), strict=True))])
    saved = SavedCandidates(
        tmp_path / "saved", [(("a", None), "1"), (("b", None), "2")], [Chunk(["one", "two"])]
    )
    for member, texts in enumerate(TEXTS.values()):
        saved.write((member, 0), to_rows([[Candidate(text)] for text in texts]))
    saved.record_run(set())
    for pool in (
        write_systems(tmp_path, **TEXTS),
        [write(tmp_path / "all.jsonl", map(json.dumps, RECORDS))],
        [table, "--input_format", "tsv_header"],
        [tmp_path / "saved"],
    ):
        assert details(*pool, "--outside_scores", qe) == EXPECTED
        assert details(*pool) == [[None, None]] * 2
    n_best = details(*write_systems(tmp_path, **TEXTS), "--n_best", 2, "--outside_scores", f"{qe}/")
    assert n_best == [[{"qe": 0.5}, {"qe": -2}, None, {"qe": 4}]]


def test_details_keep_them_and_a_folder_replaces_its_own(details, qe, tmp_path):
    systems = write_systems(tmp_path, **TEXTS)
    tests = folder_of(tmp_path / "tests", a=["pass", "fail"], b=["fail", "pass"])
    both = details(*systems, "--outside_scores", qe, "--outside_scores", tests)
    assert both[0] == [{"qe": 0.5, "tests": 1}, {"tests": 0}]
    assert (
        details(*systems, "-config", write(tmp_path / "c.yaml", [f"outside_scores: [{qe}, {tests}]"])) == both
    )
    first = (tmp_path / "details.jsonl").rename(tmp_path / "first.jsonl")
    assert details(first) == both
    newer = folder_of(tmp_path / "newer/qe", a=["NA", 1], b=[7, 1])
    assert details(first, "--outside_scores", newer)[0] == [{"tests": 1}, {"qe": 7, "tests": 0}]


def test_mistakes_are_refused_and_nothing_is_overwritten(command, qe, tmp_path):
    def select(*flags):
        systems = write_systems(tmp_path, **TEXTS)
        return command("select", *systems, "--details", tmp_path / "d", "--outside_scores", *flags)

    assert_refused(select(qe, folder_of(tmp_path / "other/qe")), "both give the score 'qe'")
    assert_refused(select(qe / "a.txt"), "a.txt is a file")
    assert_refused(select(qe, "--output", qe / "b.txt"), qe / "b.txt")
    assert read(qe / "b.txt") == ["NA", "4"]
    for lines in ([1], [1, 2, 3]):
        assert_refused(select(write(qe / "b.txt", lines).parent), f"b.txt has {len(lines)} lines")
    assert not (tmp_path / "d").exists()


def test_they_stream_and_may_end_with_the_lines_that_are_wanted(tmp_path):
    systems = write_systems(tmp_path, a=["some words " * 9] * 3000)
    pool = line_pool(InputFiles(systems, outside_scores=[folder_of(tmp_path / "qe", a=range(2000))]))
    lines, _ = read_beside(pool, [], first=2000)
    assert [line[0].outside_scores for line in lines] == [{"qe": number} for number in range(2000)]
    with pytest.raises(InputError, match="has 2000 lines"):
        read_beside(pool, [])


def test_blank_lines_past_their_end_are_dropped(details, qe, tmp_path):
    systems = write_systems(tmp_path, **{name: [*texts, ""] for name, texts in TEXTS.items()})
    assert details(*systems, "--outside_scores", qe)[:2] == EXPECTED


def test_from_python_dicts():
    given = {"qe": np.float32(0.5), "passes": True, "judge": None, "human": math.nan}
    [line] = candidate_lines([[{"text": "a", "outside_scores": given}, {"text": "b", "outside_scores": {}}]])
    assert line == [Candidate("a", outside_scores={"qe": 0.5, "passes": 1}), Candidate("b")]
    assert len({*line, *pickle.loads(pickle.dumps(line))}) == 2


@pytest.mark.parametrize("scores", [0.5, [0.5], {"qe": "good"}, {"qe": math.inf}])
def test_bad_ones_name_their_candidate(scores):
    with pytest.raises(InputError, match="candidate 2: outside_scores.*expected"):
        candidate_lines([["a", {"text": "b", "outside_scores": scores}]])
