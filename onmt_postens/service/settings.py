"""Where a server listens, and what it admits."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ServiceSettings:
    ip: str = "127.0.0.1"
    port: int = 5000
    url_root: str = "/translator"
    token: str | None = None
    #: What a request's Host and Origin may name, besides loopback.
    allowed_hosts: tuple[str, ...] = ()
    #: None answers to any id, so that clients need not change theirs.
    model_id: int | None = None
    max_queue: int = 256
    max_request_bytes: int = 1 << 20
    #: For one line. This many take some 40 seconds of a core.
    max_chrf_characters: int = 100_000_000
    #: Seconds that a client may stall in sending a request, or in reading its reply.
    client_timeout: int = 15
    #: Seconds for the requests in flight after SIGTERM. The process has then ended within two minutes.
    shutdown_timeout: int = 110
