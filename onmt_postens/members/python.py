"""A member that is the user's own Python function. Loading it runs their code."""

import dataclasses
import inspect
import json
import os
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_postens.candidates import Candidate, Candidates
from onmt_postens.errors import InputError, MemberError
from onmt_postens.files.lines import one_line
from onmt_postens.members.entry import Entry
from onmt_postens.members.fingerprint import FileDigest, Fingerprint
from onmt_postens.members.spec import MemberSpec
from onmt_postens.search.member import Chunk, Member, Progress, empty_answer
from onmt_postens.search.settings import DecodeSettings
from onmt_postens.user_code import FAILURES, FunctionName, as_list, described, failing_line


@dataclass(frozen=True, kw_only=True)
class PythonSpec(MemberSpec):
    """`factory(**options)` returns a function from a list of sources to a text, or texts, for each."""

    factory: FunctionName
    options: Mapping[str, Any]
    #: Stands in the fingerprint for whatever else decides the text: the user changes it when that changes.
    revision: str = ""
    #: How many of a line's texts are kept; None keeps all.
    pool_size: int | None = None
    #: The file that holds the factory, which `checked` finds.
    code_file: str | None = None

    @classmethod
    def from_entry(cls, entry: Entry) -> "PythonSpec":
        name = entry.take("python", str)
        try:
            factory = FunctionName.parse(name, entry.path)
        except InputError as error:
            raise InputError(f"python: {error}") from error
        options = entry.take("options", dict[str, Any], {})
        revision = str(entry.take("revision", Any, ""))
        entry.refuse_other_keys((), "a Python member follows no decoding flag; give it under `options:`.")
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
        function = self.factory.load()
        try:
            inspect.signature(function).bind(**self.options)
        except TypeError as error:
            raise InputError(
                f"{self.factory} cannot be called with its `options:` ({error}). "
                "It takes those, and returns the function that takes the sources."
            ) from error
        except ValueError:
            pass  # Compiled code may have no signature.
        return dataclasses.replace(self, code_file=self.factory.file())

    def fingerprint(self, file_digest: FileDigest) -> Fingerprint:
        code = file_digest(self.code_file) if self.code_file else self.factory.place
        files = [file_digest(path) for path in self._option_files()]
        # The name tells apart two entries that are alike, whose function may sample.
        settings = [json.dumps(self.options, default=str), files, self.pool_size, self.name]
        return Fingerprint(["python", code, self.factory.name, self.revision], settings)

    def load(self, device: str) -> Member:
        factory = self.factory.load()
        try:
            generate = factory(**self.options)
        except FAILURES as error:
            raise MemberError(f"{self.factory} raised {described(error)}") from error
        if not callable(generate):
            raise MemberError(
                f"{self.factory} returned {reprlib.repr(generate)}; expected a function of a list of sources."
            )
        return PythonMember(self, generate)

    def files(self) -> list[str]:
        return [*filter(None, [self.code_file]), *self._option_files()]

    def with_absolute_paths(self) -> "PythonSpec":
        if not self.factory.is_file:
            return dataclasses.replace(self, code_file=None)  # Each node has its own installation.
        path = os.path.abspath(self.factory.place)
        return dataclasses.replace(self, factory=FunctionName(path, self.factory.name), code_file=path)

    def candidates_a_line(self) -> int | None:
        return self.pool_size

    def _option_files(self) -> list[str]:
        return [value for value in self.options.values() if isinstance(value, str) and os.path.isfile(value)]


class PythonMember:
    """Calls the function once a chunk. Blank lines are not sent to it."""

    def __init__(self, spec: PythonSpec, generate: Callable[[list[str]], Any]) -> None:
        self._spec = spec
        self._generate = generate

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        answers = [empty_answer(self._spec.name) for _ in chunk.sources]
        if sources := chunk.filled_sources():
            numbers = [chunk.first_line + position for position in sources]
            results = self._results(list(sources.values()), numbers)
            for position, number, result in zip(sources, numbers, results, strict=True):
                texts = _texts(result)
                if texts is None:
                    found = " ".join(reprlib.repr(result).split())
                    problem = f"returned {found}; expected a text, or a list of one or more"
                    raise self._line_error(number, problem, alone=len(sources) == 1)
                answers[position] = [
                    Candidate(one_line(text), self._spec.name, rank=rank)
                    for rank, text in enumerate(texts[: self._spec.pool_size])
                ]
        progress(len(chunk.sources))
        return answers

    def close(self) -> None:
        """Nothing is held but memory."""

    def _results(self, sources: list[str], numbers: list[int]) -> Sequence[Any]:
        def call(lines: slice) -> Sequence[Any] | None:
            return as_list(self._generate(sources[lines]))

        span = (
            f"source line {numbers[0]}"
            if len(numbers) == 1
            else f"source lines {numbers[0]} to {numbers[-1]}"
        )
        try:
            results = call(slice(None))
        except FAILURES as error:
            problem = f"raised {described(error)}"
            if (line := failing_line(call, len(sources))) is None:
                raise MemberError(f"{span}: {self._spec.factory} {problem}") from error
            raise self._line_error(numbers[line], problem, alone=len(sources) == 1) from error
        if results is None or len(results) != len(sources):
            found = "no list" if results is None else f"a list of {len(results):,}"
            raise MemberError(
                f"{span}: {self._spec.factory} returned {found}; expected one result for each of the "
                f"{len(sources):,} sources that it was given."
            )
        return results

    def _line_error(self, number: int, problem: str, alone: bool) -> InputError | MemberError:
        """One line among several is blamed, and not the member, so that a server answers the others."""
        kind = MemberError if alone else InputError
        return kind(f"source line {number}: {self._spec.factory} {problem}")


def _texts(result: Any) -> Sequence[str] | None:
    texts = [result] if isinstance(result, str) else as_list(result)
    return texts if texts and all(isinstance(text, str) for text in texts) else None
