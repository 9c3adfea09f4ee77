"""Decoding a stream of files on all cores, in order and in bounded memory."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

from sipts.errors import SiptsError
from sipts.images.batch import BATCH_BYTES, Pixels
from sipts.images.decoding import decode_pixels
from sipts.images.files import File
from sipts.threads import cores

Decoded = tuple[File, Pixels | str]
"""A file with its pixels, or with the reason why it has none."""

# A thread takes many small files at once, since handing it a task costs more than decoding one.
CHUNK_FILES = 512
CHUNK_BYTES = 1 << 20
MAX_THREADS = 16


def decode_all(files: Iterable[File]) -> Iterator[Decoded]:
    """Threads decode one round of chunks while the caller works on the last.

    They rest while the next round is read, since its system calls would pass the GIL round for longer than they take.
    """
    chunks, threads = _chunks(files), min(cores(), MAX_THREADS)
    first = list(islice(chunks, 2))
    if len(first) < 2:
        yield from map(_decode, chain(*first))
        return
    chunks = chain(first, chunks)
    decoded: list[Iterator[Decoded]] = []
    with ThreadPoolExecutor(threads, "sipts-decode") as pool:
        while round := list(islice(chunks, threads)):
            decoding = pool.map(_decode_ahead, round)
            yield from chain(*decoded)
            decoded = list(decoding)
    yield from chain(*decoded)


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


def _decode_ahead(chunk: list[File]) -> Iterator[Decoded]:
    """Small files may hold huge images, so past a budget the rest are left to be decoded as they are needed."""
    rest = map(_decode, chunk)
    done = []
    size = 0
    for file, image in rest:
        done.append((file, image))
        size += 0 if isinstance(image, str) else image.size
        if size > 8 * BATCH_BYTES:
            break
    return chain(done, rest)


def _decode(file: File) -> Decoded:
    try:
        return file, file.error or decode_pixels(file.data)
    except SiptsError as error:
        return file, str(error)
