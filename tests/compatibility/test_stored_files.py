"""Details, weights, members files and saved candidates that were stored with eac4b42."""

import json
from pathlib import Path

import pytest

from tests.compatibility.recorded import FIXTURES, SYSTEMS, assert_kept, cases, files_under, recorded
from tests.helpers import read, read_json_lines

pytestmark = pytest.mark.usefixtures("in_a_copy")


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
def test_a_members_file_gives_the_same_candidates_and_selections(details, server, name):
    if name == "every_kind":  # For a checkpoint, eac4b42 took 1 for 0: a wrong result, since corrected.
        path = Path("members/every_kind.yaml")
        path.write_text(path.read_text().replace("block_ngram_repeat: 1", "block_ngram_repeat: 0"))
    flags = ["--members", f"members/{name}.yaml", "-src", "text/source.txt", "--workers", 1]
    assert_kept(
        details("translate", *flags, "--post_ensemble"), read_json_lines(Path(f"details/{name}.jsonl"))
    )
    assert server.tokens == ["Bearer secret"] * 2 * (name == "every_kind")


def test_only_the_member_whose_text_a_mend_changed_is_decoded_again(translate_again, server):
    before = files_under("saved/members")
    _, log = translate_again(f"{recorded('saved')['a members file']['flags']} --candidates_dir saved")
    assert "reusing 5 saved chunks; 1 to decode" in log
    after = files_under("saved/members")
    assert before.items() < after.items()
    assert not any("Zürich" in line for line in server.asked)
    (blocks_unigrams,) = after.keys() - before.keys()
    outputs = [line[0]["text"].split() for line in read_json_lines(blocks_unigrams)[1:]]
    assert any(outputs)
    assert all(len(set(words)) == len(words) for words in outputs)


@pytest.mark.parametrize("case", [case for case in cases("saved") if case.id != "a members file"])
def test_saved_candidates_are_reused_and_not_decoded_again(translate_again, server, case):
    before = files_under("saved/members")
    output, log = translate_again(f"{case['flags']} --candidates_dir saved -with_score")
    assert f"reusing {case['chunks']} saved chunks; 0 to decode" in log
    assert files_under("saved/members") == before
    assert not any("Zürich" in line for line in server.asked)
    assert_kept(
        [[text, float(score)] for text, score in (line.split("\t") for line in output)], case["output"]
    )


def test_the_second_chunk_of_a_long_source_is_reused(translate_again):
    """Its first chunk was deleted, as any part of the folder may be."""
    (chunk,) = before = files_under("saved_long/members")
    lines = [*[""] * 999, "w1 w2", "w3 w4 w5"]
    output, log = translate_again("-model models/m1.pt --candidates_dir saved_long", lines)
    assert "reusing 1 saved chunks; 1 to decode" in log
    assert before.items() < files_under("saved_long/members").items()
    assert output[1000:] == [read_json_lines(chunk)[1][0]["text"]]


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.glob("saved/runs/*")))
def test_a_saved_run_opens_whole(details, name):
    run = json.loads(Path("saved/runs", name).read_bytes())
    (chunk,), lines = run["chunks"], [[], [], []]
    for number, member in enumerate(run["members"]):
        if [number, 0] not in run["missing"]:
            _, *rows = read_json_lines(Path("saved/members", member["key"], f"{chunk['key']}.jsonl"))
            for line, row in zip(lines, rows, strict=True):
                known = [{key: value for key, value in each.items() if value is not None} for each in row]
                line += [each | {"member": member["name"]} for each in known]
    assert_kept([line["candidates"] for line in details("select", f"saved/runs/{name}")], lines, within=0)


def test_format_1_stays_readable(command):
    assert command("select", "saved_format_1", "--method", "MaxLik").out == "w28 w1 <unk> w22 w36\n\n"
