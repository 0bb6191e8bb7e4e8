"""Why a candidate won, in details and in the service's reply."""

import json
from types import SimpleNamespace

import pytest

from onmt_postens.candidates import Candidate
from onmt_postens.files.details import details_line
from tests.explained import Longest
from tests.helpers import request, require_extra
from tests.servers import serving

LINES = [["rain", "rain falls", "snow is"], ["sun", "sun"]]
REASONS = [{"cause": "length", "amount": 3.33333}, {"cause": 'has "rain falls"', "amount": -0.333333}]


def assert_explained(explained, plain):
    assert (explained["runner_up"], explained["reasons"]) == (2, REASONS)
    assert set(explained) - set(plain) == {"runner_up", "reasons"}


def test_details_have_them_only_where_there_are_some():
    lines = [list(map(Candidate, line)) for line in LINES]
    assert_explained(
        *(json.loads(details_line(1, "Learned", line, Longest().select(line))) for line in lines)
    )


def test_the_service_passes_on_outside_scores_and_reasons():
    require_extra("serve", "fastapi")
    from onmt_postens.service.app import _json
    from onmt_postens.service.backend import Backend
    from onmt_postens.service.messages import SelectRequest

    seen = []

    def select(lines, sources):
        seen.extend(lines)
        return Longest().select_many(lines, sources)

    ensemble = SimpleNamespace(
        member_names=[], method="Learned", select_part=select, check_lines=lambda *_: None
    )
    backend = Backend(ensemble, None)
    rated = {"text": "sun", "outside_scores": {"qe": 2, "judge": None}}
    posted = backend.posted_lines(SelectRequest(lines=[LINES[0], [rated, "sun"]]))
    assert_explained(*json.loads(_json(backend.select(posted)).body))
    assert [each.outside_scores for each in seen[1]] == [{"qe": 2}, None]


@pytest.mark.slow
def test_posted_outside_scores_are_bounded():
    require_extra("serve", "fastapi")
    with serving() as server:

        def post(scores):
            return request(f"{server.url}/select", {"lines": [[{"text": "a", "outside_scores": scores}]]})

        status, [reply] = post(dict.fromkeys(range(32), 1))
        assert (status, set(reply)) == (200, {"text", "winner", "scores", "agreement", "fused"})
        for scores in (dict.fromkeys(range(33), 1), {"q" * 256: 1}, {"qe": "good"}, {"qe": "inf"}, [1]):
            status, reply = post(scores)
            assert status == 422
            assert "outside_scores" in reply["error"]
