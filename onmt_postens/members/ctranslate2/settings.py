"""Which of the user's settings a CTranslate2 folder follows, and what it adds to them."""

import dataclasses
import logging

from onmt_postens.decoder.notices import warn_of_idle_settings
from onmt_postens.decoder.settings import DecodeSettings, OwnTokenisation
from onmt_postens.errors import InputError
from onmt_postens.members.ctranslate2.folder import Folder
from onmt_postens.members.ctranslate2.search import SEARCH_OPTIONS
from onmt_postens.members.ctranslate2.subwords import (
    FoundSubwords,
    has_byte_pieces,
    stored_options,
    subword_fault,
)
from onmt_postens.members.ctranslate2.tags import languages, requests
from onmt_postens.members.options import acts_on_text, checked_options, idle_transform_options
from onmt_postens.members.subwords.transforms import lost_subwords, with_stored_subwords

_MEMBER_OPTIONS = frozenset({"precision", "tgt_file_prefix"})

log = logging.getLogger(__name__)


def followed(settings: DecodeSettings, folder: Folder) -> DecodeSettings:
    """Without the others, which draw only a warning: they may be meant for the checkpoints beside it."""
    if settings.n_best > settings.beam_size:
        raise InputError(
            f"{folder.path}: {settings.n_best} outputs a line need a -beam_size at least as large."
        )
    if settings.epsilon_cutoff:
        raise InputError(
            f"-epsilon_cutoff: {folder.path} is a CTranslate2 model, which samples only by top-k and top-p."
        )
    if settings.engine == "host":
        log.warning("CTranslate2 folders do not follow --engine host.")
    # Attention takes time, and a banned token leaves nothing to replace.
    replaces = settings.replace_unk and not settings.ban_unk_token
    settings = dataclasses.replace(settings, engine=DecodeSettings.engine, replace_unk=replaces)
    if settings.host_options:
        settings = _with_followed_options(settings, folder)
    warn_of_idle_settings(settings)
    return settings


def with_own_subwords(settings: DecodeSettings, folder: Folder, found: FoundSubwords) -> DecodeSettings:
    """The settings under which its subword models apply, unless the user chose otherwise."""
    names_transforms = "transforms" in settings.stated_defaults or settings.host_options.get("transforms")
    if folder.features:
        return settings
    if found.tokenizer or (not found.source and has_byte_pieces(folder)):
        if names_transforms:
            return settings
        if found.tokenizer:
            own = OwnTokenisation(str(folder.path), settings.host_options, "Ġ")
        else:
            lack = "trained on subwords, but its tokenizer.json was not found; put it in the folder."
            own = OwnTokenisation(str(folder.path), None, "Ġ", lack)
        return dataclasses.replace(settings, own_tokenisation=own)
    if found.rivals and not names_transforms and "src_subword_model" not in settings.host_options:
        raise InputError(
            f"{' and '.join(map(str, found.rivals))} fit {folder.path} alike; choose with -src_subword_model "
            "and -tgt_subword_model, or give -transforms none."
        )
    given = settings.host_options
    settings = with_stored_subwords(settings, stored_options(found, folder), str(folder.path))
    stored = settings.own_tokenisation
    chose = names_transforms or {"src_subword_model", "tgt_subword_model"} & given.keys()
    if stored and not chose and (fault := subword_fault(found, folder)):
        fault = (
            f"{fault}; copy it again, or name it with -src_subword_model if it is whole."
            if settings.applies_own_subwords
            else lost_subwords(fault, "-src_subword_model and -tgt_subword_model")
        )
        stored = dataclasses.replace(stored, fault=fault)
    return dataclasses.replace(settings, own_tokenisation=stored)


def _with_followed_options(settings: DecodeSettings, folder: Folder) -> DecodeSettings:
    options = checked_options(settings.host_options)
    if options.get("report_align"):
        raise InputError(f"-report_align: {folder.path} is a CTranslate2 model, which gives no alignments.")
    if folder.features and options.get("transforms"):
        raise InputError(
            f"-transforms: {folder.path} has source features, so give it tokens such as word￨feature, "
            "with -transforms none."
        )
    if (top_k := options.get("random_sampling_topk", 0)) > (words := len(folder.target_vocabulary)):
        raise InputError(
            f"-random_sampling_topk {top_k}: {folder.path} has only {words:,} words; -1 takes all."
        )
    if options.get("n_src_feats") == folder.features:
        del options["n_src_feats"]
    known = SEARCH_OPTIONS | _MEMBER_OPTIONS | set(filter(acts_on_text, options))
    if others := [name for name in options if name not in known]:
        log.warning("CTranslate2 folders do not follow -%s.", ", -".join(others))
    # The folder's own subword transforms and tags may read these.
    read = {"src_subword_model", "tgt_subword_model"}
    read |= {"src_lang", "tgt_lang"} if languages(folder) else {"tgt_lang"} if requests(folder) else set()
    for name in idle_transform_options(options).keys() - read:
        log.warning("-%s does nothing for %s.", name, folder.path)
    return dataclasses.replace(
        settings, host_options={name: options[name] for name in options if name in known}
    )
