"""Where a server listens, and what it admits."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ServiceSettings:
    ip: str = "127.0.0.1"
    port: int = 5000
    url_root: str = "/translator"
    token: str | None = None
    #: None answers to any id, so that clients need not change theirs.
    model_id: int | None = None
    max_queue: int = 256
    max_request_bytes: int = 1 << 20
