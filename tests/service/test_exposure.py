"""Who may use a server, what its clients learn of a failure, and where a token may be sent."""

import socket

import pytest

from onmt_postens import Ensemble, PostEnsembleError
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.members.members_file import read_members
from tests.endpoints import failure, in_capitals, members_file, scripted_endpoint
from tests.helpers import assert_refused, request, require_extra, write
from tests.servers import serving

CODE = """
def make():
    def generate(sources):
        if "odd" in sources:
            raise ValueError("private words")
        return sources
    return generate
"""


@pytest.fixture(scope="module")
def upstream():
    with scripted_endpoint() as server:
        yield server


@pytest.fixture(scope="module")
def service(upstream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    members = members_file(
        folder,
        {"openai": upstream.url, "model": "far", "retries": 0, "weight": 2},
        {"python": f"{write(folder / 'own.py', [CODE])}:make", "name": "own"},
        {"python": f"{folder / 'own.py'}:make", "name": "third"},
    )
    with serving("--members", members, "--allowed_hosts", "MT.example", "https://app.example:8443") as server:
        yield server


@pytest.fixture
def no_sockets(monkeypatch):
    """Should a refusal be lost, the test still reaches nothing."""
    for owner, name in [(socket, "getaddrinfo"), (socket.socket, "bind"), (socket.socket, "connect")]:
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("it went on to the network"))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost.other.example"}, 403),
        ({"Origin": "https://other.example", "Host": "mt.example"}, 403),
        ({"Host": "other.example:5000"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "other.example@localhost"}, 403),
        ({"Host": "[::1"}, 403),
        ({"Host": "localhost:5000", "Origin": "http://localhost:5000"}, 200),
        ({"Host": "[::1]:5000"}, 200),
        ({"Host": "mt.example", "Origin": "https://app.example"}, 200),
    ],
    ids=str,
)
def test_a_foreign_host_or_origin_spends_nothing(service, upstream, headers, status):
    upstream.answer, upstream.asked = in_capitals, []
    headers = headers | {"Content-Type": "text/plain"}
    assert request(f"{service.url}/translate", [{"src": "a"}], headers)[0] == status
    assert request(f"{service.url}/select", {"lines": [["a"]], "method": "MajVote"}, headers)[0] == status
    assert request(f"{service.url}/models", None, headers)[0] == status
    assert len(upstream.asked) == (status == 200)


@pytest.mark.parametrize(
    ("flags", "status"), [([], 403), (["--token_env", "THE_TOKEN"], 200), (["--allowed_hosts", "*"], 200)]
)
def test_a_token_or_a_star_admits_any_host(flags, status):
    headers = {"Host": "other.example", "Origin": "https://other.example", "Authorization": "Bearer secret"}
    with serving(*flags, THE_TOKEN="secret") as server:
        assert request(f"{server.url}/select", {"lines": [["a"]]}, headers)[0] == status
        assert request(f"{server.url}/health", None, headers)[0] == 200


@pytest.mark.parametrize(
    ("source", "upstream_status", "status", "told"),
    [
        ("a", 401, 500, "member far failed"),
        ("b", 503, 500, "member far failed"),
        ("c", 400, 422, "member far cannot take source line 1"),
        ("odd", 200, 422, "member own cannot take source line 1"),
    ],
)
def test_a_client_learns_the_members_name_and_the_log_the_rest(
    service, upstream, source, upstream_status, status, told
):
    upstream.answer = in_capitals
    request(f"{service.url}/translate", [{"src": "fine"}])
    if upstream_status != 200:
        upstream.answer = lambda asked: failure(upstream_status, "private words")
    found = request(f"{service.url}/translate", [{"src": source}])
    assert found == (status, {"status": "error", "error": f"{told}; see the server's log"})
    assert "private words" in next(line for line in service.stderr if line.startswith("error:"))
    assert request(f"{service.url}/health")[0] == (503 if status == 500 else 200)


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "", "192.0.2.1", "mt.example"])
def test_serving_the_network_takes_a_token_or_named_hosts(
    command, no_sockets, monkeypatch, tmp_path, address
):
    require_extra("serve", "fastapi")
    started = []
    monkeypatch.setattr("onmt_postens.service.server.serve", lambda *given: started.append(given[-1].ip))
    monkeypatch.setenv("THE_TOKEN", "secret")
    assert_refused(command("serve", "--ip", address), "--token_env", "--allowed_hosts")
    assert_refused(command("serve", "--ip", address, "--allowed_hosts", "*.example"), "'*.example'")
    assert not started
    config = write(tmp_path / "serve.yaml", ["allowed_hosts: [mt.example, '::1']"])
    for flags in (["--token_env", "THE_TOKEN"], ["-config", config]):
        assert command("serve", "--ip", address, *flags).status == 0
    assert started == [address] * 2


@pytest.mark.parametrize("kind", ["openai", "url", "eole_server"])
def test_a_token_crosses_a_network_in_clear_only_by_name(command, no_sockets, tmp_path, kind):
    def members(url, **keys):
        model = {"model": "m"} if kind == "openai" else {}
        return members_file(tmp_path, {kind: url, **model, **keys})

    flags = ["-src", write(tmp_path / "in", ["a"]), "-output", tmp_path / "out", "--post_ensemble"]
    for url in ("http://mt.example", "HTTP://192.0.2.1:8000", "http://localhost.example"):
        path = members(url, token_env="HOME")
        assert_refused(command("translate", "--members", path, *flags), "unencrypted", "allow_http: true")
        with pytest.raises(PostEnsembleError, match="unencrypted"):
            Ensemble(members=path)
        for keys in ({}, {"token_env": "HOME", "allow_http": True}):
            assert len(read_members(members(url, **keys), DecodeSettings(), None)) == 1
    for url in ("https://mt.example", "http://localhost:8000", "http://[::1]:8000"):
        assert len(read_members(members(url, token_env="HOME"), DecodeSettings(), None)) == 1
