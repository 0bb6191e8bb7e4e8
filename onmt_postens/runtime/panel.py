"""The members behind `--utility judge=FILE.yaml`, which are sent whole prompts."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from onmt_postens.decoder.devices import parse_devices
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError, PostEnsembleError, reworded
from onmt_postens.members.lineup import checked
from onmt_postens.members.members_file import members_of, read_entries
from onmt_postens.options import Given
from onmt_postens.runtime.call import RunSettings
from onmt_postens.runtime.identity import Identity
from onmt_postens.runtime.plan import resident
from onmt_postens.runtime.pool import Machine
from onmt_postens.runtime.runner import Runner
from onmt_postens.runtime.usage import log_tokens


class Panel:
    """`options` are the device and the speed. Nothing is loaded until it is asked."""

    def __init__(self, path: str, options: Given) -> None:
        entries = read_entries(path)
        if not all("openai" in each or "hf" in each for each in entries):
            raise InputError(f"{path}: a judge is an `openai:` or an `hf:` entry.")
        prompts: list[Any] = [each.pop("prompt", None) for each in entries]
        #: In place of the default one.
        self.prompt: str | None = prompts[0]
        if prompts.count(self.prompt) < len(prompts):
            raise InputError(f"{path}: its entries' ratings are averaged, so give them one `prompt:`.")
        if self.prompt is not None and not (isinstance(self.prompt, str) and "{text}" in self.prompt):
            raise InputError(f"{path}: the prompt needs {{text}}, for what is rated; {{src}} is the source.")
        is_local = all("hf" in each for each in entries)
        settings = DecodeSettings().updated(
            {"speed": options["speed"]} if is_local and "speed" in options else {}
        )
        self._path, self._specs = path, checked(members_of(entries, path, settings, None), selecting=True)
        self._machine = Machine(parse_devices([options.get("device") or "cpu"]), workers=1)

    def key(self) -> list[str]:
        return [Identity(spec, self._machine.devices, {}).key for spec in self._specs]

    def replies(self, prompts: Sequence[str]) -> Iterator[list[str]]:
        """Paid replies are kept until the last has been taken."""
        try:
            for part in self._runner.decode([(prompt,) for prompt in prompts], in_pieces=False):
                yield from ([each.text for each in line] for line in part.candidates)
        except PostEnsembleError as error:
            raise reworded(error, f"the judge {self._path}: {error}") from error

    def log_tokens(self) -> None:
        log_tokens(self._runner.team.ledger.sums())

    @functools.cached_property
    def _runner(self) -> Runner:
        return Runner(self._specs, resident(RunSettings(self._machine)))
