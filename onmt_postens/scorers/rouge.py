"""ROUGE-1, -2 and -L for each line (Lin 2004), equal to ROUGE-1.5.5.pl's but for its rounding."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.scorers.markup import running_text, without_markup
from onmt_postens.scorers.ngrams import Counts, hits_against, pairwise
from onmt_postens.scorers.overlap import lcs_lengths, union_lcs_hits
from onmt_postens.scorers.scorer import Line, Scorer
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.texts import Texts, parts
from onmt_postens.scorers.tokens import END, clean, sentences, term, within_bytes, word_stream, word_terms

#: Per-line scores are arrays of shape [lines, METRICS, (PRECISION, RECALL, F)], from 0 to 1.
METRICS = ("rouge1", "rouge2", "rougeL")
TITLES = ("ROUGE-1", "ROUGE-2", "ROUGE-L")
PRECISION, RECALL, F = range(3)
# The counts that a score is made from.
_HITS, _OUTPUT_TOTAL, _REFERENCE_TOTAL = range(3)

#: Texts are counted in batches of about this many characters, whose arrays fit the processor's cache.
_BATCH_CHARACTERS = 200_000


class Rouge:
    """Scores any number of outputs against one set of references, which it prepares once.

    `references` holds one sequence of lines for each reference file. A blank one is a missing one.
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
        self._plain_references = [without_markup(lines, self.settings) for lines in references]
        # The script would count the output's words once more for a blank reference, and lower precision.
        self._is_missing = np.array(
            [[not line.strip() for line in running_text(lines, self.settings)] for lines in references], bool
        )  # [references, lines]
        self._is_missing[:, self._is_missing.all(axis=0)] = False
        self.signature = self.settings.signature("var" if self._is_missing.any() else len(references))
        self._splits = self.settings.protocol == "files2rouge" or bool(self.settings.sentence_separator)
        self._numbers = _WordNumbers(self.settings.stemmer)
        self._reference_words = [self._whole_lines(lines) for lines in self._plain_references]

    def score(self, outputs: Sequence[str], lines: Sequence[int] | None = None) -> np.ndarray:
        """Each output's scores, [outputs, 3, 3]. Output i answers line i, or `lines[i]` (from 0) if given."""
        rows = np.arange(self.line_count) if lines is None else np.asarray(lines, dtype=np.int64)
        if isinstance(outputs, str) or len(outputs) != len(rows):
            found = "one string" if isinstance(outputs, str) else len(outputs)
            raise InputError(f"expected a list of {len(rows)} outputs, one a line; found {found}")
        if len(rows) and not 0 <= rows.min() <= rows.max() < self.line_count:
            raise InputError(f"line numbers must be from 0 to {self.line_count - 1}")
        outputs = without_markup(outputs, self.settings)
        if self.settings.backend == "pyrouge":
            from onmt_postens.scorers.script import script_scores

            references = [
                [
                    lines[row]
                    for lines in itertools.compress(self._plain_references, ~self._is_missing[:, row])
                ]
                for row in rows
            ]
            return script_scores(outputs, references, self.settings)
        scores = np.empty((len(outputs), 3, 3))
        for batch in _batches(outputs):
            scores[batch] = self._score_batch(outputs[batch], rows[batch])
        return scores

    def _score_batch(self, outputs: Sequence[str], rows: np.ndarray) -> np.ndarray:
        words = self._whole_lines(outputs)
        counts = np.empty(
            (len(self.references), len(outputs), 3, 3)
        )  # [references, outputs, METRICS, counts]
        for table, lines, all_words, hits in zip(
            counts, self._plain_references, self._reference_words, self._hits(words, rows), strict=True
        ):
            reference = all_words.take(rows)
            rouge_n = table[:, :2]  # [outputs, orders, counts]
            rouge_n[..., _HITS] = hits
            for metric, order in enumerate((1, 2)):
                rouge_n[:, metric, _OUTPUT_TOTAL] = words.ngram_totals(order)
                rouge_n[:, metric, _REFERENCE_TOTAL] = reference.ngram_totals(order)

            rouge_l = table[:, 2]  # [outputs, counts]
            rouge_l[:, _OUTPUT_TOTAL] = words.lengths
            if self._splits:
                split_outputs = self._by_sentence(outputs)
                split_references = self._by_sentence([lines[row] for row in rows])
                pairs = zip(words.lists(), reference.lists(), strict=True)
                allowed = (Counter(ours) & Counter(theirs) for ours, theirs in pairs)
                rouge_l[:, _HITS] = list(map(union_lcs_hits, split_outputs, split_references, allowed))
                rouge_l[:, _REFERENCE_TOTAL] = [sum(map(len, own)) for own in split_references]
            else:
                rouge_l[:, _HITS] = lcs_lengths(words, reference)
                rouge_l[:, _REFERENCE_TOTAL] = reference.lengths
        counts[self._is_missing[:, rows]] = 0
        return _ratios(_best(counts) if self.settings.multi_ref == "best" else counts.sum(axis=0))

    def _hits(self, words: Texts, rows: np.ndarray) -> np.ndarray:
        """[references, outputs, orders]"""
        lines, groups = np.unique(rows, return_inverse=True)
        for reference in self._reference_words:
            words, groups = words.then(reference.take(lines)), np.append(groups, np.arange(len(lines)))
        sets = (np.arange(len(groups)) - len(rows)) // len(lines) == np.arange(len(self.references))[:, None]
        return hits_against(words, groups, sets, 2)[:, : len(rows)]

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
        numbered = iter(self._number([part for own in split for part in own]).lists())
        return [list(itertools.islice(numbered, len(own))) for own in split]

    def _number(self, texts: Sequence[str]) -> Texts:
        words = itertools.chain.from_iterable(
            word_stream(texts[batch], self.settings.tokens) for batch in _batches(texts)
        )
        stream = np.fromiter(map(self._numbers.__getitem__, words), np.int64)
        is_end = stream < 0
        lengths = np.diff(np.flatnonzero(is_end), prepend=-1) - 1
        return Texts(stream[~is_end], lengths)


class RougeMean(Scorer):
    """ROUGE as one number, to learn or to select by."""

    name, title = "rouge", "ROUGE"
    reads_markup = True

    def statistics(self, texts: Sequence[str], lines: Sequence[Line]) -> np.ndarray:
        numbers: dict[Line, int] = {}
        rows = [numbers.setdefault(line, len(numbers)) for line in lines]
        columns = list(itertools.zip_longest(*(line.references for line in numbers), fillvalue=""))
        means = Rouge(columns, self.markup).score(texts, rows)[:, :2, F].mean(axis=1)
        return np.column_stack([means, np.ones(len(means))])

    def pairs_by_line(
        self, lines: Sequence[Sequence[str]], sources: Sequence[str | None]
    ) -> list[np.ndarray]:
        return [100 * each for each in pairwise_rouge(lines, 1.0)]

    @classmethod
    def line_title(cls) -> str:
        return "the mean of ROUGE-1 and ROUGE-2 F"


def pairwise_rouge(lines: Sequence[Sequence[str]], beta: float) -> Iterator[np.ndarray]:
    """The mean of ROUGE-1 and ROUGE-2 F, in any script. A `beta` above 1 favours recall, and so length."""

    def mean(counts: Counts) -> np.ndarray:
        first, second = (f_scores(*each, beta) for each in counts)
        return (first + second) / 2

    return pairwise(lines, {functools.partial(Texts.cut, tokens_of=word_terms): 2}, mean, _BATCH_CHARACTERS)


def f_scores(hits: np.ndarray, totals: np.ndarray, reference_totals: np.ndarray, beta: float) -> np.ndarray:
    """ROUGE-N F from the matches and each side's number of n-grams."""
    recall_weight = beta**2 / (1 + beta**2)
    return hits / np.maximum((1 - recall_weight) * totals + recall_weight * reference_totals, 1e-300)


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
    return parts(np.fromiter(map(len, texts), np.int64), _BATCH_CHARACTERS)


def _best(counts: np.ndarray) -> np.ndarray:
    """For each line and metric, the counts of the first reference with the highest recall."""
    recall = _ratios(counts)[..., RECALL]
    recall[..., :2] = recall[..., :2].round(5)  # The script compares n-gram recalls after rounding them.
    best = recall.argmax(axis=0)  # [outputs, METRICS]
    return np.take_along_axis(counts, best[None, :, :, None], axis=0)[0]


def _ratios(counts: np.ndarray) -> np.ndarray:
    """From (hits, the output's total, the reference's total) to (precision, recall, F)."""
    hits, output, reference = np.moveaxis(counts, -1, 0)
    totals = np.stack([output, reference, (output + reference) / 2], axis=-1)
    return hits[..., None] / np.maximum(totals, 1)
