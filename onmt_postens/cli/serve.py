"""`onmt_postens serve`: an ensemble behind the host's HTTP protocol."""

import argparse
import logging
import os
import re
import socket
from contextlib import ExitStack, closing, suppress

from onmt_postens.cli import translate_flags
from onmt_postens.cli.flags import Parser, UsageError, add_flag, positive_int
from onmt_postens.cli.translate_plan import build_chooser, plan
from onmt_postens.errors import InputError
from onmt_postens.members.checkpoint import log_engines
from onmt_postens.runtime.loaded import LoadedMembers
from onmt_postens.runtime.runner import RunSettings
from onmt_postens.selection.methods import chosen_method

#: Flags of onmt_translate that belong to a run over a file.
_FILE_FLAGS = "src tgt details candidates_dir ray encoding with_score report_time profile log_file".split()
_GRACE_SECONDS = 120

log = logging.getLogger(__name__)


def run(argv: list[str]) -> None:
    description = "Answer requests over HTTP. It takes the decoding flags of onmt_translate."
    flags, settings = translate_flags.parse(
        argv, translate_flags.Command("onmt_postens serve", description, _add_service_flags)
    )
    given = [name for name in _FILE_FLAGS if getattr(flags, name)]
    if given := given + ["output"] * (flags.output != "pred.txt") + ["world_size"] * (flags.world_size > 1):
        raise UsageError(f"-{given[0]} has no meaning for a server; leave it out.")
    try:
        import uvicorn

        from onmt_postens.service.app import ServiceSettings, build_app
        from onmt_postens.service.backend import Backend
    except ImportError:
        raise InputError("serve needs an extra: pip install 'onmt_postens[serve]'") from None
    service = ServiceSettings(
        _url_root(flags.url_root), _token(flags), flags.model_id, flags.max_queue, flags.max_request_bytes
    )
    if not (flags.post_ensemble or flags.runtime_ensemble) and (flags.members or len(flags.models) != 1):
        flags.post_ensemble = chosen_method(None, flags.weights)
    decodes = flags.models or flags.members or flags.runtime_ensemble
    specs, run_settings = plan(flags, settings) if decodes else ([], RunSettings())
    with ExitStack() as stack:
        listener = stack.enter_context(_bound(flags.ip, flags.port))
        log_engines(specs)
        chooser = build_chooser(flags, specs, run_settings)
        members = stack.enter_context(closing(LoadedMembers(specs, run_settings))) if specs else None
        config = uvicorn.Config(
            build_app(Backend(members, chooser, settings), service),
            lifespan="off",
            ws="none",
            log_level="warning",
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        listener.listen(config.backlog)
        address, port = listener.getsockname()[:2]
        if service.token is None and not address.startswith(("127.", "::1")):
            log.warning("anyone who can reach %s can use this server; see --token_env.", address)
        # uvicorn finishes the requests in flight, and then raises the signal again.
        with suppress(KeyboardInterrupt):
            host = f"[{address}]" if ":" in address else address
            log.info("serving on http://%s:%d%s", host, port, service.url_root)
            uvicorn.Server(config).run([listener])
    log.info("stopped")


def _add_service_flags(parser: Parser) -> None:
    group = parser.add_argument_group("Serving (onmt_postens)")
    add_flag(group, "ip", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add_flag(group, "port", type=int, default=5000, help="0 takes a free one (default: %(default)s)")
    add_flag(group, "url_root", default="/translator", help="default: %(default)s")
    add_flag(group, "token_env", metavar="NAME", help="require the bearer token that this variable holds")
    add_flag(group, "model_id", type=int, metavar="N", help="answer only to this id (default: to any)")
    limit = "requests that may wait (default: %(default)s)"
    add_flag(group, "max_queue", type=positive_int, default=256, metavar="N", help=limit)
    add_flag(
        group, "max_request_bytes", type=positive_int, default=1 << 20, metavar="N", help="default: 1 MB"
    )


def _url_root(given: str) -> str:
    if not re.fullmatch(r"[\w/.~-]*", given, re.ASCII):
        raise UsageError(f"--url_root: expected a path such as /translator, found {given!r}.")
    return f"/{given.strip('/')}".rstrip("/")


def _token(flags: argparse.Namespace) -> str | None:
    """From the environment, since a command line is open to every user of the machine."""
    if flags.token_env is None:
        return None
    token = os.environ.get(flags.token_env, "").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise UsageError("--token_env: expected the name of an environment variable that holds the token.")
    return token


def _bound(address: str, port: int) -> socket.socket:
    """Before the members load, so that a port in use is found at once."""
    if not 0 <= port <= 65535:
        raise UsageError(f"--port: expected a number from 0 to 65535, found {port}.")
    with ExitStack() as stack:
        try:
            family, kind, protocol, _, place = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0]
            listener = stack.enter_context(socket.socket(family, kind, protocol))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(place)
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", error)
            raise InputError(
                f"cannot listen on {address}, port {port}: {reason}. See --ip and --port."
            ) from None
        stack.pop_all()
    return listener
