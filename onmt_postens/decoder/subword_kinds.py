"""Tells from a file's content which kind of subword model it is, and whether it is whole."""

from pathlib import Path

from onmt_postens.files.streams import FilePath

KINDS = {"sentencepiece": "a SentencePiece model", "bpe": "a file of BPE codes"}
#: The tag of the field that SentencePiece's trainer writes after the pieces and its own settings.
_NORMALIZER_TAG = 0x1A


def subword_kind(path: FilePath) -> str | None:
    """One of KINDS; None for a file that is damaged, or is neither."""
    try:
        content = Path(path).read_bytes()
        if content.startswith(b"\n"):  # SentencePiece's protocol buffer
            return "sentencepiece" if _reaches_normalizer(content) else None
        lines = content.decode().strip("\r\n").split("\n")
    except (OSError, UnicodeDecodeError):
        return None
    return "bpe" if all(" " in line for line in lines[1:] or lines) else None  # The first may be a header.


def _reaches_normalizer(content: bytes) -> bool:
    """A file that is cut off between two pieces still loads, as a smaller model."""
    at = 0
    while at < len(content):
        tag, length, shift = content[at], 0, 0
        for byte in content[at + 1 : at + 6]:  # The length has seven bits a byte, the lowest first.
            length |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                break
        at += 1 + shift // 7 + length
        if tag == _NORMALIZER_TAG:
            return shift > 0 and at <= len(content)
    return False
