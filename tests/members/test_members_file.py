import shutil

import pytest

from tests.helpers import SOURCES, assert_refused, read_json_lines, write


def test_each_member_has_its_own_name_and_settings(trio, translate, tmp_path):
    for path in trio:
        shutil.copy(path, tmp_path)
    entries = [
        "- m1.pt",
        "- {model: m2.pt, name: long, min_length: 9}",
        "- {model: [m1.pt, m3.pt], runtime_ensemble: enssum}",
    ]
    members = write(tmp_path / "members.yaml", ["version: 1", "members:", *entries])
    translate([], "--post_ensemble", "--members", members, "-beam_size", 2, "--details", tmp_path / "d")
    columns = zip(*(line["candidates"] for line in read_json_lines(tmp_path / "d")), strict=True)
    assert {column[0]["member"]: [each["text"] for each in column] for column in columns} == {
        "m1": translate(trio[0], "-beam_size", 2),
        "long": translate(trio[1], "-beam_size", 2, "-min_length", 9),
        "EnsSum": translate(trio[::2], "-beam_size", 2, "--runtime_ensemble", "EnsSum"),
    }


def test_a_heavy_member_outvotes_the_rest(trio, translate, tmp_path):
    members = write(tmp_path / "members.yaml", [f"- {{model: {trio[2]}, weight: 1e6}}"])
    found = translate(trio[:2], "--post_ensemble", "PostRouge", "--members", members, "-min_length", 2)
    assert found == translate(trio[2], "-min_length", 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- {model: MODEL, beam_sise: 2}", "did you mean beam_size"),
        ("- {model: MODEL, beam_size: many}", "member 1: -beam_size"),
        ("- model: MODEL\n  model: MODEL", "line 2: not valid YAML: model is given twice"),
        ("- {model: MODEL, name: a}\n- {model: MODEL, name: a}", "two members are named a"),
        ("- {model: [MODEL, MODEL]}", "runtime_ensemble"),
        ("- {model: MODEL, transforms: [sentencepiece]}", "-src_subword_model"),
        ("- {model: MODEL, weight: -1}", "weight"),
        ("- {model: absent.pt}", "absent.pt"),
        ("- {name: a}", "needs one of"),
        ("- {url: 'ftp://127.0.0.1'}", "url: expected"),
        ("- {url: 'http://127.0.0.1:9', beam_size: 2}", "its own config"),
        ("- {hf: name, prompt: 'say {text}'}", "{src}"),
        ("version: 2\nmembers: [MODEL]", '"version" is 2'),
        ("", "expected `members:`"),
    ],
)
def test_a_mistake_is_named(model, command, tmp_path, text, cause):
    members = write(tmp_path / "members.yaml", [text.replace("MODEL", str(model()))])
    flags = ["-src", write(tmp_path / "in", SOURCES), "-output", tmp_path / "out", "--post_ensemble"]
    assert_refused(command("translate", "--members", members, *flags), cause)
