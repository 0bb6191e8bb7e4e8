"""The routes: the host's protocol, selection among posted candidates, OpenAI's chat, health and metrics."""

import logging
import time
from typing import Annotated, Any

from fastapi import APIRouter, Body, FastAPI, Request, Response
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException

from onmt_postens.service.backend import Backend
from onmt_postens.service.chat_reply import MODEL_NAME, CompletionStream, Voted, completion
from onmt_postens.service.chat_request import ChatRequest
from onmt_postens.service.costs import refuse_endless_line, selection_cost, translation_cost
from onmt_postens.service.gate import Gate
from onmt_postens.service.messages import MOST_LINES, Refusal, Selected, SelectRequest, Source, Translation
from onmt_postens.service.monitoring import MemberCosts, Monitor
from onmt_postens.service.refusals import EXPECTED_ERRORS, explained
from onmt_postens.service.scheduler import Scheduler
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
    registry = CollectorRegistry()
    registry.register(MemberCosts(backend.usage))

    @app.get("/metrics", response_class=Response)
    async def metrics(request: Request) -> Response:
        """For Prometheus."""
        encode, media_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(registry), media_type=media_type)

    # Under `--url_root /v1`, the host's /models must hide OpenAI's.
    app.include_router(_routes(backend, translating, selecting, settings), prefix=root)
    app.include_router(_openai_routes(backend, translating), prefix="/v1")
    app.add_middleware(
        Gate,
        token=settings.token,
        allowed_hosts=settings.allowed_hosts,
        open_paths=[f"{root}/health"],
        most_bytes=settings.max_request_bytes,
        most_requests=most_requests,
    )
    app.add_middleware(Monitor, registry=registry, routes=set(app.openapi()["paths"]))
    for kind in EXPECTED_ERRORS:
        app.add_exception_handler(kind, _explain)
    return app


def _routes(
    backend: Backend, translating: Scheduler, selecting: Scheduler, settings: ServiceSettings
) -> APIRouter:
    router = APIRouter()

    @router.get("/health", responses={503: {"model": Refusal, "description": "Too many members have failed"}})
    async def health(response: Response) -> dict[str, Any]:
        """Answers without a token, and however busy the members are."""
        waiting = translating.batcher.waiting + selecting.batcher.waiting
        if backend.can_answer():
            return {"status": "ok", "waiting": waiting}
        response.status_code = 503
        return {"status": "error", "error": "too many members have failed", "waiting": waiting}

    @router.get("/models")
    async def models() -> list[dict[str, Any]]:
        """The ensemble, as the one model of an onmt_server."""
        model = {"model_id": settings.model_id or 0, "opt": backend.options(), "loaded": True}
        return [model | {"models": backend.member_names}] if backend.member_names else []

    @router.post("/translate", response_model=list[list[Translation]], responses=_REFUSALS)
    async def translate(items: Annotated[list[Source], Body(min_length=1, max_length=MOST_LINES)]) -> Any:
        """The reply is indexed by rank and then by input, as onmt_server's is."""
        _require_members(backend)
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


def _openai_routes(backend: Backend, translating: Scheduler) -> APIRouter:
    router = APIRouter()
    model = {"id": MODEL_NAME, "object": "model", "created": int(time.time()), "owned_by": MODEL_NAME}

    @router.get("/models")
    async def chat_models() -> dict[str, Any]:
        """The ensemble, as the one model of OpenAI's list."""
        return {"object": "list", "data": [model] if backend.member_names else []}

    @router.post("/chat/completions")
    async def chat(request: ChatRequest) -> Response:
        """OpenAI's chat completion, with the winner's `answer`, `agreement` and `member`."""
        _require_members(backend)
        conversation = request.conversation(len(backend.endpoints), len(backend.member_names))
        cost = translation_cost(conversation.before + conversation.text + conversation.after)

        ignored = backend.ignored(conversation)
        for field, members in ignored.items():
            log.warning(
                "a request's %s is not followed by %s; see docs/serving.md", field, ", ".join(members)
            )

        async def ask() -> Voted:
            return Voted((await translating.answer([conversation], [cost]))[0], ignored)

        if request.stream:
            return CompletionStream(
                ask, bool(request.stream_options and request.stream_options.include_usage)
            )
        return _json(completion(await ask()))

    return router


def _require_members(backend: Backend) -> None:
    if not backend.member_names:
        raise HTTPException(404, "this server only selects; start it with -model or --members")


def _json(content: Any) -> Response:
    """An infinite score becomes null, where the default encoder would fail. Unset keys are left out."""
    return Response(_ANYTHING.dump_json(content, exclude_unset=True), media_type="application/json")


async def _explain(request: Request, error: Exception) -> Response:
    return explained(error).response(request.scope["path"])
