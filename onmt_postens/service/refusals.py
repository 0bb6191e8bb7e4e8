"""What a client is told of a failure, in the shape of the protocol that it speaks."""

import json
import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from onmt_postens.errors import PostEnsembleError, blames_the_lines
from onmt_postens.runtime.failures import public_summary
from onmt_postens.selection.kernels.custom import UserCodeError
from onmt_postens.service.scheduler import QueueFull

#: The errors that `explained` takes.
EXPECTED_ERRORS = (RequestValidationError, HTTPException, QueueFull, PostEnsembleError)

log = logging.getLogger(__name__)


class Refused(NamedTuple):
    status: int
    reason: str
    headers: Mapping[str, str] | None = None
    #: The field of the body that is at fault.
    field: str | None = None

    def response(self, path: str) -> Response:
        # The host's routes are there too under `--url_root /v1`.
        if path.startswith("/v1/") and not path.endswith(("/translate", "/select")):
            status, body = self.for_openai()
        else:
            status, body = self.status, {"status": "error", "error": self.reason}
        return Response(json.dumps(body), status, self.headers, media_type="application/json")

    def for_openai(self) -> tuple[int, dict[str, Any]]:
        """The status and the body. Its clients expect 400 for every request that cannot be used."""
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        error = {"message": self.reason, "type": kind, "param": self.field, "code": None}
        return 400 if self.status == 422 else self.status, {"error": error}


QUEUE_FULL = Refused(503, "the queue is full; try again shortly", {"Retry-After": "1"})


def explained(error: Exception) -> Refused:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            return Refused(400, f"not valid JSON at character {first['loc'][-1]}: {first['ctx']['error']}")
        place = ".".join(map(str, first["loc"]))[:200]
        return Refused(422, f"{place}: {first['msg']}", field=place.partition(".")[2] or None)
    if isinstance(error, HTTPException):
        return Refused(error.status_code, error.detail, error.headers)
    if isinstance(error, QueueFull):
        return QUEUE_FULL
    is_the_clients = blames_the_lines(error) and not isinstance(error, UserCodeError)
    summary = public_summary(error)
    if is_the_clients and not summary:
        return Refused(422, str(error))
    # The error may hold URLs, paths and another server's words.
    log.error("%s", error)
    return Refused(422 if is_the_clients else 500, f"{summary or 'the request failed'}; see the server's log")
