"""`onmt_postens serve`: an ensemble behind the host's HTTP protocol, and OpenAI's."""

import argparse
import re

from onmt_postens.bearer import bearer_token, is_loopback
from onmt_postens.cli import translate_flags
from onmt_postens.cli.flags import Parser, add_flag, positive_int
from onmt_postens.cli.translate_plan import plan_from
from onmt_postens.errors import InputError, UsageError
from onmt_postens.service.hosts import ANY_HOST, host_in
from onmt_postens.service.settings import ServiceSettings

#: Flags of onmt_translate that belong to a run over a file.
_FILE_FLAGS = "src tgt details candidates_dir ray encoding with_score report_time profile log_file".split()
_LIMITS = {
    "max_queue": "requests that may wait",
    "max_request_bytes": "the largest body",
    "max_chrf_characters": "for PostChrf: the most of a posted line's distinct texts times their characters",
    "client_timeout": "seconds that a client may stall",
    "shutdown_timeout": "seconds for the requests in flight after SIGTERM",
}


def run(argv: list[str]) -> None:
    description = "Answer requests over HTTP. It takes the decoding flags of onmt_translate."
    flags, decoding = translate_flags.parse(
        argv, translate_flags.Command("onmt_postens serve", description, _add_service_flags)
    )
    _refuse_file_flags(flags)
    try:
        from onmt_postens.service.server import serve
    except ImportError:
        raise InputError("serve needs an extra: pip install 'onmt_postens[serve]'") from None
    settings = _service_settings(flags)
    if not (flags.post_ensemble or flags.runtime_ensemble) and (flags.members or len(flags.models) != 1):
        flags.post_ensemble = True
    serve(plan_from(flags, decoding), decoding, settings)


def _add_service_flags(parser: Parser) -> None:
    group = parser.add_argument_group("Serving (onmt_postens)")
    usual = ServiceSettings()
    add_flag(group, "ip", default=usual.ip, help="the address to listen on (default: %(default)s)")
    add_flag(group, "port", type=int, default=usual.port, help="0 takes a free one (default: %(default)s)")
    add_flag(group, "url_root", default=usual.url_root, help="default: %(default)s")
    add_flag(group, "token_env", metavar="NAME", help="require the bearer token that this variable holds")
    add_flag(
        group,
        "allowed_hosts",
        nargs="+",
        default=[],
        metavar="HOST",
        help="answer requests whose Host and Origin are among these, or loopback; '*' for any",
    )
    add_flag(group, "model_id", type=int, metavar="N", help="answer only to this id (default: to any)")
    for name, text in _LIMITS.items():
        default = getattr(usual, name)
        add_flag(
            group, name, type=positive_int, default=default, metavar="N", help=f"{text} (default: {default})"
        )


def _refuse_file_flags(flags: argparse.Namespace) -> None:
    given = [name for name in _FILE_FLAGS if getattr(flags, name)]
    if flags.output != "pred.txt":
        given.append("output")
    if flags.world_size > 1:
        given.append("world_size")
    if given:
        raise UsageError(f"-{given[0]} has no meaning for a server; leave it out.")


def _service_settings(flags: argparse.Namespace) -> ServiceSettings:
    if not re.fullmatch(r"[\w/.~-]*", flags.url_root, re.ASCII):
        raise UsageError(f"--url_root: expected a path such as /translator, found {flags.url_root!r}.")
    if not 0 <= flags.port <= 65535:
        raise UsageError(f"--port: expected a number from 0 to 65535, found {flags.port}.")
    try:
        token = None if flags.token_env is None else bearer_token(flags.token_env, "--token_env")
    except InputError as error:
        raise UsageError(str(error)) from None
    if token is None and not flags.allowed_hosts and not is_loopback(flags.ip):
        raise UsageError(
            f"--ip {flags.ip}: anyone on the network could use this server. Give --token_env NAME, or to "
            "serve without a token, --allowed_hosts with the names that clients call it by."
        )
    return ServiceSettings(
        ip=flags.ip,
        port=flags.port,
        url_root=f"/{flags.url_root.strip('/')}".rstrip("/"),
        token=token,
        allowed_hosts=tuple(map(_allowed_host, flags.allowed_hosts)),
        model_id=flags.model_id,
        **{name: getattr(flags, name) for name in _LIMITS},
    )


def _allowed_host(text: str) -> str:
    host = host_in(text)
    if text != ANY_HOST and not re.fullmatch(r"[\w:-][\w.:-]*", host, re.ASCII):
        raise UsageError(f"--allowed_hosts: expected a name such as mt.example.org, or '*'; found {text!r}.")
    return host
