"""The commands for translators in docs/selection.md, taken from the page and run on small files."""

import random
import re
from pathlib import Path

import pytest
import sacrebleu

from onmt_postens import compare, select_many
from tests.helpers import WORDS, read, write
from tests.pages import Page, arguments
from tests.toolkit_files import fairseq, marian, scored, sockeye

PAGE = Page("selection.md", "For translators")


def plain(lists):
    return [own[0].text for own in lists]


SYSTEMS = {"fairseq.log": fairseq, "marian.nbest": marian, "sockeye.json": sockeye}
SYSTEMS |= dict.fromkeys(["a.txt", "b.txt", "c.txt"], plain)


def bleu(lines):
    return sacrebleu.corpus_bleu(lines, [read(Path("test.ref"))]).score


@pytest.fixture
def firsts(tmp_path, monkeypatch):
    """Writes both sets, in which each system gets other words wrong. Gives the systems' best test texts."""
    monkeypatch.chdir(tmp_path)
    rng = random.Random(0)

    def spoiled(words):
        return scored(" ".join(rng.choice(WORDS) if rng.random() < 0.2 else word for word in words), rng)

    best = {}
    for part in ("dev", "test"):
        references = [rng.choices(WORDS, k=9) for _ in range(40)]
        write(tmp_path / f"{part}.ref", map(" ".join, references))
        write(tmp_path / f"{part}.src", (" ".join(words)[::-1] for words in references))
        (tmp_path / part).mkdir()
        for name, writer in SYSTEMS.items():
            lists = [[spoiled(words) for _ in range(rng.randint(3, 5))] for words in references]
            write(tmp_path / part / name, writer(lists))
            best[name] = plain(lists)
    return best


def test_the_commands(command, firsts):
    printed = {}
    for words in map(arguments, PAGE.commands()):
        result = command(*words)
        assert result.status == 0, result.err
        printed[words[0]] = result.out

    scores = {name: bleu(texts) for name, texts in firsts.items()}
    for output in ("best.txt", "weighted.txt", "learned.txt"):
        assert bleu(read(Path(output))) > max(scores.values())
    assert bleu(read(Path("mbr.txt"))) > scores["marian.nbest"]
    chosen = f"{bleu(read(Path('best.txt'))):.2f}"
    assert chosen in printed["score"]
    for name, figure in [("PostBleu", chosen), *((Path(n).stem, f"{s:.2f}") for n, s in scores.items())]:
        assert re.search(rf"^{name} .*{figure}", printed["compare"], re.MULTILINE)
    assert "tok:13a" in printed["compare"] and Path("report.html").exists()


def test_the_same_in_python(firsts):
    systems = {name: firsts[f"{name}.txt"] for name in "abc"}
    row = compare(systems, read(Path("test.ref")), "PostBleu", metric="bleu")["PostBleu"]
    best = [choice.text for choice in select_many(list(zip(*systems.values(), strict=True)), "PostBleu")]
    assert row["bleu"] == pytest.approx(bleu(best))
    assert row["bleu"] > max(map(bleu, systems.values())) and 0 < row["bleu_p"] < 1
