"""What a reader does with the report, and what its opening may claim, in headless Chromium."""

import itertools
import json

import numpy as np
import pytest
from scipy import stats

import onmt_postens
from tests.helpers import PROJECT, random_lines, write, write_systems
from tests.labelled import labelled, write_labelled
from tests.report_pages import WORDS, assert_interval, cells, noisy_systems, rouge1_by_line, texts

NEWS = [
    "rain falls",
    "the spider-man film",
    "a spider web",
    "massieu is held",
    "the film ends",
    "they don’t go",
]


@pytest.fixture
def news(opened, tmp_path):
    return opened(*write_systems(tmp_path, a=NEWS, b=NEWS, c=NEWS), "--method=PostCosB", references=NEWS)


def assert_at(page, number, search):
    page.wait_for_selector(f"#context td:has-text('{NEWS[number - 1]}')")
    assert (page.input_value("#number"), page.input_value("#search")) == (str(number), search)


@pytest.mark.parametrize("way", ["paste", "clear", "type over", "erase and type"])
def test_back_returns_to_the_search_before(news, way):
    box = news.locator("#search")
    box.press_sequentially("spider-man")
    if way in ("paste", "clear"):
        box.fill("massieu" if way == "paste" else "")
    else:
        for key in ["Control+a"] if way == "type over" else ["Backspace"] * len("spider-man"):
            box.press(key)
        news.keyboard.type("massieu")
    assert_at(news, *((2, "") if way == "clear" else (4, "massieu")))
    news.evaluate(
        "new Promise(done => { addEventListener('hashchange', done); history.back(); }).then(() => 0)"
    )
    assert_at(news, 2, "spider-man")
    news.go_back()
    assert_at(news, 1, "")


def test_a_filter_keeps_the_line_that_passes_it(news):
    news.fill("#number", "5")
    news.press("#number", "Enter")
    news.locator("#search").press_sequentially("film")
    assert_at(news, 5, "film")
    news.check("#inside")
    assert_at(news, 5, "film")
    news.fill("#search", "spider")
    assert_at(news, 2, "spider")
    assert news.text_content("#position") == "1 of 2"


def test_search_takes_one_quote_or_dash_for_another(news):
    for query, mark in ("don't", "don’t"), ("DON‘T", "don’t"), ("spider–man", "spider-man"):
        news.fill("#search", query)
        assert texts(news, "#context mark") == [mark, mark]


def test_a_bound_just_below_zero_keeps_its_sign(opened, tmp_path):
    """Without `a`, the first line goes to a text that scores 0.004 less."""
    lines = {"a": ["p q"], "b": ["p q"], "c": ["r s"], "d": ["r s"]}
    (tmp_path / "scores").mkdir()
    write_systems(tmp_path / "scores", a=[50, 0], b=[50, 0], c=[49.996, 0], d=[49.996, 0])
    files = write_systems(tmp_path, **{name: [*own, "t"] for name, own in lines.items()})
    page = opened(*files, "--scores", tmp_path / "scores", "--method=PostCosB", references=None)
    assert cells(page, "members")[0][4:] == ["-0.00", "-0.00 to +0.00"]


@pytest.mark.parametrize("member_count", [3, 70])
def test_the_missed_score_and_the_best_candidate_are_shown(opened, tmp_path, member_count):
    systems = {f"m{number}": ["rain falls", "police hold suspect"] for number in range(member_count - 1)}
    files = write_systems(tmp_path, **systems, lone=["rain falls", "police arrest man"])
    page = opened(*files, "--method=PostCosB", references=["rain falls", "police arrest man"])
    assert dict(cells(page, "context"))["Missed"] == "0.0"
    page.select_option("#order", "loss")
    context = dict(cells(page, "context"))
    assert context["Missed"] == "66.7: the best candidate, from lone, has 100.0"
    assert context["Best candidate"] == "police arrest man"
    assert texts(page, "#candidates [data-tag]") == ["lone"]
    assert context["Agreement"] == f"{(member_count - 2 + 1 / 3) / (member_count - 1):.2f}"
    assert "Agreement is how far the other candidates" in page.inner_text("#line")


def test_a_small_p_beside_an_interval_that_holds_zero(opened, tmp_path):
    """The majority gains on 19 lines, and loses on 9, against the best member, which is the last."""
    right, wrong = "ba be", "ca ce"
    kinds = [(right, right, wrong)] * 19 + [(wrong, wrong, right)] * 9
    kinds += [(wrong, right, right), (right, wrong, right)] * 12
    files = write_systems(tmp_path, **dict(zip("abc", zip(*kinds, strict=True), strict=True)))
    page = opened(*files, "--method=PostCosB", references=[right] * len(kinds))
    p = stats.ttest_1samp([1] * 19 + [-1] * 9 + [0] * 24, 0, alternative="greater").pvalue
    assert 0.025 < p < 0.05
    assert next(row for row in cells(page, "scores") if row[0] == "PostCosB")[3] == f"{p:.3f}"
    assert "does not differ significantly" in page.text_content("#verdict")
    assert "p =" not in page.text_content("#verdict")
    assert "significant when its 95% interval excludes 0" in page.inner_text("#result")


def test_the_opening_names_the_best_method_too(opened, command, tmp_path):
    references = random_lines(120, words=WORDS)
    files = noisy_systems(tmp_path, references, [0.3] * 7)
    page = opened(*files, "--method", "MajVote", "PostCosB", references=references)
    best = max((rouge1_by_line(file.read_text().splitlines(), references) for file in files), key=np.mean)
    gains = rouge1_by_line(command("select", *files).out.splitlines(), references) - best
    ours, leader = texts(page, "#verdict span")
    assert ours.startswith("The ensemble (MajVote)")
    assert leader.startswith("The best method here (PostCosB) beats")
    assert f"by {gains.mean():.2f} ROUGE-1" in leader
    assert_interval(leader, gains)
    page = opened(*files, "--method", "PostCosB", "MajVote", references=references)
    assert len(texts(page, "#verdict span")) == 1


def test_a_selector_on_its_own_lines_gives_its_held_out_gain(opened, command, tmp_path):
    data, new = labelled(60), labelled(60, seed=1)
    learned = onmt_postens.learn(data.lines, data.references)
    learned.save(tmp_path / "selector.json")
    held_out = f"On held-out lines it gained {learned.figures['expected_gain']:+.2f} over the best member"

    def judged(lines, references, selector=tmp_path / "selector.json"):
        data.lines, data.references = lines, references
        files = write_labelled(tmp_path / "systems", data).systems
        return opened(*files, "--selector", selector, "--method=Learned", references=references)

    own = data.lines, data.references
    assert held_out in " ".join(onmt_postens.compare(*own, "PostCosB", selector=learned).notes)
    page = judged(own[0][::-1], own[1][::-1])
    assert "learned on these same lines" in page.text_content("#verdict")
    assert held_out in page.text_content("#verdict")
    assert "significant" not in page.text_content("#verdict")
    assert "never sees" not in page.inner_text("body")
    page = judged(own[0][:20] + new.lines, own[1][:20] + new.references)
    assert "learned on 20 of these 80 lines" in page.text_content("#verdict")
    page = judged(new.lines, new.references)
    assert "was learned on" not in page.inner_text("body")
    assert "never sees" in page.inner_text("body")
    older = PROJECT / "tests/compatibility/selector_7219947/scores.json"
    page = judged(new.lines, new.references, older)
    gain = json.loads(older.read_text())["learning"]["expected_gain"]
    assert (
        f"learned on these lines, the score here may be too good. On held-out lines it gained {gain:+.2f}"
        in page.inner_text("#result")
    )


def test_weights_on_their_own_lines_give_their_held_out_gain(tmp_path):
    data, new = labelled(30), labelled(30, seed=1)
    tuned = onmt_postens.tune(data.lines, data.references, keep=3)
    tuned.save(tmp_path / "weights.json")
    said = f"On held-out lines they gained {tuned.figures['expected_gain']:+.2f} over equal weights"
    for weights, lines in itertools.product([tuned, tmp_path / "weights.json"], [data, new]):
        compared = onmt_postens.compare(lines.lines, lines.references, "PostCosB", weights=weights)
        assert (said in " ".join(compared.notes)) == ("no fair test" in compared.report()) == (lines is data)


def test_short_answers_are_not_taken_for_the_lines_that_were_learned_on():
    def answers(seed):
        truth = [line.split()[0] for line in random_lines(200, seed, ["yes", "no"])]
        noise = {
            name: random_lines(200, seed + own, ["", "", "", "maybe"]) for own, name in enumerate("abc", 1)
        }
        return {
            name: [line.split(" ")[0] or right for line, right in zip(lines, truth, strict=True)]
            for name, lines in noise.items()
        }, truth

    learned = onmt_postens.learn(*answers(0))
    for seed, is_seen in (0, True), (10, False):
        notes = onmt_postens.compare(*answers(seed), "PostCosB", selector=learned).notes
        assert any("was learned on" in note for note in notes) == is_seen


#: For each heading that shows: its text's box, and its cell's.
HEADINGS = """cells => cells.filter(cell => cell.offsetParent && cell.textContent).map(cell => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    return [range.getBoundingClientRect().toJSON(), cell.getBoundingClientRect().toJSON()];
})"""


@pytest.mark.parametrize("by_scores", [False, True])
def test_headings_are_whole_and_apart_and_stay_in_sight(opened, tmp_path, by_scores):
    references = random_lines(4, words=WORDS)
    files, flags = noisy_systems(tmp_path, references, [0.3] * 45), ["--bleu", "--chrf", "--method=PostCosB"]
    if by_scores:
        (tmp_path / "scores").mkdir()
        write_systems(tmp_path / "scores", **{file.stem: [place] * 4 for place, file in enumerate(files)})
        flags += ["--scores", tmp_path / "scores", "--lower_is_better"]
    page = opened(*files, *flags, references=references)
    for width, table in itertools.product(
        (320, 375, 600, 768, 1400), ("scores", "members", "likeness", "candidates")
    ):
        page.set_viewport_size({"width": width, "height": 500})
        page.locator(f"#{table} tr:visible").nth(35).evaluate("row => row.scrollIntoView({block: 'center'})")
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        headings = page.locator(f"#{table} th").evaluate_all(HEADINGS)
        for text, cell in headings:
            assert cell["left"] - 0.5 <= text["left"] < text["right"] <= cell["right"] + 0.5, (width, table)
            assert 0 <= text["top"] < 100, (width, table)
        for (one, _), (other, _) in itertools.pairwise(headings):
            assert other["left"] - one["right"] >= 4 or other["top"] >= one["bottom"], (width, table)


def test_right_to_left_text_reads_from_the_right(opened, tmp_path):
    right, wrong = "המשטרה עצרה את החשוד.", "NASA تطلق صاروخا جديدا."
    files = write_systems(tmp_path, ראשון=[wrong], b=[wrong], שלישי=[right])
    page = opened(
        *files,
        "--method=PostCosB",
        "--src",
        write(tmp_path / "src", ["Police hold man."]),
        references=[right],
    )
    page.fill("#search", "החשוד")
    assert texts(page, "#candidates mark") == ["החשוד"]
    page.fill("#search", "")
    ends = """cell => [0, cell.firstChild.length - 1].map(place => {
        const range = document.createRange();
        range.setStart(cell.firstChild, place);
        range.setEnd(cell.firstChild, place + 1);
        return range.getBoundingClientRect().x;
    })"""
    for text, is_from_right in (right, True), (wrong, True), ("Police hold man.", False):
        shown = page.locator("#line td").get_by_text(text, exact=True).all()
        assert shown
        for cell in shown:
            first, stop = cell.evaluate(ends)
            box = cell.bounding_box()
            assert (stop < first, first > box["x"] + box["width"] / 2) == (is_from_right, is_from_right)
    assert dict(cells(page, "context"))["Missed"] == "100.0: the best candidate, from שלישי, has 100.0"
