import pytest

from tests.helpers import assert_refused, write, write_systems


@pytest.mark.parametrize("suffix", ["txt", "md", "tex"])
def test_a_table_replaces_an_earlier_one_whatever_metric_leads(command, tmp_path, suffix):
    files = *write_systems(tmp_path, a=["x y"], b=["x"], c=["y"]), "--ref", write(tmp_path / "ref", ["x y"])
    table = tmp_path / f"table.{suffix}"
    for metric, title in (("wer", "WER"), ("chrf++", "chrF++"), ("rouge", "ROUGE-1"), ("ter", "TER")):
        assert command("compare", *files, "--metric", metric, "--output", table).status == 0
        assert title in table.read_text()
    write(table, [r"\begin{tabular}{ll}", "Name & Age"])
    assert_refused(command("compare", *files, "--output", table), table.name)
