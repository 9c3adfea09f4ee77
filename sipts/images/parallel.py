"""Decoding a stream of files on all cores, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice

from sipts.errors import SiptsError
from sipts.images.batch import BATCH_BYTES
from sipts.images.decoding import Decoded, decode_image
from sipts.images.files import File
from sipts.threads import cores

Outcome = tuple[File, Decoded | str]
"""A file with its image, or with the reason why it has none."""

# A thread takes many small files at once, since handing it a task costs more than decoding one.
CHUNK_FILES = 512
CHUNK_BYTES = 1 << 20
MAX_THREADS = 16
SMALL_FILE_BYTES = 4 << 10
"""Pillow spends most of its time on a smaller file in Python, so threads would only pass the GIL round."""


def decode_all(files: Iterable[File]) -> Iterator[Outcome]:
    """Threads decode a few chunks ahead of the caller."""
    chunks, threads = _chunks(files), min(cores(), MAX_THREADS)
    first = list(islice(chunks, 2))
    if len(first) < 2:
        yield from map(_decode, chain(*first))
        return
    ahead: deque[Callable[[], Iterator[Outcome]]] = deque()
    with ThreadPoolExecutor(threads, "sipts-decode") as pool:
        for chunk in chain(first, chunks):
            small = sum(len(file.data) for file in chunk) < SMALL_FILE_BYTES * len(chunk)
            ahead.append(partial(map, _decode, chunk) if small else pool.submit(_decode_ahead, chunk).result)
            if len(ahead) == 2 * threads:
                yield from ahead.popleft()()
        while ahead:
            yield from ahead.popleft()()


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


def _decode_ahead(chunk: list[File]) -> Iterator[Outcome]:
    """Small files may hold huge images, so past a budget the rest are left to be decoded as they are needed."""
    rest = map(_decode, chunk)
    done = []
    size = 0
    for file, image in rest:
        done.append((file, image))
        size += 0 if isinstance(image, str) else image.pixels.size
        if size > 8 * BATCH_BYTES:
            break
    return chain(done, rest)


def _decode(file: File) -> Outcome:
    try:
        return file, file.error or decode_image(file.data)
    except SiptsError as error:
        return file, str(error)
