"""From uploads to verdicts: small images together on the event loop, and all else on threads."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from sipts.detector.model import Sipts, Verdict
from sipts.images.batch import BATCH_BYTES, Batch, Pixels, Unreadable
from sipts.images.decoding import changes_size, decode
from sipts.images.limits import MAX_PIXELS
from sipts_service import limits
from sipts_service.served_model import ServedModel
from sipts_service.size_in_header import declared_size
from sipts_service.uploads import Upload

_Waiting = tuple[Upload, asyncio.Future[Verdict]]

RecordFlagged = Callable[[ServedModel, Verdict, Pixels], None]
"""Is given each flagged image's H×W×C pixels, on any thread, as soon as it is judged."""


class UploadJudge:
    def __init__(self, record: RecordFlagged) -> None:
        self._record = record
        self._threads = ThreadPoolExecutor(limits.JUDGING_THREADS, "sipts-judge")
        self._waiting: dict[int, list[_Waiting]] = {}

    async def one(self, served: ServedModel, upload: Upload) -> Verdict:
        """Small images that arrive in one round of the event loop share a batch. None waits for company."""
        if not _is_small(served.model, upload.data):
            return (await self.many(served, [upload]))[0]
        loop = asyncio.get_running_loop()
        if id(served) not in self._waiting:
            self._waiting[id(served)] = []
            loop.call_soon(self._judge_waiting, served)
        verdict: asyncio.Future[Verdict] = loop.create_future()
        self._waiting[id(served)].append((upload, verdict))
        return await verdict

    async def many(self, served: ServedModel, uploads: Sequence[Upload]) -> list[Verdict]:
        return await asyncio.get_running_loop().run_in_executor(self._threads, judge, served, uploads, self._record)

    def close(self) -> None:
        self._threads.shutdown()

    def _judge_waiting(self, served: ServedModel) -> None:
        waiting = [(upload, future) for upload, future in self._waiting.pop(id(served)) if not future.cancelled()]
        try:
            verdicts = judge(served, [upload for upload, _ in waiting], self._record)
        except Exception as error:
            for _, future in waiting:
                future.set_exception(error)
        else:
            for (_, future), verdict in zip(waiting, verdicts, strict=True):
                future.set_result(verdict)


def judge(served: ServedModel, uploads: Sequence[Upload], record: RecordFlagged) -> list[Verdict]:
    """A verdict for each, in order. Uploads are decoded only as they are needed, and let go once they are judged."""
    awaiting_verdict: deque[Batch | Unreadable] = deque()

    def images() -> Iterator[Batch | Unreadable]:
        for upload in uploads:
            awaiting_verdict.append(image := _as_judged(served.model, upload))
            yield image

    verdicts = []
    for verdict in served.model.verdicts(images(), prepared=True) if uploads else ():
        image = awaiting_verdict.popleft()
        if verdict.adversarial and isinstance(image, Batch):
            record(served, verdict, image.pixels[0])
        verdicts.append(verdict)
    return verdicts


def _as_judged(model: Sipts, upload: Upload) -> Batch | Unreadable:
    """The very pixels that the SIPTS is given, and that the monitor keeps."""
    refusal = None if changes_size(model.pipeline) else _size_refusal(model, upload)
    return refusal or decode(upload.data, upload.source, model.pipeline)


def _is_small(model: Sipts, data: bytes) -> bool:
    size = declared_size(data) if len(data) <= limits.SMALL_BODY_BYTES else None
    if not (size and min(size)):
        return False
    sizes = size, *((model.pipeline.resized(*size), model.pipeline.prepared(*size)) if model.pipeline else ())
    return max(map(math.prod, sizes)) <= limits.SMALL_IMAGE_PIXELS


def _size_refusal(model: Sipts, upload: Upload) -> Unreadable | None:
    """The library's answer to a large image of the wrong size, without the memory that decoding it would take."""
    width, height = declared_size(upload.data) or (0, 0)
    problem = model.accepted.size_problem(height, width) if BATCH_BYTES < width * height <= MAX_PIXELS else None
    return Unreadable(upload.source, problem) if problem else None
