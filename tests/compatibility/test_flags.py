"""Every flag of eac4b42 is still accepted, in each spelling, with each choice and number of values.

Each command line ends in a flag that never existed. The command must then complain of that one alone,
which shows that it took all the others, and nothing runs.
"""

import json
import re
import shlex
from contextlib import suppress

import pytest
import yaml

from tests.compatibility.recorded import assert_kept, recorded
from tests.helpers import assert_refused, write

#: By command: {a flag's spellings: the values that it may be given}.
FLAGS = recorded("flags")
del FLAGS["paper gpu_check"]  # Only its script was documented, and that takes the same flags.
FLAGS["serve"] |= FLAGS["translate"]
TAKE_FILES = ("select", "score", "compare", "tune")
#: The -config of train is the trainer's, and holds no flags.
TAKE_A_CONFIG = [name for name in FLAGS if name != "train"]


@pytest.fixture
def complaint(command, tmp_path, monkeypatch):
    """The words of the error that name a flag or one of the values that we give."""
    monkeypatch.chdir(tmp_path)

    def call(name, *arguments):
        result = command(*name.split(), *["a", "b"] * (name in TAKE_FILES), *arguments)
        assert_refused(result)
        return re.findall(r"(?<![\w-])(?:--?(?!help)[a-z]\w*|x\b|100\b)", result.err)

    return call


def rounds(flags):
    """Lists of (spelling, values) that each hold every flag, and together every use of every spelling."""
    uses = [
        [(spelling, shlex.split(values)) for values in own for spelling in spellings.split()]
        for spellings, own in flags.items()
    ]
    for number in range(max(map(len, uses), default=1)):
        yield [own[number % len(own)] for own in uses]


@pytest.mark.parametrize("name", FLAGS)
def test_every_flag_is_accepted(complaint, name):
    for flags in rounds(FLAGS[name]):
        words = [word for spelling, values in flags for word in (spelling, *values)]
        assert complaint(name, *words, "--never_a_flag") == ["--never_a_flag"]


def test_every_flag_of_translate_is_accepted_on_its_own(command):
    """An unknown flag calls in the host's parser, so the test above cannot reach the quick one."""
    for spellings, own in FLAGS["translate"].items():
        for values in own:
            result = command("translate", spellings.split()[-1], *shlex.split(values))
            assert_refused(result, "is required")


@pytest.mark.parametrize("name", TAKE_A_CONFIG)
def test_every_flag_is_a_key_of_a_config_file(complaint, tmp_path, name):
    keys = {key: own for spellings, own in FLAGS[name].items() if (key := long_spellings(spellings))}
    lists = {flag for key, own in keys.items() if " " in "".join(own) for flag in key.split()}
    for number, flags in enumerate(rounds(keys)):
        config = {flag[2:]: values if flag in lists else (*values, True)[0] for flag, values in flags}
        path = write(tmp_path / "c.yaml", [yaml.safe_dump(config | {"never_a_flag": "y"}, sort_keys=False)])
        assert complaint(name, ("-config", "--config")[number % 2], path) == ["--never_a_flag"]


def long_spellings(spellings):
    return " ".join(each for each in spellings.split() if each.startswith("--"))


@pytest.mark.parametrize("words", ["--gone x", "--n_best 1 100", "--input_format x", "--fuse x", "-output"])
def test_a_lost_flag_value_or_choice_would_be_noticed(complaint, words):
    assert complaint("select", *words.split(), "--never_a_flag") != ["--never_a_flag"]


@pytest.mark.parametrize("name", ["", "paper", *FLAGS])
def test_each_command_has_its_help(command, capfd, name):
    for flag in ("-h", "--help"):
        try:
            result = command(*name.split(), flag)
            status, shown = result.status, result.out
        except SystemExit as stop:
            status, shown = stop.code, capfd.readouterr().out
        assert (status, shown[:6].lower()) == (0, "usage:")


def test_the_version_flags(command):
    for flag in ("--version", "-version"):
        assert re.fullmatch(r"onmt_postens \d\S+\n", command(flag).out)


@pytest.mark.parametrize("flag", ["-save_config", "--save_config"])
def test_the_flags_can_be_saved_as_a_config(command, tmp_path, flag):
    with suppress(SystemExit):
        command("translate", "-beam_size", 7, "--post_ensemble", "MaxLik", flag, tmp_path / "c.yaml")
    saved = yaml.safe_load((tmp_path / "c.yaml").read_text())
    assert (str(saved["beam_size"]), saved["post_ensemble"]) == ("7", "MaxLik")


@pytest.mark.parametrize("line", recorded("reports"))
def test_json_reports_keep_their_keys_and_figures(command, in_place, line):
    # The fixture has letters that Perl's tokens miss, which now count unless Perl's are asked for.
    # It has punctuation too, which no longer hides a word.
    corrected = [] if "rouge_tokens" in line else ["--rouge_tokens", "perl"]
    corrected += ["--tokenizer", "none"] if line.startswith("compare") else []
    assert_kept(json.loads(command(*line.split(), *corrected).out), recorded("reports")[line])
