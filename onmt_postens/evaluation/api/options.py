"""The commands' options as keyword arguments."""

import dataclasses
import difflib
import numbers
import pathlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from onmt_postens.errors import InputError
from onmt_postens.evaluation.references import MetricSettings
from onmt_postens.evaluation.table_metrics.base import Resampling
from onmt_postens.files.validation import validated
from onmt_postens.scorers.paired_tests import FEWEST_RESAMPLES, MOST_RESAMPLES, PAIRED_TESTS
from onmt_postens.scorers.registry import scorer_options, switches
from onmt_postens.scorers.settings import CHOICES, RougeSettings
from onmt_postens.selection.building import RECORDED_OPTIONS
from onmt_postens.selection.settings import SelectionSettings

#: The names that Python spells out, and what stands for the flags that name files.
ELSEWHERE = {
    "ref": "give `references`",
    "src": "give `sources`",
    "output": "call .save(path) on what tune or learn returns, or .to_pandas() on any result",
    "report": "call .report(path) on what compare returns",
    "per_line": "call .per_line() on what score returns",
    "n_best": "give each line's list of Candidates, with their `member` and `rank`",
}


class Options:
    """Each is taken and checked where it is used. `finish` then refuses the rest."""

    def __init__(self, function: str, given: Mapping[str, Any]) -> None:
        self._function = function
        self._left = {name: value for name, value in given.items() if value is not None}
        self._known: list[str] = []

    def take(self, name: str, kind: Any = Any) -> Any:
        """None if it was not given."""
        self._known.append(name)
        value = self._left.pop(name, None)
        return value if value is None or kind is Any else validated(kind, value, name)

    def switch(self, name: str) -> bool:
        return bool(self.take(name, bool))

    def count(self, name: str, least: int, most: int | None = None) -> int | None:
        if (value := self.take(name)) is None:
            return None
        from annotated_types import Interval

        return validated(Annotated[int, Interval(ge=least, le=most)], value, name)

    def choice(self, name: str, choices: Iterable[str]) -> str | None:
        if (value := self.take(name)) is None:
            return None
        if not isinstance(value, str) or value.lower() not in choices:
            raise InputError(f"{name} is one of {', '.join(choices)}; found {value!r}")
        return value.lower()

    def metrics(self, *, with_others: bool) -> MetricSettings:
        """`with_others` takes switches such as `bleu` too."""
        names = {name: "rouge_tokens" if name == "tokens" else name for name in CHOICES}
        chosen: dict[str, Any] = {name: self.choice(names[name], CHOICES[name]) for name in CHOICES}
        folder = self.take("rouge_dir", pathlib.Path)
        rouge = RougeSettings(
            **{name: value for name, value in chosen.items() if value},
            byte_limit=self.count("byte_limit", 1),
            sentence_separator=self.take("sentence_separator", str),
            strip_tags=self.switch("strip_tags"),
            join_subwords=self.switch("join_subwords"),
            rouge_dir=folder and str(folder),
        )
        metric = self.take("metric")
        named = tuple(metric) if isinstance(metric, list | tuple) else () if metric is None else (metric,)
        added = tuple(name for name in switches() if with_others and self.switch(name))
        given = {name: self.choice(name, option.choices) for name, option in scorer_options().items()}
        options = {name: value for name, value in given.items() if value}
        return MetricSettings(rouge, named, added, options, tokens_given=chosen["tokens"] is not None)

    def resampling(self) -> Resampling:
        test = self.choice("paired_test", PAIRED_TESTS)
        return Resampling(
            self.count("resamples", FEWEST_RESAMPLES, MOST_RESAMPLES), self.count("seed", 0), test
        )

    def selection(self, names: Iterable[str], method: str | None = None) -> SelectionSettings:
        values = {name: self.take(name) for name in (*names, "encoding")}
        # As text, they stand in a weights file as they would from the command.
        values |= {
            name: str(values[name]) for name in RECORDED_OPTIONS if isinstance(values.get(name), numbers.Real)
        }
        settings = SelectionSettings(method, **values)
        if (device := self.take("device")) is None:
            return settings
        if settings.sentence_model is None:
            raise InputError("device has no effect without sentence_model; leave it out")
        return dataclasses.replace(
            settings, device=f"cuda:{device}" if str(device).isdecimal() else str(device)
        )

    def finish(self) -> None:
        for name in self._left:
            close = difflib.get_close_matches(name, self._known, n=1)
            remedy = ELSEWHERE.get(name) or (f"did you mean {close[0]}?" if close else "leave it out")
            raise InputError(f"{self._function} has no option {name!r}; {remedy}")
