"""Accuracy against calls on real replies, by math-verify; and the time that finding and voting take.

python -m benchmarks.benchmark_answers ../shared
"""

import argparse
import time
from pathlib import Path

import numpy as np

from onmt_postens import Candidate, compare, learn, score, select_many
from onmt_postens.evaluation.leads import pools_by_lead
from onmt_postens.selection.building import build_selector
from onmt_postens.selection.settings import SelectionSettings
from tests.math_judge import judged_replies, read_records

#: The rules were written from the problems before this one.
SEEN = 200
FOLDS = 5


def math(shared: Path) -> None:
    replies, right, verdicts = judged_replies(shared)
    names = list(replies)
    lines = [list(map(Candidate, line, names)) for line in zip(*replies.values(), strict=True)]

    def show(title: str, winners: list[str], calls: float) -> None:
        is_right = 100 * verdicts[range(len(right)), list(map(names.index, winners))]
        print(f"{title:40} {is_right.mean():6.1f} {is_right[SEEN:].mean():8.1f} {calls:6.2f}")

    def winners(pool: list[list[Candidate]], **options: object) -> list[str]:
        chosen = select_many(pool, **options)
        return [line[each.index].member for line, each in zip(pool, chosen, strict=True)]

    print(f"{'':40} {'All':>6} {'Unseen':>8} {'Calls':>6}")
    for name in names:
        show(name, [name] * len(right), 1)
    for options in ({"answers": True}, {"answer_field": "answer"}):
        show(str(options), winners(lines, **options), len(names))
    for lead, asked in pools_by_lead(build_selector(SelectionSettings(answers=True)), lines):
        show(f"Lead {lead}", winners(asked, answers=True), np.mean(list(map(len, asked))))

    held_out: dict[str, list[tuple[str, int]]] = {"Learned": [], "Learned, lead 2": []}
    for fold in np.array_split(range(len(right)), FOLDS):
        rest = np.delete(range(len(right)), fold)
        selector = learn([lines[at] for at in rest], [right[at] for at in rest], answers=True)
        own = [lines[at] for at in fold]
        asked = dict(pools_by_lead(build_selector(SelectionSettings(selector=selector)), own))[2]
        for title, pool in zip(held_out, (own, asked), strict=True):
            chosen = build_selector(SelectionSettings(selector=selector)).select_many(pool)
            held_out[title] += [
                (line[each.index].member, len(line)) for line, each in zip(pool, chosen, strict=True)
            ]
    for title, results in held_out.items():
        show(title, [winner for winner, _ in results], np.mean([calls for _, calls in results]))

    ours = [row["accuracy"] for row in score(replies, right, metric="accuracy")]
    print(f"We differ from math-verify by at most {np.abs(ours - 100 * verdicts.mean(0)).max():.2f}")
    for times in (1, 10):
        pool = [[f"{text} " * times for text in line] for line in zip(*replies.values(), strict=True)]
        started = time.process_time()
        select_many(pool, answers=True)
        print(f"Replies {times} times as long: {time.process_time() - started:.2f} s")


def last_letters(shared: Path) -> None:
    records = read_records(shared / "data" / "answers" / "last-letters.jsonl.gz")
    samples, right = ([record[key] for record in records] for key in ("generated_answer", "answer"))
    for row in compare(samples, right, answers=True):
        if row["kind"] == "method":
            print(f"Last letters, {row['name']:26} {row['accuracy']:6.1f} {'':8} {row['calls']:6.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    folder = parser.parse_args().shared
    math(folder)
    last_letters(folder)
