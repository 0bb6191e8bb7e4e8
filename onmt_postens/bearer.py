"""The bearer token of a server, ours or a member's, and the hosts that are safe without one."""

import ipaddress
import os

from onmt_postens.errors import InputError


def bearer_token(variable: str, option: str) -> str:
    """From the environment, since command lines and members files are read by other people.

    The error does not repeat `variable`, which may be the token itself, given by mistake.
    """
    token = os.environ.get(variable, "").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(
            f"{option}: expected the name of an environment variable that holds the token, "
            f"but that variable {'holds more than printable ASCII' if token else 'is not set, or is empty'}."
        )
    return token


def is_loopback(host: str) -> bool:
    """By its spelling alone: whoever owns any other name decides where it leads."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
