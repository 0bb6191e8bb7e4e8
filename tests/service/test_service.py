"""`onmt_postens serve` as a real process on 127.0.0.1."""

import http.client
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from pydantic import ValidationError

from onmt_postens import Ensemble, select
from onmt_postens.service.messages import SelectRequest
from tests.helpers import (
    SOURCES,
    assert_refused,
    is_healthy,
    random_lines,
    request,
    require_extra,
    wait_until,
    write,
)
from tests.servers import onmt_server, serving


@pytest.fixture(scope="module", autouse=True)
def extra():
    require_extra("serve", "fastapi")


@pytest.fixture(scope="module")
def url(model):
    with serving("-model", model(1), model(2), model(3), "-replace_unk", "-n_best", 2) as server:
        yield server.url


def test_it_speaks_the_hosts_protocol_on_loopback(url, trio, translate):
    assert url.startswith("http://127.0.0.1:")
    lines = ["", *SOURCES]
    status, reply = request(f"{url}/translate", [{"id": 100, "src": line} for line in lines])
    assert status == 200
    ranks = [each["tgt"] for answers in zip(*reply, strict=True) for each in answers]
    assert ranks == translate(trio, "--post_ensemble", "-replace_unk", "-n_best", 2, lines=lines)
    assert (reply[0][1]["src"], reply[0][1]["n_best"]) == (SOURCES[0], 2)
    assert reply[0][1]["pred_score"] < 0


PADDED = [f" \t{SOURCES[0]}\n", "\u3000 ", "", f"{SOURCES[1]}  "]


def test_outer_white_space_is_kept_and_an_empty_segment_scores_zero(url):
    padded = request(f"{url}/translate", [{"src": line} for line in PADDED])[1]
    bare = request(f"{url}/translate", [{"src": line} for line in SOURCES[:2]])[1]
    assert len(padded) == 2
    for rank, (first, second) in zip(padded, bare, strict=True):
        expected = [f" \t{first['tgt']}\n", "\u3000 \u3000 ", "", f"{second['tgt']}  "]
        assert [each["tgt"] for each in rank] == expected
        assert [each["pred_score"] for each in rank[1:3]] == [0.0, 0.0]


@pytest.mark.slow
def test_padded_segments_are_answered_as_the_real_onmt_server_does(model, tmp_path):
    options = {"beam_size": 3, "n_best": 2, "max_length": 9, "max_length_ratio": 0}
    flags = [part for name, value in options.items() for part in (f"-{name}", value)]
    body = [{"id": 7, "src": line} for line in PADDED]
    with onmt_server(model(1), options, tmp_path) as host, serving("-model", model(1), *flags) as server:
        theirs, ours = (request(f"{root}/translate", body)[1] for root in (host.url, server.url))
    for their_rank, our_rank in zip(theirs, ours, strict=True):
        for expected, found in zip(their_rank, our_rank, strict=True):
            assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-4)


def test_a_large_request_gets_the_answers_of_one_call(url, trio):
    lines = [*random_lines(400, seed=4), " ".join(random_lines(150, seed=5))]
    reply = request(f"{url}/translate", [{"src": line} for line in lines])[1]
    with Ensemble(trio, replace_unk=True, workers=1) as ensemble:
        assert [each["tgt"] for each in reply[0]] == ensemble.translate(lines)


@pytest.mark.slow
def test_seeded_samples_are_those_of_one_call(model, translate):
    flags, lines = ["-random_sampling_topk", 9, "-beam_size", 1, "-seed", 3], SOURCES[:1] * 400
    flags += ["--engine", "host"]  # Its samples depend on the other lines.
    with serving("-model", model(1), *flags) as server:
        reply = request(f"{server.url}/translate", [{"src": line} for line in lines])[1]
    assert [each["tgt"] for each in reply[0]] == translate(model(1), *flags, lines=lines)


@pytest.mark.parametrize(
    "body", [{"lines": [[0] * 50] * 50}, {"lines": [["a"]]} | {f"key{number}": 0 for number in range(50)}]
)
def test_checking_stops_at_the_first_of_many_mistakes(body):
    with pytest.raises(ValidationError) as caught:
        SelectRequest.model_validate(body)
    assert caught.value.error_count() == 1


def test_concurrent_clients_each_get_their_own_answer(url, trio):
    lines = random_lines(300, seed=9)
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda line: request(f"{url}/translate", [{"src": line}])[1], lines))
    with Ensemble(trio, replace_unk=True) as ensemble:
        assert [reply[0][0]["tgt"] for reply in replies] == ensemble.translate(lines)


def test_it_can_be_a_member_of_another_ensemble(url, trio, translate, tmp_path):
    members = write(tmp_path / "m.yaml", [f"- url: {url}"])
    assert translate([], "--post_ensemble", "--members", members) == translate(
        trio, "--post_ensemble", "-replace_unk"
    )


def test_it_selects_among_posted_candidates(url):
    line = ["rain", "rain falls", "snow falls"]
    (reply,) = request(f"{url}/select", {"lines": [line]})[1]
    assert (reply["text"], reply["winner"], reply["scores"]) == ("rain falls", 1, list(select(line).scores))
    scored = [{"text": "a", "log_prob": -2}, {"text": "b", "log_prob": -1}, ""]
    assert request(f"{url}/select", {"lines": [scored], "method": "maxlik"})[1][0]["scores"] == [-2, -1, None]


def test_it_describes_itself(url):
    assert request(f"{url}/health") == (200, {"status": "ok", "waiting": 0})
    assert request(f"{url}/models")[1][0]["models"] == ["m1", "m2", "m3"]
    paths = request(f"{url}/openapi.json")[1]["paths"]
    hosts = {f"/translator/{route}" for route in ("health", "models", "translate", "select")}
    assert set(paths) == hosts | {"/v1/chat/completions", "/v1/models", "/metrics"}


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("translate", b"[{", 400, "not valid JSON"),
        ("translate", b'[{"src": "\xff"}]', 400, "parsing the body"),
        ("translate", b"[" * 100_000, 400, "parsing the body"),
        ("translate", b'[{"src": "\\ud800"}]', 422, "0.src"),
        ("translate", [], 422, "at least 1"),
        ("translate", {"src": "a"}, 422, "list"),
        ("translate", [{"id": 1}], 422, "0.src: Field required"),
        ("translate", [{"src": "a", "ref": "b"}], 422, "0.ref"),
        ("translate", [{"src": "a" * 20_001}], 422, "20000 characters"),
        ("translate", [{"src": "a"}] * 1001, 422, "1000 items"),
        ("select", {"lines": [[]]}, 422, "at least 1"),
        ("select", {"lines": [["a"] * 257]}, 422, "256 items"),
        ("select", {"lines": [[{"text": 1}]]}, 422, "text"),
        ("select", {"lines": [["a"]], "method": "Best"}, 422, "unknown method"),
        ("select", {"lines": [["a"]], "method": "MaxLik"}, 422, "log_prob"),
        ("select", {"lines": [["a"]], "method": "PostCustom"}, 422, "needs a file"),
        ("select", {"lines": [["a"]], "embeddings": "vectors.txt"}, 422, "embeddings: Extra inputs"),
        ("clone_model/1", {"opt": {"model": "other.pt"}}, 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_is_told_why(url, route, body, status, cause):
    found, reply = request(f"{url}/{route}", body)
    assert (found, reply["status"]) == (status, "error")
    assert cause in reply["error"]


def test_the_token_and_the_size_limit():
    with serving("--token_env", "THE_TOKEN", "--max_request_bytes", 100, THE_TOKEN="secret") as server:
        body, token = {"lines": [["a"]]}, {"Authorization": "Bearer secret"}
        assert request(f"{server.url}/health")[0] == 200
        assert request(f"{server.url}/select", body)[0] == 401
        assert request(f"{server.url}/select", body, {"Authorization": "Bearer secre"})[0] == 401
        assert request(f"{server.url}/select", body, token)[0] == 200
        assert request(f"{server.url}/translate", [{"src": "a"}], token)[0] == 404
        large = json.dumps({"lines": [["a" * 100]]}).encode()
        assert request(f"{server.url}/select", large, token)[0] == 413
        connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
        connection.request("POST", "/translator/select", iter([large[:60], large[60:]]), token)
        assert connection.getresponse().status == 413
        connection.close()


def test_a_full_queue_gets_503_and_sigterm_finishes_the_rest(trio, tmp_path):
    held = [
        "import pathlib, time",
        "def similarity(text, other):",
        f"    pathlib.Path('{tmp_path}/started').touch()",
        f"    while not pathlib.Path('{tmp_path}/go').exists():",
        "        time.sleep(0.01)",
        "    return 1",
    ]
    method = [
        "--post_ensemble",
        "PostCustom",
        "--similarity",
        f"{write(tmp_path / 'held.py', held)}:similarity",
    ]
    with (
        ThreadPoolExecutor(3) as pool,
        serving("-model", *trio, *method, "--max_queue", 2, "-min_length", 1) as server,
    ):
        call = (f"{server.url}/translate", [{"src": SOURCES[0]}])
        replies = [pool.submit(request, *call)]
        wait_until((tmp_path / "started").exists)
        replies += [pool.submit(request, *call) for _ in range(2)]
        wait_until(lambda: request(f"{server.url}/health")[1]["waiting"] == 2)
        assert request(*call)[0] == 503
        server.send_signal(signal.SIGTERM)
        wait_until(lambda: not is_healthy(server.url))
        (tmp_path / "go").touch()
        assert [reply.result()[0] for reply in replies] == [200] * 3
        assert server.wait() == 0


def test_mistakes_are_named_before_loading(command, trio):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(command("serve", "-model", *trio, "--port", taken.getsockname()[1]), "cannot listen")
    assert_refused(command("serve", "--token_env", "NO_SUCH_VARIABLE"), "--token_env")
    assert_refused(command("serve", "-model", *trio, "--candidates_dir", "saved"), "-candidates_dir")
