"""Reading images out of requests, with every limit enforced as the bytes arrive."""

from contextlib import closing
from typing import NamedTuple

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.exceptions import HTTPException
from starlette.requests import Request

from sipts_service import limits
from sipts_service.body_budget import Body

DEFAULT_SOURCE = "request"


class Upload(NamedTuple):
    source: str
    data: bytes


async def read_image(body: Body) -> Upload:
    chunks: list[bytes] = []
    await body.read(chunks.append)
    data, request = b"".join(chunks), body.request
    if data.startswith(b"--") and "multipart/" in request.headers.get("content-type", ""):  # No image starts so.
        raise HTTPException(415, "send the image itself (curl --data-binary), or the form to /v1/detect/batch")
    return Upload(source_of(request), data)


async def read_batch(body: Body) -> list[Upload]:
    try:
        with closing(_Form(body.request.headers.get("content-type", ""))) as form:
            await body.read(form.parser.write)
            if not form.complete or not form.uploads:
                raise HTTPException(400, "the form holds no images, or is cut short")
            return form.uploads
    except FormParserError as error:
        raise HTTPException(400, "the body is not valid multipart/form-data") from error


def source_of(request: Request) -> str:
    named = request.query_params.get("source") if request.scope["query_string"] else None
    return (named or DEFAULT_SOURCE)[: limits.MAX_SOURCE_LENGTH]


class _Form:
    """Every part of a form as an image. Starlette's reader would spool them to disk, and accept a form cut short."""

    def __init__(self, content_type: str) -> None:
        kind, options = parse_options_header(content_type)
        if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
            raise HTTPException(415, "send a batch as multipart/form-data, with an image a part")
        self.uploads: list[Upload] = []
        self.complete = False
        self._filename = b""
        self._header, self._value, self._data = bytearray(), bytearray(), bytearray()
        self.parser = MultipartParser(
            options[b"boundary"],
            {
                "on_part_begin": self._begin_part,
                "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_header_end": self._end_header,
                "on_part_data": lambda data, start, end: self._data.extend(data[start:end]),
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def close(self) -> None:
        """The parser and the form refer to each other, so these bytes would otherwise wait for the cycle collector."""
        self.uploads, self._data = [], bytearray()

    def _begin_part(self) -> None:
        if len(self.uploads) == limits.MAX_BATCH_IMAGES:
            raise HTTPException(413, f"the batch holds more than the limit of {limits.MAX_BATCH_IMAGES} images")
        self._filename = b""

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._filename = parse_options_header(bytes(self._value))[1].get(b"filename", b"")
        self._header.clear()
        self._value.clear()

    def _end_part(self) -> None:
        source = self._filename.decode(errors="replace")[: limits.MAX_SOURCE_LENGTH] or f"[{len(self.uploads)}]"
        self.uploads.append(Upload(source, bytes(self._data)))
        self._data.clear()

    def _end(self) -> None:
        self.complete = True
