"""What an ensemble is made of, and how Python's keywords say it."""

import dataclasses
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_postens.decoder.settings import COMMON_OPTIONS, RUNTIME_ENSEMBLES, DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.files.streams import FilePath
from onmt_postens.files.weights import WeightsFile
from onmt_postens.installation import has_host
from onmt_postens.members.lineup import (
    checked,
    joint_member,
    separate_members,
    without_dropped,
)
from onmt_postens.members.options import OWN_OPTIONS
from onmt_postens.members.spec import MemberSpec
from onmt_postens.options import refuse_unknown
from onmt_postens.runtime.call import RunSettings
from onmt_postens.selection.building import resolved
from onmt_postens.selection.keywords import keyword_settings
from onmt_postens.selection.methods import DEFAULT_FOR_ANSWERS, DEFAULT_METHOD
from onmt_postens.selection.settings import OPTIONS, SelectionSettings

_KEYWORDS = """models method members pool_size min_members stop_at_lead workers devices lm prompt
no_replace_unk""".split()


@dataclass(frozen=True)
class Plan:
    """Everything that makes an ensemble, as flags or arguments gave it."""

    #: Checked already. With none, the ensemble only selects.
    members: Sequence[MemberSpec]
    #: None where nothing is selected: each line's candidates then stay in their members' own order.
    selection: SelectionSettings | None = None
    run: RunSettings = RunSettings()
    #: For LMRank.
    language_model: FilePath | None = None


def plan_from_keywords(
    models: Sequence[FilePath],
    method: str | None,
    members: FilePath | None,
    pool_size: int | None,
    run: RunSettings,
    options: dict[str, Any],
) -> Plan:
    """`options` are the other arguments of `Ensemble`."""
    _refuse_unknown(options)
    language_model, prompt = options.pop("lm", None), options.pop("prompt", None)
    selection = {name: options.pop(name) for name in OPTIONS if name in options}
    decoding = DecodeSettings().updated(options)
    if str(method).lower() in map(str.lower, RUNTIME_ENSEMBLES):
        weights = selection.pop("weights", None)
        others = {
            "lm": language_model,
            "members": members,
            "pool_size": pool_size,
            "min_members": run.min_members,
            "stop_at_lead": run.stop_at_lead,
        }
        if unusable := [name for name, value in (selection | others).items() if value is not None]:
            raise InputError(f"{unusable[0]} has no effect on {method}; leave it out.")
        joint = [joint_member(models, decoding, method, weights, prompt)] if models else []
        return Plan(checked(joint, selecting=False), None, run)
    if decoding.n_best > 1:
        raise InputError("n_best: to select among each member's N best, give pool_size=N.")
    specs = separate_members(models, decoding, members, pool_size, prompt)
    settings = with_default_method(
        keyword_settings("Ensemble", method, selection | {"speed": decoding.speed}), run.stop_at_lead
    )
    return Plan(without_dropped(specs, settings.dropped_members), settings, run, language_model)


def with_default_method(settings: SelectionSettings, stop_at_lead: int | None) -> SelectionSettings:
    """`resolved`, but a lead is one of votes, so they choose unless something else names a method."""
    settings = settings.with_files_read()
    is_named = settings.method or (isinstance(settings.weights, WeightsFile) and settings.weights.method)
    if stop_at_lead and not is_named and resolved(settings).method == DEFAULT_METHOD:
        settings = dataclasses.replace(settings, method=DEFAULT_FOR_ANSWERS)
    return resolved(settings)


def resident(run: RunSettings) -> RunSettings:
    """For many small calls: the members stay loaded, and a call is not cut into chunks."""
    return dataclasses.replace(run, keep_loaded=True, chunk_lines=sys.maxsize)


def _refuse_unknown(names: Collection[str]) -> None:
    """Here, since a member of any kind but a checkpoint passes over the options that it has no use for."""
    known = [*_KEYWORDS, *OPTIONS, *COMMON_OPTIONS, *OWN_OPTIONS]
    if not set(names).issubset(known) and has_host():  # The host takes seconds to import.
        from onmt_postens.host.options import option_names

        known += option_names()
    refuse_unknown("Ensemble", names, known)
