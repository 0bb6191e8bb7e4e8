"""`--stop_at_lead`, against a count made by hand."""

import random
from collections import Counter

import pytest

from onmt_postens import Ensemble, PostEnsembleError, compare
from tests.endpoints import chat, failure, members_file, scripted_endpoint
from tests.helpers import assert_refused, random_lines, read, read_json_lines, request, write
from tests.math_judge import judged_replies, read_records
from tests.servers import serving

LINES = [f"line {number}" for number in range(1, 31)]
#: With the seed 0, an endpoint's samples have seeds in these steps.
SEED_STEP = 1_000_003
FUNCTION = """
import pathlib, random

def member(name, count):
    def answer(lines):
        with pathlib.Path(__file__).with_name("decoded").open("a") as file:
            file.write(f"{name} {len(lines)}\\n")
        return [[random.Random(f"{name} {n} {line}").choice("xxyz") for n in range(count)] for line in lines]
    return answer
"""


def vote(member, sample, line):
    return random.Random(f"{member} {sample} {line}").choice("xxyz")


def turn_of(asked):
    return asked.body["model"], asked.body.get("seed", 0) // SEED_STEP, asked.prompt


def needed(order, line, lead):
    """One at a time."""
    votes = Counter()
    for taken, (member, sample) in enumerate(order, 1):
        votes[vote(member, sample, line)] += 1
        first, second, *_ = *sorted(votes.values(), reverse=True), 0
        if first - second >= lead:
            return order[:taken]
    return order


@pytest.fixture
def server(tmp_path):
    with scripted_endpoint(lambda asked: chat(vote(*turn_of(asked)))) as server:
        server.entry = lambda name, **keys: {"openai": server.url, "model": name, "seed": 0, **keys}
        server.members = members_file(tmp_path, *(server.entry(name, samples=2) for name in "abc"))
        yield server


@pytest.fixture
def run(server, command, tmp_path):
    def call(*flags, lines=LINES):
        files = ["-src", write(tmp_path / "in", lines), "-output", tmp_path / "out"]
        files += ["--details", tmp_path / "details.jsonl"]
        return command("translate", "--members", server.members, *files, "--post_ensemble", *flags)

    return call


def local_entry(folder, name, count):
    options = {"name": name, "count": count}
    return {"python": f"{write(folder / 'm.py', [FUNCTION])}:member", "name": name, "options": options}


@pytest.mark.parametrize("lead", [1, 2, 3, 9])
def test_it_sends_just_what_asking_one_at_a_time_would(server, tmp_path, lead):
    entries = server.entry("a", samples=3), server.entry("b"), server.entry("c", samples=2, weight=1.01)
    order = [("c", 0), ("a", 0), ("b", 0), ("c", 1), ("a", 1), ("a", 2)]
    with Ensemble(members=members_file(tmp_path, *entries), stop_at_lead=lead) as ensemble:
        assert ensemble.method == "MajVote"
        *lines, blank = ensemble.candidates([*LINES, " "])
        winners = ensemble.select(lines)
    expected = {line: needed(order, line, lead) for line in LINES}
    assert sorted(map(turn_of, server.asked)) == sorted((*t, line) for line in LINES for t in expected[line])
    assert {each.text for each in blank} == {""}
    for line, candidates, winner in zip(LINES, lines, winners, strict=True):
        texts = [vote(*turn, line) for turn in sorted(expected[line])]
        assert [each.text for each in candidates] == texts
        assert texts.count(winner.text) == max(Counter(texts).values())


def test_compare_foretells_its_accuracy_and_calls(server, tmp_path):
    """The heavy member ties with two light ones."""
    entries = server.entry("a", samples=2), server.entry("b"), server.entry("c", weight=2), server.entry("d")
    members, right = members_file(tmp_path, *entries), ["x"] * len(LINES)
    with Ensemble(members=members, answers=True) as ensemble:
        rows = {row["name"]: row for row in compare(ensemble.candidates(LINES), right, answers=True)}
    server.asked.clear()
    with Ensemble(members=members, answers=True, stop_at_lead=2) as ensemble:
        winners = [each.text for each in ensemble.select(ensemble.candidates(LINES))]
    assert rows["Lead 2"]["accuracy"] == pytest.approx(100 * winners.count("x") / len(LINES))
    assert rows["Lead 2"]["calls"] == pytest.approx(len(server.asked) / len(LINES))


def test_a_conversation_is_asked_for_only_while_it_is_open(server):
    order = [(name, sample) for sample in range(2) for name in "abc"]
    chats = [
        [{"role": "system", "content": "Be brief."}, {"role": "user", "content": line}] for line in LINES
    ]
    with Ensemble(members=server.members, stop_at_lead=2) as ensemble:
        ensemble.translate(chats)
    assert all(asked.body["messages"] in chats for asked in server.asked)
    assert len(server.asked) == sum(len(needed(order, line, 2)) for line in LINES)


def test_serve_follows_it(server):
    with serving("--members", server.members, "--stop_at_lead", 1) as service:
        _, [answers] = request(f"{service.url}/translate", [{"src": line} for line in LINES])
    assert [each["tgt"] for each in answers] == [vote("a", 0, line) for line in LINES]
    assert len(server.asked) == len(LINES)


def test_weights_give_the_order(server):
    with Ensemble(members=server.members, stop_at_lead=1, weights={"a": 1, "b": 3, "c": 2}) as ensemble:
        assert ensemble.translate(LINES) == [vote("b", 0, line) for line in LINES]
    with pytest.raises(PostEnsembleError, match="by name"):
        Ensemble(members=server.members, stop_at_lead=1, weights=[1, 3, 2])


def test_a_local_member_is_decoded_once_and_a_saved_run_gives_the_same_winners(
    run, server, command, tmp_path
):
    entries = server.entry("a", samples=2), local_entry(tmp_path, "b", 3), local_entry(tmp_path, "c", 1)
    server.members = members_file(tmp_path, *entries)
    order = [("a", 0), ("b", 0), ("c", 0), ("a", 1), ("b", 1), ("b", 2)]
    expected = [needed(order, line, 2) for line in LINES]
    saved = tmp_path / "saved"
    for _ in range(2):
        log = run("--stop_at_lead", 2, "--candidates_dir", saved, lines=[*LINES, ""]).err
        assert f"took {sum(map(len, expected)) / len(LINES):.2f} calls a line" in log
        assert read(tmp_path / "decoded") == ["b 30", f"c {sum(len(turns) > 2 for turns in expected)}"]
        assert len(server.asked) == sum(member == "a" for turns in expected for member, _ in turns)
    found = [
        [each["text"] for each in own["candidates"]] for own in read_json_lines(tmp_path / "details.jsonl")
    ]
    assert found[:-1] == [
        [vote(*turn, line) for turn in sorted(turns)] for line, turns in zip(LINES, expected, strict=True)
    ]
    assert len(list(saved.glob("runs/*"))) == 1
    for pool in (saved, tmp_path / "details.jsonl"):
        assert command("select", pool, "--method", "MajVote").out.splitlines() == read(tmp_path / "out")
    references = write(tmp_path / "ref", ["x"] * 31)
    assert "MajVote" in command("compare", saved, "--ref", references).out


def test_it_shares_replies_with_a_run_without_it(run, server, tmp_path):
    saving = "--candidates_dir", tmp_path / "saved"
    assert run("--stop_at_lead", 2, *saving).status == run(*saving).status == 0
    assert len(server.asked) == len(set(map(turn_of, server.asked))) == 6 * len(LINES)


def test_a_late_rejection_has_the_users_line_and_a_rerun_sends_only_the_rest(run, server, tmp_path):
    order = [(name, sample) for sample in range(2) for name in "abc"]
    late = [line for line in LINES if ("b", 1) in needed(order, line, 2)][-1]
    usual = server.answer
    server.answer = lambda asked: failure(400) if turn_of(asked) == ("b", 1, late) else usual(asked)
    config = write(tmp_path / "config.yaml", ["stop_at_lead: 2"])
    assert_refused(run("-config", config), f"member b: source {late}:")
    server.answer = usual
    assert run("-config", config).status == 0
    assert len(server.asked) == 1 + sum(len(needed(order, line, 2)) for line in LINES)


def test_a_member_that_is_down_misses_its_turns(run, server, tmp_path):
    usual = server.answer
    server.answer = lambda asked: failure(401) if asked.body["model"] == "a" else usual(asked)
    assert run("--stop_at_lead", 1, "--min_members", 2).status == 0
    assert read(tmp_path / "out") == [vote("b", 0, line) for line in LINES]


def test_checkpoints_n_best_lists_count_in_turn(trio, translate, tmp_path):
    lines, details = ["", *random_lines(12, seed=1)], tmp_path / "details.jsonl"

    def texts(*flags):
        flags += ("--post_ensemble", "--pool_size", 2, "--details", details, "--workers", 1, "-min_length", 1)
        translate(trio, *flags, lines=lines)
        return [[each["text"] for each in line["candidates"]] for line in read_json_lines(details)[1:]]

    whole = texts()
    assert texts("--stop_at_lead", 9) == whole
    assert texts("--stop_at_lead", 1) == [line[:1] for line in whole]


@pytest.mark.slow
def test_real_replies_to_hard_problems_at_a_lead_of_two(run, server, shared, tmp_path):
    replies, right, verdicts = judged_replies(shared)
    server.answer = lambda asked: chat(replies[asked.body["model"]][int(asked.prompt)])
    server.members = members_file(tmp_path, *map(server.entry, replies))
    assert run("--answers", "--stop_at_lead", 2, lines=map(str, range(len(right)))).status == 0
    winners = [
        own["candidates"][own["winner"]]["member"] for own in read_json_lines(tmp_path / "details.jsonl")
    ]
    accuracy = verdicts[range(len(right)), list(map(list(replies).index, winners))].mean()
    print(f"{accuracy:.2%} for {len(server.asked) / len(right):.2f} requests a problem")
    assert accuracy >= 0.665 and len(server.asked) <= 4.2 * len(right)


@pytest.mark.slow
def test_real_samples_of_one_model_at_a_lead_of_three(run, server, shared, tmp_path):
    puzzles = read_records(shared / "data" / "answers" / "last-letters.jsonl.gz")
    server.answer = lambda asked: chat(puzzles[int(asked.prompt)]["generated_answer"][turn_of(asked)[1]])
    server.members = members_file(tmp_path, server.entry("a", samples=40))
    assert run("--answers", "--stop_at_lead", 3, lines=map(str, range(len(puzzles)))).status == 0
    found = [own["answer"] for own in read_json_lines(tmp_path / "details.jsonl")]
    hits = sum(
        "".join(filter(str.isalpha, answer or "")).lower() == own["answer"].lower()
        for answer, own in zip(found, puzzles, strict=True)
    )
    print(f"{hits / len(puzzles):.2%} for {len(server.asked) / len(puzzles):.2f} samples a puzzle")
    assert hits >= 0.825 * len(puzzles) and len(server.asked) <= 4.5 * len(puzzles)
