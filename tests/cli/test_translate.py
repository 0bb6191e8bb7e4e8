import fcntl
import os
import pty
import shutil
import signal
import struct
import subprocess
import termios

import psutil
import pytest

from onmt_postens import Candidate, select
from tests.helpers import (
    OURS,
    SOURCES,
    WORDS,
    assert_refused,
    is_gone,
    kill,
    read,
    read_json_lines,
    wait_until,
    write,
)
from tests.models import TRANSFORMER


@pytest.mark.parametrize("method", ["PostCosB", "postvmfb", "MajVote", "MAXLIK", "PostRouge", "PostChrf"])
def test_the_winner_is_the_selectors_among_each_models_own_output(trio, translate, tmp_path, method):
    trio = [*trio, shutil.copy(trio[1], tmp_path / "copy.pt")]
    own = [translate(path, "-with_score", "-length_penalty", "none") for path in trio]
    lines = [
        [Candidate(text, log_prob=float(score)) for text, score in (each.split("\t") for each in line)]
        for line in zip(*own, strict=True)
    ]
    expected = [select(line, method).text for line in lines]
    assert translate(trio, "--post_ensemble", method, "-length_penalty", "none") == expected
    assert expected != [line[0].text for line in lines]


def test_maxlik_ignores_the_length_penalty(trio, translate, tmp_path):
    translate(trio, "--post_ensemble", "MaxLik", "-min_length", 1, "--details", tmp_path / "d")
    for line in read_json_lines(tmp_path / "d"):
        assert [each["score"] for each in line["candidates"]] == [
            each["log_prob"] for each in line["candidates"]
        ]
        assert all(each["log_prob"] < each["search_score"] for each in line["candidates"])


def test_batches_order_and_workers_change_nothing(model, translate):
    models = [model(1), model(2, rnn_type="GRU"), model(3, **TRANSFORMER), model(4, copy_attn=True)]
    flags = ["--post_ensemble", "-replace_unk"]
    expected = translate(models, *flags)
    assert translate(models, *flags, "-batch_size", 3, lines=SOURCES[::-1]) == expected[::-1]
    assert translate(models, *flags, "-batch_type", "tokens", "-batch_size", 20, "--workers", 2) == expected


def test_n_best_writes_the_best_ranked_candidates(trio, translate, tmp_path):
    lines = translate(trio, "--post_ensemble", "-n_best", 2, "-min_length", 1, "--details", tmp_path / "d")
    for number, line in enumerate(read_json_lines(tmp_path / "d")):
        ranked = sorted(line["candidates"], key=lambda each: -round(each["score"], 9))
        scores = {each["text"]: each["score"] for each in ranked}
        written = lines[2 * number : 2 * number + 2]
        assert [scores[text] for text in written] == pytest.approx([each["score"] for each in ranked[:2]])
        assert written[0] == line["text"]
        assert (line["line"], line["text"]) == (number + 1, line["candidates"][line["winner"]]["text"])
    assert len(lines) == 2 * len(SOURCES)


def test_a_pool_holds_each_members_n_best(trio, translate, tmp_path):
    translate(trio, "--post_ensemble", "--pool_size", 3, "--details", tmp_path / "d")
    last = [each["text"] for line in read_json_lines(tmp_path / "d") for each in line["candidates"][6:]]
    assert last == translate(trio[2], "-n_best", 3)


def test_the_e_methods_say_whose_vectors_they_use(trio, translate, tmp_path):
    own = translate(trio, "--post_ensemble", "PostCosE")
    assert f"target embeddings of {trio[0]}" in translate.result.err
    words = [*WORDS, "<unk>"]
    one_hot = [" ".join([word, *(str(int(word == other)) for other in words)]) for word in words]
    given = translate(trio, "--post_ensemble", "PostCosE", "--embeddings", write(tmp_path / "v", one_hot))
    assert given == translate(trio, "--post_ensemble", "PostCosB") != own


def test_between_two_members_the_likelier_text_wins(trio, translate):
    flags = ["-min_length", 1, "--post_ensemble"]
    assert translate(trio[:2], *flags) == translate(trio[:2], *flags, "MaxLik")


def test_a_config_file_holds_our_flags_and_the_hosts(trio, translate, tmp_path):
    keys = [
        "post_ensemble: true",
        "beam_size: 2",
        "block_ngram_repeat: 2",
        f"model: [{', '.join(map(str, trio))}]",
    ]
    expected = translate(trio, "--post_ensemble", "-beam_size", 2, "-block_ngram_repeat", 2)
    assert translate([], "-config", write(tmp_path / "c.yaml", keys)) == expected


def test_a_weights_file_brings_its_method(trio, translate, tmp_path):
    weights = write(
        tmp_path / "w.json", ['{"version": 1, "method": "PostChrf", "weights": {"m1": 0, "m2": 1, "m3": 0}}']
    )
    assert translate(trio, "--post_ensemble", "--weights", weights, "-min_length", 1) == translate(
        trio[1], "-min_length", 1
    )
    translate(trio, "--post_ensemble", "--weights", weights)
    assert "PostChrf chose" in translate.result.err


@pytest.mark.parametrize("engine", ["auto", "host"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_line_n_answers_line_n_however_the_file_was_saved(
    trio, translate, command, tmp_path, engine, encoding
):
    long = " ".join(WORDS * 50)
    flags = ["--post_ensemble", "-replace_unk", "-max_length", 6, "--engine", engine]
    expected = translate(trio, *flags, lines=["w1 w2", "", "w3 w4 w5", long, "w6"])
    (tmp_path / "odd").write_bytes(f"w1 w2\r\n\r\nw3\u2028w4\x0cw5\r\n{long}\r\nw6".encode(encoding))
    assert (
        command(
            "translate", "-model", *trio, "-src", tmp_path / "odd", "-output", tmp_path / "o", *flags
        ).status
        == 0
    )
    assert read(tmp_path / "o") == expected
    assert len(expected) == 5


def test_an_empty_file_gives_an_empty_file(trio, translate):
    assert translate(trio, "--post_ensemble", lines=[]) == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--post_ensemble PostCos", "did you mean PostCos"),
        ("--post_ensemble EnsSum", "--runtime_ensemble"),
        ("--post_ensemble --runtime_ensemble EnsSum", "not both"),
        ("--runtime_ensemble EnsAvg", "EnsSum or EnsMul"),
        ("--runtime_ensemble EnsSum -avg_raw_probs", "-avg_raw_probs"),
        ("--post_ensemble -verbose", "-verbose"),
        ("-report_align", "needs a Transformer"),
        ("--post_ensemble -precision int8", "int8"),
        ("--post_ensemble -n_best 4", "-n_best 4"),
        ("--post_ensemble --kappa 2", "--kappa has no effect"),
        ("--post_ensemble LMRank", "--lm"),
        ("--post_ensemble --devices 63", "cuda:63"),
        ("--post_ensemble --min_members 4", "--min_members"),
        ("--fuse", "--fuse needs --post_ensemble"),
        ("-beam_size 0", "-beam_size"),
        ("-dump_beam beams", "-dump_beam"),
        ("--no_such_flag", "--no_such_flag"),
        ("-src missing.txt", "missing.txt"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(trio, command, tmp_path, flags, cause):
    source, output = write(tmp_path / "in", SOURCES), write(tmp_path / "out", ["earlier"])
    assert_refused(
        command("translate", "-model", *trio, "-src", source, "-output", output, *flags.split()), cause
    )
    assert read(output) == ["earlier"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


def test_no_input_is_overwritten(trio, command, tmp_path):
    source = write(tmp_path / "in", SOURCES)
    for output in (source, trio[0]):
        assert_refused(command("translate", "-model", *trio, "-src", source, "-output", output), "overwrite")


@pytest.mark.parametrize(
    ("victim", "signal_number", "message"),
    [
        ("worker", signal.SIGKILL, "was killed by SIGKILL"),
        ("command", signal.SIGINT, "interrupted"),
        ("command", signal.SIGKILL, ""),
    ],
)
def test_a_stopped_run_leaves_no_process_and_the_earlier_output(
    trio, hold, tmp_path, victim, signal_number, message
):
    source, output = write(tmp_path / "in", SOURCES), write(tmp_path / "out", ["earlier"])
    flags = ["-src", source, "-output", output, "--workers", "2", "--candidates_dir", tmp_path / "saved"]
    # A worker that is reading a checkpoint has a chunk in hand. An idle one would only be replaced.
    with hold.before("open", "*.pt", workers_only=True):
        process = psutil.Popen(
            [*OURS, "translate", "-model", *trio, "--post_ensemble", *flags],
            stderr=subprocess.PIPE,
            text=True,
            env=hold.environment,
            # A shell starts its background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            held, workers = hold.wait_for(2, process), process.children()
            assert {worker.pid for worker in workers} == set(held)
            (workers[0] if victim == "worker" else process).send_signal(signal_number)
            errors = process.communicate(timeout=120)[1]
            wait_until(lambda: all(map(is_gone, workers)))
        finally:
            kill(process)
    assert process.returncode != 0
    assert message in errors
    assert "Traceback" not in errors
    assert read(output) == ["earlier"]


def test_a_terminal_gets_a_progress_bar(trio, tmp_path):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    flags = ["-src", write(tmp_path / "in", SOURCES), "-output", tmp_path / "out", "--post_ensemble"]
    subprocess.run([*OURS, "translate", "-model", *trio, *flags], stderr=theirs, check=True)
    shown = b""
    while b"chose among" not in shown:
        shown += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert f"{3 * len(SOURCES)}/{3 * len(SOURCES)}" in shown.decode()
