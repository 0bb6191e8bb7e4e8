"""A user's own member, with a user's own utility, through the command, the service and the API."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from onmt_postens import Ensemble, PostEnsembleError
from tests.helpers import (
    SOURCES,
    assert_refused,
    random_lines,
    read,
    read_json_lines,
    request,
    require_extra,
    write,
)
from tests.servers import serving

CODE = """
import os

def lead(count, note=None):
    print("loading")
    return lambda sources: [" ".join(source.split()[:count]) for source in sources]

def several():
    return lambda sources: [(source.upper(), "two\\nlines", source[::-1]) for source in sources]

def process_id():
    return lambda sources: [str(os.getpid()) for _ in sources]

def fragile(answer=None):
    def generate(sources):
        if "bad" in sources and answer is None:
            raise KeyError("no such word")
        return [answer if source == "bad" else source for source in sources]
    return generate

def drops_one():
    return lambda sources: sources[1:]

def broken():
    raise OSError("no model here")

def returns_nothing():
    pass

def half_the_source(lines, sources):
    return [
        [-abs(2 * len(text.split()) - len(source.split())) - at / 100 for at, text in enumerate(texts)]
        for texts, source in zip(lines, sources)
    ]
"""
LEADS = [f"{{python: 'mine.py:lead', options: {{count: {count}}}}}" for count in (1, 3, 5)]


@pytest.fixture
def members(tmp_path):
    """`members(ENTRIES...)` writes a members file beside the code, away from the working folder."""
    folder = tmp_path / "theirs"
    folder.mkdir()
    write(folder / "mine.py", [CODE])
    return lambda *entries: write(folder / "members.yaml", [f"- {entry}" for entry in entries])


@pytest.fixture
def utility(tmp_path):
    return f"{tmp_path}/theirs/mine.py:half_the_source"


def nearest_half(source, others=()):
    words = source.split()
    texts = [text for text in [*others, *(" ".join(words[:count]) for count in (1, 3, 5))] if text]
    return min(texts, key=lambda text: abs(2 * len(text.split()) - len(words)), default="")


@pytest.mark.parametrize("workers", [1, 2])
def test_the_command_takes_both_beside_a_checkpoint(model, members, utility, translate, workers):
    lines = ["", *SOURCES]
    expected = [
        nearest_half(line, [own]) for line, own in zip(lines, translate(model(), lines=lines), strict=True)
    ]
    flags = ["--post_ensemble", "--members", members(*LEADS), "--utility", utility, "--workers", workers]
    assert translate(model(), *flags, lines=lines) == expected
    assert "PostCustom chose among 4 members" in translate.result.err
    assert translate.result.out == ""


def test_the_api_takes_both(members, utility):
    with Ensemble(members=members(*LEADS), utility=utility, workers=2) as ensemble:
        assert ensemble.translate(SOURCES) == list(map(nearest_half, SOURCES))
        assert [each.member for each in ensemble.candidates(["a"])[0]] == ["lead", "lead#2", "lead#3"]


def test_the_service_takes_both_and_no_request_names_code(members, utility):
    require_extra("serve", "fastapi")
    with serving("--members", members(*LEADS), "--utility", utility) as server:
        (reply,) = request(f"{server.url}/translate", [{"src": line} for line in SOURCES])[1]
        assert [each["tgt"] for each in reply] == list(map(nearest_half, SOURCES))
        body = {"lines": [["a", "a b"]] * 2, "sources": ["w x", "w x y z"]}
        assert [each["text"] for each in request(f"{server.url}/select", body)[1]] == ["a", "a b"]
        assert request(f"{server.url}/select", body | {"sources": ["w"]})[0] == 422
        for key in ("utility", "similarity", "members"):
            status, refusal = request(f"{server.url}/select", body | {key: utility})
            assert (status, refusal["error"]) == (422, f"body.{key}: Extra inputs are not permitted")


def test_a_line_that_breaks_the_member_fails_only_its_own_request(members):
    require_extra("serve", "fastapi")
    lines = [*SOURCES, "bad"] * 4
    with serving("--members", members("python: mine.py:fragile")) as server, ThreadPoolExecutor(16) as pool:
        assert request(f"{server.url}/translate", [{"src": "fine"}])[0] == 200
        statuses = pool.map(lambda line: request(f"{server.url}/translate", [{"src": line}])[0], lines)
        assert list(statuses) == [422 if line == "bad" else 200 for line in lines]


def test_a_member_that_is_down_rests_and_a_bad_line_rests_none(members, tmp_path):
    code = [
        "import os",
        "def remote(flag):",
        "    return lambda sources: [source[os.path.exists(flag) and 99] for source in sources]",
    ]
    write(tmp_path / "theirs/far.py", code)
    entries = members(
        "python: mine.py:fragile", f"{{python: 'far.py:remote', options: {{flag: {tmp_path}/down}}}}"
    )
    with Ensemble(members=entries, min_members=1, workers=1) as ensemble:

        def voters(*lines):
            return [each.member for each in ensemble.candidates(lines)[0]]

        assert [voters("good"), voters("bad"), voters("good")] == [
            ["fragile", "remote"],
            ["remote"],
            ["fragile", "remote"],
        ]
        (tmp_path / "down").touch()
        assert voters("one", "two") == ["fragile"]
        (tmp_path / "down").unlink()
        assert voters("three") == ["fragile"]


def test_the_operators_utility_is_not_blamed_on_the_client(tmp_path):
    code = write(tmp_path / "u.py", ["def u(lines, sources): raise MemoryError('no room')"])
    with serving("--utility", f"{code}:u") as server:
        assert request(f"{server.url}/select", {"lines": [["a"]]})[0] == 500
        assert "no room" in server.stderr.readline()


@pytest.mark.parametrize("workers", [1, 2])
def test_two_folders_may_hold_modules_of_one_name(tmp_path, workers):
    code = ["import early", "def make():", "    def generate(sources):", "        import late"]
    code += ["        return [early.NAME + late.NAME for _ in sources]", "    return generate"]
    for name in "AB":
        (tmp_path / name).mkdir()
        write(tmp_path / name / "gen.py", code)
        for module in ("early", "late"):
            write(tmp_path / name / f"{module}.py", [f"NAME = '{name}'"])
    entries = write(tmp_path / "m.yaml", [f"- python: {name}/gen.py:make" for name in "ABBA"])
    with Ensemble(members=entries, workers=workers) as ensemble:
        for _ in range(2):
            assert [each.text for each in ensemble.candidates(["x"])[0]] == ["AA", "BB", "BB", "AA"]


def test_a_seed_that_cannot_reach_it_draws_a_warning(members, translate):
    translate([], "--post_ensemble", "--members", members(*LEADS), "-seed", 3, "--workers", 1)
    assert translate.result.err.count("do not follow -seed") == 1


def test_it_runs_in_the_workers(members, translate, tmp_path):
    entries = members(*["python: mine.py:process_id"] * 2)
    with Ensemble(members=entries, workers=2) as ensemble:
        processes = {int(each.text) for each in ensemble.candidates(["a"])[0]}
    assert len(processes - {os.getpid()}) == 2


@pytest.mark.parametrize(("flags", "kept"), [([], 3), (["--pool_size", 2], 2)])
def test_a_list_of_texts_shares_one_vote(members, translate, tmp_path, flags, kept):
    flags = [*flags, "--members", members("python: mine.py:several", LEADS[0]), "--details", tmp_path / "d"]
    translate([], "--post_ensemble", *flags, lines=["ab cd"])
    *own, other = read_json_lines(tmp_path / "d")[0]["candidates"]
    assert [each["text"] for each in own] == ["AB CD", "two lines", "dc ba"][:kept]
    assert own[0]["score"] == pytest.approx(0.5 / kept + 0.5 * 0.5**0.5)
    assert other["member"] == "lead"


def test_saved_outputs_follow_the_code_and_the_options(members, translate, command, utility, tmp_path):
    def decoded(keys="", options="count: 2"):
        entry = f"{{python: 'mine.py:lead', options: {{{options}}}, {keys}}}"
        translate([], "--post_ensemble", "--members", members(entry), "--candidates_dir", tmp_path / "saved")
        return "loading" in translate.result.err

    assert [decoded(), decoded(), decoded("weight: 2")] == [True, False, False]
    assert [decoded("revision: 2"), decoded(options="count: 3")] == [True, True]
    named = f"count: 2, note: {{2024-05-01: [{write(tmp_path / 'note', ['one'])}]}}"
    assert [decoded(options=named), decoded(options=named)] == [True, False]
    write(tmp_path / "note", ["two"])
    assert decoded(options=named)
    write(tmp_path / "theirs/mine.py", [CODE.replace("[:count]", "[-count:]")])
    assert decoded()
    assert read(tmp_path / "output.txt") == [" ".join(line.split()[-2:]) for line in SOURCES]


def test_a_utility_reads_saved_candidates_and_the_code_may_move(
    members, translate, command, utility, tmp_path
):
    flags = ["--post_ensemble", "--candidates_dir", tmp_path / "saved", "--members"]
    translate([], *flags, members(*LEADS))
    translate([], *flags, shutil.copytree(tmp_path / "theirs", tmp_path / "moved") / "members.yaml")
    assert "reusing 3 saved chunks; 0 to decode" in translate.result.err
    result = command("select", tmp_path / "saved", "--src", tmp_path / "source.txt", "--utility", utility)
    assert result.out.splitlines() == list(map(nearest_half, SOURCES))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("python: mine.py:fragile", "fragile raised KeyError: 'no such word' (at mine.py:17)"),
        ("{python: 'mine.py:fragile', options: {answer: .nan}}", "fragile returned nan; expected a text"),
        ("""{python: 'mine.py:fragile', options: {answer: "\\ud800"}}""", "fragile returned ['\\ud800']"),
        ("{python: 'mine.py:fragile', options: {answer: []}}", "fragile returned []; expected a text"),
    ],
)
def test_a_failure_names_the_function_and_the_files_line(members, command, tmp_path, entry, cause, workers):
    source = write(tmp_path / "in", [*random_lines(1500), "", "bad", "w1"])
    flags = ["-src", source, "-output", write(tmp_path / "out", ["earlier"]), "--workers", workers]
    result = command("translate", "--post_ensemble", "--members", members(entry), *flags)
    assert_refused(result, "member fragile: source line 1502: ", f"mine.py:{cause}")
    assert read(tmp_path / "out") == ["earlier"]


def test_a_utilitys_failure_names_the_files_lines(members, command, tmp_path):
    code = write(tmp_path / "u.py", ["def u(lines, sources): return [[1 / (s != 'bad')] for s in sources]"])
    flags = ["-src", write(tmp_path / "in", [*random_lines(1500), "bad"]), "-output", tmp_path / "out"]
    result = command(
        "translate", "--post_ensemble", "--members", members(LEADS[0]), "--utility", f"{code}:u", *flags
    )
    assert_refused(result, f"line 1001: --utility {code}:u raised ZeroDivisionError", "the 501 lines")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("python: mine.py:drops_one", "lines 1 to 16: .*mine.py:drops_one returned a list of 15"),
        ("python: mine.py:broken", r"mine.py:broken raised OSError: no model here \(at mine.py:25\)"),
        ("python: mine.py:returns_nothing", "returned a NoneType, which cannot be called"),
        ("python: mine.py:lead", "missing a required argument: 'count'"),
        ("python: mine.py:absent", "defines no absent"),
        ("python: absent.py:lead", "there is no file .*absent.py"),
        ("python: mine.py", "expected FILE.py:NAME"),
        ("{python: 'mine.py:lead', option: {}}", "did you mean options"),
        ("{python: 'mine.py:lead', beam_size: 2}", "goes under `options:`"),
        ("{python: 'mine.py:lead', options: [2]}", "options: expected a valid dictionary"),
    ],
)
def test_a_mistake_is_named(members, entry, cause):
    with pytest.raises(PostEnsembleError, match=cause), Ensemble(members=members(entry)) as ensemble:
        ensemble.translate(SOURCES)


def test_a_module_beside_the_members_file_is_found_and_imports_its_neighbours(members, tmp_path):
    write(tmp_path / "theirs/their_neighbour.py", ["from mine import lead"])
    write(tmp_path / "theirs/front.py", ["from their_neighbour import lead"])
    with Ensemble(
        members=members(*["{python: 'front:lead', options: {count: 1}}"] * 2), workers=2
    ) as ensemble:
        assert ensemble.translate(["a b"]) == ["a"]
