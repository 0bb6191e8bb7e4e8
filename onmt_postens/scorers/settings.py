"""Everything that changes a ROUGE score, and the signature that records it."""

from dataclasses import dataclass
from urllib.parse import quote

from onmt_postens.errors import InputError
from onmt_postens.spelling import spelled
from onmt_postens.version import __version__

#: The values of each named setting; the first is the default.
CHOICES = {
    "tokens": ("perl", "unicode"),
    "stemmer": ("porter", "none"),
    "multi_ref": ("average", "best"),
    "protocol": ("plain", "files2rouge"),
    "backend": ("native", "pyrouge"),
}


@dataclass(frozen=True, slots=True)
class RougeSettings:
    """The defaults are the paper's: `ROUGE-1.5.5.pl -n 2 -m` on plain lines, then the mean."""

    #: `perl` sees only a-z and 0-9; `unicode` sees the letters and digits of every script.
    tokens: str = "perl"
    stemmer: str = "porter"
    #: `average` pools the counts of all references (the script's `-f A`); `best` keeps the highest recall's.
    multi_ref: str = "average"
    #: Score only the first bytes of each output and each reference (the script's `-b`).
    byte_limit: int | None = None
    #: What divides a line into sentences, for the summary-level ROUGE-L.
    sentence_separator: str | None = None
    #: Remove a model's special tokens, such as </s>. Every metric obeys this and the next two.
    strip_special_tokens: bool = False
    #: Remove other tags too, such as HTML's.
    strip_tags: bool = False
    #: Join the pieces of BPE, SentencePiece, WordPiece and OpenNMT's tokenizer.
    join_subwords: bool = False
    #: `files2rouge` splits at " . ", cuts each sentence at `<` and reports a bootstrap estimate of the mean.
    protocol: str = "plain"
    backend: str = "native"
    #: The folder of ROUGE-1.5.5.pl, for the pyrouge back end; found by itself when left out.
    rouge_dir: str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is one of {', '.join(choices)}; found {getattr(self, name)!r}")
        if self.byte_limit is not None and self.byte_limit < 1:
            raise InputError(f"{spelled('byte_limit')} is 1 or more; found {self.byte_limit}")
        if self.sentence_separator is not None and not self.sentence_separator.strip(" "):
            raise InputError(
                f"{spelled('sentence_separator')} is blank; give the mark between sentences, such as '<q>'"
            )
        if self.sentence_separator and self.protocol == "files2rouge":
            raise InputError(
                f"{spelled('protocol', 'files2rouge')} splits sentences at ' . '; "
                f"drop {spelled('sentence_separator')}"
            )
        if self.tokens == "unicode" and self.backend == "pyrouge":
            raise InputError(
                f"ROUGE-1.5.5.pl has no Unicode tokens; drop {spelled('backend', 'pyrouge')} to use them"
            )
        if self.rouge_dir is not None and self.backend != "pyrouge":
            raise InputError(
                f"{spelled('rouge_dir')} is only read with {spelled('backend', 'pyrouge')}; "
                "add that, or drop it"
            )

    @property
    def follows_a_tool(self) -> bool:
        """Whether the score is to be another tool's, which reads every line as it is."""
        return self.backend == "pyrouge" or self.protocol == "files2rouge"

    def signature(self, reference_count: int | str) -> str:
        """Two scores can be compared when their signatures agree."""
        fields = [
            f"nrefs:{reference_count}",
            f"multi_ref:{self.multi_ref}",
            f"tokens:{self.tokens}",
            f"stemmer:{self.stemmer}",
            f"bytes:{self.byte_limit or 'all'}",
            *self.markup_fields(self.sentence_separator),
            f"protocol:{self.protocol}",
            f"backend:{self.backend}",
            f"version:{__version__}",
        ]
        return "|".join(["rouge", *fields])

    def markup_fields(self, separator: str | None) -> list[str]:
        """What a signature says of the markup that was taken out of the texts."""
        fields = {
            "split": separator and quote(separator, safe="<>/[]"),
            "tags": "stripped" if self.strip_tags else self.strip_special_tokens and "special",
            "subwords": self.join_subwords and "joined",
        }
        return [f"{key}:{value}" for key, value in fields.items() if value]
