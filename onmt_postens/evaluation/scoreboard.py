"""Members, selectors and the paper's measurements on the same lines, with significance.

A `Scoreboard` makes `Row`s, which keep every line's scores. `average_rows` joins the rows of several draws of
members, and `summarise` turns rows into a table:

    board = Scoreboard(Rouge([references]))
    rows = [board.row("EnsSum", texts), board.row("PostCosB", selector.best_texts(pool))]
    table = board.summarise([*rows, *board.measurement_rows(pool)], baseline="EnsSum")
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.files.tables import Column, Table
from onmt_postens.metrics.aggregate import bootstrap_means, corpus_score, interval, paired_t_test
from onmt_postens.metrics.markup import running_text
from onmt_postens.metrics.rouge import METRICS, TITLES, F, Rouge
from onmt_postens.metrics.tokens import rouge_tokens

#: The candidates of each line.
Pool = Sequence[Sequence[Candidate]]
#: A measurement uses the references, so it is never tested against the baseline.
Kind = Literal["system", "method", "measurement"]


@dataclass(frozen=True, eq=False)
class Row:
    """One way of answering every line, before any aggregation."""

    name: str
    kind: Kind
    scores: np.ndarray  # [lines, 3, 3], as `Rouge.score` gives them
    lengths: np.ndarray  # [lines], in words
    #: None for an average of rows.
    texts: Sequence[str] | None = None


def keep_members(pool: Pool, members: Iterable[str]) -> list[list[Candidate]]:
    """The pool of one draw: only these members' candidates, in the pool's own order."""
    kept = set(members)
    return [[candidate for candidate in line if candidate.member in kept] for line in pool]


def average_rows(rows: Sequence[Row]) -> Row:
    """The line-by-line mean of rows, such as one method's over several draws, under the first one's name."""
    scores, lengths = np.mean([row.scores for row in rows], 0), np.mean([row.lengths for row in rows], 0)
    return Row(rows[0].name, rows[0].kind, scores, lengths)


class Scoreboard:
    """Makes rows against one set of references, scoring each of a line's distinct texts only once."""

    def __init__(self, rouge: Rouge) -> None:
        self.rouge = rouge
        self._places: dict[tuple[int, str], int] = {}
        self._scores = np.empty((0, 3, 3))
        self._lengths = np.empty(0)

    def row(self, name: str, texts: Sequence[str], kind: Kind = "method") -> Row:
        """The row of ready-made outputs, one a line."""
        self._check_length(name, len(texts))
        places = self._look_up(list(enumerate(texts)))
        return Row(name, kind, self._scores[places], self._lengths[places], texts)

    def member_rows(self, pool: Pool) -> list[Row]:
        """A row for each named member that answers every line, from the top of its n-best list."""
        self._check_length("the pool", len(pool))
        texts: dict[str, list[str]] = {}
        for line in pool:
            best: dict[str, Candidate] = {}
            for candidate in line:
                if candidate.rank < best.setdefault(candidate.member, candidate).rank:
                    best[candidate.member] = candidate
            for member, candidate in best.items():
                texts.setdefault(member, []).append(candidate.text)
        return [
            self.row(name, own, "system") for name, own in texts.items() if name and len(own) == len(pool)
        ]

    def measurement_rows(self, pool: Pool) -> list[Row]:
        """MaxRef, each line's best candidate; the members' Mean; the Max and Min member. All by ROUGE-1."""
        self._check_length("the pool", len(pool))
        options = [[candidate.text for candidate in line] or [""] for line in pool]
        places = self._look_up([(line, text) for line, texts in enumerate(options) for text in texts])
        by_line = np.split(self._scores[places, 0, F], np.cumsum([len(texts) for texts in options])[:-1])
        best = [texts[np.argmax(scores)] for texts, scores in zip(options, by_line, strict=True)]
        rows = {"MaxRef": self.row("MaxRef", best)}
        if members := self.member_rows(pool):
            rows["Mean"] = average_rows(members)
            rows["Max"], rows["Min"] = max(members, key=self.rouge1), min(members, key=self.rouge1)
        return [replace(row, name=name, kind="measurement") for name, row in rows.items()]

    def line_scores(self, line: int, texts: Sequence[str]) -> np.ndarray:
        """[texts, 3, 3] against the references of one line, from 0."""
        places = self._look_up([(line, text) for text in texts])
        return self._scores[places]

    def rouge1(self, row: Row) -> float:
        """The row's corpus ROUGE-1 F, from 0 to 1."""
        return float(corpus_score(row.scores[:, 0, F], self.rouge.settings.protocol))

    def summarise(
        self, rows: Sequence[Row], baseline: Row | str | None = None, *, resamples: int = 1000, seed: int = 0
    ) -> Table:
        """The table of F in percent with 95% bootstrap intervals, and each row's test against `baseline`.

        The baseline is a row, or the name of one of `rows`. For each metric M a row has the keys M, M_low and
        M_high; and, where it is tested, M_gain, M_gain_low, M_gain_high and the one-tailed M_p.
        """
        base = _named(rows, baseline) if isinstance(baseline, str) else baseline
        per_line = 100 * np.stack([row.scores[:, :, F] for row in (*rows, base or rows[0])], axis=1)
        means = corpus_score(per_line, self.rouge.settings.protocol)  # [rows + the baseline, metrics]
        resampled = bootstrap_means(per_line, resamples, seed)
        bounds, gain_bounds = interval(resampled), interval(resampled - resampled[:, -1:])
        records = []
        for index, row in enumerate(rows):
            figures = {"": means[index], "_low": bounds[index, :, 0], "_high": bounds[index, :, 1]}
            if base and row is not base and row.kind != "measurement":
                figures["_gain"] = means[index] - means[-1]
                figures["_gain_low"], figures["_gain_high"] = gain_bounds[index].T
                figures["_p"] = paired_t_test(per_line[:, index], per_line[:, -1])
            records.append(_record(row, figures, is_baseline=row is base))
        notes = [
            f"F in percent, {len(per_line):,} lines; 95% intervals of {resamples:,} resamples, seed {seed}."
        ]
        if base:
            notes.append(f"p: one-tailed paired t-test that the row beats {base.name}.")
        if any(row.kind == "measurement" for row in rows):
            notes.append("Rows marked * use the references: they are measurements, not methods.")
        shared = {
            "lines": len(per_line),
            "baseline": base.name if base else None,
            "signature": self.rouge.signature,
        }
        return Table(_columns(), [record | shared for record in records], [*notes, self.rouge.signature])

    def _look_up(self, keys: Sequence[tuple[int, str]]) -> np.ndarray:
        """Where the scores of these (line, text) pairs are kept, after scoring the new ones."""
        new = [key for key in dict.fromkeys(keys) if key not in self._places]
        if new:
            lines, texts = zip(*new, strict=True)
            self._scores = np.concatenate([self._scores, self.rouge.score(texts, lines)])
            lengths = list(map(self._word_count, running_text(texts, self.rouge.settings)))
            self._lengths = np.concatenate([self._lengths, lengths])
            self._places.update(zip(new, itertools.count(len(self._places))))
        return np.fromiter(map(self._places.__getitem__, keys), np.int64, len(keys))

    def _word_count(self, text: str) -> int:
        settings = self.rouge.settings
        return len(rouge_tokens(text, settings) if settings.tokens == "unicode" else text.split())

    def _check_length(self, name: str, count: int) -> None:
        if count != self.rouge.line_count:
            raise InputError(f"{name} has {count} lines, but the references have {self.rouge.line_count}")


def _named(rows: Sequence[Row], name: str) -> Row:
    """The first row of that name, in another letter case if need be."""
    for fold in (str, str.casefold):
        for row in rows:
            if fold(row.name) == fold(name):
                return row
    raise InputError(f"the baseline {name!r} is none of the rows: {', '.join(row.name for row in rows)}")


def _record(row: Row, figures: dict[str, np.ndarray], *, is_baseline: bool) -> dict[str, Any]:
    record: dict[str, Any] = {"name": row.name, "kind": row.kind, "length": float(row.lengths.mean())}
    record["label"] = f"{row.name}*" if row.kind == "measurement" else row.name
    for suffix, values in figures.items():
        record.update(zip((metric + suffix for metric in METRICS), values.tolist(), strict=True))
    for metric in METRICS:
        record[f"{metric}_interval"] = f"{record[f'{metric}_low']:.2f}-{record[f'{metric}_high']:.2f}"
        p = record.get(f"{metric}_p", math.nan)
        record[f"{metric}_p_label"] = "base" if is_baseline else "<0.001" if p < 0.001 else p
    return record


def _columns() -> list[Column]:
    columns = [Column("label", "Name", is_data=False), Column("name"), Column("kind")]
    for metric, title in zip(METRICS, TITLES, strict=True):
        columns += [
            Column(metric, title, ".2f"),
            Column(f"{metric}_interval", "95%", "", is_data=False),
            Column(f"{metric}_p_label", "p", ".3f", is_data=False),
            *(Column(f"{metric}_{part}") for part in ("low", "high", "gain", "gain_low", "gain_high", "p")),
        ]
    return [*columns, Column("length", "Words", ".2f"), *map(Column, ("lines", "baseline", "signature"))]
