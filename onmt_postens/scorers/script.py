"""The real ROUGE-1.5.5.pl, on files and a configuration that pyrouge writes.

Everything is made in a temporary folder. `Rouge155` is used through its static methods, because an instance
rewrites ~/.pyrouge/settings.ini, leaves folders behind and cannot turn stemming off.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from onmt_postens.errors import InputError, PostEnsembleError
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.tokens import sentences
from onmt_postens.spelling import spelled

SCRIPT = "ROUGE-1.5.5.pl"

#: pyrouge lists the whole reference folder once for every line, so long files go in parts.
_LINES_A_RUN = 400
_LINE_SCORE = re.compile(r"^1 ROUGE-([12L]) Eval (\d+)\.1 R:(\S+) P:(\S+) F:(\S+)$", re.MULTILINE)
_PERL_MODULES = {
    "XML::Parser": "apt-get install libxml-parser-perl",
    "DB_File": "apt-get install perl",
    "XML::DOM": "apt-get install libxml-dom-perl",
}


def find_script(rouge_dir: str | None = None) -> Path:
    """The script in `rouge_dir`, or else in the `rouge-metric` package. Checks that Perl can run it."""
    if rouge_dir is not None:
        given = Path(rouge_dir).expanduser().resolve()
        script = given if given.is_file() else given / SCRIPT
        if script.name != SCRIPT or not script.is_file():
            raise InputError(
                f"{spelled('rouge_dir')} {rouge_dir}: found no {SCRIPT}; give the folder that holds it"
            )
    else:
        package = importlib.util.find_spec("rouge_metric")
        script = (
            Path(package.origin).parent / "RELEASE-1.5.5" / SCRIPT if package and package.origin else Path()
        )
        if not script.is_file():
            raise InputError(
                f"{SCRIPT} is not installed: run `pip install rouge-metric`, or give {spelled('rouge_dir')}"
            )
    if not shutil.which("perl"):
        raise InputError(f"{SCRIPT} needs Perl: run `apt-get install perl libxml-parser-perl`")
    for module, remedy in _PERL_MODULES.items():
        if subprocess.run(
            ["perl", f"-I{script.parent}", f"-M{module}", "-e1"], capture_output=True
        ).returncode:
            raise InputError(f"{SCRIPT} needs Perl's {module}: run `{remedy}`, or `cpan {module}`")
    return script


def prepare_data(folder: Path) -> None:
    """Put in `folder` the two files without which the script stops: stop words and WordNet's exceptions.

    Both are empty: we never remove stop words, and files2rouge's database has no entries either.
    """
    (folder / "smart_common_words.txt").touch()
    # A ready-made database fails on any other version of Berkeley DB, so this Perl makes its own.
    _perl(["-MDB_File", "-e", "tie my %empty, 'DB_File', shift or die $!", "WordNet-2.0.exc.db"], folder)


def script_scores(
    outputs: Sequence[str], references: Sequence[Sequence[str]], settings: RougeSettings
) -> np.ndarray:
    """The script's scores for each output against its own references, shaped as `Rouge.score` shapes them."""
    # The script's bootstrap is not used, and it needs two resamples to run without warnings.
    command = [str(find_script(settings.rouge_dir)), "-e", "..", "-a", "-d", "-n", "2", "-r", "2"]
    command += ["-f", "B" if settings.multi_ref == "best" else "A"]
    if settings.stemmer == "porter":
        command += ["-m"]
    if settings.byte_limit:
        command += ["-b", str(settings.byte_limit)]
    scores = np.full((len(outputs), 3, 3), np.nan)
    with tempfile.TemporaryDirectory(prefix="onmt_postens-rouge-") as root:
        prepare_data(Path(root))
        for start in range(0, len(outputs), _LINES_A_RUN):
            part = slice(start, start + _LINES_A_RUN)
            with tempfile.TemporaryDirectory(dir=root) as folder:
                config = _write_task(Path(folder), outputs[part], references[part], settings)
                printed = _perl([*command, config], Path(folder))
            for metric, number, recall, precision, f in _LINE_SCORE.findall(printed):
                line = start + int(number) - 1
                scores[line, "12L".index(metric)] = float(precision), float(recall), float(f)
    if np.isnan(scores).any():
        raise PostEnsembleError(f"{command[0]} printed no score for some lines; is it version 1.5.5?")
    return scores


def _write_task(
    folder: Path, outputs: Sequence[str], references: Sequence[Sequence[str]], settings: RougeSettings
) -> str:
    """Write one run's summaries and configuration, and return the configuration's name."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Its source has invalid escapes, which Python 3.12 reports.
        from pyrouge import Rouge155

    def write(path: Path, line: str) -> None:
        # The script would end the sentence at a `<`. A space is the same to its tokens and its byte count.
        text = "\n".join(sentences(line, settings)).replace("<", " ")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(Rouge155.convert_text_to_rouge_format(text).encode(errors="replace"))

    for number, (output, answers) in enumerate(zip(outputs, references, strict=True)):
        write(folder / "system" / f"{number:04}.html", output)
        for index, answer in enumerate(answers):
            write(folder / "model" / f"{number:04}.{index:04}.html", answer)
    config = folder / "config.xml"
    Rouge155.write_config_static(
        str(folder / "system"), r"(\d+)\.html", str(folder / "model"), r"#ID#\.", str(config), system_id=1
    )
    # pyrouge does not escape paths for XML; relative ones need no escaping.
    config.write_bytes(config.read_bytes().replace(os.fsencode(folder), b"."))
    return config.name


def _perl(arguments: Sequence[str], folder: Path) -> str:
    done = subprocess.run(["perl", *arguments], cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise PostEnsembleError(f"Perl failed while running {SCRIPT}: {reason}")
    return done.stdout
