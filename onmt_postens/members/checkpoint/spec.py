"""A member that is an OpenNMT-py checkpoint, or several that search together."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.checkpoints.compatibility import require_alignment, require_finite_weights, require_joinable
from onmt_postens.checkpoints.embeddings import PieceVectors, target_embeddings
from onmt_postens.checkpoints.eole import is_eole_path, lost_step, step_in_use
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.decoder.devices import require_device
from onmt_postens.decoder.member import Member
from onmt_postens.decoder.notices import warn_of_idle_settings
from onmt_postens.decoder.settings import SAMPLING_OPTIONS, CheckpointSearch, DecodeSettings
from onmt_postens.decoder.structure import search_obstacle, shape_of, structure_of
from onmt_postens.decoder.token_member import TokenMember
from onmt_postens.errors import InputError
from onmt_postens.files.words import WordVectors
from onmt_postens.installation import require_decoder, require_host
from onmt_postens.members.entry import Entry
from onmt_postens.members.fingerprint import FileDigest, Fingerprint, settings_fingerprint
from onmt_postens.members.options import acts_on_text, checked_options
from onmt_postens.members.spec import EngineNote, MemberSpec
from onmt_postens.members.subwords.transforms import member_text, with_marked_decoding, with_stored_subwords
from onmt_postens.selection.fusion.veto import OutputScorer

#: The host's options that report on one search, and so mean nothing for a choice among several.
_SINGLE_SEARCH_OPTIONS = ("report_align", "gold_align", "align_debug", "attn_debug", "verbose")
_BEAM_ONLY_OPTIONS = ("block_ngram_repeat", "coverage_penalty", "stepwise_penalty", "ratio")

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CheckpointSpec(MemberSpec):
    """The host is imported only where our decoder and our subwords will not do: that takes seconds."""

    checkpoints: tuple[str, ...]
    #: How several checkpoints are joined at each step: one of RUNTIME_ENSEMBLES, or None for the host's way.
    runtime_ensemble: str | None = None
    #: Their weights in that, which sum to 1; none if they are equal.
    shares: tuple[float, ...] = ()
    #: The names of members, one a checkpoint, that are stacked and yet search apart.
    stacked_members: tuple[str, ...] = ()

    @classmethod
    def from_entry(cls, entry: Entry) -> "CheckpointSpec":
        model = entry.take("model", Any)
        files = model if isinstance(model, list) else [model]
        if not files or not all(isinstance(file, str) and file for file in files):
            raise InputError(f"model: expected a checkpoint's path, found {model!r}.")
        if any("://" in file for file in files):
            raise InputError("model: is for a checkpoint's path; a server goes under `url:`.")
        if "prompt" in entry:
            raise InputError("prompt: a checkpoint takes `transforms: [prefix]` and `src_prefix:` instead.")
        files, rule, shares = entry.take_ensemble(files)
        return cls(
            checkpoints=tuple(map(entry.path, files)),
            runtime_ensemble=rule,
            shares=shares,
            settings=entry.settings(),
        )

    def default_name(self) -> str | Path:
        return self.runtime_ensemble or Path(self.checkpoints[0])

    def checked(self, selecting: bool) -> "CheckpointSpec":
        for path in self.checkpoints[:1]:  # The paper checks its settings before it has any.
            require_decoder(f"{path}: a checkpoint", "torch")
        require_joinable(self.checkpoints, self.runtime_ensemble)
        for checkpoint in map(open_checkpoint, filter(is_eole_path, self.checkpoints)):
            if step := step_in_use(checkpoint):
                level = logging.WARNING if lost_step(checkpoint) else logging.INFO
                log.log(level, "%s: using %s", checkpoint.path, step)
        if self.settings.host_options.get("report_align"):
            require_alignment(self.checkpoints)
        settings = dataclasses.replace(
            self.settings, host_options=checked_options(self.settings.host_options)
        )
        settings = self._with_own_settings(settings)
        spec = dataclasses.replace(self, settings=settings)
        if self.checkpoints and (reason := spec._why_host()):
            require_host(f"{self.checkpoints[0]}, with {reason},")
        if settings.samples and settings.n_best > settings.beam_size:
            raise InputError(f"-n_best {settings.n_best} needs a -beam_size at least as large when sampling.")
        member_text(settings)  # It finds a bad subword model or phrase table.
        spec._refuse_idle_options(selecting)
        warn_of_idle_settings(settings)
        top_k = settings.host_options.get("random_sampling_topk", 0)
        for path in self.checkpoints if top_k > 1 else ():
            if top_k > (words := len(open_checkpoint(path).vocab["tgt"])):
                raise InputError(
                    f"-random_sampling_topk {top_k}: {path} has only {words:,} words; -1 takes all."
                )
        return spec

    def fingerprint(self, file_digest: FileDigest) -> Fingerprint:
        weights = [[file_digest(file) for file in open_checkpoint(path).files] for path in self.checkpoints]
        settings = settings_fingerprint(self.settings, file_digest) | {"shares": self.shares}
        return Fingerprint(weights, settings, self.runtime_ensemble)

    def load(self, device: str) -> Member:
        require_device(device)
        if len(self.checkpoints) > 1:
            require_finite_weights(self.checkpoints)
        search = CheckpointSearch(
            self.name,
            self.checkpoints,
            self.settings,
            self.runtime_ensemble,
            self.random_stream,
            self.stacked_members,
            self.shares,
        )
        if self._why_host():
            from onmt_postens.host.member import HostMember

            return HostMember(search, device)
        from onmt_postens.decoder.engine import Engine

        checkpoints = self._opened()
        run = Engine(search, checkpoints, device).run
        return TokenMember(search, checkpoints, member_text(self.settings), run)

    def weight_bytes(self) -> int:
        return sum(open_checkpoint(path).weight_bytes for path in self.checkpoints)

    def files(self) -> list[str]:
        weights = [file for path in self.checkpoints for file in open_checkpoint(path).files]
        return [*weights, *filter(os.path.exists, self.settings.files().values())]

    def with_absolute_paths(self) -> "CheckpointSpec":
        files = {name: os.path.abspath(path) for name, path in self.settings.files().items()}
        checkpoints = tuple(map(os.path.abspath, self.checkpoints))
        return dataclasses.replace(self, checkpoints=checkpoints, settings=self.settings.updated(files))

    def engine_note(self, device: str) -> EngineNote:
        if reason := self._why_host():
            note = f"the patched translator ({reason})"
            if self.settings.speed == "fast":
                return EngineNote(logging.WARNING, f"{note}, which --speed fast does not speed up.")
        else:
            kinds = " and ".join(dict.fromkeys(structure_of(each).NAME for each in self._opened()))
            note = f"the {kinds} decoder, {self.settings.speed}"
        return EngineNote(logging.INFO, note)

    def stack_key(self) -> Hashable:
        first, *others = self._opened()
        if others or self.settings.samples or self._why_host():
            return None
        # All that decides how a line is read and written. A hash, since vocabularies are large.
        text = first.vocab, first.source_rules, self.settings.changed(), self.settings.applies_own_subwords
        return shape_of(first), hash(repr(text)), self.settings.cuts_long_source

    def stacked_with(self, others: Sequence[MemberSpec]) -> "CheckpointSpec":
        specs = [self, *cast(Sequence[CheckpointSpec], others)]
        names, paths = tuple(spec.name for spec in specs), tuple(spec.checkpoints[0] for spec in specs)
        return dataclasses.replace(self, name=" + ".join(names), checkpoints=paths, stacked_members=names)

    def member_names(self) -> Sequence[str]:
        return self.stacked_members or (self.name,)

    def source_words(self) -> Collection[str]:
        return open_checkpoint(self.checkpoints[0]).vocab["src"]

    def lowercases_source(self) -> bool:
        return open_checkpoint(self.checkpoints[0]).source_rules.lowercase

    def target_vectors(self) -> tuple[str, WordVectors]:
        path = self.checkpoints[0]
        if not self.settings.host_options.get("transforms"):
            return path, target_embeddings(path)
        return path, PieceVectors(target_embeddings(path), member_text(self.settings).target_pieces)

    def output_scorers(self, device: str) -> dict[str, Callable[[], OutputScorer]]:
        loaders: dict[str, Callable[[], OutputScorer]] = {}
        for path in self.checkpoints:
            vocab = open_checkpoint(path).vocab
            if vocab["data_task"] == "seq2seq" and not vocab.get("src_feats"):
                require_host("--fuse with checkpoints")
                loaders[path] = functools.partial(self._output_scorer, path, device)
        return loaders

    def _why_host(self) -> str | None:
        """None if our decoder runs it."""
        if self.settings.engine == "host":
            return "--engine host"
        rare = sorted(self.settings.host_options.keys() - SAMPLING_OPTIONS)
        others = (f"-{name}" for name in rare if not acts_on_text(name))
        return search_obstacle(self._opened(), self.settings) or next(others, None)

    def _with_own_settings(self, settings: DecodeSettings) -> DecodeSettings:
        """Checkpoints that search together share their vocabularies, so one's subword models serve all."""
        checkpoints = self._opened()
        settings = next((with_marked_decoding(settings, each) for each in checkpoints if each.mark), settings)
        if "replace_unk" not in settings.stated_defaults and not _can_replace_unk(checkpoints, settings):
            settings = dataclasses.replace(settings, replace_unk=False)
        noted = []
        for checkpoint in checkpoints:
            own = with_stored_subwords(
                settings, checkpoint.transform_options, checkpoint.path, checkpoint.vocab
            )
            if own.applies_own_subwords:
                return own
            if own.own_tokenisation:
                noted.append(own)
        return noted[0] if noted else settings

    def _output_scorer(self, path: str, device: str) -> OutputScorer:
        from onmt_postens.host.scoring import CheckpointScorer

        return CheckpointScorer(path, self.settings, device)

    def _opened(self) -> list[Checkpoint]:
        return list(map(open_checkpoint, self.checkpoints))

    def _refuse_idle_options(self, selecting: bool) -> None:
        """Without our flags the host's command runs as it does, so those that do nothing draw a warning."""
        options = self.settings.host_options
        if selecting and (given := [name for name in _SINGLE_SEARCH_OPTIONS if options.get(name)]):
            raise InputError(
                f"-{given[0]} describes one search, so --post_ensemble cannot honour it; see --details."
            )
        if options.get("avg_raw_probs") and (
            self.runtime_ensemble or (selecting and len(self.checkpoints) == 1)
        ):
            raise InputError(
                "-avg_raw_probs is the host's own ensemble; leave it out, or leave out our ensemble flag."
            )
        idle = []
        if options.get("precision") == "int8":
            idle.append("-precision int8 does nothing in OpenNMT-py 3.5.1 (--speed fast uses int8)")
        if self.settings.samples:
            idle += [f"-{name} does nothing when sampling" for name in _BEAM_ONLY_OPTIONS if name in options]
        for complaint in idle:
            if selecting or self.runtime_ensemble:
                raise InputError(f"{complaint}; leave it out.")
            log.warning("%s.", complaint)


def _can_replace_unk(checkpoints: Sequence[Checkpoint], settings: DecodeSettings) -> bool:
    """It takes attention to a source, and an unknown word that the search may write."""
    attends = any(
        each.options.get("model_task") != "lm"
        and (
            each.options.get("decoder_type", "rnn") != "rnn" or each.options.get("global_attention") != "none"
        )
        for each in checkpoints
    )
    return attends and not settings.ban_unk_token and not settings.host_options.get("gold_align")
