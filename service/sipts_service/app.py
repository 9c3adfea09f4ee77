"""The routes."""

from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from sipts.detector.model import Verdict
from sipts_service import openapi
from sipts_service.body_budget import BodyBudget
from sipts_service.drift_watch import DriftWatch
from sipts_service.event_recorder import EventRecorder
from sipts_service.judging import UploadJudge
from sipts_service.metrics import Metrics
from sipts_service.middleware import OPEN_PATH, AccessCheck, RequestTimer
from sipts_service.replies import refusal, reply
from sipts_service.served_model import ModelFollower, ServedModel
from sipts_service.uploads import read_batch, read_image, source_of
from sipts_web.settings import ServerSettings


class _DirectRoute(APIRoute):
    """For an endpoint that takes a request and gives a response, and so has no use for FastAPI's costly conversions."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def make_app(follower: ModelFollower, recorder: EventRecorder, metrics: Metrics, settings: ServerSettings) -> FastAPI:
    budget, judge, drift = BodyBudget(), UploadJudge(recorder.record), DriftWatch(follower.served, metrics)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with recorder.running(), follower.running(), closing(judge):
            yield

    app = FastAPIOffline(
        title="sipts",
        summary="Tells adversarial images from clean ones.",
        version="1",
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,  # Most clients would not follow, and would get neither a verdict nor an error.
        swagger_ui_parameters={"validatorUrl": None},  # Otherwise the page sends its address to swagger.io.
        exception_handlers={HTTPException: _refused, Exception: _failed},
    )
    app.add_middleware(AccessCheck, settings)
    app.add_middleware(RequestTimer, metrics)

    def count(served: ServedModel, verdicts: Sequence[Verdict]) -> None:
        for verdict in verdicts:
            metrics.images[verdict.adversarial].inc()
            if verdict.adversarial:
                metrics.attacks.labels(verdict.attack).inc()
            if verdict.score is not None:
                metrics.scores.observe(verdict.score - served.model.threshold)
                if not verdict.adversarial:
                    drift.passed(served, verdict.score)

    async def detect(request: Request) -> Response:
        """Judge the image whose bytes are the body, whatever the Content-Type."""
        with budget.body_of(request) as body:
            upload = await read_image(body)
            served = follower.served
            verdict = await judge.one(served, upload)
        count(served, [verdict])
        return reply(_status([verdict]), verdict.as_json(), served.headers)

    async def detect_batch(request: Request) -> Response:
        """Judge each part of a form as an image, named by its file name."""
        with budget.body_of(request) as body:
            uploads = await read_batch(body)
            served = follower.served
            verdicts = await judge.many(served, uploads)
        count(served, verdicts)
        return reply(_status(verdicts), {"verdicts": [verdict.as_json() for verdict in verdicts]}, served.headers)

    post = partial(app.router.add_api_route, methods=["POST"], route_class_override=_DirectRoute)
    post("/v1/detect", detect, **openapi.DETECT)
    post("/v1/detect/batch", detect_batch, **openapi.DETECT_BATCH)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    @app.get(OPEN_PATH)
    async def health() -> Response:
        """Answers whenever images can be judged, with or without the database. It needs no token."""
        return reply(200, {"status": "ok"})

    @app.get("/metrics", response_class=PlainTextResponse)
    async def prometheus_metrics() -> Response:
        """Counts and timings in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    app.openapi()["components"]["securitySchemes"] = openapi.SECURITY_SCHEMES
    return app


def _status(verdicts: Sequence[Verdict]) -> int:
    return 422 if any(verdict.adversarial is None for verdict in verdicts) else 200


async def _refused(request: Request, error: HTTPException) -> Response:
    hint = "; POST an image's bytes to /v1/detect" if error.status_code in (404, 405) else ""
    return refusal(error.status_code, error.detail + hint, source_of(request), error.headers)


async def _failed(request: Request, error: Exception) -> Response:
    return refusal(500, "detection failed; the service's log says why", source_of(request))
