"""A scripted `eole serve`, for the ways that it fails. test_eole_real.py runs the real one."""

import json

import pytest

from tests.helpers import assert_refused, write


@pytest.fixture
def server(scripted):
    """It answers in capitals, and `.asked` holds each request."""

    class Eole(scripted.RequestHandlerClass):
        def do_GET(self):
            self.reply(200, {"models": [{"id": "de-en"}, {"id": "en-de"}]})

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            scripted.asked.append({"path": self.path, **request})
            texts = [[line.upper()] for line in request["inputs"]]
            answer = {"predictions": texts, "scores": [[-1.0]] * len(texts)}
            self.reply(*(scripted.script.pop(0) if scripted.script else (200, answer)))

    scripted.RequestHandlerClass = Eole
    return scripted


def test_it_is_sent_our_settings_and_no_empty_line(server, translate, tmp_path):
    members = write(
        tmp_path / "m.yaml", [f"- {{eole_server: '{server.url}/infer', id: en-de, beam_size: 2}}"]
    )
    flags = ["--post_ensemble", "--members", members, "-max_length", 9, "-length_penalty", "none"]
    assert translate([], *flags, lines=["a", "", "b"]) == ["A", "", "B"]
    expected = {"path": "/infer", "model": "en-de", "inputs": ["a", "b"], "beam_size": 2, "max_length": 9}
    assert expected.items() <= server.asked[-1].items()
    assert "does not follow -length_penalty" in translate.result.err


@pytest.mark.parametrize(
    ("keys", "reply", "cause"),
    [
        ("", None, "has the model ids de-en, en-de"),
        ("id: de-en, block_ngram_repeat: 2", None, "block_ngram_repeat: Eole's server is not sent this"),
        ("id: de-en", (200, {"predictions": [["A"]], "scores": [[-1]]}), "answered 1 of 2 lines"),
        ("id: de-en", (200, {"choices": []}), "did not answer as `eole serve` does"),
        ("id: de-en", (422, {}), "the decoding flags"),
    ],
)
def test_what_goes_wrong_is_named(keys, reply, cause, server, command, tmp_path):
    server.script += [reply] * 5
    members = write(tmp_path / "m.yaml", [f"- {{eole_server: '{server.url}', {keys}}}"])
    files = ["-src", write(tmp_path / "source.txt", ["a", "b"]), "-output", tmp_path / "out"]
    assert_refused(command("translate", "--post_ensemble", "--members", members, *files), cause)
