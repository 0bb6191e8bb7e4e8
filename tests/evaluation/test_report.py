"""The HTML report, in headless Chromium."""

import dataclasses
import itertools
import json
import re
from urllib.parse import quote

import numpy as np
import pytest
import sacrebleu
from scipy import stats

from onmt_postens.evaluation.report.edits import fusion_edits
from onmt_postens.selection.methods import METHODS, Method
from tests.explained import Longest
from tests.helpers import random_lines, write, write_systems
from tests.report_pages import REFERENCES, WORDS, assert_interval, cells, noisy_systems, rouge1_by_line, texts

MARKUP = '</script><img src=x onerror="window.ran=1"><!-- $data'
SYSTEMS = {
    "a": ["police hold man", MARKUP, "markets rise"],
    "b": ["police arrest man", MARKUP, "markets rise"],
    "<b>c": ["police arrest suspect", "rain falls", "markets rise"],
    "d": ["dog bites man", "", "markets rise"],
}


def test_the_figures(opened, command, tmp_path):
    files = write_systems(tmp_path, **SYSTEMS)
    page = opened(*files)

    def rouge1(systems):
        printed = command(
            "compare", *systems, "--ref", tmp_path / "ref", "--json", "--method", "PostCosB"
        ).out
        return next(row["rouge1"] for row in json.loads(printed)["rows"] if row["name"] == "PostCosB")

    assert ["PostCosB", f"{rouge1(files):.2f}"] in [row[:2] for row in cells(page, "scores")]
    change = rouge1([files[0], *files[2:]]) - rouge1(files)
    assert cells(page, "members")[1][:5] == ["b", "50.00", "100.0", "33.3", f"{change:+.2f}"]
    assert cells(page, "likeness")[0][:3] == ["1. a", "", "89"]
    assert page.locator("#curve circle").count() == 4
    assert page.locator("#plane circle").count() == 4


class FusedOnAnother(Longest):
    """Fusion may build on another candidate than the one that the reasons are about."""

    def selections(self, batch):
        change = {"text": "dog bites suspect", "index": 3, "pieces": (3, 2)}
        first, *rest = super().selections(batch)
        return [dataclasses.replace(first, **change), *rest]


@pytest.mark.parametrize(
    ("kind", "opening"), [(Longest, ""), (FusedOnAnother, "The choice before fusing was ")]
)
def test_why_a_learned_selector_chose(opened, tmp_path, monkeypatch, kind, opening):
    monkeypatch.setitem(METHODS, "Learned", Method(lambda settings: kind()))
    page = opened(*write_systems(tmp_path, **SYSTEMS), "--method", "Learned")

    def why():
        return dict(cells(page, "context")).get("Why", "").replace("\xa0", " ")

    assert why() == f'{opening}ahead of b (rank 2) by 4: length +4.33, has "police arrest suspect" -0.333'
    assert "selector was learned on these lines" in page.inner_text("body")
    assert "alone is the simpler choice" in page.inner_text("#advice")
    assert "onmt_postens learn" not in page.inner_text("#advice")
    page.click("#next")
    assert why().startswith("ahead of <b>c")
    assert MARKUP in why()
    assert page.evaluate("[window.ran, document.querySelectorAll('img, b').length]") == [None, 0]
    page.click("#next")
    assert not why()


def test_browsing_and_text_that_stays_text(opened, tmp_path):
    page = opened(
        *write_systems(tmp_path, **SYSTEMS), "--src", write(tmp_path / "src", ["one", MARKUP, "three"])
    )
    page.click("#next")
    assert cells(page, "context")[:3] == [
        ["Source", MARKUP],
        ["Reference", "rain falls"],
        ["Selected", MARKUP],
    ]
    assert [row[1] for row in cells(page, "candidates")] == ["a", "b", "<b>c", "d"]
    assert page.evaluate("[window.ran, document.querySelectorAll('img, b').length]") == [None, 0]
    page.fill("#search", "MARKETS")
    assert (page.input_value("#number"), page.text_content("#position")) == ("3", "1 of 1")
    page.fill("#search", "")
    page.select_option("#order", "loss")
    assert page.input_value("#number") == "2"


def test_lines_with_any_number_of_candidates(opened, tmp_path):
    page = opened(write(tmp_path / "p.jsonl", ['["a b", "a"]', "[]", '["c", "c d", "d"]']), "--fuse")
    assert not page.locator("#about-members").is_visible()
    page.fill("#number", "3")
    page.press("#number", "Enter")
    assert len(cells(page, "candidates")) == 3
    assert "no best member to compare it with" in page.text_content("#verdict")


@pytest.mark.parametrize(
    ("shares", "verb", "shaded"),
    [([0.3] * 7, "beats", "PostCosB"), ([0.05, 0.6, 0.6, 0.6, 0.6], "loses to", "m0")],
)
def test_the_first_sentence_states_the_result(opened, command, tmp_path, shares, verb, shaded):
    references = random_lines(120, words=WORDS)
    files = noisy_systems(tmp_path, references, shares)
    page = opened(*files, "--method", "PostCosB", "--baseline", "m1", references=references)
    members = {file.stem: rouge1_by_line(file.read_text().splitlines(), references) for file in files}
    best = max(members, key=lambda name: members[name].mean())
    gains = rouge1_by_line(command("select", *files).out.splitlines(), references) - members[best]
    sentence = page.locator("p").first.text_content()
    assert f"(PostCosB) {verb} the best member ({best}) by {abs(gains.mean()):.2f} ROUGE-1" in sentence
    assert_interval(sentence, gains)
    assert texts(page, "#scores .chosen td:first-child") == [shaded]
    assert "chosen on these same lines" in page.text_content("#remarks")
    assert ("--selector" in page.inner_text("#result")) == (verb == "loses to")


@pytest.mark.parametrize(
    ("systems", "said"),
    [
        ({"a": ["x y", "p"], "b": ["x z", "p q"], "c": ["x z", "p q"]}, "does not differ significantly"),
        ({"a": ["x", "p q"], "b": ["y", "p q"], "c": ["y", "p q"]}, "ties with the best member (a)"),
        ({name: ["x", "p"] for name in "abc"}, "same output as the best member (a)"),
        ({"a": ["x y"], "b": ["x"], "c": ["x"]}, "33.33 ROUGE-1 behind, 66.67 against 100.00, which may be"),
    ],
)
def test_no_winner_is_named_without_evidence(opened, tmp_path, systems, said):
    page = opened(*write_systems(tmp_path, **systems), references=["x y", "p q"][: len(systems["a"])])
    assert said in page.text_content("#verdict")
    assert "onmt_postens learn" in page.inner_text("#advice")


def test_one_member(opened, tmp_path):
    page = opened(*write_systems(tmp_path, a=["rain"]), references=["rain falls"])
    assert "same output as the only member (a)" in page.text_content("#verdict")
    assert page.text_content("#summary").startswith("1 member on 1 line.")
    assert "three or more" in page.text_content("#advice")


def test_without_it_and_the_curve_keep_fusion_and_weights(opened, command, tmp_path):
    references = random_lines(80, words=WORDS)
    files = noisy_systems(tmp_path, references, [0.3] * 4)

    def flags(kept):
        weights = {file.stem: 1 + int(file.stem[1]) / 4 for file in kept}
        return [*kept, "--weights", write(tmp_path / "w", [json.dumps({"version": 1, "weights": weights})])]

    def scores(kept, *more):
        return rouge1_by_line(command("select", *flags(kept), *more).out.splitlines(), references)

    page = opened(*flags(files), "--fuse", "--method", "PostCosB", references=references)
    whole, rest = scores(files, "--fuse"), scores(files[1:], "--fuse")
    *_, change, bounds = cells(page, "members")[0]
    assert change == f"{(rest - whole).mean():+.2f}" != f"{(scores(files[1:]) - scores(files)).mean():+.2f}"
    assert_interval(bounds, rest - whole)
    threes = np.mean([scores(kept, "--fuse") for kept in itertools.combinations(files, 3)])
    assert texts(page, "#curve title")[:2] == [f"4 members: {whole.mean():.2f}", f"3 members: {threes:.2f}"]


def test_a_users_utility_is_called_within_a_bound(opened, tmp_path):
    references = random_lines(600, words=WORDS)
    log = write(tmp_path / "log", [])
    code = [
        "def first(lines, sources):",
        f"    with open({str(log)!r}, 'a') as log: log.write('x' * sum(map(len, lines)))",
        "    return [[-len(text) for text in line] for line in lines]",
    ]
    utility = ["--utility", f"{write(tmp_path / 'mine.py', code)}:first", "--method", "PostCustom"]
    page = opened(*noisy_systems(tmp_path, references, [0.3] * 20), *utility, references=references)
    assert log.stat().st_size < 5 * 600 * 20  # Every subset on every line would be 38 such runs.
    for note in ("#members-note", "#curve-note"):
        assert re.search(r"sample of \d+ of the 600 lines", page.text_content(note))


def test_hundreds_of_members_leave_the_page_short(opened, tmp_path):
    references = random_lines(5, words=WORDS)
    page = opened(
        *noisy_systems(tmp_path, references, [0.4] * 200), "--method=PostCosB", references=references
    )
    assert sum(row[4] != "–" for row in cells(page, "members")) == len(cells(page, "likeness")) == 40
    assert "only for the 40 members" in page.text_content("#members-note")
    assert "64 of this line's 200" in page.text_content("#ranks-note")
    assert page.locator("#members tr:visible").count() == 1 + 40
    page.get_by_text("Show 160 members with fewer wins").press("Enter")
    assert page.locator("#members tr:visible").count() == 1 + 200


def test_fused_lines_and_their_changes(opened, tmp_path):
    systems = {
        "a": ["rain", "the old mill burns down in leeds"],
        "b": ["rain", "the old barn burns down in york"],
        "c": ["rain", "one new mill burns up in york"],
    }
    page = opened(*write_systems(tmp_path, **systems), "--fuse", references=["rain", "mill burns"])
    page.check("#fused")
    assert (page.input_value("#number"), page.text_content("#position")) == ("2", "1 of 1")
    assert cells(page, "context")[1:3] == [["Fused", "the old mill burns down in york"], ["Built on", "b"]]
    assert texts(page, "del, ins, .donor") == ["barn", "mill", "[from a]"]
    page.reload()
    assert page.is_checked("#fused")


def test_each_change_names_its_donor():
    pieces = {4: "a b c d e f", 7: "x y c d e f", 2: "y a b c z d f"}
    assert fusion_edits("x y c z d f", pieces) == [
        ("cut", "a b", None),
        ("added", "x y", 7),
        ("kept", "c", None),
        ("added", "z", 2),
        ("kept", "d", None),
        ("cut", "e", 2),
        ("kept", "f", None),
    ]


def test_ranks_agree_with_scores(opened, tmp_path):
    built_on_a_loser = [
        "hit hail rain close roads roads",
        "hit rain floods close close wind",
        "hit wind floods close rain north",
        "roads wind floods close towns roads",
        "floods wind floods hail rain roads",
    ]
    lines = [built_on_a_loser, ["", "hail", "rain falls", "rain falls", "rain"]]
    systems = dict(zip("abcde", zip(*lines, strict=True), strict=True))
    page = opened(*write_systems(tmp_path, **systems), "--fuse", references=["rain", "hail"])
    ranks, _, scores, *_ = zip(*cells(page, "candidates"), strict=True)
    assert list(map(int, ranks)) == stats.rankdata([-float(score) for score in scores], "min").tolist()
    rank = page.text_content("#candidates .chosen td")
    assert f"It has rank {rank}: fusion" in page.text_content("#ranks-note")
    page.press("#next", "Enter")
    assert [row[:3] for row in cells(page, "candidates")] == [
        ["1", "c", f"{(2 + 0.5**0.5) / 5:.3f}"],
        ["1", "d", f"{(2 + 0.5**0.5) / 5:.3f}"],
        ["3", "e", f"{(1 + 2 * 0.5**0.5) / 5:.3f}"],
        ["4", "b", "0.200"],
        ["–", "a", "–"],
    ]


def test_the_place_lives_in_the_address(opened, tmp_path):
    page = opened(*write_systems(tmp_path, **SYSTEMS))

    def assert_at(number, search=""):
        page.wait_for_selector(f"#context td:has-text('{REFERENCES[number - 1]}')")
        assert (page.input_value("#number"), page.input_value("#search")) == (str(number), search)

    page.press("#next", "Enter")
    page.locator("#search").press_sequentially("markets")
    assert page.url.endswith("#line=3&search=markets")
    page.reload()
    assert_at(3, "markets")
    assert page.locator("#next").bounding_box()["y"] < page.viewport_size["height"]
    page.go_back()
    assert_at(2)
    page.go_back()
    assert_at(1)
    page.go_forward()
    assert_at(2)
    page.goto(f"{page.url.split('#')[0]}#line=99&order=constructor&search={quote(MARKUP)}&%zz")
    page.reload()
    assert_at(2, MARKUP)
    assert texts(page, "#context mark") == [MARKUP]
    assert page.text_content("#position").startswith("Line 99 is not among these")
    assert page.evaluate("[window.ran, document.querySelectorAll('img').length]") == [None, 0]


def test_search_finds_and_marks_whole_words(opened, tmp_path):
    lines = ["buses thus", "the US, us", "caf\u0065\u0301 (c++)", "東京でusb火事", "русский рус"]
    page = opened(*write_systems(tmp_path, a=lines), references=["x"] * 5)
    for query, number, marks in [
        ("us", "2", ["US", "us"]),
        ("caf\u00e9", "3", ["cafe\u0301"]),
        ("(c++", "3", ["(c++"]),
        ("京", "4", ["京"]),
        ("usb", "4", ["usb"]),
        ("РУС", "5", ["рус"]),
    ]:
        page.fill("#search", query)
        assert (page.input_value("#number"), page.text_content("#position")) == (number, "1 of 1")
        assert texts(page, "#context mark") == texts(page, "#candidates mark") == marks
    page.fill("#search", "cafe")
    assert page.text_content("#position") == "No line matches"
    page.fill("#search", "us")
    page.check("#inside")
    assert page.text_content("#position") == "2 of 3"


def test_25_systems_are_legible_at_any_width(opened, tmp_path):
    references = [" ".join(random_lines(10, seed, WORDS)) for seed in range(3)]
    files = noisy_systems(tmp_path, references, [0.3] * 25, prefix="a_summariser_with_a_very_long_name_")
    page = opened(*files, "--bleu", "--chrf", "--method", "PostCosB", references=references)

    def boxes(selector):
        return page.locator(selector).evaluate_all("all => all.map(e => e.getBoundingClientRect().toJSON())")

    for width in (400, 600, 800, 1000, 1250, 1600):
        page.set_viewport_size({"width": width, "height": 800})
        page.reload()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert texts(page, "#scores th:visible")[-2:] == ["BLEU", "chrF"]
        assert max(box["right"] for box in boxes("#scores th, #members th")) <= width
        assert boxes("#candidates td:last-child")[0]["width"] > min(0.8 * width, 450)
        is_cut = boxes("#likeness")[0]["right"] > boxes(".wide")[-1]["right"] + 1
        assert page.locator(".scroll-hint:visible").count() == is_cut
        for one, other in itertools.combinations(boxes("svg text"), 2):
            assert one["height"] >= 11
            edges = [("left", "right"), ("top", "bottom")]
            assert any(one[end] <= other[start] or other[end] <= one[start] for start, end in edges)


def test_the_page_carries_the_warnings(opened, tmp_path):
    references = random_lines(30, words=WORDS)
    files = noisy_systems(tmp_path, references, [0.3] * 3)
    assert opened(*files, references=references).is_hidden("#warned")
    page = opened(*files, "--sentence_separator", "<q>", references=references)
    assert "'<q>' is in no reference" in page.inner_text("#warned")
    assert page.locator("#warned").bounding_box()["y"] < page.locator("#scores").bounding_box()["y"]


@pytest.mark.parametrize(("metric", "name"), [("bleu", "BLEU"), ("chrf", "chrF")])
def test_bleu_or_chrf_leads_the_whole_page(opened, command, tmp_path, metric, name):
    references = random_lines(120, words=WORDS)
    files = noisy_systems(tmp_path, references, [0.3] * 7)
    page = opened(*files, "--metric", metric, "--method=PostCosB", "--seed=5", references=references)
    corpus, sentence = (getattr(sacrebleu, f"{scope}_{metric}") for scope in ("corpus", "sentence"))

    def score(kept):
        return corpus(command("select", *kept).out.splitlines(), [references]).score

    whole, best = score(files), max(score([file]) for file in files)
    verdict = page.text_content("#verdict")
    assert f"by {whole - best:.2f} {name}, {whole:.2f} against {best:.2f}, which is significant" in verdict
    assert "|bs:1000|seed:5|" in page.text_content("#notes")
    *_, change, bounds = cells(page, "members")[0]
    assert change == f"{score(files[1:]) - whole:+.2f}"
    low, high = map(float, bounds.split(" to "))
    assert low < float(change) < high
    assert texts(page, "#curve title")[0] == f"7 members: {whole:.2f}"
    for *_, shown, text in cells(page, "candidates"):
        assert shown == f"{sentence(text, references[:1]).score:.1f}"
    for part in ("#verdict", "#about-members", "#lines"):
        assert name in page.text_content(part)
        assert not re.search("ROUGE|R-1", page.text_content(part))


def test_one_line_is_no_win_in_bleu(opened, tmp_path):
    systems = {"a": ["p q r s x"], "b": ["p q y z"], "c": ["p q y z"]}
    page = opened(*write_systems(tmp_path, **systems), "--metric=bleu", references=["p q r s t"])
    assert "may be chance (under 10 lines differ" in page.text_content("#verdict")
    assert "learn --metric bleu" in page.text_content("#advice")


def test_outside_scores_lead_the_whole_page(opened, command, tmp_path):
    """The scores count errors in hundredths, and the first line is unrated."""
    references = random_lines(120, words=WORDS)
    files = noisy_systems(tmp_path, references, [0.3] * 7)

    def errors(kept):
        return 1 - rouge1_by_line(command("select", *kept).out.splitlines(), references)[1:] / 100

    (tmp_path / "scores").mkdir()
    write_systems(tmp_path / "scores", **{file.stem: ["NA", *errors([file])] for file in files})
    page = opened(*files, "--scores", tmp_path / "scores", "--lower_is_better", references=None)
    whole, best = errors(files).mean(), min(errors([file]).mean() for file in files)
    assert "beats" in page.text_content("#verdict")
    assert f"by {best - whole:.4f} points, {whole:.4f} against {best:.4f}" in page.text_content("#verdict")
    assert cells(page, "members")[0][4] == f"{errors(files[1:]).mean() - whole:+.4f}"
    assert "below 0, the member does harm" in page.text_content("#members-note")
    lowest = min(row[1] for row in cells(page, "scores") if not row[0].endswith("*"))
    assert set(texts(page, "#scores .chosen td:nth-child(2)")) == {lowest}
    assert page.input_value("#number") == "2"
    assert dict(cells(page, "context"))["Outside score"] == f"{errors(files)[0]:.3f}"
    assert not re.search("ROUGE|R-1|[Rr]eference", page.inner_text("body"))
    page.select_option("#order", "loss")
    missed = errors(files) - np.min([errors([file]) for file in files], axis=0)
    assert missed[int(page.input_value("#number")) - 2] == pytest.approx(missed.max(), abs=0.002)
    assert float(dict(cells(page, "context"))["Missed"].split(":")[0]) == pytest.approx(
        missed.max(), abs=0.002
    )
    assert page.text_content("#candidates tr:has([data-tag]) td:nth-child(4)") == min(
        row[3] for row in cells(page, "candidates")
    )
    assert page.text_content("#remarks").startswith("Lower is better.")
