"""A member that is a CTranslate2 folder."""

import dataclasses
import logging
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onmt_postens.decoder.member import Member
from onmt_postens.installation import require_decoder
from onmt_postens.members.ctranslate2.folder import Folder, open_folder, package_folder
from onmt_postens.members.ctranslate2.member import (
    CTranslate2Member,
    FolderSearch,
    compute_type,
    int8_overflows,
)
from onmt_postens.members.ctranslate2.settings import followed, with_own_subwords
from onmt_postens.members.ctranslate2.subwords import find_subwords, moses_languages
from onmt_postens.members.ctranslate2.tags import Tags, find_tags
from onmt_postens.members.ctranslate2.tokenizers import (
    HuggingFaceTokenizer,
    MosesAround,
    Tokenizer,
    Transforms,
)
from onmt_postens.members.entry import Entry
from onmt_postens.members.fingerprint import FileDigest, Fingerprint, settings_fingerprint
from onmt_postens.members.spec import EngineNote, MemberSpec


@dataclass(frozen=True, kw_only=True)
class CTranslate2Spec(MemberSpec):
    #: The folder, its model.bin, or the Argos package around it.
    folder: str
    prompt: str = "{src}"
    #: Found by `checked`, as are the next two.
    tags: Tags = Tags()
    #: The tokenizer.json that cuts its text, if no transform of the host's does.
    tokenizer_file: str | None = None
    #: The source's and the target's, if Moses tokenises its text.
    moses_languages: tuple[str, str] | None = None

    @classmethod
    def from_entry(cls, entry: Entry) -> "CTranslate2Spec":
        model = entry.take("model", Any)
        folder = entry.path(model[0] if isinstance(model, list) else model)
        return cls(folder=folder, prompt=entry.take_prompt(), settings=entry.settings())

    def default_name(self) -> Path:
        return package_folder(self.folder)

    def checked(self, selecting: bool) -> "CTranslate2Spec":
        require_decoder(f"{self.folder}: a CTranslate2 folder", "ctranslate2")
        folder = self._opened()
        settings = followed(self.settings, folder)
        options, found = settings.host_options, find_subwords(folder)
        tags = find_tags(
            folder,
            options.get("src_lang", ""),
            options.get("tgt_lang", ""),
            by_hand=bool(options.get("tgt_file_prefix")),
        )
        spec = dataclasses.replace(self, settings=with_own_subwords(settings, folder, found), tags=tags)
        if spec.settings.applies_own_subwords:
            spec = dataclasses.replace(
                spec,
                tokenizer_file=str(found.tokenizer) if found.tokenizer else None,
                moses_languages=moses_languages(found, folder),
            )
        spec._tokenizer()  # It finds a bad subword model or phrase table.
        return spec

    def fingerprint(self, file_digest: FileDigest) -> Fingerprint:
        model = {file.name: file_digest(str(file)) for file in self._opened().files}
        settings = settings_fingerprint(self.settings, file_digest) | {"tags": dataclasses.astuple(self.tags)}
        if self.settings.applies_own_subwords and (self.tokenizer_file or self.moses_languages):
            settings["tokenizer"] = self.moses_languages or file_digest(str(self.tokenizer_file))
        return Fingerprint({"ctranslate2": model}, settings, prompt=self.prompt)

    def load(self, device: str) -> Member:
        search = FolderSearch(
            self.name, self._opened(), self.settings, self.tags, self.prompt, self.random_stream
        )
        return CTranslate2Member(search, self._tokenizer(), device)

    def weight_bytes(self) -> int:
        """A CPU computes with half-precision weights in float32."""
        folder = self._opened()
        return folder.parameters * (1 if folder.weight_type == "int8" and not int8_overflows() else 4)

    def files(self) -> list[str]:
        others = filter(None, [self.tokenizer_file, *self.settings.files().values()])
        return [*map(str, self._opened().files), *filter(os.path.exists, others)]

    def with_absolute_paths(self) -> "CTranslate2Spec":
        files = {name: os.path.abspath(path) for name, path in self.settings.files().items()}
        return dataclasses.replace(
            self,
            folder=os.path.abspath(self.folder),
            tokenizer_file=self.tokenizer_file and os.path.abspath(self.tokenizer_file),
            settings=self.settings.updated(files),
        )

    def engine_note(self, device: str) -> EngineNote:
        asked = compute_type(self.settings, self._opened(), device)
        types = {"default": f"stored as {self._opened().weight_type}", "auto": "in the device's fastest type"}
        return EngineNote(logging.INFO, f"CTranslate2, {types.get(asked, f'in {asked}')}")

    def source_words(self) -> Collection[str]:
        return self._opened().source_tokens

    def _opened(self) -> Folder:
        return open_folder(self.folder)

    def _tokenizer(self) -> Tokenizer:
        applies = self.settings.applies_own_subwords
        if applies and self.tokenizer_file:
            return HuggingFaceTokenizer(self.tokenizer_file)
        transforms = Transforms(self.settings)
        return (
            MosesAround(transforms, *self.moses_languages) if applies and self.moses_languages else transforms
        )
