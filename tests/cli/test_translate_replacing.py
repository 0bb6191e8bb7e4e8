"""Which existing files `translate` and `convert` may replace."""

import shutil

from tests.helpers import SOURCES, assert_refused, read, write


def test_translate_writes_only_over_its_own_kinds(command, translate, trio, tmp_path):
    texts, spare = write(tmp_path / "ref.txt", SOURCES), shutil.copy(trio[0], tmp_path / "spare.pt")
    flags = ["-model", *trio, "--post_ensemble", "-src", write(tmp_path / "in", SOURCES)]
    for flag in ("--details", "-log_file"):
        assert_refused(command("translate", *flags, "-output", "-", flag, texts), flag, "holds texts")
    assert_refused(command("translate", *flags, "-output", spare), "holds a checkpoint")
    assert_refused(command("convert", trio[0], "--output", texts), "holds texts")
    assert (read(texts), spare.read_bytes()) == (SOURCES, trio[0].read_bytes())
    own = ["--post_ensemble", "--details", tmp_path / "details", "-log_file", tmp_path / "run"]
    assert translate(trio, *own) == translate(trio, *own)


def test_convert_keeps_the_first_of_a_patterns_checkpoints(command, trio, tmp_path):
    first, second = (shutil.copy(each, tmp_path) for each in trio[:2])
    assert_refused(command("convert", "--output", first, second), "looks like the first")
    assert [command("convert", second, "--output", tmp_path / "new").status for _ in range(2)] == [0, 0]
