"""A member that is the user's own Python function. Loading it runs their code."""

import dataclasses
import logging
import os
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import yaml

from onmt_postens.candidates import Candidate, Candidates
from onmt_postens.decoder.member import Chunk, Member, Progress, empty_answer
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError, MemberError, PostEnsembleError
from onmt_postens.files.lines import half_character, one_line
from onmt_postens.members.entry import Entry
from onmt_postens.members.fingerprint import FileDigest, Fingerprint
from onmt_postens.members.spec import MemberSpec
from onmt_postens.user_code.failures import FAILURES, as_list, described, failing_line
from onmt_postens.user_code.loading import FunctionName, UserFunction

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class PythonSpec(MemberSpec):
    """`factory(**options)` returns a function from a list of sources to a text, or texts, for each."""

    gives_log_probs: ClassVar[bool] = False

    factory: FunctionName
    options: Mapping[str, Any]
    #: Stands in the fingerprint for whatever else decides the text: the user changes it when that changes.
    revision: str = ""
    #: How many of a line's texts are kept; None keeps all.
    pool_size: int | None = None
    #: Found by `checked`: the file that holds the factory, and those that the options name.
    code_file: str | None = None
    option_files: tuple[str, ...] = ()

    @classmethod
    def from_entry(cls, entry: Entry) -> "PythonSpec":
        name = entry.take("python", str)
        try:
            factory = FunctionName.parse(name, entry.path)
        except InputError as error:
            raise InputError(f"python: {error}") from error
        options = entry.take("options", dict[str, Any], {})
        revision = str(entry.take("revision", Any, ""))
        entry.refuse_other_keys((), "unknown key; what the function takes goes under `options:`.")
        if entry.settings().seed != DecodeSettings.seed:
            log.warning("Python members do not follow -seed; give the function its own under `options:`.")
        return cls(
            factory=factory,
            options=options,
            revision=revision,
            pool_size=entry.pool_size,
            settings=DecodeSettings(),
        )

    def default_name(self) -> str:
        return self.factory.name

    def checked(self, selecting: bool) -> "PythonSpec":
        """The file is run, but the factory is not called: that is where a model should be loaded."""
        if problem := self.factory.load().signature_problem(**self.options):
            raise InputError(
                f"{self.factory} cannot be called with its `options:` ({problem}). "
                "It takes those, and returns the function that takes the sources."
            )
        files = tuple(os.path.abspath(text) for text in _strings(self.options) if os.path.isfile(text))
        return dataclasses.replace(self, code_file=self.factory.file(), option_files=files)

    def fingerprint(self, file_digest: FileDigest) -> Fingerprint:
        code = file_digest(self.code_file) if self.code_file else self.factory.place
        files = [file_digest(path) for path in self.option_files]
        # The name tells apart two entries that are alike, whose function may sample.
        settings = [yaml.safe_dump(dict(self.options), sort_keys=False), files, self.pool_size, self.name]
        return Fingerprint(["python", code, self.factory.name, self.revision], settings)

    def load(self, device: str) -> Member:
        factory = self.factory.load()
        try:
            generate = factory(**self.options)
        except FAILURES as error:
            raise MemberError(f"{self.factory} raised {described(error)}") from error
        if not callable(generate):
            raise MemberError(
                f"{self.factory} returned a {type(generate).__name__}, which cannot be called; "
                "expected a function of a list of sources."
            )
        return PythonMember(self, dataclasses.replace(factory, function=generate))

    def files(self) -> list[str]:
        return [*filter(None, [self.code_file]), *self.option_files]

    def with_absolute_paths(self) -> "PythonSpec":
        if not self.factory.is_file:
            return dataclasses.replace(self, code_file=None)  # Each node has its own installation.
        return dataclasses.replace(self, factory=FunctionName(str(self.code_file), self.factory.name))

    def candidates_a_line(self) -> int | None:
        return self.pool_size


class PythonMember:
    """Calls the function once a chunk. Blank lines are not sent to it."""

    def __init__(self, spec: PythonSpec, generate: UserFunction) -> None:
        self._spec = spec
        self._generate = generate
        #: A source that it has answered, which tells a bad line from a member that is down.
        self._answered: str | None = None

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        answers = [empty_answer(self._spec.name) for _ in chunk.sources]
        if filled := chunk.filled_sources():
            sources = list(filled.values())
            numbers = [chunk.first_line + position for position in filled]
            for position, texts in zip(filled, self._texts(sources, numbers), strict=True):
                answers[position] = [
                    Candidate(one_line(text), self._spec.name, rank=rank)
                    for rank, text in enumerate(texts[: self._spec.pool_size])
                ]
            self._answered = sources[0]
        progress(len(chunk.sources))
        return answers

    def close(self) -> None:
        """Nothing is held but memory."""

    def _texts(self, sources: list[str], numbers: list[int]) -> list[Any]:
        """Each source's list of texts. `numbers` are the sources' lines."""
        span = (
            f"source line {numbers[0]}"
            if len(numbers) == 1
            else f"source lines {numbers[0]} to {numbers[-1]}"
        )
        try:
            results = self._call(sources)
        except FAILURES as error:
            problem = f"raised {described(error)}"
            line = failing_line(lambda lines: self._call(sources[lines]), len(sources))
            if line is None:
                raise MemberError(f"{span}: {self._spec.factory} {problem}") from error
            raise self._line_error(sources, line, numbers[line], problem) from error
        if results is None or len(results) != len(sources):
            found = "no list" if results is None else f"a list of {len(results):,}"
            raise MemberError(
                f"{span}: {self._spec.factory} returned {found}; expected one result for each of the "
                f"{len(sources):,} sources that it was given."
            )
        for line, result in enumerate(results):
            if not _are_texts(result):
                found = " ".join(reprlib.repr(result).split())
                problem = f"returned {found}; expected a text, or a list of one or more"
                raise self._line_error(sources, line, numbers[line], problem)
        return results

    def _call(self, sources: list[str]) -> list[Any] | None:
        """The results, each as a list if it can be one: a generator's code runs only then."""
        results = as_list(self._generate(list(sources)))
        if results is None:
            return None
        return [[result] if isinstance(result, str) else as_list(result) or result for result in results]

    def _line_error(self, sources: list[str], line: int, number: int, problem: str) -> PostEnsembleError:
        """The line is blamed, and not the member, if the function can still answer another."""
        others = (source for source in (self._answered, *sources) if source and source != sources[line])
        kind = InputError if (other := next(others, None)) and self._answers(other) else MemberError
        return kind(f"source line {number}: {self._spec.factory} {problem}")

    def _answers(self, source: str) -> bool:
        try:
            return any(map(_are_texts, self._call([source]) or ()))
        except FAILURES:
            return False


def _are_texts(result: Any) -> bool:
    if not (isinstance(result, list) and result):
        return False
    return all(isinstance(text, str) and not half_character(text) for text in result)


def _strings(value: Any) -> Iterator[str]:
    """Those in a value from YAML, however deep."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
