"""Servers on 127.0.0.1: our own as a real process, and a scripted one that stands for onmt_server."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

from tests.helpers import OURS, kill, require_extra, wait_until, write

#: A scripted body that ends before the length that its header gives.
CUT_OFF = ["cut off"]


@contextmanager
def serving(*flags, **variables):
    require_extra("serve", "fastapi")
    command = [*OURS, "serve", "--port", "0", *map(str, flags)]
    # The pipe must hold a line for each request, since few tests read it.
    options = {"stderr": subprocess.PIPE, "text": True, "pipesize": 1 << 20}
    with subprocess.Popen(command, env=os.environ | variables, **options) as process:
        try:
            process.url = next(line for line in process.stderr if line.startswith("serving on")).split()[-1]
            yield process
        finally:
            process.kill()


def listening_port(server):
    """Waits until this psutil process has picked its port."""

    def ports():
        assert server.poll() is None
        return [each.laddr.port for each in server.net_connections() if each.status == psutil.CONN_LISTEN]

    return wait_until(ports)[0]


@contextmanager
def onmt_server(checkpoint, options, folder):
    """The host's own server, with this checkpoint as model 7. It picks its own port."""
    entry = {"id": 7, "model": checkpoint.name, "load": True, "opt": options}
    config = {"models_root": str(checkpoint.parent), "models": [entry]}
    command = [Path(sys.executable).with_name("onmt_server"), "--ip", "127.0.0.1", "--port", "0"]
    command += ["--model_config", write(folder / f"{checkpoint.stem}.json", [json.dumps(config)])]
    with psutil.Popen(
        command, cwd=folder, env=os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    ) as server:
        try:
            server.url = f"http://127.0.0.1:{listening_port(server)}/translator"
            yield server
        finally:
            kill(server)


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def local_server(handler):
    """In a thread of this process, on a port of its own choosing."""
    with _Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Scripted(BaseHTTPRequestHandler):
    """Saved candidates in tests/compatibility are keyed by these answers, so they must stay as they are."""

    def do_GET(self):
        self.reply(200, [{"model_id": 3, "opt": {"max_length_ratio": 0}}])

    def do_POST(self):
        items = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.tokens.append(self.headers["Authorization"])
        self.server.asked += [item["src"] for item in items]
        answer = [[{"tgt": item["src"].upper(), "pred_score": -1} for item in items]]
        self.reply(*(self.server.script.pop(0) if self.server.script else (200, answer)))

    def reply(self, status, body):
        self.send_response(status)
        if body is CUT_OFF:
            self.send_header("Content-Length", "100")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        """Standard error belongs to the command under test."""


@contextmanager
def scripted_server():
    """A server that answers in capitals, once the (status, body) pairs in `.script` are used up.

    `.asked` holds the lines that it was sent, and `.tokens` each request's Authorization header.
    """
    with local_server(_Scripted) as server:
        server.script, server.asked, server.tokens = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        yield server
