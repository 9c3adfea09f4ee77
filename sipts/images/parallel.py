"""Decoding and preparing images on all cores, in order and in bounded memory."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np

from sipts.errors import SiptsError
from sipts.images.batch import BATCH_BYTES, Batch, Unreadable
from sipts.images.decoding import Decoded, changes_size, decode_image
from sipts.images.files import File
from sipts.images.preparing import prepare
from sipts.pipeline import Pipeline
from sipts.threads import cores, in_parallel

Outcome = tuple[File, Decoded | str]
"""A file with its image, or with the reason why it has none."""

# A thread takes many small files at once, since handing it a task costs more than decoding one.
CHUNK_FILES = 512
CHUNK_BYTES = 1 << 20
MAX_THREADS = 16
THREAD_VALUES = 32 << 10
"""A smaller image is resized sooner than a thread is handed it."""
SMALL_FILE_BYTES = 4 << 10
"""Pillow spends most of its time on a smaller file in Python, so threads would only pass the GIL round."""


def decode_all(files: Iterable[File], pipeline: Pipeline | None) -> Iterator[Outcome]:
    """Threads decode a few chunks ahead of the caller."""
    decode = partial(_decode, pipeline)
    chunks, threads = _chunks(files), min(cores(), MAX_THREADS)
    first = list(islice(chunks, 2))
    if len(first) < 2:
        yield from map(decode, chain(*first))
        return
    ahead: deque[Callable[[], Iterator[Outcome]]] = deque()
    with ThreadPoolExecutor(threads, "sipts-decode") as pool:
        for chunk in chain(first, chunks):
            small = sum(len(file.data) for file in chunk) < SMALL_FILE_BYTES * len(chunk)
            outcomes = map(decode, chunk)
            ahead.append(outcomes.__iter__ if small else pool.submit(_work_ahead, outcomes).result)
            if len(ahead) == 2 * threads:
                yield from ahead.popleft()()
        while ahead:
            yield from ahead.popleft()()


def prepare_all(batch: Batch, pipeline: Pipeline | None) -> Iterator[Batch | Unreadable]:
    """The batch's images after the pipeline's resize and crop, a few megabytes at a time."""
    if pipeline is None or not changes_size(pipeline):
        yield batch
        return
    _, height, width, channels = batch.pixels.shape
    size = channels * math.prod(pipeline.cropped(*pipeline.resized(height, width)))
    large, step = max(size, height * width * channels) > THREAD_VALUES, max(1, BATCH_BYTES // size)
    for start in range(0, len(batch), step):
        part = batch.part(start, start + step)
        try:
            images = in_parallel(partial(prepare, pipeline), list(part.pixels), worthwhile=large)
        except SiptsError as error:  # Their size is at fault, and they share it.
            yield from (Unreadable(source, str(error)) for source in part.sources)
        else:
            yield replace(part, pixels=np.array(images))


def _chunks(files: Iterable[File]) -> Iterator[list[File]]:
    chunk: list[File] = []
    size = 0
    for file in files:
        chunk.append(file)
        size += len(file.data)
        if len(chunk) == CHUNK_FILES or size >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _work_ahead(rest: Iterator[Outcome]) -> Iterator[Outcome]:
    """Small files may hold huge images, so past a budget the rest are left to be decoded as they are needed."""
    done = []
    size = 0
    for file, image in rest:
        done.append((file, image))
        size += 0 if isinstance(image, str) else image.pixels.size
        if size > 8 * BATCH_BYTES:
            break
    return chain(done, rest)


def _decode(pipeline: Pipeline | None, file: File) -> Outcome:
    try:
        return file, file.error or decode_image(file.data, pipeline)
    except SiptsError as error:
        return file, str(error)
