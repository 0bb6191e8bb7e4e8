"""The names that a server answers to.

A web page can make its visitor's browser post to this machine. The request then has the page's name: as its
Origin, or as its Host if that name was made to lead here.
"""

from collections.abc import Collection
from urllib.parse import urlsplit

from onmt_postens.bearer import is_loopback

ANY_HOST = "*"


def host_in(text: str) -> str:
    """Of a URL, a host with or without a port, or a bare IPv6 address. Empty if it has none."""
    if text.count(":") > 1 and not set(text) & set("[/"):
        text = f"[{text}]"
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        return "" if "@" in parts.netloc else (parts.hostname or "").removesuffix(".")
    except ValueError:
        return ""


def is_allowed(header: str, allowed_hosts: Collection[str]) -> bool:
    host = host_in(header)
    return ANY_HOST in allowed_hosts or host in allowed_hosts or is_loopback(host)
