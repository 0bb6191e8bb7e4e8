"""Systems to make a report from, and ways to read its page."""

import random
import re

import numpy as np
import pytest
from scipy import stats

from tests.helpers import write_systems

#: Without digits, which fusion guards.
WORDS = [first + second for first in "bcdfghjk" for second in "aeiou"]
REFERENCES = ["police arrest man", "rain falls", "markets fall"]


def cells(page, table):
    rows = page.locator(f"#{table} tr:has(td)")
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def noisy(references, share, seed):
    """The references, with this share of their words replaced."""
    generator = random.Random(seed)
    return [
        " ".join(generator.choice(WORDS) if generator.random() < share else word for word in line.split())
        for line in references
    ]


def noisy_systems(folder, references, shares, prefix="m"):
    systems = {f"{prefix}{seed}": noisy(references, share, seed) for seed, share in enumerate(shares)}
    return write_systems(folder, **systems)


def rouge1_by_line(outputs, references):
    """The formula written out; no word here has a stem."""
    pairs = [(ours.split(), theirs.split()) for ours, theirs in zip(outputs, references, strict=True)]
    hits = [sum(min(ours.count(word), theirs.count(word)) for word in set(ours)) for ours, theirs in pairs]
    return 200 * np.array(hits) / [len(ours) + len(theirs) for ours, theirs in pairs]


def assert_interval(text, differences):
    """A bootstrap interval of many lines is near the normal one."""
    low, high = map(float, re.search(r"([+-][\d.]+) to ([+-][\d.]+)", text).groups())
    reach = 1.96 * stats.sem(differences)
    assert (low, high) == pytest.approx(differences.mean() + np.array([-reach, reach]), abs=0.25 * reach)
