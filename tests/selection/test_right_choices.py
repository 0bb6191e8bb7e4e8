"""With no flags, the majority wins: through the command, Python and the service."""

import json
import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens import Candidate, PostEnsembleError, select, select_many
from tests.helpers import assert_refused, random_lines, read, read_json_lines, request, write, write_systems
from tests.servers import serving
from tests.tie_rule import best_place

POST_ENSEMBLES = ["PostCosB", "PostVmfB", "PostRouge", "PostChrf", "PostBleu"]


def ended(reason, *texts, **fields):
    return [{"text": text, "finish_reason": reason, **fields} for text in texts]


def likely(**log_probs):
    return [{"text": text, "log_prob": log_prob} for text, log_prob in log_probs.items()]


#: A line, and the places of the texts that may win.
LINES = {
    "stops": (["Closed.", "Open.", "Open!", "open"], {1, 2, 3}),
    "quotes": (["Oslo", "“Bergen”", "Bergen.", "«Bergen»"], {1, 2, 3}),
    "markdown": (["**Oslo**", "**Bodø**", "`Bergen`", "_Bergen_"], {2, 3}),
    "glued": (["City:Oslo", "Bergen,Norway", "Bergen—Norway"], {1, 2}),
    "chinese": (["不。", "是。", "是！"], {1, 2}),
    "numbers": (["8", "1,500", "1500.00", "**1500**"], {1, 2, 3}),
    "minus": (["9", "9.", "-9", "(-9)", "−9."], {2, 3, 4}),
    "fractions": (["2.5", "5.2", "5.2."], {1, 2}),
    "signs": (["so y > 2", "y < 2", "so y < 2"], {2}),
    "operators": (["return a+b", "return a-b", "return a*b", "return f(a)", "return f(a)"], {3}),
    "currencies": (["$5", "€5", "£5", "$7", "$7"], {3}),
    "grades": (["A+", "A-", "A", "B", "B"], {3}),
    "copies": (["Kim follows Lee", "Lee follows Kim", "Lee follows Kim"], {1}),
    "pairs": (["fox chases hen", "hen chases fox", "one hen chases fox", "that hen chases fox"], {1}),
    "likelier": (likely(east=-3.5, west=-1.25), {1}),
    "cut off": ([*ended("length", "take two pills a"), "take two pills a day", "take two pills a week"], {1}),
    "max tokens": ([*ended("MAX_TOKENS", "take two", "take two"), "one"], {2}),
    "refused": ([*ended("refusal", "I must decline.", "I must decline that."), "Bergen"], {2}),
    "refusals do not vote": (
        [*ended("content_filter", *["I must not"] * 3), "I must go", "Go", "go"],
        {4, 5},
    ),
    "cut before refused": ([*ended("refusal", "No", "No"), *ended("length", "It is"), ""], {2}),
    "all refused": (ended("refusal", "Sorry", "I must decline", "I must decline"), {1}),
    "reasoning": (["<think>a b c d</think> 5", "<think>a b</think> 6", "<think>c d</think> 6"], {1}),
    "channels": ([f"analysisSo {a}.assistantfinal{b}" for a, b in [("a b", 5), ("a", 6), ("b", 6)]], {1}),
    "only reasoning": (["<think>a b", "<think>a b", "<think>c</think> 6"], {2}),
}


@pytest.mark.parametrize("case", LINES)
def test_the_default_method(case, command, tmp_path):
    line, right = LINES[case]
    selection = select(line)
    assert selection.index in right
    result = command("select", write(tmp_path / "line.jsonl", [json.dumps(line)]))
    assert (result.out, result.err) == (selection.text + "\n", "")


@pytest.mark.parametrize("method", [*POST_ENSEMBLES, "MajVote", "LexRank", "MaxLik", "LMRank"])
@pytest.mark.parametrize("reason", ["length", "refusal"])
def test_every_method_prefers_a_finished_text(method, reason):
    line = ended(reason, "a b", "a b", log_prob=-1, lm_score=-1) + ended(
        "stop", "c", log_prob=-9, lm_score=-9
    )
    assert select(line, method).text == "c"


def test_fusion_takes_nothing_from_a_text_that_was_cut_off():
    texts = ["police arrest man", "police arrest old man in paris today", "police hold man in paris"]
    fused = select(texts, fuse=True)
    donor = fused.pieces[1]
    line = [Candidate(text, finish_reason="length" if at == donor else None) for at, text in enumerate(texts)]
    assert donor not in select(line, fuse=True).pieces


@pytest.mark.parametrize("method", POST_ENSEMBLES)
@given(st.lists(st.lists(st.sampled_from("abc"), max_size=3).map(" ".join), min_size=1, max_size=7))
def test_the_tie_rule_is_the_one_written_out(method, texts):
    selection = select(texts, method)
    assert selection.index == best_place(texts, selection.scores)


@pytest.mark.parametrize("method", ["MajVote", "LexRank", "MaxLik", "LMRank"])
def test_the_papers_baselines_keep_the_earliest(method):
    texts = LINES["pairs"][0]
    assert select([Candidate(text, log_prob=-1, lm_score=-1) for text in texts], method).index == 0


def test_tokenizer_none_splits_at_spaces_alone():
    assert select(LINES["stops"][0], tokenizer="none").scores == (0.25,) * 4


def test_a_config_key_that_the_method_cannot_use_is_ignored(command, tmp_path):
    files = write_systems(tmp_path, a=["x"], b=["yy!?"], c=["*yy"])
    config = write(tmp_path / "config.yaml", ["tokenizer: none"])
    assert command("select", *files, "-config", config).out == "x\n"
    assert command("select", *files, "-config", config, "--method", "PostChrf").out != "x\n"
    flags = ["-config", config, "--method", "PostChrf", "--tokenizer", "none"]
    assert_refused(command("select", *files, *flags), "--tokenizer has no effect")


@pytest.mark.parametrize("method", [*POST_ENSEMBLES, "MajVote", "LexRank"])
def test_two_members_are_refused(method, command, tmp_path):
    files = write_systems(tmp_path, a=["same", "zzz"], b=["same", "ferry is late"])
    result = command("select", *files, "--method", method)
    assert_refused(result, "two candidates", "--log_probs", "--weights", "--selector")
    assert not result.out
    lines = list(zip(*map(read, files), strict=True))
    with pytest.raises(PostEnsembleError, match="two candidates"):
        select_many(lines, method)
    assert select(lines[1], method).text in lines[1]


def test_two_members_with_something_to_choose_by(command, tmp_path):
    files = write_systems(tmp_path, a=["zzz", "fog"], b=["ferry is late", "rain"])
    numbers = write_systems(tmp_path, x=[-9, -1], y=[-2, -3])
    assert command("select", *files, "--log_probs", *numbers).out == "ferry is late\nfog\n"
    assert [each.text for each in select_many([["a", "b"], ["c", "d"]], weights=[1, 2])] == ["b", "d"]
    assert [each.text for each in select_many([["", "b"], ["c", "c"]])] == ["b", "c"]
    pool = write(tmp_path / "pool.jsonl", ['["a", "b"]', '["c", "d", "d"]'])
    assert command("select", pool).out == "a\nd\n"


def test_equal_weights_or_a_blank_third_member_make_no_majority():
    for lines, weights in [([["a", "b"]] * 2, [2, 2]), ([["a", "", "b"]] * 2, None)]:
        with pytest.raises(PostEnsembleError, match="two candidates"):
            select_many(lines, weights=weights)


def test_answers_see_through_punctuation_and_a_cut_text_has_none():
    assert select(["A: No", "A: No", "A: Yes.", "A: Yes!", "A: yes"], answer_pattern="A: (.*)").index == 2
    line = [*ended("length", "A: 41. But wait, the"), "It is 42", "It is 42"]
    assert select(line, answer_pattern=r"A: (\d+)").text == "It is 42"


CUTS = {
    "bpe": lambda word: f"{word[:1]}@@ {word[1:]}",
    "sentencepiece": lambda word: f"▁{word[:2]} {word[2:]}",
    "joiner": lambda word: f"{word[:1]} ￭{word[1:]}",
    "wordpiece": lambda word: f"{word[:1]} ##{word[1:]}",
}


def cut(text, kind):
    return " ".join(map(CUTS[kind], text.split()))


@pytest.mark.parametrize("kind", CUTS)
def test_members_in_subwords_vote_as_words_and_are_written_so(kind, command, tmp_path):
    right = "ferry leaves early"
    line = [cut(right, kind), cut(right, "sentencepiece"), right, "road stays shut", "that road stays shut"]
    files = write_systems(tmp_path, **{f"s{place}": [text] * 3 for place, text in enumerate(line)})
    assert command("select", *files).out.splitlines() == [right] * 3
    assert select(line).text == right


def test_pieces_that_all_members_share_and_code_are_left_alone():
    line = [cut(text, "bpe") for text in ("ferry leaves", "ferry leaves early", "road shut")]
    assert select(line).text == line[0]
    assert select(["SELECT @@VERSION", "SELECT @@VERSION", "SELECT version()"]).text == "SELECT @@VERSION"


@pytest.mark.parametrize(
    ("span", "damaged"),
    [
        ("{user}", "{User}"),
        ("{{ count }}", "{{ Anzahl }}"),
        ("${user}", "{user}"),
        ("%1$s", "%1$S"),
        ("%(user)s", "%(User)s"),
        ("<em>", "<EM>"),
        ('<a href="/help">', '<a href="/Help">'),
        ("https://example.org/Help", "https://example.org/help"),
    ],
)
def test_a_span_of_the_source_that_most_keep_is_in_the_winner(span, damaged, command, tmp_path):
    source = f"Read {span}, then go."
    line = [f"Lies {damaged}, dann geh", f"Lies {span}, dann los", f"Sieh {span}, dann geh"]
    assert select(line).index == 0
    assert span in select(line, source=source).text
    assert select([line[0], line[1], line[0]], source=source).index == 0
    files = write_systems(tmp_path, a=line[:1], b=line[1:2], c=line[2:])
    assert span in command("select", *files, "--src", write(tmp_path / "src", [source])).out


@pytest.mark.parametrize("method", ["MaxLik", "PostCosB"])
def test_losses_are_no_log_probabilities(method, command, tmp_path):
    line = likely(good=0.4, bad=7.5, fair=1.5)
    result = command("select", write(tmp_path / "p.jsonl", [json.dumps(line)]), "--method", method)
    assert_refused(result, "line 1", "at most 0")
    with pytest.raises(PostEnsembleError, match="at most 0"):
        select(line, method)


def test_where_no_text_has_an_answer_the_texts_vote(command, tmp_path):
    lines = [["No idea", "About 7", "about 7."], ["About 7", "About 7", "result: 8"]]
    pool = write(tmp_path / "p.jsonl", map(json.dumps, lines))
    assert command("select", pool, "--answer_pattern", r"result: (\d+)").out == "About 7\nresult: 8\n"
    selection = select(lines[0], answer_pattern=r"result: (\d+)")
    assert (selection.index, selection.answer, selection.agreement) == (1, None, 0)


def test_a_file_votes_once_by_any_name_and_the_source_not_at_all(command, tmp_path):
    a, b, c, source = write_systems(tmp_path, a=["fog"], b=["rain"], c=["rain today"], source=["fog"])
    os.symlink(a, tmp_path / "link.txt")
    assert command("select", a, a, tmp_path / "link.txt", b, c).out == "rain\n"
    assert command("select", a, source, b, c, "--src", source).out == "rain\n"
    x, y, z = write_systems(tmp_path, x=[-3], y=[-2], z=[-1])
    assert (
        command("select", a, a, b, c, "--log_probs", x, x, y, z, "--method", "MaxLik").out == "rain today\n"
    )


def test_a_utility_that_fails_scores_no_text_twice():
    lines = list(zip(*(random_lines(40, seed) for seed in range(3)), strict=True))
    scored = []

    def utility(texts, _sources):
        for line in texts:
            scored.append(tuple(line))
            if scored[-1] == lines[30]:
                raise RuntimeError("out of credit")

    with pytest.raises(PostEnsembleError, match="line 1: .*out of credit.* one of the 40 lines"):
        select_many(lines, utility=utility)
    assert scored == lines[:31]


def test_details_keep_what_decided_the_choice(command, tmp_path):
    line = [{"text": "a", "weight": 3}, {"text": "b"}, {"text": "b"}, *ended("length", "c", weight=9)]
    details = tmp_path / "details.jsonl"
    pool = write(tmp_path / "p.jsonl", [json.dumps(line)])
    assert command("select", pool, "--details", details).out == command("select", details).out == "a\n"
    with_id = write(tmp_path / "ids.jsonl", [json.dumps(read_json_lines(details)[0] | {"id": 1})])
    assert json.loads(command("select", with_id, "--id_field", "id").out)["text"] == "a"


def test_the_winner_does_not_depend_on_the_members_order_where_the_rule_decides():
    line, _ = LINES["pairs"]
    generator = random.Random(0)
    assert {select(generator.sample(line, len(line))).text for _ in range(20)} == {line[1]}


def test_the_service_chooses_alike():
    with serving() as server:

        def post(*lines, **fields):
            return request(f"{server.url}/select", {"lines": lines, **fields})

        for line, right in LINES.values():
            assert post(line)[1][0]["winner"] in right
        pieces = [cut("ferry leaves", "bpe"), "ferry leaves", "road shut"]
        assert post(pieces)[1][0]["text"] == "ferry leaves"
        assert post(["go {X}", "go {x} now", "do {x}"], sources=["go {x}"])[1][0]["winner"] == 1
        assert post(likely(good=0.4, bad=7.5, fair=1.5), method="MaxLik")[0] == 422
        for method in ("PostCosB", "PostRouge"):
            assert post(["a", "b"], method=method)[0] == 200
            status, reply = post(["a", "b"], ["c", "d"], method=method)
            assert status == 422 and "two candidates" in json.dumps(reply)
