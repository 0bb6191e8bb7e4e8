"""The flags that make a command read its files as records."""

import argparse

from onmt_postens.cli.flags import Parser, add_flag
from onmt_postens.errors import UsageError
from onmt_postens.files.records.fields import RecordFields
from onmt_postens.files.records.systems import RecordSettings
from onmt_postens.files.records.unnamed import fields_shown
from onmt_postens.runtime.saved import is_saved_run


def add_record_flags(parser: Parser) -> None:
    group = parser.add_argument_group("records: CSV, TSV, JSON and JSON Lines")
    add_flag(group, "id_field", metavar="NAME", help="join the files' records by this field, in any order")
    add_flag(
        group,
        "text_field",
        action="append",
        metavar="NAME",
        help="the texts' field, such as output or choices.0.text; several, with commas, are a system each",
    )
    add_flag(group, "member_field", metavar="NAME", help="names the system, where each row is a candidate")
    add_flag(group, "ref_field", action="append", metavar="NAME", help="the field of the texts in --ref")
    add_flag(group, "src_field", metavar="NAME", help="the field of the texts in --src")
    add_flag(group, "allow_missing", action="store_true", help="go on where a file lacks or repeats an id")


def record_settings(options: argparse.Namespace, most_records: int = 1) -> RecordSettings | None:
    """None if no flag asks for records, and no file is plainly made of them."""
    fields = RecordFields(
        options.id_field,
        _names(options.text_field),
        options.member_field,
        _names(options.ref_field),
        options.src_field,
    )
    is_by_lines = (
        options.input_format or getattr(options, "log_probs", None) or getattr(options, "lm_scores", None)
    )
    shown = None
    if not (fields.names or is_by_lines or any(map(is_saved_run, options.files))):
        references, source = getattr(options, "ref", None) or (), getattr(options, "src", None)
        shown = fields_shown(options.files, references, source, options.encoding)
        fields = shown or fields
    needs_ids = {"member_field": fields.member, "n_best": (fields.names or shown) and most_records > 1}
    for flag, is_given in needs_ids.items():
        if is_given and not fields.id:
            raise UsageError(f"with records, --{flag} needs --id_field, to tell which belong together")
    if not (fields.names or shown):
        if options.allow_missing:
            raise UsageError("--allow_missing is for records; add --id_field")
        return None
    if options.input_format:
        raise UsageError("--input_format is not for records, whose content shows their format; leave it out")
    if fields.source and "src" in options and not options.src:
        raise UsageError(
            "--src_field needs --src with the file that holds it, which may be one of the outputs"
        )
    if fields.id in fields.texts:
        raise UsageError(f"--id_field and --text_field both name {fields.id!r}")
    return RecordSettings(fields, most_records, options.allow_missing, options.encoding)


def _names(given: list[str] | None) -> list[str]:
    names = (name.strip() for value in given or () for name in value.split(","))
    return list(dict.fromkeys(filter(None, names)))
