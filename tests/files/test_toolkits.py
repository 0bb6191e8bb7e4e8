"""The output of fairseq, Moses, Marian, Sockeye and -with_score, as the commands read it."""

import functools
import gzip
import json
import math
import random
import subprocess

import pytest

from onmt_postens.errors import InputError
from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.line_pool import line_pool
from onmt_postens.files.texts import read_texts
from tests.helpers import OURS, SOURCES, assert_refused, read, read_json_lines, write
from tests.toolkit_files import STAMP, fairseq, marian, moses, random_lists, sockeye, with_score

WRITERS = {
    "fairseq": fairseq,
    "fairseq 0.9": functools.partial(fairseq, old=True),
    "marian": marian,
    "moses": moses,
    "sockeye": sockeye,
    "sockeye 2": functools.partial(sockeye, old=True),
}
LISTS = random_lists(1)
FIRSTS = [own[0].text for own in LISTS]
each_toolkit = pytest.mark.parametrize("toolkit", WRITERS)


def candidates(*paths, **options):
    return [line for block in line_pool(InputFiles(paths, **options)).blocks(False) for line in block]


def texts(*paths, **options):
    return [[each.text for each in line] for line in candidates(*paths, **options)]


def all_texts(lists):
    return [[each.text for each in own] or [""] for own in lists]


@pytest.fixture
def file(tmp_path):
    return lambda lines, name="out": write(tmp_path / name, lines)


@each_toolkit
@pytest.mark.parametrize("seed", range(3))
def test_texts_ranks_and_scores_are_recovered(file, toolkit, seed):
    lists = random_lists(seed, inputs=300)
    path = file(WRITERS[toolkit](lists), "big.out")
    found = candidates(path)
    assert found == candidates(path, format=toolkit.split()[0])
    for line, own in zip(found, lists, strict=True):
        for rank, (candidate, written) in enumerate(zip(line, own, strict=True)):
            assert (candidate.text, candidate.member, candidate.rank) == (written.text, "big", rank)
            assert candidate.search_score == pytest.approx(written.mean, abs=1e-4)
            has_sum = toolkit.startswith(("fairseq", "marian"))
            assert candidate.log_prob == (pytest.approx(written.total, abs=1e-3) if has_sum else None)
            assert candidate.length == (len(written.tokens) if toolkit.startswith("fairseq") else None)


@each_toolkit
@pytest.mark.parametrize("name", ["out.txt", "out.json", "out.jsonl", "out.tsv", "out.gz"])
def test_as_people_save_them(tmp_path, toolkit, name):
    data = "\r\n".join(["", *WRITERS[toolkit](LISTS), "", ""]).encode("utf-16")
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    assert texts(tmp_path / name) == all_texts(LISTS)


@each_toolkit
def test_score_takes_the_first_hypothesis(command, file, toolkit):
    result = command("score", file(WRITERS[toolkit](LISTS)), "--ref", file(FIRSTS, "ref"), "--json")
    assert json.loads(result.out)[0]["rouge2"] == 100


@pytest.mark.parametrize("writer", [fairseq, marian])
def test_maxlik_ranks_by_the_sum_and_a_low_temperature_favours_the_top(command, file, writer):
    lists = random_lists(2, inputs=40, sizes=(4, 4))
    path = file(writer(lists))
    firsts = [own[0].text for own in lists]
    likeliest = [max(own, key=lambda each: each.total).text for own in lists]
    assert command("select", path, "--method", "MaxLik").out.splitlines() == likeliest != firsts
    cold = command("select", path, "--method", "MajVote", "--pool_temperature", 1e-3)
    assert cold.out.splitlines() == firsts
    assert command("select", path).out != command("select", path, "--pool_temperature", 0.01).out


def test_mixed_formats_equal_the_same_candidates_as_json_lines(command, file):
    systems = {
        name: random_lists(seed) for seed, name in enumerate(["fairseq", "marian", "moses", "sockeye"])
    }
    paths = [file(WRITERS[name](lists), name) for name, lists in systems.items()]
    systems |= {"host": random_lists(5, sizes=(3, 3)), "plain": random_lists(6, sizes=(1, 1))}
    paths += [
        file(with_score(systems["host"]), "host"),
        file([own[0].text for own in systems["plain"]], "plain"),
    ]
    records = [
        [
            {"text": each.text, "member": name, "rank": rank}
            | ({"log_prob": each.total} if name in ("fairseq", "marian") else {})
            for name, lists in systems.items()
            for rank, each in enumerate(lists[number])
        ]
        for number in range(len(LISTS))
    ]
    pool = file(map(json.dumps, records), "pool.jsonl")
    assert command("select", *paths, "--n_best", 3).out == command("select", pool).out != ""
    flags = ["--ref", file(FIRSTS, "ref"), "--method", "PostCosB", "--format", "tsv"]
    assert command("compare", *paths, "--n_best", 3, *flags).out == command("compare", pool, *flags).out != ""


@pytest.mark.parametrize("name", ["tune", "learn"])
def test_tune_and_learn_find_the_member_that_is_right(command, file, tmp_path, name):
    good, *others = (random_lists(seed, inputs=60) for seed in range(3))
    paths = [file(sockeye(others[0]), "a"), file(fairseq(good), "good"), file(marian(others[1]), "b")]
    wanted = [own[0].text for own in good]
    fitted = tmp_path / "fitted.json"
    assert command(name, *paths, "--ref", file(wanted, "ref"), "--output", fitted).status == 0
    chosen = command("select", *paths, "--weights" if name == "tune" else "--selector", fitted).out
    assert sum(text in own for text, own in zip(chosen.splitlines(), all_texts(good), strict=True)) > 50


@each_toolkit
def test_a_missing_id_is_an_empty_output_and_is_named(command, file, toolkit):
    lists = [[] if number in (0, 4, 5) else own for number, own in enumerate(LISTS)]
    path = file(WRITERS[toolkit](lists))
    assert texts(path) == all_texts(lists)
    result = command("select", path, file(FIRSTS, "plain"))
    assert [result.out.splitlines()[number] for number in (0, 4, 5)] == [FIRSTS[0], *FIRSTS[4:6]]
    assert "for input line 1 counts as empty" in result.err
    assert ("ids 1, 5, 6" if "sockeye" in toolkit else "ids 0, 4, 5") in result.err


@each_toolkit
def test_two_runs_in_one_file_are_refused(command, file, toolkit):
    path = file(WRITERS[toolkit](LISTS) * 2)
    assert_refused(command("select", path), "out, line", "two runs")
    assert_refused(command("score", path, "--ref", file(FIRSTS * 2, "ref")), "two runs")


@each_toolkit
def test_a_file_cut_anywhere_never_shifts_a_line(tmp_path, caplog, toolkit):
    whole = "\n".join(WRITERS[toolkit](LISTS))
    plain = write(tmp_path / "plain", FIRSTS)
    refused = 0
    for end in random.Random(0).sample(range(200, len(whole)), 150):
        (tmp_path / "cut").write_text(whole[:end])
        caplog.clear()
        try:
            found = texts(tmp_path / "cut", plain)
        except InputError as error:
            refused += "cut off" in str(error)
            continue
        for line, own in zip(found, all_texts(LISTS), strict=True):
            assert line[:-1] == own[: len(line) - 1] or (line[0] == "" and "counts as empty" in caplog.text)
    assert refused > 50


def test_files_of_different_lengths_are_counted_in_inputs(command, file):
    short, plain = file(marian(LISTS[:-1]), "short"), file(FIRSTS * 2, "plain")
    assert_refused(command("select", short, plain, "--n_best", 2), "short has 11", "plain has 12 (in lists")


@pytest.mark.parametrize("toolkit", ["fairseq", "moses", "sockeye", "with_score"])
def test_a_declared_format_refuses_plain_text(command, file, toolkit):
    assert_refused(command("select", file(FIRSTS), "--input_format", toolkit), "out")


@pytest.mark.parametrize("toolkit", ["fairseq", "marian", "sockeye"])
def test_a_pipe(command, file, toolkit):
    path = file(WRITERS[toolkit](LISTS))
    piped = subprocess.run([*OURS, "select"], input=path.read_text(), capture_output=True, text=True)
    assert piped.stdout == command("select", path).out != ""


def test_a_log_is_no_source_and_takes_no_files_of_scores(command, file):
    path = file(marian(LISTS))
    assert "looks like an n-best list" in command("select", path, "--src", path).err
    flags = ["--log_probs", file([-1] * 12, "n"), "--method", "MaxLik"]
    assert_refused(command("select", path, *flags), "its own scores")


def test_blank_lines_that_a_pipe_sent_first_do_not_shift_a_list(monkeypatch):
    blocks = iter([[""], marian(LISTS)])
    monkeypatch.setattr("onmt_postens.files.pool_file.read_blocks", lambda *_, **__: blocks)
    with pytest.raises(InputError, match="--input_format moses"):
        texts("-")


def test_beside_records_a_log_gives_its_first_hypotheses(command, file):
    rows = file((json.dumps({"output": "nothing alike"}) for _ in LISTS), "rows.jsonl")
    logs = [file(fairseq(LISTS), "a"), file(marian(LISTS), "b")]
    assert (
        command("select", rows, *logs, "--text_field", "output", "--output_format", "text").out.splitlines()
        == FIRSTS
    )


def test_errors_count_inputs_and_not_lines(command, file):
    assert_refused(command("select", file(marian(LISTS)), "--method", "LMRank"), "out, input 1:")


def test_plain_text_that_begins_like_a_log_is_left_alone(file):
    lines = ["H-1 2 visas were cut", "S-300\tmissiles arrive", "0 ||| a draw"]
    assert list(read_texts(file(lines))) == [lines]


class TestFairseq:
    def test_a_run_that_was_killed_is_refused(self, command, file):
        lines = fairseq(LISTS)
        starts = [place for place, line in enumerate(lines) if line.startswith("S-")]
        assert_refused(command("select", file(lines[: starts[6]])), "lacks id", "cut off")
        assert_refused(command("select", file(lines[:-3])), "closing line", "cut off")

    def test_a_lost_last_input_is_missed_by_the_closing_line(self, command, file):
        lines = [line for line in fairseq(LISTS) if "-11\t" not in line]
        assert_refused(command("select", file(lines)), "12 sentences", "lacks id 11")

    def test_shards_may_be_joined(self, file):
        shards = [
            [own if number % 2 == shard else [] for number, own in enumerate(LISTS)] for shard in (0, 1)
        ]
        assert texts(file(fairseq(shards[0]) + fairseq(shards[1]))) == all_texts(LISTS)

    @pytest.mark.parametrize(("tags", "has_sum"), [("D", False), ("HP", False), ("DP", True)])
    def test_lines_picked_out_by_grep(self, file, tags, has_sum):
        """H and P lines alone do not show the base of their logarithms."""
        path = file(line for line in fairseq(LISTS) if line[0] in tags)
        assert [len(line) for line in candidates(path)] == list(map(len, LISTS))
        assert (candidates(path)[0][0].log_prob is not None) == has_sum

    def test_interactive_with_noise_and_samples(self, file):
        lines = [
            "UserWarning: floor_divide is deprecated",
            STAMP.replace("generate", "interactive") + "{'generation': {'beam': 2, 'sampling': True}}",
            "\r  0%|     | 0/1 [00:00<?, ?it/s]S-0\tHallo",
            "W-0\t0.061\tseconds",
            *["H-0\t-1.5\tHel@@ lo", "D-0\t-1.5\tHello\tthere", "P-0\t-1.0000 -2.0000"],
            *["H-0\t-3.0", "D-0\t-3.0\t", "P-0\t-3.0000"],
        ]
        ((first, second),) = candidates(file(lines))
        assert (first.text, second.text, first.sampled) == ("Hello\tthere", "", True)
        assert math.exp(first.log_prob) == pytest.approx(1 / 8)

    def test_a_progress_bar_inside_a_text_is_refused(self, command, file):
        lines = ["S-0\tHallo", "H-0\t-1.5\tHel\r 50%|##  | 1/2 [00:01<00:01]lo"]
        assert_refused(command("select", file(lines)), "line 2", "--no-progress-bar")


@pytest.mark.parametrize(
    ("tail", "search_score", "log_prob", "length"),
    [
        ("F0=-6 ||| -2", -2, -6, None),
        ("0-0 1-1 ||| WordScores= -1 -2 -3 ||| F0= -6 ||| -2", -2, -6, 3),
        ("0.9,0.1 0.2,0.8 ||| F0= -6 R2L0= -9 ||| -2", -2, -6, None),
        ("F0= -6 F1= -8 ||| -14", -14, None, None),
        ("F0= 31.5 ||| 10.5", 10.5, None, None),
        ("F0= -inf ||| -2", -2, None, None),
        ("d: 0 -1 lm: -20.5 w: -2 ||| -7.25 ||| 0=0", -7.25, None, None),
        ("-20.5 ||| -7.25", -7.25, None, None),
        ("-7.25", -7.25, None, None),
        ("F0= -6 ||| -nan", None, -6, None),
    ],
)
def test_the_fields_of_an_n_best_list(file, tail, search_score, log_prob, length):
    written = ["red |0-0| sky |1-2|", "", "a ||| b"]
    (line,) = candidates(file(f"0 ||| {text} ||| {tail}" for text in written))
    assert [each.text for each in line] == ["red sky", "", "a ||| b"]
    assert {(each.search_score, each.log_prob, each.length) for each in line} == {
        (search_score, log_prob, length)
    }


def test_ids_that_count_nothing_are_refused(command, file):
    assert_refused(command("select", file(["20240131 ||| a ||| F0= -1 ||| -1"])), "count the inputs from 0")


def test_sockeyes_empty_input_has_no_score(file):
    lines = ['{"score": -Infinity, "sentence_id": 1, "text": "", "translation": ""}']
    assert [(each.text, each.search_score) for (each,) in candidates(file(lines))] == [("", None)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scores": [1]}, "one entry for each"),
        ({"scores": [1, "low"]}, "expected a number"),
        ({"translations": ["a", "\ud83d"]}, "half of a character"),
        ({"sentence_id": "b"}, "sentence_id"),
    ],
)
def test_a_damaged_record_of_sockeye_is_named(command, file, change, cause):
    record = {"translations": ["a", "b"], "scores": [1, 2]}
    assert_refused(command("select", file(map(json.dumps, [record, record | change]))), "line 2", cause)


class TestWithScore:
    def test_the_stock_hosts_samples(self, command, model, file, tmp_path):
        """Its beam search crashes under -with_score, and its sampling does not."""
        from tests.models import stock

        flags = ["-beam_size", 3, "-n_best", 3, "-random_sampling_topk", 5, "-seed", 1, "-max_length", 6]
        bare = stock(tmp_path, [model()], *flags, lines=SOURCES[:3])
        lines = stock(tmp_path, [model()], *flags, "-with_score", lines=SOURCES[:3])
        result = command("select", file(lines), "--n_best", 3, "--details", tmp_path / "details")
        assert "warning" not in result.err
        found = [each for line in read_json_lines(tmp_path / "details") for each in line["candidates"]]
        assert [each["text"] for each in found] == bare
        assert [each["search_score"] for each in found] == [float(line.split("\t")[1]) for line in lines]
        assert not any("log_prob" in each for each in found)

    def test_our_own_lists_with_a_blank_source(self, model, translate, file):
        flags = ["-n_best", 2, "-max_length", 6]
        sources = [SOURCES[0], "", SOURCES[1]]
        bare = translate(model(), *flags, lines=sources)
        path = file(translate(model(), *flags, "-with_score", lines=sources))
        for declared in (None, "with_score"):
            assert texts(path, format=declared, lines_per_input=2) == [bare[:2], ["", ""], bare[4:]]
        assert list(read_texts(path)) == [bare]

    def test_the_winners_are_those_of_the_bare_texts(self, command, file):
        paths = [file(with_score(random_lists(seed, sizes=(3, 3))), f"s{seed}") for seed in range(3)]
        bare = [file([line.split("\t")[0] for line in read(path)], f"{path.name}.txt") for path in paths]
        for flags in ([], ["--n_best", 3]):
            assert command("select", *paths, *flags).out == command("select", *bare, *flags).out != ""

    def test_a_wrong_n_best_shows_in_the_scores(self, command, file):
        path = file(with_score(random_lists(0, sizes=(3, 3))))
        assert "check --n_best" in command("select", path, "--n_best", 4).err

    @pytest.mark.parametrize("place", [0, 4])
    def test_a_line_without_a_score_is_named(self, command, file, place):
        lines = [f"text {word}\t-1.5" for word in "abcdefgh"]
        assert "expected a text" not in command("select", file(lines), file(lines, "other")).err
        lines.insert(place, "Run of 3 May")
        result = command("select", file(lines), file(lines, "other"))
        assert_refused(result, f"line {place + 1}: found 'Run of 3 May'")

    def test_the_scores_may_be_declared_log_probabilities(self, command, file):
        path = file(["a b\t-0.5", "c d\t-1.5"])
        flags = ["--n_best", 2, "--log_probs", file([-2, -1], "n"), "--method", "MaxLik"]
        assert command("select", path, *flags).out == "c d\n"

    def test_a_plain_list_that_ends_in_blanks_is_still_a_list(self, file):
        paths = [file(["a\t-1.5", "b\t-2.5", "c\t-1.5", "d\t-2.5"]), file(["e", "f", "", ""], "plain")]
        assert texts(*paths, lines_per_input=2) == [["a", "b", "e", "f"], ["c", "d", "", ""]]
