"""Which existing files `select` may replace."""

import json

import pytest

from tests.helpers import assert_refused, read, write, write_systems

SYSTEMS = {
    "bart": ["police arrest man", "rain closes roads"],
    "t5-base": ["police hold man", "rain closes two roads"],
    "t5-large": ["police arrest suspect", "storm closes roads"],
    "t5-small": ["police arrest a man", "rain closes the roads"],
}


@pytest.mark.parametrize("flag", ["--details", "--output"])
def test_a_flag_without_its_name_costs_no_system(command, tmp_path, flag):
    files = write_systems(tmp_path, **SYSTEMS)
    for given in (files, files[1:]):
        assert_refused(command("select", flag, *given), flag, given[0])
    assert list(map(read, files)) == list(SYSTEMS.values())


@pytest.mark.parametrize("flag", ["--details", "--output"])
def test_nor_a_system_of_records(command, tmp_path, flag):
    records = {
        name: [json.dumps({"id": number, "text": text}) for number, text in enumerate(lines)]
        for name, lines in SYSTEMS.items()
    }
    files = [write(tmp_path / f"{name}.jsonl", lines) for name, lines in records.items()]
    assert_refused(command("select", flag, *files, "--id_field", "id"), flag, files[0])
    assert read(files[0]) == records["bart"]
    own = [flag, tmp_path / "all.jsonl", *files, "--id_field", "id"]
    assert [command("select", *own).status for _ in range(2)] == [0, 0]


def test_short_answers_are_no_earlier_output(command, tmp_path):
    files = write_systems(tmp_path, a=["yes", "no"], b=["yes", "yes"], c=["no", "no"], d=["yes", "no", "no"])
    assert_refused(command("select", "--output", *files), "looks like the first")


@pytest.mark.parametrize(
    ("name", "content"),
    [("gold.jsonl", '{"id": 1, "answer": "a"}'), ("prompts.csv", "id,prompt"), ("members.yaml", "- a.pt")],
)
def test_winners_replace_no_other_records_and_no_config(command, tmp_path, name, content):
    path = write(tmp_path / name, [content])
    assert_refused(command("select", *write_systems(tmp_path, **SYSTEMS), "--output", path), name)
    assert read(path) == [content]


def test_a_rerun_replaces_its_own_output(command, tmp_path):
    files, best = write_systems(tmp_path, **SYSTEMS), tmp_path / "winners.txt"
    assert [command("select", "--output", best, *files).status for _ in range(2)] == [0, 0]
    best = tmp_path / "all.txt"
    for flags in ([*files, "--output", best], [f"--output={best}", *files]):
        write(best, ["from other", "systems"])
        assert command("select", *flags).status == 0
        assert read(best) == command("select", *files).out.splitlines()
