"""Networks that encode each text alone, and so only once, and then compare the encodings."""

import abc
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from onmt_postens.scorers.networks.network import Network, Tokens
from onmt_postens.scorers.scorer import Line

#: So much text is encoded at a time: enough for batches of like length, and little enough for memory.
_WINDOW_CHARACTERS = 50_000


class PairedNetwork(Network, abc.ABC):
    @abc.abstractmethod
    def tokens(self, texts: list[str]) -> list[Tokens]: ...

    @abc.abstractmethod
    def encodings(self, tokens: Any, is_real: Any) -> Sequence[Any]:
        """One for each row of a batch."""

    @abc.abstractmethod
    def compare(self, texts: list[Any], references: list[Any], source: Any) -> Any:
        """[texts, references], from their encodings."""

    @abc.abstractmethod
    def combined(self, scores: np.ndarray) -> np.ndarray:
        """[texts], from the [texts, references] of a line that has several."""

    @torch.inference_mode()
    def rate(self, texts: Sequence[str], lines: Sequence[Line]) -> Iterator[tuple[int, float]]:
        blocks = list(_blocks(texts, lines).items())
        needs = [
            [texts[row[0]] for row in rows] + _references(against) + [against[0].source or ""]
            for against, rows in blocks
        ]
        last_use = {text: number for number, own in enumerate(needs) for text in own}
        held: dict[str, Any] = {}
        for number, (against, rows) in enumerate(blocks):
            if any(text not in held for text in needs[number]):
                held |= self._encoded(_window(itertools.islice(needs, number, None), held))
            *encodings, source = (held[text] for text in needs[number])
            scores = self.compare(encodings[: len(rows)], encodings[len(rows) :], source).cpu().numpy()
            if scores.shape[1] > len(against):
                stops = np.cumsum([len(line.references) for line in against])
                scores = np.column_stack(list(map(self.combined, np.hsplit(scores, stops[:-1]))))
            yield from zip(itertools.chain(*rows), scores.ravel().tolist(), strict=True)
            for text in needs[number]:
                if last_use[text] == number:
                    held.pop(text, None)

    def _encoded(self, texts: list[str]) -> dict[str, Any]:
        rows = [row or [0] for row in self.tokens(texts)]
        encoded: dict[str, Any] = {}
        for batch in self.batches(rows):
            encodings = self.encodings(*self.padded([rows[place] for place in batch]))
            encoded.update(zip((texts[place] for place in batch), encodings, strict=True))
        return encoded


def _blocks(texts: Sequence[str], lines: Sequence[Line]) -> dict[tuple[Line, ...], list[list[int]]]:
    """Matrices of places: a row for each text, and a column for each of the key's lines, of one source."""
    blocks = defaultdict(list)
    for _, run in itertools.groupby(range(len(texts)), lambda place: (texts[place], lines[place].source)):
        row = list(run)
        blocks[tuple(lines[place] for place in row)].append(row)
    return blocks


def _references(lines: Sequence[Line]) -> list[str]:
    return [text for line in lines for text in line.references]


def _window(needs: Iterator[list[str]], held: dict[str, Any]) -> list[str]:
    """The texts that the next blocks lack."""
    lengths: dict[str, int] = {}
    for own in needs:
        lengths.update((text, len(text)) for text in own if text not in held)
        if sum(lengths.values()) > _WINDOW_CHARACTERS:
            break
    return list(lengths)
