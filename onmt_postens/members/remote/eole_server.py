"""A member that asks a running `eole serve`, for the models that only Eole can run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_postens.candidates import Candidate, Candidates
from onmt_postens.errors import MemberError
from onmt_postens.files.lines import one_line
from onmt_postens.members.entry import Entry
from onmt_postens.members.remote.server import ServerMember, ServerSpec, checked_url, connection_fields

#: The settings that Eole takes from each request. It puts its defaults for those that are not sent.
_SENT = (
    "beam_size",
    "n_best",
    "min_length",
    "max_length",
    "max_length_ratio",
    "replace_unk",
    "ban_unk_token",
)


@dataclass(frozen=True, kw_only=True)
class EoleServerSpec(ServerSpec):
    @classmethod
    def from_entry(cls, entry: Entry) -> "EoleServerSpec":
        url = checked_url(entry.take("eole_server", Any), "eole_server", "http://127.0.0.1:5000")
        fields = connection_fields(entry, url)
        fields["model_id"] = entry.take("id", int | str)
        entry.refuse_other_keys(
            {*_SENT, "batch_size", "batch_type"}, "Eole's server is not sent this; set it in its own config."
        )
        return cls(**fields, url=url.removesuffix("/infer"), settings=entry.settings())

    def load(self, device: str) -> ServerMember:
        return EoleServerMember(self)


class EoleServerMember(ServerMember):
    """Eole's routes in place of the host's."""

    def _describe_model(self) -> dict[str, Any]:
        """Eole tells nothing of a model but its id, so "opt" holds what we ask of it."""
        options = {name: getattr(self._spec.settings, name) for name in _SENT}
        # It may be a model that cannot follow our default.
        options["replace_unk"] = "replace_unk" in self._spec.settings.stated_defaults
        reply = self._exchange("models")
        try:
            models = {each["id"]: {"model_id": each["id"], "opt": options} for each in reply["models"]}
        except (KeyError, TypeError):
            raise self._not_the_protocol("models") from None
        return self._chosen(models)

    def _ask(self, model: Mapping[str, Any], sources: Sequence[str]) -> Candidates:
        reply = self._exchange("infer", {"model": model["model_id"], "inputs": list(sources), **model["opt"]})
        try:
            lines = [
                [
                    Candidate(one_line(text), self._spec.name, rank=rank, search_score=float(score))
                    for rank, (text, score) in enumerate(zip(texts, scores, strict=True))
                ]
                for texts, scores in zip(reply["predictions"], reply["scores"], strict=True)
            ]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise self._not_the_protocol("infer") from None
        if len(lines) != len(sources) or not all(lines):
            raise MemberError(
                f"{self._spec.url} answered {sum(map(bool, lines))} of {len(sources)} lines. "
                "Eole drops a line that its transforms filter out or leave empty."
            )
        self._require_whole_characters(lines)
        return lines

    def _exchange(self, route: str, body: Mapping[str, Any] | None = None) -> Any:
        reply = self._client.request(route, body)
        if reply.status == 200:
            return reply.content
        suspects = {401: "`token_env:`", 403: "`token_env:`", 413: "`batch_size:`", 422: "the decoding flags"}
        suspect = suspects.get(reply.status, "`eole_server:`")
        raise MemberError(f"{self._spec.url}/{route} answered {reply}; check {suspect}.")

    def _not_the_protocol(self, route: str) -> MemberError:
        return MemberError(
            f"{self._spec.url}/{route} did not answer as `eole serve` does; check `eole_server:`."
        )
