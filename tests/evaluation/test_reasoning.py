"""Marked reasoning counts in no score."""

import json

import pytest
import sacrebleu

import onmt_postens
from tests.helpers import read, write
from tests.labelled import labelled, write_labelled

MARKS = [
    "<think>{}</think> {}",
    "{}</think>{}",
    "<|channel|>analysis<|message|>{}<|channel|>final<|message|>{}",
]


def test_score_sees_only_the_answer(command, tmp_path):
    answers = ["the police arrest a man", "heavy rain shuts two roads", "markets fall again today"]
    references = ["police arrest a man", "heavy rain shuts the roads", "markets fall again today"]
    outputs = [mark.format("也许 police 也许", answer) for mark, answer in zip(MARKS, answers, strict=True)]
    files = write(tmp_path / "out", outputs), "--ref", write(tmp_path / "ref", references)
    result = command("score", *files, "--bleu", "--chrf", "--json")
    for scores in (json.loads(result.out)[0], onmt_postens.score(outputs, references, bleu=True, chrf=True)):
        assert scores["rouge1"] == pytest.approx(100 * (8 / 9 + 8 / 10 + 1) / 3)
        assert scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu(answers, [references]).score)
        assert scores["chrf"] == pytest.approx(sacrebleu.corpus_chrf(answers, [references]).score)
    assert not result.err


@pytest.mark.parametrize("name", ["compare", "tune", "learn"])
def test_reasoning_changes_no_result(command, tmp_path, name):
    data = write_labelled(tmp_path, labelled(24))

    def result(*flags):
        flags = ["--ref", data.ref, "--output", tmp_path / "result.json", *flags]
        assert command(name, *data.systems, *flags).status == 0
        stored = json.loads((tmp_path / "result.json").read_text())
        return {key: value for key, value in stored.items() if key != "options"}

    plain = result()
    for path, mark in zip(data.systems, MARKS, strict=False):
        write(path, map(mark.format, data.references, read(path)))
    assert result() == result("--skip_reasoning") == plain
