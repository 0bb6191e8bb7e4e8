"""ROUGE-1, -2 and -L for each line (Lin 2004), equal to ROUGE-1.5.5.pl's but for its rounding."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.metrics.overlap import Texts, lcs_lengths, ngram_hits, union_lcs_hits
from onmt_postens.metrics.settings import RougeSettings
from onmt_postens.metrics.tokens import END, clean, sentences, term, within_bytes, word_stream

#: Per-line scores are arrays of shape [lines, METRICS, (PRECISION, RECALL, F)], from 0 to 1.
METRICS = ("rouge1", "rouge2", "rougeL")
TITLES = ("ROUGE-1", "ROUGE-2", "ROUGE-L")
PRECISION, RECALL, F = range(3)

#: Texts are counted in batches of about this many characters, whose arrays fit the processor's cache.
_BATCH_CHARACTERS = 200_000


class Rouge:
    """Scores any number of outputs against one set of references, which it prepares once.

    `references` holds one sequence of lines for each reference file.
    """

    def __init__(self, references: Sequence[Sequence[str]], settings: RougeSettings | None = None) -> None:
        if not references or any(isinstance(lines, str) for lines in references):
            raise InputError("references must be a list with one list of lines for each reference file")
        if len({len(lines) for lines in references}) > 1:
            counts = ", ".join(str(len(lines)) for lines in references)
            raise InputError(f"the references have unequal numbers of lines: {counts}")
        self.references = references
        self.settings = settings or RougeSettings()
        self.line_count = len(references[0])
        self.signature = self.settings.signature(len(references))
        self._splits = self.settings.protocol == "files2rouge" or bool(self.settings.sentence_separator)
        self._numbers = _WordNumbers(self.settings.stemmer)
        self._reference_words = [self._whole_lines(lines) for lines in references]

    def score(self, outputs: Sequence[str], lines: Sequence[int] | None = None) -> np.ndarray:
        """Each output's scores, [outputs, 3, 3]. Output i answers line i, or `lines[i]` (from 0) if given."""
        rows = np.arange(self.line_count) if lines is None else np.asarray(lines, dtype=np.int64)
        if isinstance(outputs, str) or len(outputs) != len(rows):
            found = "one string" if isinstance(outputs, str) else len(outputs)
            raise InputError(f"expected a list of {len(rows)} outputs, one a line; found {found}")
        if len(rows) and not 0 <= rows.min() <= rows.max() < self.line_count:
            raise InputError(f"line numbers must be from 0 to {self.line_count - 1}")
        if self.settings.backend == "pyrouge":
            from onmt_postens.metrics.script import script_scores

            references = [[lines[row] for lines in self.references] for row in rows]
            return script_scores(outputs, references, self.settings)
        scores = np.empty((len(outputs), 3, 3))
        for batch in _batches(outputs):
            scores[batch] = self._score_batch(outputs[batch], rows[batch])
        return scores

    def _score_batch(self, outputs: Sequence[str], rows: np.ndarray) -> np.ndarray:
        words = self._whole_lines(outputs)
        # [references, outputs, metrics, (hits, the output's total, the reference's total)]
        counts = np.empty((len(self.references), len(outputs), 3, 3))
        for table, lines, all_words in zip(counts, self.references, self._reference_words, strict=True):
            reference = all_words.take(rows)
            table[:, :2, 0] = ngram_hits(words, reference)
            table[:, :, 1] = np.maximum(words.lengths[:, None] - [0, 1, 0], 0)
            table[:, :, 2] = np.maximum(reference.lengths[:, None] - [0, 1, 0], 0)
            if not self._splits:
                table[:, 2, 0] = lcs_lengths(words, reference)
                continue
            split_references = self._by_sentence([lines[row] for row in rows])
            table[:, 2, 2] = [sum(map(len, parts)) for parts in split_references]
            allowed = (Counter(a) & Counter(b) for a, b in zip(words.lists(), reference.lists(), strict=True))
            table[:, 2, 0] = list(map(union_lcs_hits, self._by_sentence(outputs), split_references, allowed))
        return _ratios(_best(counts) if self.settings.multi_ref == "best" else counts.sum(axis=0))

    def _whole_lines(self, lines: Sequence[str]) -> Texts:
        limit = self.settings.byte_limit
        if not self._splits and limit is None:
            return self._number(list(map(clean, lines)))
        return self._number(
            [" ".join(within_bytes(sentences(line, self.settings), limit, shared=True)) for line in lines]
        )

    def _by_sentence(self, lines: Sequence[str]) -> list[list[list[int]]]:
        limit = self.settings.byte_limit
        split = [within_bytes(sentences(line, self.settings), limit, shared=False) for line in lines]
        numbered = iter(self._number([part for parts in split for part in parts]).lists())
        return [list(itertools.islice(numbered, len(parts))) for parts in split]

    def _number(self, texts: Sequence[str]) -> Texts:
        words = itertools.chain.from_iterable(
            word_stream(texts[batch], self.settings.tokens) for batch in _batches(texts)
        )
        stream = np.fromiter(map(self._numbers.__getitem__, words), np.int64)
        return Texts(stream[stream >= 0], np.diff(np.flatnonzero(stream < 0), prepend=-1) - 1)


class _WordNumbers(dict[bytes, int]):
    """Numbers words from 0 as they are met, the same for words with the same stem. `END` is -1."""

    def __init__(self, stemmer: str) -> None:
        super().__init__({END: -1})
        self._stemmer = stemmer
        self._terms: dict[str, int] = {}

    def __missing__(self, word: bytes) -> int:
        number = self[word] = self._terms.setdefault(term(word, self._stemmer), len(self._terms))
        return number


def _batches(texts: Sequence[str]) -> Iterator[slice]:
    filled = np.cumsum(np.fromiter(map(len, texts), np.int64) + 1) // _BATCH_CHARACTERS
    starts = np.flatnonzero(np.diff(filled, prepend=-1)).tolist()
    return itertools.starmap(slice, itertools.pairwise([*starts, len(texts)]))


def _best(counts: np.ndarray) -> np.ndarray:
    """For each line and metric, the counts of the first reference with the highest recall."""
    recall = _ratios(counts)[..., RECALL]
    recall[..., :2] = recall[..., :2].round(5)  # The script compares n-gram recalls after rounding them.
    return np.take_along_axis(counts, recall.argmax(axis=0)[None, :, :, None], axis=0)[0]


def _ratios(counts: np.ndarray) -> np.ndarray:
    """From (hits, the output's total, the reference's total) to (precision, recall, F)."""
    hits, output, reference = np.moveaxis(counts, -1, 0)
    totals = np.stack([output, reference, (output + reference) / 2], axis=-1)
    return hits[..., None] / np.maximum(totals, 1)
