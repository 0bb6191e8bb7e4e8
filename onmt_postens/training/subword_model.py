"""Learns the SentencePiece model that cuts both sides of a raw corpus."""

import io
import math
import random
import sys
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence

from onmt_postens.files.atomic import write_text_file

_MOST_PIECES = 32_000
#: More lines would take long and change few pieces.
_MOST_LINES = 2_000_000


def learn_subword_model(lines: Sequence[str]) -> bytes:
    """The content of its file. The same lines always give the same pieces."""
    import sentencepiece

    sample = lines if len(lines) <= _MOST_LINES else random.Random(1).sample(lines, _MOST_LINES)
    alphabet = set(unicodedata.normalize("NFC", "".join(sample)))
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        rules = f"{scratch}/rules.tsv"
        write_text_file(rules, (f"{_code_points(old)}\t{_code_points(new)}" for old, new in _replacements()))
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sample),
            model_writer=model,
            # Text that is spelled out in symbols, such as sounds, gets one piece a symbol from BPE.
            model_type="bpe",
            # A piece must be seen often to be learned: about 4,000 for 100,000 lines.
            vocab_size=len(alphabet) + min(round(12 * math.sqrt(len(lines))), _MOST_PIECES),
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_tsv=rules,
            max_sentence_length=1 << 20,
            # Under the usual names, SentencePiece would not learn to spell a text's own "<unk>" or "<s>".
            unk_piece="｟unknown｠",
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
    return model.getvalue()


def _replacements() -> Iterator[tuple[str, str]]:
    """SentencePiece's own rules would change the user's text, as by making Chinese commas ASCII."""
    yield "￨", "|"  # The host's trainer takes it for the mark of a word feature.
    for character in map(chr, range(1, sys.maxunicode + 1)):
        # The host's vocabulary reader fails on a piece that holds a no-break space.
        if character.isspace() and character != " ":
            yield character, " "
        elif not unicodedata.is_normalized("NFD", character) and unicodedata.is_normalized("NFC", character):
            yield unicodedata.normalize("NFD", character), character


def _code_points(text: str) -> str:
    return " ".join(f"{ord(character):X}" for character in text)
