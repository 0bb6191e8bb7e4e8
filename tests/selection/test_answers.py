"""Self-consistency: the answers vote, and the whole text is returned."""

import json
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens import Candidate, Ensemble, PostEnsembleError, select, select_many
from tests.helpers import assert_refused, build_selector, read, read_json_lines, write, write_systems

SAYS = r"answer is (\S+)"
#: The wrong answer has the most typical wording.
SAMPLES = [
    "We add the two and so the answer is 9",
    "We add the two and so we run out of",
    "Doubling 500, the answer is 1,000.",
    "I thought the answer is 9, but no: the answer is 1000.0",
    "We add the two and so we get",
]


def warnings_in(caplog):
    return [each.message for each in caplog.records if each.levelname == "WARNING"]


def answer_of(text, **options):
    return select([text], **options).answer


def test_answers_vote_and_the_whole_text_wins():
    selection = select(SAMPLES, answer_pattern=SAYS)
    assert selection.text == SAMPLES[2] != select(SAMPLES).text
    assert selection.answers == ("9", None, "1,000.", "1000.0", None)
    assert (selection.scores, selection.agreement) == ((1, 0, 2, 2, 0), 0.4)
    assert select(SAMPLES).answers == ()


@given(st.lists(st.tuples(st.none() | st.integers(-2, 2), st.integers(1, 3)), min_size=2, max_size=8))
def test_it_is_a_weighted_count_of_the_answers(voters):
    texts = [
        f"{n} steps" + ("" if said is None else f", answer is {said}") for n, (said, _) in enumerate(voters)
    ]
    votes = Counter(said for said, weight in voters if said is not None for _ in range(weight))
    ((winner, count),) = votes.most_common(1) or [(None, 0)]
    weights = [weight for _, weight in voters]
    selection = select(texts, answer_pattern=SAYS, weights=weights)
    heaviest = weights.index(max(weights))  # Without answers, the texts vote.
    assert selection.index == ([said for said, _ in voters].index(winner) if votes else heaviest)
    assert selection.agreement == pytest.approx(count / sum(weights))


@pytest.mark.parametrize("method", "MajVote PostCosB PostVmfB PostRouge PostChrf PostBleu".split())
def test_candidates_without_an_answer_never_outvote_one(method):
    line = ["no idea"] * 5 + ["the answer is 3", "so the answer is 7", "hence the answer is 7"]
    selection = select(line, method, answer_pattern=SAYS)
    assert (selection.text, selection.agreement) == ("so the answer is 7", 2 / 8)


def test_a_members_samples_share_its_vote():
    samples = [
        Candidate(f"answer is {said}", "a", rank=rank, sampled=True) for rank, said in enumerate("112")
    ]
    selection = select([*samples, Candidate("answer is 2", "b")], answer_pattern=SAYS)
    assert (selection.answer, selection.agreement) == ("2", pytest.approx(1 / 6 + 1 / 2))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        *[
            ("1000", other, True)
            for other in ("1,000", "1000.00", "$1,000.", "**1000**", "1e3", "+1000", "１０００")
        ],
        ("-0.5", "−.50", True),
        ("New York", '"new  york".', True),
        ("7", "-7", False),
        ("5", ".5", False),
        ("5", "5!", False),
        ("15", "1,5", False),
        ("125", "0,125", False),
        ("50", "50%", False),
        ("*", "$", False),
        ("1" * 40, "1" * 39 + "2", False),
    ],
)
def test_which_spellings_are_one_answer(one, other, same):
    assert select([one, other], answer_pattern=".+").agreement == (1 if same else 0.5)


@pytest.mark.parametrize(
    ("pattern", "text", "answer"),
    [
        (r"\d+", "1 and 2 make 3.", "3"),
        (r"\d*", "it is 12, I think", "12"),
        (r"(\d+) (apples)", "2 apples, 5 apples", "5"),
        (r"boxed\{(\d+)\}|#### (\d+)", "boxed{1}\n#### 2", "2"),
        (r"^Answer: (\w+)$", "Hm.\r\nAnswer: B\r\nBye", "B"),
        (r"is (\d+)?", "it is unknown", None),
        (re.compile("YES", re.IGNORECASE), "Well, yes", "yes"),
    ],
)
def test_the_last_match(pattern, text, answer):
    assert answer_of(text, answer_pattern=pattern) == answer


@pytest.mark.parametrize(
    ("name", "text", "answer"),
    [
        ("a", 'Sure {friend}:\n```json\n{\n "why": "a } and\na break",\n "a": "é"\n}\n```\nBye', "é"),
        ("a", 'Like {"a": 1}. Mine: {"a": 2} {"b": 3}', "2"),
        ("a", 'Like {"a": ...}. Mine: [{"a": 0}]', "0"),
        ("a", '{"a": false}', "false"),
        ("a", '{"a": {"y": 1,"x": [2]}}', '{"x": [2], "y": 1}'),
        ("a.1.b", '{"a": [{"b": 1}, {"b": 2}]}', "2"),
        ("a.b", '{"a.b": 3}', "3"),
        ("a.b", '{"a": "b"}', None),
        ("a", '{"a": null}', None),
        ("a", '{"steps": [{"a": 1}]}', None),
        ("a", '{"steps": [{"a": 1}], "a": "cut o', None),
        pytest.param("a", '{"a":' * 100_000, None, id="endless brackets"),
    ],
)
def test_a_field_of_json(name, text, answer):
    assert answer_of(text, answer_field=name) == answer


@given(st.text().filter(str.strip), st.text().filter(lambda prose: "{" not in prose), st.none() | st.just(2))
def test_any_string_comes_back_from_json_among_prose(answer, prose, indent):
    text = prose + json.dumps({"r": {"a": answer}}, indent=indent) + prose
    assert answer_of(text, answer_field="r.a") == answer.strip()


def test_lines_without_any_answer_are_counted(caplog):
    lines = [["", "no idea", "none"], ["", ""], ["answer is 1", "no"], ["hm", "hm"]]
    selections = select_many(lines, answer_pattern=SAYS)
    assert [(each.text, each.agreement) for each in selections[::3]] == [("no idea", 0), ("hm", 0)]
    (warning,) = warnings_in(caplog)
    assert "`answer_pattern` finds no answer in any candidate on 2 of 4 lines" in warning


def test_a_run_of_several_calls_has_one_count(caplog):
    selector = build_selector(answer_field="a")
    with selector.one_run():
        for _ in range(3):
            selector.best_texts([["no", "no"], ['{"a": 1}', "no"]])
    (warning,) = warnings_in(caplog)
    assert "on 3 of 6 lines" in warning


def test_a_guess_in_the_reasoning_is_no_answer(caplog):
    line = ["<think>the answer is 1", "<think>answer is 1 </think> Unsure.", "<think>hm</think> answer is 2"]
    assert select(line, answer_pattern=SAYS, skip_reasoning=True).text == line[2]
    assert select(line, answer_pattern=SAYS).text == line[2]
    assert not warnings_in(caplog)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"answer_pattern": "(a"}, "no regular expression"),
        ({"answer_pattern": ""}, "expected a regular expression"),
        ({"answer_field": 3}, "expected a name"),
        ({"answer_pattern": "a", "answer_field": "a"}, "give only one"),
        ({"answer_field": "a", "fuse": True}, "drop it or `answer_field`"),
        ({"answer_field": "a", "method": "MaxLik"}, "no effect on MaxLik"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(PostEnsembleError, match=cause):
        select(["a", "b"], **options)


@pytest.fixture
def systems(tmp_path):
    return write_systems(tmp_path, **{f"s{n}": [text] * 24 + ["no idea"] for n, text in enumerate(SAMPLES)})


def test_the_command_writes_details_that_it_can_read_again(command, systems, tmp_path):
    details = tmp_path / "d.jsonl"
    result = command("select", *systems, "--answer_pattern", SAYS, "--details", details)
    assert result.out.splitlines() == [SAMPLES[2]] * 24 + ["no idea"]
    assert "on 1 of 25 lines" in result.err
    first = read_json_lines(details)[0]
    assert (first["version"], first["method"], first["answer"]) == (1, "MajVote", "1,000.")
    assert [each["answer"] for each in first["candidates"]] == ["9", None, "1,000.", "1000.0", None]
    assert command("select", details).out == command("select", *systems).out
    assert_refused(command("select", *systems, "--answer_pattern", "(a"), "--answer_pattern")


def test_compare_and_tune_vote_on_the_answers(command, systems, tmp_path):
    flags = ["--ref", write(tmp_path / "ref", read(systems[2])), "--answer_pattern", SAYS]
    result = command("compare", *systems, *flags, "--format", "json")
    assert {row["name"]: row["rouge1"] for row in json.loads(result.out)["rows"]}["MajVote"] == 100
    assert result.err.count("finds no answer") == 1
    assert command("tune", *systems, *flags, "--output", tmp_path / "w.json").status == 0
    weighted = ["select", *systems, "--weights", tmp_path / "w.json", "--details", tmp_path / "d.jsonl"]
    for own, answer in (([], "1,000."), (["--answer_field", "a"], None)):
        assert command(*weighted, *own).status == 0
        assert read_json_lines(tmp_path / "d.jsonl")[0]["answer"] == answer


def test_an_ensemble_votes_on_its_members_answers(tmp_path):
    write(tmp_path / "say.py", ["def say(text):", "    return lambda sources: [text] * len(sources)"])
    entries = [{"python": "say.py:say", "options": {"text": text}} for text in SAMPLES]
    members = write(tmp_path / "m.yaml", [json.dumps(entries)])
    with Ensemble(members=members, answer_pattern=SAYS, workers=1) as ensemble:
        assert ensemble.translate(["What is twice 500?"]) == [SAMPLES[2]]
