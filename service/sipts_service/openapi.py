"""The OpenAPI description of the detection routes, which stream their own bodies and so cannot be introspected."""

from typing import Any

from pydantic import BaseModel, Field

from sipts_service import limits


class Verdict(BaseModel):
    source: str
    adversarial: bool | None = Field(description="Null if the image was not judged. Only false means clean.")
    score: float | None = Field(description="Higher is more suspect.")
    attack: str | None = Field(description="The likeliest attack, if the image is flagged.")
    family: list[str] = Field(description="That attack, and those that the SIPTS cannot tell from it.")
    members: list[str] = Field(description="The sequences that were drawn for this image.")
    error: str = Field("", description="Why the image was not judged. Absent if it was.")


class Verdicts(BaseModel):
    verdicts: list[Verdict] = Field(description="One for each part, in order.")


def _answers(model: type[BaseModel], descriptions: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": model, "description": text} for status, text in descriptions.items()}


_IMAGE = {"type": "string", "format": "binary"}
_TOKEN: list[dict[str, list[str]]] = [{"token": []}, {}]
_REFUSALS = {
    400: "The body is malformed or cut short.",
    401: "The service has a token, and the request lacks it.",
    403: "The service has no token, and another site's page sent the request.",
    408: "The body took too long to arrive.",
    413: "The body or the batch is over its limit.",
    415: "An image came as a form, or a batch did not.",
    421: "The service has no token, and the Host header does not name loopback.",
}

SECURITY_SCHEMES = {"token": {"type": "http", "scheme": "bearer", "description": "SIPTS_TOKEN, if it is set."}}

DETECT: dict[str, Any] = {
    "responses": _answers(Verdict, {200: "The verdict.", 422: "The image could not be judged.", **_REFUSALS}),
    "openapi_extra": {
        "security": _TOKEN,
        "parameters": [
            {"name": "source", "in": "query", "schema": {"type": "string"}, "description": "A name for the image."}
        ],
        "requestBody": {"required": True, "content": {"application/octet-stream": {"schema": _IMAGE}}},
    },
}

_FORM = {
    "type": "object",
    "required": ["images"],
    "properties": {"images": {"type": "array", "items": _IMAGE, "minItems": 1, "maxItems": limits.MAX_BATCH_IMAGES}},
}

DETECT_BATCH: dict[str, Any] = {
    "responses": _answers(Verdicts, {200: "Every image was judged.", 422: "Some were not. The others still were."})
    | _answers(Verdict, _REFUSALS),
    "openapi_extra": {
        "security": _TOKEN,
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}},
    },
}
