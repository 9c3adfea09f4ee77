"""What the service answers. Every failure has the form of an unjudged image, so none can be taken for a clean one."""

from collections.abc import Mapping

from pydantic_core import to_json
from starlette.responses import Response

from sipts.detector.model import Verdict
from sipts_service.uploads import DEFAULT_SOURCE


def reply(status: int, content: object, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


def refusal(
    status: int, error: str, source: str = DEFAULT_SOURCE, headers: Mapping[str, str] | None = None
) -> Response:
    return reply(status, Verdict(source, None, error=error).as_json(), headers)
