"""`learn`, on synthetic outputs."""

import json
import os
import random
import subprocess

import numpy as np
import pytest
import sacrebleu

from onmt_postens import select_many
from onmt_postens.evaluation import learning_lines
from onmt_postens.scorers.rouge import F, Rouge
from tests.helpers import OURS, assert_refused, read, require_extra, write, write_systems
from tests.labelled import FILLERS, MEMBERS, labelled, write_labelled, write_scores


@pytest.fixture
def data(tmp_path):
    return write_labelled(tmp_path / "valid", labelled(150))


@pytest.fixture
def new(tmp_path):
    return write_labelled(tmp_path / "test", labelled(400, seed=1))


@pytest.fixture
def learn(command, tmp_path):
    def call(*flags, status=0):
        result = command("learn", *flags, "--output", tmp_path / "selector.json")
        if not status:
            assert result.status == 0, result.err
            result.path = tmp_path / "selector.json"
            result.report = json.loads(result.path.read_text())["learning"]
        return result

    return call


def rouge(texts, data):
    return 100 * Rouge([data.references]).score(texts)[:, :2, F].mean()


def fillers(candidate, _number=None):
    return sum(word in FILLERS for word in candidate.text.split())


def test_from_references_it_beats_consensus_by_what_it_says(learn, command, data, new):
    result = learn(*data.systems, "--src", data.src, "--ref", data.ref)
    assert not result.err
    ours = command("select", *new.systems, "--src", new.src, "--selector", result.path).out.splitlines()
    assert rouge(ours, new) > rouge([each.text for each in select_many(new.lines)], new) + 5
    best = new.systems[MEMBERS.index(result.report["best_member"])]
    low, high = result.report["interval"]
    # The new lines are a sample too, with a standard error of about 0.9.
    assert 0 < low - 1.5 < rouge(ours, new) - rouge(read(best), new) < high + 1.5
    assert f"(95% interval {low:+.2f} to {high:+.2f})" in result.out


@pytest.mark.parametrize("metric", ["chrf", "bleu"])
def test_the_scores_that_it_aims_at_are_sacrebleus(learn, data, metric):
    other = write(data.ref.with_name("other"), [line[0].text + " topic1" for line in data.lines])
    report = learn(*data.systems, "--ref", data.ref, other, "--metric", metric).report
    score = getattr(sacrebleu, f"sentence_{metric}")
    triples = zip(select_many(data.lines), data.references, read(other), strict=True)
    expected = np.mean([score(each.text, references).score for each, *references in triples])
    assert (
        report["held_out"][1] | {"model": "PostCosB", "score": pytest.approx(expected)}
        == report["held_out"][1]
    )


def test_from_scores_it_learns_what_they_reward(learn, data, new, tmp_path):
    """Here length, which consensus does not. Errors with --lower_is_better are the same labels."""
    words = write_scores(tmp_path / "words", data.lines, lambda each, _: len(each.text.split()))
    result = learn(*data.systems, "--scores", words)
    longest = [max(len(each.text.split()) for each in line) for line in new.lines]
    chosen = [len(each.text.split()) for each in select_many(new.lines, selector=result.path)]
    assert np.mean(np.equal(chosen, longest)) > 0.95
    errors = write_scores(tmp_path / "errors", data.lines, lambda each, _: 100 - len(each.text.split()))
    negated = learn(*data.systems, "--scores", errors, "--lower_is_better").report
    assert negated["interval"] == pytest.approx(result.report["interval"])
    assert negated["held_out"][0]["score"] == pytest.approx(100 - result.report["held_out"][0]["score"])


def test_when_nothing_beats_the_best_member_the_file_selects_it(learn, command, data, new, tmp_path):
    noise = random.Random(0)
    scores = write_scores(tmp_path / "s", data.lines, lambda each, _: noise.gauss(each.member == "cy", 1))
    result = learn(*data.systems, "--src", data.src, "--scores", scores)
    assert "Nothing clearly beats the best member (cy)" in result.out
    for systems in (new.systems, new.systems[2:3]):  # It needs neither the others nor the source.
        assert command("select", *systems, "--selector", result.path).out.splitlines() == read(new.systems[2])
    line = {"ann": "another text", "cy": " "}
    assert select_many([line], selector=result.path)[0].text == "another text"


def test_labels_that_are_noise_seldom_pass_for_a_gain(learn, data, tmp_path):
    kept = []
    for seed in range(30):
        noise = random.Random(seed)
        scores = write_scores(tmp_path / str(seed), data.lines, lambda *_, noise=noise: noise.random())
        kept.append(learn(*data.systems, "--scores", scores, "--lines", 50).report["kept"])
    assert kept.count("Best member") >= 27


def test_references_of_other_lines_teach_nothing(learn, data):
    shuffled = write(data.ref, random.Random(0).sample(data.references, 150))
    flags = [*data.systems, "--src", data.src, "--ref", shuffled]
    assert_refused(learn(*flags, status=1), "out of step")
    assert_refused(learn(*flags, "--input_format", "text", status=1), "nothing to learn", shuffled)
    result = learn(*flags, "--input_format", "text", "--lines", 60)
    assert result.report["kept"] == "Best member"
    assert f"check that {shuffled} is for these lines" in result.err


def test_documents_and_copies_are_held_out_whole(learn, tmp_path):
    """Each line comes five times, which adds no knowledge."""
    data = write_labelled(tmp_path, labelled(30))
    once = learn(*data.systems, "--ref", data.ref).report
    data.lines, data.sources, data.references = data.lines * 5, data.sources * 5, data.references * 5
    write_labelled(tmp_path, data)
    documents = write(tmp_path / "docs", [f"news\t{number}" for number in range(30)] * 5)
    for flags in (["--docs", documents], []):
        result = learn(*data.systems, "--ref", data.ref, *flags)
        assert "by 30 documents" in result.out
        assert "warning" not in result.err
        assert np.diff(result.report["interval"]) > 0.7 * np.diff(once["interval"])


def test_outside_scores_are_features_and_then_are_needed(learn, command, data, new, tmp_path):
    def secret(candidate, number):
        return random.Random(f"{number} {candidate.member}").random()

    labels = write_scores(tmp_path / "human", data.lines, secret)
    estimates = write_scores(tmp_path / "valid" / "qe", data.lines, lambda *each: 1000 * secret(*each) - 7)
    result = learn(*data.systems, "--scores", labels, "--outside_scores", estimates)
    assert "also give the outside score qe" in result.out
    flags = ["select", *new.systems, "--selector", result.path]
    assert_refused(command(*flags), "line 1", "(ann)", 'outside score "qe"', "--outside_scores")
    misnamed = write_scores(tmp_path / "test_qe", new.lines, secret)
    assert_refused(command(*flags, "--outside_scores", misnamed), "has test_qe", "a folder of that name")
    rescaled = write_scores(tmp_path / "qe", new.lines, secret)
    assert "outside score qe varies" in command(*flags, "--outside_scores", rescaled).err
    given = write_scores(tmp_path / "test" / "qe", new.lines, lambda *each: 1000 * secret(*each) - 7)
    expected = [
        max(line, key=lambda each: secret(each, number)).text for number, line in enumerate(new.lines)
    ]
    assert np.mean(np.equal(command(*flags, "--outside_scores", given).out.splitlines(), expected)) > 0.97


def test_a_score_that_some_candidates_lack_is_left_out(learn, data, tmp_path):
    gaps = write_scores(
        tmp_path / "qe", data.lines, lambda each, line: "NA" if (each.member, line) == ("bob", 3) else 1
    )
    result = learn(*data.systems, "--ref", data.ref, "--outside_scores", gaps)
    assert "left out the score qe, since it is missing for 1 candidates of bob" in result.err
    assert "outside score" not in result.out


def test_a_utility_is_a_feature_and_the_file_never_loads_it(learn, command, data, new, tmp_path):
    code = "def odd(lines, sources):\n    return [[len(text) % 2 for text in line] for line in lines]"
    utility = f"{write(tmp_path / 'mine.py', [code])}:odd"
    labels = write_scores(tmp_path / "labels", data.lines, lambda each, _: len(each.text) % 2)
    flags = [
        "select",
        *new.systems,
        "--selector",
        learn(*data.systems, "--scores", labels, "--utility", utility).path,
    ]
    assert_refused(command(*flags), "was learned with --utility", "odd")
    chosen = command(*flags, "--utility", utility).out.splitlines()
    assert [len(text) % 2 for text in chosen] == [
        max(len(each.text) % 2 for each in line) for line in new.lines
    ]


@pytest.mark.slow
def test_a_sentence_model_is_a_feature(learn, command, tmp_path):
    require_extra("sentence", "sentence_transformers")
    generator = random.Random(0)
    pairs = [
        ("dog", "puppy"),
        ("car", "automobile"),
        ("ocean", "sea"),
        ("doctor", "physician"),
        ("rain", "storm"),
    ]
    drawn = [generator.sample(pairs, 3) for _ in range(60)]
    answers = [generator.randrange(3) for _ in drawn]
    systems = write_systems(tmp_path, **{str(n): [line[n][1] for line in drawn] for n in range(3)})
    source = write(tmp_path / "input", [line[answer][0] for line, answer in zip(drawn, answers, strict=True)])
    (tmp_path / "passed").mkdir()
    write_systems(tmp_path / "passed", **{str(n): [answer == n for answer in answers] for n in range(3)})
    flags = [*systems, "--src", source, "--sentence_model", "sentence-transformers/all-MiniLM-L6-v2"]
    path = learn(*flags, "--scores", tmp_path / "passed").path
    expected = [line[answer][1] for line, answer in zip(drawn, answers, strict=True)]
    assert command("select", *flags, "--selector", path).out.splitlines() == expected
    assert_refused(command("select", *flags[:-2], "--selector", path), "--sentence_model")


def test_n_best_files_and_their_details_teach_the_same(learn, command, tmp_path):
    data = write_labelled(tmp_path, labelled(60, pool_size=3))
    from_files = learn(*data.systems, "--n_best", 3, "--ref", data.ref).path.read_text()
    details = tmp_path / "details.jsonl"
    command("select", *data.systems, "--n_best", 3, "--details", details)
    result = learn(details, "--ref", data.ref)
    assert result.path.read_text() == from_files
    assert not command("select", details, "--selector", result.path).err
    flat = write_labelled(tmp_path / "flat", labelled(5))
    assert (
        "learned on up to 3 candidates a member"
        in command("select", *flat.systems, "--selector", result.path).err
    )


def test_unrated_and_empty_outputs_are_passed_over(learn, data, tmp_path):
    def label(candidate, number):
        return "" if number < 10 or (candidate.member == "bob" and number % 2 == 0) else -fillers(candidate)

    write(data.systems[0], ["" if number % 3 else text for number, text in enumerate(read(data.systems[0]))])
    result = learn(*data.systems, "--scores", write_scores(tmp_path / "scores", data.lines, label))
    assert result.report["lines"] == 140
    assert "left out 10 of 150 lines" in result.err


@pytest.mark.parametrize("words", [["yes", "no"], ["?", "!"], ["東京で雨", "大阪は晴れ"], ["same", "same"]])
def test_answers_of_one_word_or_none(learn, tmp_path, words):
    generator = random.Random(0)
    truth = generator.choices(words, k=80)
    noisy = {
        name: [each if generator.random() < 0.6 else generator.choice(words) for each in truth]
        for name in "abcde"
    }
    systems, references = write_systems(tmp_path, **noisy), write(tmp_path / "reference", truth)
    path = learn(*systems, "--ref", references, "--src", write(tmp_path / "input", [""] * 80)).path
    line = dict(zip("abcde", [words[0]] * 4 + [""], strict=True))
    assert select_many([line], sources=[""], selector=path)[0].text == words[0]


def test_the_same_lines_give_the_same_file(data, tmp_path):
    def written(seed):
        flags = ["learn", *data.systems, "--src", data.src, "--ref", data.ref, "--output", tmp_path / seed]
        subprocess.run([*OURS, *map(str, flags)], env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
        return (tmp_path / seed).read_bytes()

    assert written("1") == written("2")


def test_mistakes_are_refused_and_an_earlier_selector_survives(learn, command, data, tmp_path, monkeypatch):
    earlier = write(tmp_path / "selector.json", ["earlier"])
    scores = write_scores(tmp_path / "scores", data.lines, fillers)
    for flags, *causes in [
        ([], "either --ref", "--scores"),
        (["--ref", data.ref, "--scores", scores], "either --ref"),
        (["--ref", data.ref, "--lower_is_better"], "--lower_is_better"),
        (["--scores", scores, "--metric", "chrf"], "--metric"),
        (["--scores", tmp_path / "none"], "none"),
        (["--ref", data.ref, "--lines", 19], "20 lines or more", "found 19"),
        (["--ref", write(tmp_path / "short", data.references[1:])], "short", "149"),
        (["--ref", data.ref, "--docs", write(tmp_path / "two", "ab" * 75)], "3 documents or more"),
        (["--ref", data.ref, "--docs", write(tmp_path / "gap", "a bcd" * 30)], "gap, line 2", "blank"),
    ]:
        assert_refused(learn(*data.systems, *flags, status=1), *causes)
    assert_refused(learn(data.systems[0], "--ref", data.ref, status=1), "two labelled texts")
    monkeypatch.setattr(learning_lines, "MOST_CANDIDATES", 300)
    assert_refused(learn(*data.systems, "--ref", data.ref, status=1), "up to 300 candidates", "--lines 75")
    assert read(earlier) == ["earlier"]
    assert_refused(
        command("learn", *data.systems, "--scores", scores, "--output", scores / "ann.txt"), "ann.txt"
    )


def test_a_member_that_was_never_rated_is_refused(learn, data, tmp_path):
    scores = write_scores(tmp_path / "s", data.lines, lambda each, _: "NA" if each.member == "ann" else 1)
    assert_refused(learn(*data.systems, "--scores", scores, status=1), "no output of ann")


def test_it_says_when_the_best_member_needs_the_others(learn, data, tmp_path):
    write(data.systems[0], ["" if number % 3 else text for number, text in enumerate(read(data.systems[0]))])
    scores = write_scores(tmp_path / "s", data.lines, lambda each, _: each.member == "ann")
    assert "ann has no text on 100 lines" in learn(*data.systems, "--scores", scores).out


def test_the_scale_of_the_scores_changes_no_choice(learn, data, tmp_path):
    def folder(scale):
        return write_scores(tmp_path / str(scale), data.lines, lambda each, _: -scale * fillers(each))

    usual, tiny = (learn(*data.systems, "--scores", folder(scale)).report for scale in (1, 1e-10))
    assert tiny["expected_gain"] * 1e10 == pytest.approx(usual["expected_gain"], rel=0.05)
    assert_refused(learn(*data.systems, "--scores", folder(1e160), status=1), "scale them")


def test_outside_scores_that_nothing_uses(learn, command, data, tmp_path):
    flags = [*data.systems, "--outside_scores", write_scores(tmp_path / "qe", data.lines, fillers)]
    for name, *more in (["select"], ["compare", "--ref", data.ref], ["tune", "--ref", data.ref]):
        assert_refused(command(name, *flags, *more, "--output", tmp_path / "out"), "--outside_scores")
    selector = learn(*data.systems, "--ref", data.ref).path
    assert "no use for the outside score qe" in command("select", *flags, "--selector", selector).err


def test_scores_that_count_errors_or_belong_elsewhere_get_a_warning(learn, data, tmp_path):
    def strays(candidate, number):
        return len(set(candidate.text.split()) ^ set(data.references[number].split() + FILLERS))

    errors = write_scores(tmp_path / "errors", data.lines, strays)
    assert "add --lower_is_better" in learn(*data.systems, "--scores", errors).err
    assert not learn(*data.systems, "--scores", errors, "--lower_is_better").err
    for file in errors.iterdir():
        write(file, read(file)[::-1])
    assert "check their order" in learn(*data.systems, "--scores", errors).err
