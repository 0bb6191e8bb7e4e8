"""ROUGE-1.5.5.pl run by hand on plain files, as a judge that shares no scoring code with the product."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.scorers.script import find_script, prepare_data
from tests.helpers import unavailable


def script_or_skip():
    try:
        return find_script()
    except InputError as error:
        unavailable(str(error))


def perl_scores(outputs, references, *options):
    """[lines, 3, (P, R, F)]. A newline inside a text starts a new sentence.

    The script is given no file for a blank reference, unless the line has no other.
    """
    script = script_or_skip()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare_data(folder)
        files = {}
        for text in {*outputs, *(text for lines in references for text in lines)}:
            files[text] = f"{len(files)}.txt"
            (folder / files[text]).write_bytes(text.encode())
        pairs = (
            " ".join(files[text] for text in (output, *([*filter(str.strip, given)] or given)))
            for output, *given in zip(outputs, *references, strict=True)
        )
        (folder / "pairs").write_text("\n".join(pairs))
        command = ["perl", script, "-e", ".", "-n", "2", "-r", "2", "-d", "-z", "SPL", *options, "pairs"]
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    scores = np.full((len(outputs), 3, 3), np.nan)
    for metric, line, r, p, f in re.findall(r"ROUGE-(.) Eval (\d+)\.X R:(\S+) P:(\S+) F:(\S+)", printed):
        scores[int(line) - 1, "12L".index(metric)] = float(p), float(r), float(f)
    return scores


def perl_stems(words):
    """What the script counts each word as, read from its debugging output."""
    script = script_or_skip()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare_data(folder)
        (folder / "words").write_text("\n".join(words))
        (folder / "empty").touch()
        (folder / "pairs").write_text("words empty")
        command = ["perl", script, "-e", ".", "-r", "2", "-m", "-v", "-z", "SPL", "pairs"]
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return re.findall(r"^\d+: (\w+)$", printed, re.MULTILINE)
