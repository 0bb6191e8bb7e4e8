"""A user's own kernel or reranker, and the sources that reach it."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens import PostEnsembleError, select, select_many
from tests.helpers import assert_refused, random_lines, read, read_json_lines, write, write_systems
from tests.tie_rule import best_place

CODE = """
def near_source(lines, sources):
    __import__("os").system("echo chatter")
    return [[-abs(len(text) - len(source)) for text in texts] for texts, source in zip(lines, sources)]

def kernel(lines, sources):
    return [[[-abs(len(a) - len(b)) for b in texts] for a in texts] for texts in lines]

def raises(lines, sources):
    return [[1 / (source != "bad") for _ in texts] for texts, source in zip(lines, sources)]

def nan(lines, sources):
    return [[0, float("nan") if source == "bad" else 0, 0] for source in sources]

def short(lines, sources):
    return [[0, 0] if source == "bad" else [0, 0, 0] for source in sources]

def leaves(lines, sources):
    raise SystemExit(0)

not_a_function = 3

def near_source_kernel(lines, sources):
    return [[[score] * len(scores) for score in scores] for scores in near_source(lines, sources)]

def one(lines):
    pass
"""


@pytest.fixture
def code(tmp_path):
    return write(tmp_path / "mine.py", [CODE])


@pytest.fixture
def pool(tmp_path):
    """More lines than a batch holds, so that sources must stay in step from batch to batch."""
    systems = {name: random_lines(3000, seed) for seed, name in enumerate("abc")}
    return write_systems(tmp_path, **systems), list(zip(*systems.values(), strict=True))


def nearest(texts, source):
    return texts[best_place(texts, [-abs(len(text) - len(source)) for text in texts])]


@given(st.lists(st.text("ab", min_size=1), min_size=1, max_size=6), st.data())
def test_a_kernel_is_algorithm_1_and_its_columns_are_the_references(texts, data):
    weights = data.draw(st.lists(st.integers(1, 3), min_size=len(texts), max_size=len(texts)))

    def similarity(text, reference):
        return len(text) * reference.count("a") - text.count("b")

    def utility(lines, sources):
        assert sources is None
        return (np.array([[similarity(a, b) for b in line] for a in line]) for line in lines)

    expected = [np.average([similarity(a, b) for b in texts], weights=weights) for a in texts]
    assert select(texts, utility=utility, weights=weights).scores == pytest.approx(expected)


def test_a_rerankers_scores_are_its_own_and_the_usual_rules_hold():
    def rerank(lines, sources):
        assert (lines, sources) == ([["a", "", "b", "a", "c"]], ["the source"])
        return [[0.1, 9, 0.3, 0.1, 0.3]]

    selection = select(["a", "", "b", "a", "c"], "PostCustom", source="the source", utility=rerank)
    assert (selection.text, selection.scores) == ("b", (0.1, 9, 0.3, 0.1, 0.3))


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_scores_of_any_size_are_told_apart_but_rounding_is_not(scale):
    scores = [scale, 3 * scale, 3 * scale * (1 + 1e-12 * (scale <= 1)), 2 * scale]
    assert select(list("abcd"), utility=lambda lines, sources: [scores]).text == "b"


def test_a_line_without_any_text_is_not_sent():
    def density(lines, sources):
        return [
            [len(text) / len(source) for text in texts] for texts, source in zip(lines, sources, strict=True)
        ]

    found = select_many([["", ""], ["a", "bb"], [" ", ""]], sources=["", "x", ""], utility=density)
    assert [each.text for each in found] == ["", "bb", " "]


@pytest.mark.parametrize(("liking", "fused"), [(1, True), (-1, False)])
def test_a_fused_text_must_please_the_utility_too(liking, fused):
    line = [
        "french police arrest suspect",
        "police arrest suspect in paris",
        "french officers hold man in paris",
    ]

    def rerank(lines, sources):
        return [[liking if text not in line else -line.index(text) for text in texts] for texts in lines]

    found = select(line, utility=rerank, fuse=True)
    assert (found.text, found.fused) == ("french police arrest suspect in paris" if fused else line[0], fused)


def test_processes_that_it_starts_can_import_its_file(command, tmp_path):
    code = """
import multiprocessing

def lengths(texts):
    return list(map(len, texts))

def rerank(lines, sources):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.map(lengths, lines)
"""
    flags = ["--utility", f"{write(tmp_path / 'spawning.py', [code])}:rerank"]
    assert command("select", write(tmp_path / "in.jsonl", ['["a", "bb", "c"]']), *flags).out == "bb\n"


def test_tensors_with_gradients_will_do():
    torch = pytest.importorskip("torch")
    scores = torch.tensor([[1.0, 3.0, 2.0]], requires_grad=True)
    for result in (scores, list(scores), [list(scores[0])]):
        assert select(list("abc"), utility=lambda lines, sources, result=result: result).text == "b"


def test_it_is_called_for_many_lines_at_once():
    calls = []

    def count(lines, sources):
        calls.append(len(lines))
        return [[0] * len(texts) for texts in lines]

    select_many([["a", "b", "c"]] * 500, utility=count)
    assert calls == [500]


def test_select_gives_each_line_its_own_source_and_keeps_prints_out(pool, code, command, tmp_path):
    files, lines = pool
    sources = random_lines(len(lines), 9)
    flags = ["--src", write(tmp_path / "src", sources), "--utility", f"{code}:near_source"]
    expected = list(map(nearest, lines, sources))
    result = command("select", *files, *flags)
    assert result.out.splitlines() == expected
    assert "chatter" in result.err
    command("select", *files, *flags, "--details", tmp_path / "d", "--output", tmp_path / "out")
    assert [each["text"] for each in read_json_lines(tmp_path / "d")] == read(tmp_path / "out") == expected
    assert [
        each.text for each in select_many(lines, sources=sources, utility=f"{code}:near_source")
    ] == expected


def test_an_n_best_list_has_one_source(code, command, tmp_path):
    flags = [
        "--n_best",
        2,
        "--src",
        write(tmp_path / "src", ["xxx", "x"]),
        "--utility",
        f"{code}:near_source",
    ]
    assert command("select", write(tmp_path / "a", ["a", "aaa", "b", "bbb"]), *flags).out == "aaa\nb\n"


def test_compare_and_tune_pass_the_sources_on(pool, code, command, tmp_path):
    files = [write(path, read(path)[:60]) for path in pool[0]]
    sources = random_lines(60, 9)
    references = write(tmp_path / "ref", map(nearest, pool[1], sources))
    flags = [
        "--ref",
        references,
        "--src",
        write(tmp_path / "src", sources),
        "--utility",
        f"{code}:near_source",
    ]
    rows = json.loads(command("compare", *files, *flags, "--json", "--report", tmp_path / "r.html").out)[
        "rows"
    ]
    scores = {row["name"]: row["rouge1"] for row in rows}
    assert scores["PostCustom"] == 100 > scores["PostCosB"]
    weights = ["--output", tmp_path / "w"]
    assert_refused(command("tune", *files, *flags, *weights), "near_source is a reranker")
    tuned = command("tune", *files, *flags[:-1], f"{code}:near_source_kernel", *weights)
    assert "PostCustom with equal weights: 100.00" in tuned.out
    assert "mine.py" not in (tmp_path / "w").read_text()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nan", "returned NaN for candidate 2"),
        ("short", "returned the shape (2,) for 3 candidates"),
    ],
)
def test_a_failure_names_the_function_and_the_files_line(pool, code, command, tmp_path, name, cause):
    sources = write(tmp_path / "src", ["bad" if number == 2777 else "fine" for number in range(1, 3001)])
    output = write(tmp_path / "out", ["earlier"])
    result = command("select", *pool[0], "--src", sources, "--utility", f"{code}:{name}", "--output", output)
    assert_refused(result, f"line 2777: --utility {code}:{name} {cause}")
    assert read(output) == ["earlier"]


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (None, "returned no list for the 1 line "),
        ([], "returned a list of 0"),
        ([1, 2], "returned a list of 2"),
        ([3], r"returned the shape \(\)"),
        ([["1", "2"]], r"returned \['1', '2'\]"),
        ([[1, None]], r"returned \[1, None\]"),
        ([[[1, 2], [3]]], r"returned \[\[1, 2\], \[3\]\]"),
        ([[[1], [2]]], r"the shape \(2, 1\)"),
        ([[[1, 2], [math.inf, 4]]], "infinity for candidate 2"),
    ],
)
def test_what_is_no_matrix_and_no_scores_is_refused(result, cause):
    def mine(lines, sources):
        return result

    with pytest.raises(PostEnsembleError, match=f"line 1: `utility` mine .*{cause}"):
        select(["a", "b"], utility=mine)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--utility CODE:near_source", "none were given (--src"),
        ("--utility CODE:leaves", "raised SystemExit"),
        ("--utility CODE:one", "must take (lines, sources)"),
        ("--utility CODE:absent", "defines no absent"),
        ("--utility CODE:not_a_function", "expected a function"),
        ("--utility CODE", "expected FILE.py:NAME"),
        ("--utility nowhere.py:kernel", "nowhere.py"),
        ("--utility no_such_module:kernel", "No module named 'no_such_module'"),
        ("--utility CODE:kernel --method PostCosB", "--utility has no effect on PostCosB"),
        ("--utility CODE:kernel --similarity CODE:kernel", "not both"),
        ("--utility CODE:kernel --output CODE", "overwrite"),
        ("--method PostCustom", "add --utility"),
        ("--src CODE", "mine.py has "),
    ],
)
def test_a_mistake_is_named(pool, code, command, flags, cause):
    assert_refused(command("select", *pool[0], *flags.replace("CODE", str(code)).split()), cause)


def test_sources_must_match_the_lines():
    with pytest.raises(PostEnsembleError, match="1 sources for 2 lines"):
        select_many([["a"], ["b"]], sources=["one"])
    with pytest.raises(PostEnsembleError, match="list of source lines"):
        select_many([["a"], ["b"]], sources="ab")


def test_a_module_may_be_installed_or_lie_here(code, tmp_path, monkeypatch):
    line = ["x", "xxxxxxxxx", "yyyy"]
    monkeypatch.chdir(tmp_path)
    assert select(line, utility="mine:kernel").text == "yyyy"
    (tmp_path / "site/their_package").mkdir(parents=True)
    code.rename(tmp_path / "site/their_package/metrics.py")
    (tmp_path / "near").mkdir()
    write(tmp_path / "near/helpers.py", [CODE])
    write(tmp_path / "near/front.py", ["from . import helpers"])
    assert select(line, utility="near.front:helpers.kernel").text == "yyyy"
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert select(line, utility="their_package.metrics:kernel").text == "yyyy"


def test_an_edited_file_is_read_again(tmp_path):
    for scores, winner in (([1, 0], "a"), ([0, 1], "b")):
        code = write(tmp_path / "edited.py", [f"def rerank(lines, sources): return [{scores}]"])
        assert select(["a", "b"], utility=f"{code}:rerank").text == winner
