"""The routes: the host's translation protocol, selection among posted candidates, and health."""

import logging
from typing import Annotated, Any

from fastapi import APIRouter, Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException

from onmt_postens.errors import PostEnsembleError, blames_the_lines
from onmt_postens.runtime.failures import public_summary
from onmt_postens.selection.kernels.custom import UserCodeError
from onmt_postens.service.backend import Backend
from onmt_postens.service.costs import refuse_endless_line, selection_cost, translation_cost
from onmt_postens.service.gate import Gate, queue_full, refusal
from onmt_postens.service.messages import MOST_LINES, Refusal, Selected, SelectRequest, Source, Translation
from onmt_postens.service.scheduler import QueueFull, Scheduler
from onmt_postens.service.settings import ServiceSettings
from onmt_postens.version import __version__

_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": description}
    for status, description in {
        401: "The token is missing or wrong",
        403: "The Host or the Origin is not allowed",
        408: "The request stalled",
        413: "The body is too large",
        422: "The body cannot be used",
        500: "A member failed",
        503: "The queue is full",
    }.items()
}
_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)

log = logging.getLogger(__name__)


def build_app(
    backend: Backend,
    translating: Scheduler,
    selecting: Scheduler,
    settings: ServiceSettings,
    most_requests: int,
) -> FastAPI:
    root = settings.url_root
    # The documentation pages are off because they would load scripts from another site.
    app = FastAPI(
        title="onmt_postens",
        version=__version__,
        openapi_url=f"{root}/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    app.include_router(_routes(backend, translating, selecting, settings), prefix=root)
    app.add_middleware(
        Gate,
        token=settings.token,
        allowed_hosts=settings.allowed_hosts,
        open_paths=[f"{root}/health"],
        most_bytes=settings.max_request_bytes,
        most_requests=most_requests,
    )
    for kind in (RequestValidationError, HTTPException, QueueFull, PostEnsembleError):
        app.add_exception_handler(kind, _explain)
    return app


def _routes(
    backend: Backend, translating: Scheduler, selecting: Scheduler, settings: ServiceSettings
) -> APIRouter:
    router = APIRouter()

    @router.get("/health")
    async def health() -> dict[str, Any]:
        """Answers without a token, and however busy the members are."""
        return {"status": "ok", "waiting": translating.batcher.waiting + selecting.batcher.waiting}

    @router.get("/models")
    async def models() -> list[dict[str, Any]]:
        """The ensemble, as the one model of an onmt_server."""
        model = {"model_id": settings.model_id or 0, "opt": backend.options(), "loaded": True}
        return [model | {"models": backend.member_names}] if backend.member_names else []

    @router.post("/translate", response_model=list[list[Translation]], responses=_REFUSALS)
    async def translate(items: Annotated[list[Source], Body(min_length=1, max_length=MOST_LINES)]) -> Any:
        """The reply is indexed by rank and then by input, as onmt_server's is."""
        if not backend.member_names:
            raise HTTPException(404, "this server only selects; start it with -model or --members")
        if settings.model_id is not None and (items[0].id or 0) != settings.model_id:
            raise HTTPException(404, f"there is no model with that id; this server's is {settings.model_id}")
        sources = [item.src for item in items]
        answers = await translating.answer(sources, list(map(translation_cost, sources)))
        return _json(list(zip(*answers, strict=True)))

    @router.post("/select", response_model=list[Selected], responses=_REFUSALS)
    async def select(request: SelectRequest) -> Any:
        """The best of each line's candidates."""
        lines = backend.posted_lines(request)
        for number, line in enumerate(lines, 1):
            refuse_endless_line(line, number, settings.max_chrf_characters)
        return _json(await selecting.answer(lines, list(map(selection_cost, lines))))

    return router


def _json(content: Any) -> Response:
    """An infinite score becomes null, where the default encoder would fail. Unset keys are left out."""
    return Response(_ANYTHING.dump_json(content, exclude_unset=True), media_type="application/json")


def _explain(_request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            return refusal(400, f"not valid JSON at character {first['loc'][-1]}: {first['ctx']['error']}")
        return refusal(422, f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}")
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, QueueFull):
        return queue_full()
    is_the_clients = blames_the_lines(error) and not isinstance(error, UserCodeError)
    summary = public_summary(error)
    if is_the_clients and not summary:
        return refusal(422, str(error))
    # The error may hold URLs, paths and another server's words.
    log.error("%s", error)
    return refusal(422 if is_the_clients else 500, f"{summary or 'the request failed'}; see the server's log")
