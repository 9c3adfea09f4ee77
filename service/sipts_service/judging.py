"""From uploads to verdicts: small images together on the event loop, and all else on threads."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sipts.detector.model import Sipts, Verdict
from sipts.images.batch import BATCH_BYTES, Batch, Pixels, Unreadable
from sipts.images.decoding import decode
from sipts.images.limits import MAX_PIXELS
from sipts_service import limits
from sipts_service.sizes import declared_size
from sipts_service.uploads import Upload

_Waiting = tuple[Upload, asyncio.Future[Verdict]]


class Judging:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(limits.JUDGING_THREADS, "sipts-judge")
        self._waiting: dict[int, list[_Waiting]] = {}

    async def one(self, model: Sipts, upload: Upload) -> Verdict:
        """Small images that arrive in one round of the event loop share a batch. None waits for company."""
        if not _is_small(upload.data):
            return (await self.many(model, [upload]))[0]
        loop = asyncio.get_running_loop()
        if id(model) not in self._waiting:
            self._waiting[id(model)] = []
            loop.call_soon(self._judge_waiting, model)
        verdict: asyncio.Future[Verdict] = loop.create_future()
        self._waiting[id(model)].append((upload, verdict))
        return await verdict

    async def many(self, model: Sipts, uploads: Sequence[Upload]) -> list[Verdict]:
        return await asyncio.get_running_loop().run_in_executor(self._threads, judge, model, uploads)

    def close(self) -> None:
        self._threads.shutdown()

    def _judge_waiting(self, model: Sipts) -> None:
        waiting = [(upload, future) for upload, future in self._waiting.pop(id(model)) if not future.cancelled()]
        try:
            verdicts = judge(model, [upload for upload, _ in waiting])
        except Exception as error:
            for _, future in waiting:
                future.set_exception(error)
        else:
            for (_, future), verdict in zip(waiting, verdicts, strict=True):
                future.set_result(verdict)


def judge(model: Sipts, uploads: Sequence[Upload]) -> list[Verdict]:
    """A verdict for each, in order. Uploads are decoded only as they are needed."""
    images = (_refusal(model, upload) or decode(upload.data, upload.source) for upload in uploads)
    return model.detect(images) if uploads else []


def warm(model: Sipts) -> None:
    """Compile or load every kernel that a request could need, whichever set it draws and whatever its verdict."""
    for pixels in _samples(model):
        model.scorer.member_scores(pixels)
        model.detect(Batch(pixels, [""] * len(pixels)))


def _samples(model: Sipts) -> Iterator[Pixels]:
    # NumPy lays out one image unlike several, and Numba compiles a kernel for each layout.
    for count in 1, 2:
        shape = count, model.short_side[0], model.long_side[0], model.channels
        yield np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def _is_small(data: bytes) -> bool:
    size = declared_size(data) if len(data) <= limits.SMALL_BODY_BYTES else None
    return size is not None and math.prod(size) <= limits.SMALL_IMAGE_PIXELS


def _refusal(model: Sipts, upload: Upload) -> Unreadable | None:
    """The library's answer to a large image of the wrong size, without the memory that decoding it would take."""
    width, height = declared_size(upload.data) or (0, 0)
    problem = model.accepted.size_problem(height, width) if BATCH_BYTES < width * height <= MAX_PIXELS else None
    return Unreadable(upload.source, problem) if problem else None
