"""Members that are real onmt_server processes, and a scripted server for the ways that they fail."""

import json
import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.helpers import SOURCES, assert_refused, free_port, is_healthy, read_json_lines, wait_until, write


@pytest.mark.slow
def test_three_real_servers_select_as_their_checkpoints_do(trio, translate, command, tmp_path):
    with ExitStack() as stack:
        servers, urls = [], []
        for path in trio:
            entry = {"id": 7, "model": path.name, "load": True, "opt": {"beam_size": 3, "min_length": 2}}
            config = write(
                tmp_path / f"{path.stem}.json",
                [json.dumps({"models_root": str(path.parent), "models": [entry]})],
            )
            port = free_port()
            start = [
                Path(sys.executable).with_name("onmt_server"),
                "--ip",
                "127.0.0.1",
                "--port",
                str(port),
                "--model_config",
                config,
            ]
            environment = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
            servers.append(stack.enter_context(subprocess.Popen(start, cwd=tmp_path, env=environment)))
            stack.callback(servers[-1].kill)
            urls.append(f"http://127.0.0.1:{port}/translator")
        wait_until(lambda: all(map(is_healthy, urls)) or any(server.poll() for server in servers))
        entries = [f"- {{url: '{url}', name: s{number}, retries: 1}}" for number, url in enumerate(urls)]
        remote = ["--post_ensemble", "--members", write(tmp_path / "members.yaml", entries)]
        local, lines = ["-beam_size", 3, "-min_length", 2], ["", *SOURCES]
        expected = translate(trio, "--post_ensemble", *local, lines=lines)
        assert translate([], *remote, lines=lines) == expected
        for _ in range(2):
            assert translate([], *remote, "--candidates_dir", tmp_path / "saved", lines=lines) == expected
        assert "reusing 3 saved chunks" in translate.result.err
        mixed = ["--post_ensemble", "--members", write(tmp_path / "mixed.yaml", entries[1:]), *local]
        assert translate(trio[0], *mixed, lines=lines) == expected

        servers[0].kill()
        servers[0].wait()
        files = ["-src", tmp_path / "source.txt", "-output", tmp_path / "out"]
        assert_refused(command("translate", *remote, *files), "member s0", "failed 2 times")
        found = translate([], *remote, "--min_members", 2, "--details", tmp_path / "d")
        assert found == translate(trio[1:], "--post_ensemble", *local)
        assert [each["member"] for each in read_json_lines(tmp_path / "d")[0]["candidates"]] == ["s1", "s2"]


@pytest.fixture
def scripted(monkeypatch):
    """A server that answers in capitals, once the (status, body) pairs in `.script` are used up."""
    monkeypatch.setattr("onmt_postens.decoding.server_member._FIRST_PAUSE", 0.001)
    released = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, [{"model_id": 3, "opt": {"max_length_ratio": 0}}])

        def do_POST(self):
            items = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.tokens.append(self.headers["Authorization"])
            answer = [[{"tgt": item["src"].upper(), "pred_score": -1} for item in items]]
            status, body = server.script.pop(0) if server.script else (200, answer)
            if status is None:
                released.wait()
            else:
                self.reply(status, body)

        def reply(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.tokens, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        released.set()
        server.shutdown()


def test_passing_failures_are_tried_again(scripted, translate, tmp_path, monkeypatch):
    monkeypatch.setenv("THE_TOKEN", "secret")
    scripted.script += [(503, {}), (200, {"status": "error", "error": "busy"})]
    members = write(
        tmp_path / "m.yaml", [f"- {{url: '{scripted.url}', prompt: 'say:', token_env: THE_TOKEN}}"]
    )
    assert translate([], "--post_ensemble", "--members", members, lines=["a", "", "b"]) == [
        "SAY: A",
        "",
        "SAY: B",
    ]
    assert scripted.tokens == ["Bearer secret"] * 3


@pytest.mark.parametrize(
    ("reply", "keys", "cause", "requests"),
    [
        ((500, {}), "retries: 2", "failed 3 times: HTTP 500", 3),
        ((None, None), "retries: 0, timeout: 2", "no answer within 2 s", 1),
        ((401, {}), "", "token_env", 1),
        ((302, {}), "", "HTTP 302", 1),
        ((200, [[{"tgt": "too few"}]]), "", "did not answer as onmt_server does", 1),
        ((200, {}), "id: 4", "has the model ids 3", 0),
    ],
)
def test_lasting_failures_are_named(scripted, command, tmp_path, reply, keys, cause, requests):
    scripted.script += [reply] * 9
    members = write(tmp_path / "m.yaml", [f"- {{url: '{scripted.url}', name: far, {keys}}}"])
    flags = ["-src", write(tmp_path / "in", ["a", "b"]), "-output", tmp_path / "out", "--post_ensemble"]
    assert_refused(command("translate", "--members", members, *flags), "member far", cause)
    assert len(scripted.tokens) == requests
