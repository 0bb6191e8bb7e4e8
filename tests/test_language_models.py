"""The commands, members files and Python of docs/language-models.md, run against a scripted endpoint."""

import itertools
import json
import re
from collections import defaultdict
from pathlib import Path

import pytest

from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.members.lineup import separate_members
from tests.endpoints import chat, scripted_endpoint
from tests.helpers import random_lines, read, read_json_lines, require_extra, write
from tests.pages import Page, arguments

PAGE = Page("language-models.md")
INPUTS = random_lines(12)
HEADLINES = [f"News:\n{line}" for line in INPUTS]


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands for every URL of the page. A model's first answer to a prompt is wrong, and so is each third."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-this-test")
    turns = defaultdict(itertools.count)

    def answer(asked):
        model = asked.body["model"]
        turn = next(turns[model, asked.prompt])
        if sum_ := re.match(r"What is (\d+) \+ (\d+)", asked.prompt):
            result = int(sum_[1]) + int(sum_[2])
            return chat(f"Way {turn}.\nThe answer is {result}." if turn % 3 else "The answer is 0.")
        return chat(f"News:\n{asked.prompt.partition(': ')[2]}" if turn % 3 else model)

    with scripted_endpoint(answer) as server:
        for path in PAGE.write_files():
            path.write_text(re.sub(r"https?://\S+", server.url, path.read_text()))
        write(tmp_path / "input.txt", INPUTS)
        yield server


def run(command, word=""):
    """Runs the page's commands that hold this word, and gives the last one's result."""
    for line in PAGE.commands():
        if word in line:
            result = command(*arguments(line))
            assert result.status == 0, result.err
    return result


def test_the_commands(command, server):
    for name, texts in {"gpt": ["off topic"] * 12, "llama": HEADLINES, "mistral": HEADLINES}.items():
        write(Path(f"{name}.jsonl"), (json.dumps({"id": n, "output": text}) for n, text in enumerate(texts)))
    write(Path("questions.txt"), ["What is 2 + 3?", "What is 999 + 1?"])
    write(Path("ref.txt"), (f"News: {line}" for line in INPUTS))
    write(Path("prompts.jsonl"), (json.dumps({"id": n, "prompt": text}) for n, text in enumerate(INPUTS)))
    compared = run(command).out

    assert [each["output"] for each in read_json_lines(Path("best.jsonl"))] == HEADLINES
    assert read(Path("best.txt")) == read(Path("ref.txt"))
    assert [each["text"] for each in read_json_lines(Path("answers.jsonl"))] == HEADLINES
    solved = read_json_lines(Path("solved.jsonl"))
    assert [(each["answer"], round(each["agreement"], 2)) for each in solved] == [("5", 0.67), ("1000", 0.67)]
    assert read(Path("solved.txt"))[0].startswith("Way ")
    assert re.search(r"^PostRouge .*100\.0", compared, re.MULTILINE) and "gpt-4o-mini" in compared
    keys = {(asked.body["model"], asked.authorization) for asked in server.asked}
    assert keys == {("qwen", None), ("gpt-4o-mini", "Bearer sk-for-this-test")}

    run(command, "--members")
    assert len(server.asked) == 12 * 6 + 2 * 6


@pytest.mark.slow
def test_the_local_model_is_accepted(server):
    """tests/members runs this model, which is slow."""
    require_extra("hf", "transformers")
    (entry,) = [text for text in PAGE.blocks("yaml") if "hf:" in text]
    Path("members.yaml").write_text(Path("members.yaml").read_text() + entry)
    *_, local = separate_members([], DecodeSettings(), "members.yaml", None)
    assert local.causal.uses_template and local.candidates_a_line() == 3


def test_the_python(server, capsys):
    (script,) = PAGE.blocks("python")
    exec(script, {})
    vote, headlines = capsys.readouterr().out.splitlines()
    assert vote.startswith("42 0.66")
    assert headlines == repr(["News:\nHeavy rain closed two roads in the north."])
