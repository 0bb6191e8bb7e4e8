"""The service answers the requests that eac4b42 answered, with at least the same keys."""

import pytest

from tests.compatibility.recorded import FIXTURES, TRIO, assert_kept, cases
from tests.helpers import request
from tests.servers import serving


@pytest.fixture(scope="module")
def url():
    flags = "-n_best 2 -max_length_ratio 1.25 --model_id 7 --token_env THE_TOKEN"
    flags += " --max_request_bytes 300 --max_queue 8"
    with serving("-model", *(FIXTURES / path for path in TRIO), *flags.split(), THE_TOKEN="secret") as server:
        assert server.url.endswith("/translator")
        yield server.url


@pytest.mark.parametrize("case", cases("routes"))
def test_a_recorded_request_gets_its_recorded_reply(url, case):
    headers = {"Authorization": "Bearer secret"} if case["token"] else None
    status, reply = request(f"{url}/{case['route']}", case["body"], headers)
    assert status == case["status"]
    if case["route"] == "translate" and status == 200 and len(case["body"]) == 3:
        # The last line is a tie, which eac4b42 gave to the earliest text and not to the likeliest.
        first, second = (rank[2] for rank in reply)
        reply[0][2], reply[1][2] = second | {"agreement": first["agreement"]}, first | {"agreement": None}
    assert_kept(reply, case["reply"])
    assert status == 200 or reply["error"].strip()
