"""What older releases did between words and ids, and OpenNMT-py 3.5.1 has no option for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

#: Sets apart a further id of one word, since the host drops a word that is listed twice.
_REPEAT_MARK = "\N{HALFWIDTH FORMS LIGHT VERTICAL}repeat"


def repeated_word(word: str, index: int) -> str:
    return f"{word}{_REPEAT_MARK}{index}"


def as_written(vocabulary: Iterable[str]) -> list[str]:
    """What each id writes in an output."""
    return [word.partition(_REPEAT_MARK)[0] for word in vocabulary]


@dataclass(frozen=True)
class SourceRules:
    """How a model reads its source. The defaults are the host's way."""

    #: Whether any run of white space parts two words. The host parts them at each single space.
    splits_any_space: bool = False
    #: Whether words are looked up in lower case.
    lowercase: bool = False
    #: The model was trained to read only so many tokens of a line.
    max_tokens: int | None = None
    #: Words whose id is that of another entry of the vocabulary.
    entries: Mapping[str, str] = field(default_factory=dict)

    def looked_up(self, tokens: Sequence[str]) -> list[str]:
        """The vocabulary's entry for each token."""
        if self.lowercase:
            tokens = [token.lower() for token in tokens]
        return [self.entries.get(token, token) for token in tokens]
