"""LexRank (Erkan and Radev 2004) over one line's candidates, as the `lexrank` package computes it."""

import itertools
import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.selection.bags import Bags
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.features import count_cosines, stacked
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.tokens import Tokenizer, spaced_lines, spaced_tokens
from onmt_postens.spelling import spelled

#: Two candidates are linked when their cosine is above this, the `lexrank` package's default.
THRESHOLD = 0.03

log = logging.getLogger(__name__)

_ENGLISH_FUNCTION_WORDS = """
    a an the this that these those some any each every all both either neither other another such
    i me my mine we us our ours you your yours he him his she her hers it its they them their theirs
    myself ourselves yourself yourselves himself herself itself themselves
    who whom whose which what when where why how there here
    am is are was were be been being have has had having do does did doing
    can could may might must shall should will would 's 're 've 'd 'll 'm n't
    about above across after against along among around as at before behind below between by down during for
    from in into of off on onto out over per since through to toward towards under until up upon via with
    within without and or but nor so yet if because although though while whether than then
    no not only also just very too more most again once own same
"""


class LexRank(Selector):
    """The score is a random walk's stationary weight on the graph of similar candidates; the mean is 1.

    Each text of `corpus` is one document for the idf. Without a corpus all words weigh the same.
    Stop words (English by default), and tokens with no letter or digit, weigh nothing.
    """

    breaks_ties = False

    def __init__(
        self, name: str, tokenizer: Tokenizer, corpus: Iterable[str] | None, stop_words: Iterable[str] | None
    ) -> None:
        super().__init__(name)
        self._tokenizer = tokenizer
        stop_words = [_ENGLISH_FUNCTION_WORDS] if stop_words is None else stop_words
        self._stop_words = {word for text in stop_words for word in tokenizer(text)}
        self._idf: dict[str, float] = {}
        self._unseen_idf = 1.0
        if corpus is None:
            log.info(f"LexRank has no {spelled('idf_corpus')}, so all words but stop words weigh the same")
        else:
            self._learn(corpus)

    def score(self, batch: Batch) -> np.ndarray:
        return np.concatenate([_centrality(linked).ravel() for linked in self._graphs(batch)])

    def _graphs(self, batch: Batch) -> Iterator[np.ndarray]:
        """For each stack of lines, which candidates are linked."""
        bags = Bags.of(batch, self._tokenizer)
        idf = {word: self._weight(word) for word in set(bags.words)}
        weights = np.array([idf[word] for word in bags.words], dtype=float)
        for cosines in stacked(cosines for cosines, _ in count_cosines(batch, bags, weights)):
            yield (cosines > THRESHOLD) | np.eye(cosines.shape[-1], dtype=bool)

    def _weight(self, word: str) -> float:
        return self._idf.get(word, self._unseen_idf) if self._is_content(word) else 0.0

    def _is_content(self, word: str) -> bool:
        return word not in self._stop_words and any(map(str.isalnum, word))

    def _learn(self, corpus: Iterable[str]) -> None:
        frequencies: Counter[str] = Counter()
        documents = 0
        texts = iter(corpus)
        while block := list(itertools.islice(texts, 4096)):
            for line in spaced_lines(block, self._tokenizer).split("\n"):
                words = set(spaced_tokens(line))
                frequencies.update(words)
                documents += any(map(self._is_content, words))
        if documents < 2:
            raise InputError(
                f"{spelled('idf_corpus')}: found {documents} lines with words; "
                "it needs many, one document each"
            )
        self._idf = {word: math.log(documents / count) for word, count in frequencies.items()}
        self._unseen_idf = math.log(documents + 1)


def _centrality(linked: np.ndarray) -> np.ndarray:
    """On an undirected graph the walk needs no iteration: it is each degree over its component's mean."""
    degrees = linked.sum(axis=-1)
    # Each candidate takes the lowest number among its neighbours, until a component has only one.
    components = np.arange(degrees.size, dtype=np.int32).reshape(degrees.shape)
    while ((lowest := np.where(linked, components[:, None], degrees.size).min(axis=-1)) < components).any():
        components = lowest.take(lowest)
    sums, sizes = np.bincount(components.ravel(), degrees.ravel()), np.bincount(components.ravel())
    return degrees / (sums[components] / sizes[components])
