"""`--answers`: final answers that are found with no pattern, and their many spellings."""

import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens import PostEnsembleError, select
from tests.helpers import read_json_lines, write, write_systems


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ('```json\n{"reasoning": "6 of 7", "answer": "42"}\n```\nNote: 3 steps', "42"),
        (r'{"why": "\(6 \times 7\) = \sqrt{1764}", "answer": 42}', "42"),
        (r'{"why": "so", "answer": "\frac{1}{2}"}', r"\frac{1}{2}"),
        (r'{"why": "so", "answer": "\\frac{1}{2}"}', r"\frac{1}{2}"),
        ('{"why": "he said "six"", "answer": "6",}', "6"),
        ("{'why': 'so', 'Final_Answer': 'Paris'}", "Paris"),
        ('{"why": "a"\n "answer": 7\n}', "7"),
        (r'{"answer": "The answer is \boxed{8}"}', "8"),
        ('{"answer": 5, "check": {"answer": 7}}', "5"),
        ('{"reasoning": "try 3, then 4, then', None),
        ('{"result": 42}', "42"),
        (
            r"First \boxed{1}, but no: $\boxed{\frac{\sqrt{3}}{2}}$. The answer is correct.",
            r"\frac{\sqrt{3}}{2}",
        ),
        (r"\boxed{\{1, 2\}} goes in \boxed{}", r"\{1, 2\}"),
        (r"\boxed{5\text{ cm}^2}", "5"),
        (r"\boxed{90^\circ}", "90"),
        ("She has 9 * 2 = 18.\n#### 18\n", "18"),
        ("#### Step 1\nAdd them.\n#### Step 2\nThat makes 30 in all.", "30"),
        ("<answer>Oslo</answer> in 2 words", "Oslo"),
        ("<think>The answer is 1.</think>It makes 2.", "2"),
        ("The answer is 9. No, the answer is 3.5. It took 2 tries.", "3.5"),
        ("So the answer is 18 dollars a day.", "18"),
        ("The answer is 5 million.", "5 million"),
        ("The answer is 3 or 4.", "3 or 4"),
        ("The answer is No. It has 3 legs.", "No"),
        ("The answer is St. Louis, because it has 2 rivers.", "St. Louis"),
        ("The answer is 7. The answer is not 8.", "7"),
        ("The answer to the question is **Paris**.", "Paris"),
        ("**Final Answer:** 12,400\r\nHope that helps with question 2", "12,400"),
        ("### Final Answer\n\n\\[ x^2 + 1 \\]\n", "x^2 + 1"),
        ("Final Answer: The final answer is $-3$. I hope it is correct.", "$-3$"),
        ("答案是 42。共 3 步", "42"),
        ("The answer is (B) 42.", "B"),
        ("The correct answer is:\n\n**C. Paris**", "C"),
        ("Answer: (A) and (C)", "(A) and (C)"),
        ("D) 12 legs", "D"),
        ("I would go with option B, as it has 4 legs.", "B"),
        ("A) is too small. B) is correct. C) is too large by 2.", "B"),
        ("The best one is D.", "D"),
        ("Yes, since 5 > 3.", "Yes"),
        ("We get 10-4, that is 6 apples.", "6"),
        ("It falls to -1,250.5 by then", "-1,250.5"),
        ("Then 3/4 of it is left.", "3/4"),
        ("6 * 7 = 42", "42"),
        (r"2\sqrt{3}", r"2\sqrt{3}"),
        ("New York City", "New York City"),
        ("**Answer:** Janet makes **$18** per day.", "$18"),
        ("Kylar pays **$64** for the 16 glasses.\n\nLet me know if step 2 is unclear!", "$64"),
        ("So the **final weight** of the box is 16 pounds.", "16"),
        ("It takes 160 minutes (2 hours and 40 minutes).", "160"),
        ("26\n\nExplanation: 40 - 14 leaves that after 2 days.", "26"),
        ("#### 109\n\nI hope that 1 example helps!", "109"),
        ("A: Tom has 5 apples and buys 7. He has 12.", "12"),
        ("Here is how to get the answer:\n\n1. Add 30 and 40.\n2. That gives 70.", "70"),
        ("So we get 75. This answer is consistent with the rest.", "75"),
        ("Answer: 10\n\nWith tax, the answer would be 11.", "10"),
        ("Final answer: 12 + 4 = 16", "16"),
        ("**Answer:** 48 g ✅", "48"),
        ("The answer is 2 hours and 40 minutes.", "2 hours and 40 minutes"),
        ("It leaves at 5 pm", "5 pm"),
        (r"Therefore, the length is $2\sqrt{3}$.", r"$2\sqrt{3}$"),
        ("The circle is $x^2 + y^2 = 25$.", "$x^2 + y^2 = 25$"),
        ("So the area is\n\\[\nA = 3 \\cdot 4\\pi = 12\\pi\n\\]", r"12\pi"),
        (r"The roots are $\boxed{2}$ and $\boxed{3}$.", "2, 3"),
        (r"\boxed{9\pi \text{ cm}^2}", r"9\pi"),
        (r"\boxed{\frac{1}{3} \approx 0.333}", r"\frac{1}{3}"),
        (r"\boxed{2 xy}", "2 xy"),
        (r"\boxed{(a) + 1}", "(a) + 1"),
        (r"\boxed{\textbf{(C)}\ 12}", "C"),
        ("The answer is B - Mitochondria.", "B"),
        ("The answer is D) B and C.", "D"),
        ("The correct choice is (C). Choice (A) ignores friction.", "C"),
        ("B\n\nMitochondria make ATP in 3 stages.", "B"),
        ("Answer: No, it is not.", "No"),
        ("91 = 7 × 13. So no, it is not prime.", "no"),
        ("The capital of Australia is Canberra, chosen in 1908.", "Canberra"),
        ("The **Berlin Wall** fell in 1989.", "1989"),
        ("The answer is J. K. Rowling.", "J. K. Rowling"),
        ("Apollo 11", "Apollo 11"),
        ("It happened on July 20, 1969.", "July 20, 1969"),
        ("I don't have information after 2023.", None),
        ("I don't know", None),
        ("That cannot be told from what is given.", None),
    ],
)
def test_the_final_answer(reply, answer):
    assert select([reply], answers=True).answer == answer


SAME = [
    ["12400", "12{,}400", r"\$12,400", r"12,\!400", r"12\,400", r"1.24 \times 10^{4}", "x = 12400"],
    ["D", r"\text{D}", "(D)", r"\textbf{(D)}", "**d**"],
    ["0.5", r"\dfrac{1}{2}", "1/2", r"\frac12", r"$\tfrac{2}{4}$", "½", r"\(\frac {1}{2}\)"],
    ["-0.5", r"-\frac{1}{2}", r"\frac{-1}{2}", "−1/2"],
    ["1.5", r"1\frac{1}{2}", "1 1/2", "1½"],
    ["11/2"],
    ["onea", "'onea'", '"on ea"', "‘onea.’"],
    ["f'"],
    ["f"],
    ["12 34"],
    [r"2\sqrt{3}", "2√3", "2*sqrt(3)", r"2 \sqrt 3", r"2\cdot\sqrt3"],
    [r"\frac{\sqrt{3}}{2}", "sqrt(3)/2", "√3 / 2"],
    [r"\sqrt{\frac{3}{2}}"],
    [r"\frac{x+1}{2}", "(x + 1)/2"],
    ["x + 1/2"],
    [r"\frac{1}{2x}", "1/(2x)"],
    [r"\frac{1}{2}x"],
    [r"\frac{\pi}{4}", "π/4"],
    ["x^{2}", "x²", "x^2"],
    ["2^{3}4"],
    ["2^{34}"],
    [r"\left( \frac{1}{2}, 3 \right)", "(0.5,3)"],
    ["[0.5, 3)"],
    [r"\{0.5, 3\}"],
    ["1, 234"],
    ["1234"],
    ["2x+1", "f(x) = 2x + 1"],
    [r"x \le 3", r"x \leq 3", "x ≤ 3"],
    ["2, 3", r"2 \text{ and } 3"],
    ["Pacific Ocean", "the Pacific Ocean"],
    ["n!"],
    ["n"],
    ["1/0"],
    ["0.33"],
    ["1/3"],
]


@pytest.mark.parametrize("option", ["answer_pattern", "answer_field"])
def test_spellings_agree_within_their_group_and_with_no_other(option):
    spellings = [each for group in SAME for each in group]
    if option == "answer_field":
        votes = select([json.dumps({"a": each}) for each in spellings], answer_field="a").scores
    else:
        votes = select(spellings, answer_pattern=".+").scores
    assert dict(zip(spellings, votes, strict=True)) == {each: len(group) for group in SAME for each in group}


@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(1, 4), st.integers(0, 2)), min_size=1, max_size=6))
def test_fractions_agree_as_their_values_do(fractions):
    forms = [r"So \boxed{\frac{%d}{%d}}", "The answer is %d/%d.", r'{"answer": "\dfrac{%d}{%d}"}']
    values = [Fraction(over, under) for over, under, _ in fractions]
    replies = [forms[form] % (over, under) for over, under, form in fractions]
    assert select(replies, answers=True).scores == tuple(map(values.count, values))


@given(st.lists(st.sampled_from([*'{}"\\:,()$/^ \n1aB.', r"\boxed{", r"\frac", '"answer"', "answer is "])))
def test_any_reply_agrees_with_its_copy(pieces):
    selection = select(["".join(pieces)] * 2, answers=True)
    assert selection.agreement == (1 if selection.answer else 0)


@pytest.mark.parametrize(
    "piece", ["\\boxed{", '{"', '"answer": "', "answer is ", "<answer>", "1", "1,", "\\frac{"]
)
def test_a_model_that_repeats_itself_without_end_is_outvoted(piece):
    assert select([piece * 100_000, "So 3", "It is 3."], answers=True).answer == "3"


@pytest.mark.parametrize(
    ("name", "option", "answer"),
    [
        ("latex", ["--answers"], "12{,}400"),
        ("latex", ["--answer_pattern", r"boxed\{(.*)\}"], "12{,}400"),
        ("backslash", ["--answers"], "42"),
        ("backslash", ["--answer_field", "answer"], "42"),
    ],
)
def test_latex_loses_no_vote(command, shared, name, option, answer):
    result = command("select", shared / "faults" / f"{name}.jsonl", *option, "--output_format", "jsonl")
    assert json.loads(result.out)["answer"] == answer


def test_python_may_find_the_answer_and_say_which_are_the_same():
    replies = ["So 7", "So 100", "So 101"]
    assert select(replies, answers=lambda text: int(text[2:]) // 10).answers == ("0", "10", "10")
    near = select(replies, answers=True, similarity=lambda one, other: abs(int(one) - int(other)) < 2)
    assert near.answer == "100"
    with pytest.raises(PostEnsembleError, match="answers"):
        select(replies, answers="boxed")


def test_the_run_gives_each_members_share_without_an_answer_over_all_its_lines(command, tmp_path):
    lines = 6000
    unsure = ["So 4"] * (lines * 3 // 4) + ["I cannot tell"] * (lines // 4)
    systems = write_systems(tmp_path, a=["It is 5"] * lines, b=["4"] * lines, c=unsure)
    result = command("select", *systems, "--answers", "--output", tmp_path / "best.csv")
    assert "Replies with no answer: a 0.0%, b 0.0%, c 25.0%." in result.err
    header, first, *_ = (tmp_path / "best.csv").read_text().splitlines()
    assert (header.split(",")[-1], first.split(",")[-1]) == ('"answer"', '"4"')


def test_the_inputs_own_answer_is_passed_on_beside_ours(command, tmp_path):
    record = {"id": 1, "answer": "right", "samples": ["So 1", "So 2", "It is 2"]}
    records = write(tmp_path / "in.jsonl", [json.dumps(record)])
    command("select", records, "--text_field", "samples", "--answers", "--output", tmp_path / "out.jsonl")
    (written,) = read_json_lines(tmp_path / "out.jsonl")
    assert (written["answer"], written["voted_answer"]) == ("right", "2")


def test_translate_writes_the_answer(command, tmp_path):
    write(tmp_path / "say.py", ["def say(text):", "    return lambda sources: [text] * len(sources)"])
    entries = [{"python": "say.py:say", "options": {"text": text}} for text in ("So 1", "So 2", "It is 2")]
    members, source = write(tmp_path / "m.yaml", [json.dumps(entries)]), write(tmp_path / "q.txt", ["1 + 1?"])
    flags = ["--members", members, "-src", source, "-output", tmp_path / "out.jsonl", "--workers", "1"]
    assert command("translate", *flags, "--post_ensemble", "--answers").status == 0
    assert read_json_lines(tmp_path / "out.jsonl")[0]["answer"] == "2"


def test_an_answer_need_not_repeat_its_questions_latex():
    replies = ["The answer is 3"] * 2 + [rf"We take \frac{{x}}{{2}}. The answer is {n}" for n in (4, 5, 6)]
    assert select(replies, answers=True, source=r"What is $\frac{x}{2}$ if x = 6?").answer == "3"
