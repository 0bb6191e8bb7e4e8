"""What `onmt_postens inspect` says of a CTranslate2 folder."""

from typing import NamedTuple

from onmt_postens.files.streams import FilePath
from onmt_postens.members.ctranslate2.folder import open_folder, read_object
from onmt_postens.members.ctranslate2.subwords import find_subwords, subword_fault


class FolderDescription(NamedTuple):
    #: Such as "TransformerSpec".
    spec: str
    binary_version: int
    #: The release of CTranslate2 that converted it, which only recent ones record.
    release: str | None
    encoder_layers: int
    decoder_layers: int
    width: int
    parameters: int
    #: The size of model.bin.
    file_bytes: int
    #: As stored: float32, float16, bfloat16, int16 or int8.
    weight_type: str
    source_words: int
    target_words: int
    shares_vocabulary: bool
    source_features: int
    #: "sentencepiece", "bpe", "tokenizer.json", or None where no subword model was found.
    subword_kind: str | None
    subword_files: list[str]
    subword_fault: str | None


def describe_folder(path: FilePath) -> FolderDescription:
    """For a path that `is_ctranslate2`. It reads no weights, and raises InputError for a damaged folder."""
    folder = open_folder(path)
    found = find_subwords(folder)
    if found.tokenizer:
        read_object(found.tokenizer)  # It finds a cut-off one.
    return FolderDescription(
        spec=folder.index.spec,
        binary_version=folder.index.version,
        release=folder.config.get("ctranslate2_version"),
        encoder_layers=folder.layers("encoder"),
        decoder_layers=folder.layers("decoder"),
        width=folder.width,
        parameters=folder.parameters,
        file_bytes=folder.files[0].stat().st_size,
        weight_type=folder.weight_type,
        source_words=len(folder.source_vocabularies[0]),
        target_words=len(folder.target_vocabulary),
        shares_vocabulary=folder.source_vocabularies[0] == folder.target_vocabulary,
        source_features=folder.features,
        subword_kind=found.source.kind if found.source else "tokenizer.json" if found.tokenizer else None,
        subword_files=[str(file) for file in found.files],
        subword_fault=subword_fault(found, folder),
    )
