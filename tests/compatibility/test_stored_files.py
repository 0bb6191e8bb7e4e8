"""Details, weights, members files and saved candidates that were stored with eac4b42."""

import json
from pathlib import Path

import pytest

from tests.compatibility.recorded import FIXTURES, SYSTEMS, assert_kept, cases, files_under, recorded
from tests.helpers import read, read_json_lines, write
from tests.host_defaults import HOST_DEFAULTS

pytestmark = pytest.mark.usefixtures("in_a_copy")


def without_score(candidate):
    return {key: value for key, value in candidate.items() if key != "score"}


@pytest.fixture
def details(command):
    """`details(COMMAND, FLAGS...)` gives the lines of its --details."""

    def call(*arguments):
        result = command(*arguments, "--output", "out.txt", "--details", "out.jsonl")
        assert result.status == 0, result.err
        return read_json_lines(Path("out.jsonl"))

    return call


@pytest.fixture
def translate_again(translate):
    """`translate`, on the recorded source unless `lines` are given."""

    def call(flags, lines=None):
        lines = lines or read(Path("text/source.txt"))
        output = translate([], *flags.split(), "--workers", 1, lines=lines)
        return output, translate.result.err

    return call


@pytest.mark.parametrize(
    ("name", "flags"), [("pool", "--method PostVmfB"), ("lm", "--method LMRank"), ("fused", "--fuse")]
)
def test_details_are_read_whole_and_give_the_same_selections(details, name, flags):
    path = Path(f"details/{name}.jsonl")
    assert_kept(details("select", path, *flags.split()), read_json_lines(path))


@pytest.mark.parametrize("name", recorded("weights"))
def test_weights_bring_their_method_and_options(details, name):
    old = recorded("weights")[name]
    assert_kept(details("select", *SYSTEMS, "--weights", f"weights/{name}.json")[: len(old)], old)


@pytest.mark.parametrize(
    "name", ["every_kind", "bare_list", pytest.param("hugging_face", marks=pytest.mark.slow)]
)
def test_a_members_file_gives_the_same_candidates(details, server, name):
    if name == "every_kind":  # For a checkpoint, eac4b42 took 1 for 0: a wrong result, since corrected.
        path = Path("members/every_kind.yaml")
        path.write_text(path.read_text().replace("block_ngram_repeat: 1", "block_ngram_repeat: 0"))
    flags = ["--members", f"members/{name}.yaml", "-src", "text/source.txt", "--workers", 1]
    found = details("translate", *flags, *HOST_DEFAULTS, "--post_ensemble", "--tokenizer", "none")
    for line, old in zip(found, read_json_lines(Path(f"details/{name}.jsonl")), strict=True):
        assert_kept(line["candidates"], [without_score(each) for each in old["candidates"]])
    assert server.tokens == ["Bearer secret"] * 2 * (name == "every_kind")


@pytest.mark.parametrize("case", [case for case in cases("saved") if case.id != "a members file"])
def test_only_a_servers_saved_candidates_are_reused(translate_again, server, case):
    """The engines' own lack their `finish_reason`. Under the old defaults, their text comes again."""
    before = files_under("saved/members")
    flags = " ".join(map(str, HOST_DEFAULTS))
    if "server.yaml" in case["flags"]:  # Two servers make no majority.
        flags += " --similarity operator:eq"
    output, log = translate_again(f"{flags} {case['flags']} --candidates_dir saved")
    assert ("reusing" in log) == ("server.yaml" in case["flags"])
    assert before.items() <= files_under("saved/members").items()
    assert not any("Zürich" in line for line in server.asked)
    if "--post_ensemble" not in case["flags"]:
        assert output == [text for text, _ in case["output"]]


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.glob("saved/runs/*")))
def test_a_saved_run_opens_whole(details, name):
    # Two candidates without scores make no majority.
    ranker = write(
        Path("ranker.py"), ["def equal(lines, sources): return [[0] * len(line) for line in lines]"]
    )
    run = json.loads(Path("saved/runs", name).read_bytes())
    (chunk,), lines = run["chunks"], [[], [], []]
    for number, member in enumerate(run["members"]):
        if [number, 0] not in run["missing"]:
            _, *rows = read_json_lines(Path("saved/members", member["key"], f"{chunk['key']}.jsonl"))
            for line, row in zip(lines, rows, strict=True):
                known = [{key: value for key, value in each.items() if value is not None} for each in row]
                line += [each | {"member": member["name"]} for each in known]
    found = details("select", f"saved/runs/{name}", "--utility", f"{ranker}:equal")
    assert_kept([line["candidates"] for line in found], lines, within=0)


def test_format_1_stays_readable(command):
    assert command("select", "saved_format_1", "--method", "MaxLik").out == "w28 w1 <unk> w22 w36\n\n"
