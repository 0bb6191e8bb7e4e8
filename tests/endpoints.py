"""OpenAI-compatible servers on 127.0.0.1: one that a test scripts, and `transformers serve`."""

import json
import os
import shutil
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from tests.helpers import PROJECT, kill, unavailable, write
from tests.servers import listening_port, local_server

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Asked(NamedTuple):
    path: str
    authorization: str | None
    body: dict
    #: By `time.time`.
    at: float
    api_key: str | None

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"] if "messages" in self.body else self.body["prompt"]


class Response(NamedTuple):
    #: Bytes, or anything else as JSON.
    body: Any
    status: int = 200
    headers: dict = {}


def chat(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return Response({"choices": [choice], "error": None})


def failure(status, message="no", headers=None, **error):
    return Response({"error": {"message": message, **error}}, status, headers or {})


def in_capitals(asked):
    text = asked.prompt.upper()
    return chat(text) if "messages" in asked.body else Response({"choices": [{"text": f" {text}"}]})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = Asked(self.path, self.headers["Authorization"], body, time.time(), self.headers["api-key"])
        self.server.asked.append(asked)
        response = self.server.answer(asked)
        with suppress(ConnectionError):  # A test has killed the client.
            self.send_response(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            is_raw = isinstance(response.body, bytes)
            self.wfile.write(response.body if is_raw else json.dumps(response.body).encode())

    def log_message(self, *_):
        """Standard error belongs to the command under test."""


@contextmanager
def scripted_endpoint(answer=in_capitals):
    """`.answer` turns an `Asked` into a `Response`, and `.asked` holds them all."""
    with local_server(_Handler) as server:
        server.answer, server.asked = answer, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        # An earlier test's server may have had this port.
        shutil.rmtree(Path(os.environ["ONMT_POSTENS_CACHE"], "replies"), ignore_errors=True)
        yield server


def members_file(folder, *entries):
    return write(folder / "members.yaml", [f"- {json.dumps(entry)}" for entry in entries])


@contextmanager
def transformers_server():
    """The real thing, which loads whichever model a request names. It picks its own port."""
    folder = Path(os.environ.get("ONMT_POSTENS_TRANSFORMERS_SERVER", PROJECT / ".venv-transformers-server"))
    if not (folder / ".installed").exists():
        unavailable(f"needs a server in {folder}: run scripts/install_transformers_server.sh")
    command = [folder / "bin/python", "-m", "transformers.commands.transformers_cli", "serve"]
    command += ["--host", "127.0.0.1", "--port", "0", "--device", "cpu", "--dtype", "float32"]
    with psutil.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}) as server:
        try:
            server.url = f"http://127.0.0.1:{listening_port(server)}/v1"
            yield server
        finally:
            kill(server)
