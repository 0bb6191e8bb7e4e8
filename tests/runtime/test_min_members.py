"""Members that fail while they stay loaded, in `Ensemble` and behind `serve`."""

import math
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from onmt_postens import Ensemble, PostEnsembleError
from tests.helpers import SOURCES, request, write
from tests.models import edited
from tests.servers import scripted_server, serving

DOWN, BAD_LINE = (500, {"error": "out of order"}), (422, {"error": "not this line"})
REST_SECONDS = 30


@pytest.fixture
def far(tmp_path):
    """The servers `.a`, `.b` and `.c`, and the `.members` file that names them."""
    with ExitStack() as stack:
        servers = {name: stack.enter_context(scripted_server()) for name in "abc"}
        entries = [f"- {{url: '{each.url}', name: {name}, retries: 0}}" for name, each in servers.items()]
        yield SimpleNamespace(**servers, members=write(tmp_path / "members.yaml", entries))


@pytest.fixture
def clock(monkeypatch):
    """Time passes only when the test adds to `.now`."""
    clock = SimpleNamespace(now=time.monotonic())
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    return clock


@pytest.fixture
def ensemble(far, clock):
    with Ensemble(members=far.members, min_members=2) as ensemble:
        yield ensemble


def voters(ensemble, line):
    return [each.member for each in ensemble.candidates([line])[0]]


def test_a_member_that_cannot_load_is_left_out_only_if_enough_remain(trio, tmp_path, caplog):
    broken = edited(trio[0], tmp_path / "broken.pt", lambda content: content["generator"].pop("weight"))
    models = [broken, *trio]
    for too_many in (None, 4):
        with pytest.raises(PostEnsembleError, match="member broken"):
            Ensemble(models, workers=1, min_members=too_many)
    with Ensemble(models, workers=1, min_members=3) as partial, Ensemble(trio, workers=1) as whole:
        assert "member broken" in caplog.text
        assert partial.candidates(SOURCES) == whole.candidates(SOURCES)


def test_a_diverged_checkpoint_rests_and_is_not_blamed_on_the_lines(trio, tmp_path, caplog, clock):
    broken = edited(
        trio[0], tmp_path / "nan.pt", lambda content: content["generator"]["bias"].fill_(math.nan)
    )
    with Ensemble([broken, *trio], workers=1, min_members=3) as ensemble:
        assert [voters(ensemble, "w1") for _ in range(3)] == [["m1", "m2", "m3"]] * 3
    assert caplog.text.count("member nan") == 1
    with serving("-model", broken) as server:
        assert request(f"{server.url}/translate", [{"src": "w1"}])[0] == 500


def test_a_member_that_fails_later_rests_and_is_then_asked_again(ensemble, far, clock, caplog):
    assert voters(ensemble, "one") == ["a", "b", "c"]
    far.b.script.append(DOWN)
    assert voters(ensemble, "two") == ["a", "c"]
    assert "member b" in caplog.text
    clock.now += REST_SECONDS - 1
    assert ensemble.translate(["three"]) == ["THREE"]
    clock.now += 2
    assert voters(ensemble, "four") == ["a", "b", "c"]
    assert far.b.asked == ["one", "two", "four"]


def test_too_few_members_fail_the_call_and_all_are_asked_in_the_next(ensemble, far):
    far.a.script.append(DOWN)
    assert voters(ensemble, "one") == ["b", "c"]
    far.a.script.append(DOWN)  # in case it is tried as a last resort
    far.b.script.append(DOWN)
    with pytest.raises(PostEnsembleError, match="(?s)member b.*out of order.*leaves 1 member"):
        ensemble.translate(["two"])
    far.a.script.clear()
    assert voters(ensemble, "three") == ["a", "b", "c"]


def test_without_min_members_any_failure_fails_its_call(far):
    with Ensemble(members=far.members) as ensemble:
        far.c.script.append(DOWN)
        with pytest.raises(PostEnsembleError, match="member c"):
            ensemble.translate(["one"])
        assert voters(ensemble, "two") == ["a", "b", "c"]


def test_a_bad_line_fails_only_its_call_and_rests_no_member(ensemble, far):
    far.a.script.append(BAD_LINE)
    assert voters(ensemble, "bad for one") == ["b", "c"]
    assert voters(ensemble, "good") == ["a", "b", "c"]
    for server in (far.a, far.b):
        server.script.append(BAD_LINE)
    with pytest.raises(ValueError, match="not this line"):
        ensemble.translate(["bad for two"])
    assert voters(ensemble, "good") == ["a", "b", "c"]


def test_serve_carries_on_then_gives_500_then_recovers(far):
    with serving("--members", far.members, "--min_members", 2) as server:

        def ask(line):
            """The status, and the error or else the winner, who is the first of these equal voters."""
            status, reply = request(f"{server.url}/translate", [{"src": line}])
            return status, reply[0][0]["member"] if status == 200 else reply["error"]

        assert ask("one") == (200, "a")
        started = time.monotonic()
        far.a.script += [DOWN] * 3
        assert ask("two") == ask("three") == (200, "b")
        assert far.a.asked == ["one", "two"] or time.monotonic() - started >= REST_SECONDS

        far.b.script.append(DOWN)
        status, error = ask("four")
        assert status == 500
        assert "member b" in error or time.monotonic() - started >= REST_SECONDS
        assert "leaves 1 member" in error
        far.a.script.clear()
        assert ask("five") == (200, "a")

        for member in (far.a, far.b, far.c):
            member.script.append(BAD_LINE)
        assert ask("bad")[0] == 422
        assert ask("six") == (200, "a")
