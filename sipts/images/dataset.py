"""Datasets: immutable sets of images, stored as chunks that are named by their content."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasChoices, Field

from sipts.errors import SiptsError
from sipts.frozen import Frozen
from sipts.images.batch import DIGEST_BYTES, Batch, Pixels, Unreadable, is_grey
from sipts.images.chunks import RECORD, Blobs, Chunk, load_chunk, load_records, records_of, save_chunk, sources
from sipts.images.decoding import changes_size
from sipts.images.encodings import UNKNOWN
from sipts.images.parallel import prepare_all
from sipts.images.provenance_files import ORIGINALS, make_link, original_and_pattern
from sipts.images.read import Source, read
from sipts.pipeline import Pipeline

CHUNK_BYTES = 1 << 19
EXAMPLES = 5
MOST_LISTED = 1000

LeftOut = Callable[[Unreadable], None]

log = logging.getLogger(__name__)


class Sizes(Frozen):
    min_height: int
    max_height: int
    min_width: int
    max_width: int
    commonest: tuple[tuple[int, int, int], ...]
    """The height, width and number of images of the few commonest sizes."""

    def __str__(self) -> str:
        smallest, largest = f"{self.min_width}×{self.min_height}", f"{self.max_width}×{self.max_height}"
        return smallest if smallest == largest else f"{smallest} to {largest}"


class Dataset(Frozen):
    digest: str
    """A hash of the pixels in order, and of any links to originals and patterns, but not of names or formats."""
    chunks: tuple[Chunk, ...] = Field(validation_alias=AliasChoices("chunks", "shards"))  # 0.1.0 stored the second.
    count: int
    colour: bool
    """Whether any image is not grey."""
    sizes: Sizes
    lossy: int = 0
    """How many images were saved in a lossy format."""
    encodings: dict[str, int] = Field(default_factory=dict)
    """How many have each label of `images.encodings`, commonest first. Empty if it was stored without them."""
    prepared: bool = False
    """Whether the images have been through the pipeline, and so are as the classifier sees them."""
    rounded: int = 0
    """How many were floats."""
    duplicates: int = 0
    """How many repeat an earlier one exactly."""
    skipped: int = 0
    """How many files were not images."""
    skipped_names: tuple[str, ...] = ()
    unreadable: int = 0
    """How many images, or files that may hold images, could not be read and were left out."""
    unreadable_files: tuple[Unreadable, ...] = ()
    """The first MOST_LISTED of them."""
    patterns: str | None = None
    """If images share universal perturbations or patches, the blob that `patterns_of` reads."""

    @property
    def saved_as(self) -> str:
        """The commonest encodings, for people."""
        shown = [f"{encoding} ({count:,})" for encoding, count in self.encodings.items()]
        return ", ".join(shown[:EXAMPLES] + ["…"] * (len(shown) > EXAMPLES))

    def blob_hashes(self) -> set[str]:
        return {hash for chunk in self.chunks for hash in (chunk.hash, chunk.index, self.patterns) if hash}


def make_dataset(
    source: Source,
    blobs: Blobs,
    progress: Callable[[int], None] | None = None,
    *,
    left_out: LeftOut | None = None,
    pipeline: Pipeline | None = None,
    prepared: bool = False,
    trusted: bool = False,
) -> Dataset:
    """Read `source` into `blobs`. `progress` is told how many images have been stored so far.

    Each image that cannot be read is given to `left_out`, or else logged as a warning. `pipeline` and `trusted` are
    as for `read`. Of `prepared` images, the pipeline changes only those whose size shows that they are not.
    """
    unreadable: list[Unreadable] = []
    tally: Counter[str] = Counter()
    skipped_names: list[str] = []

    def skip(name: str) -> None:
        tally["skipped"] += 1
        if len(skipped_names) < EXAMPLES:
            skipped_names.append(name)

    chunks = []
    digests, patterns, links = bytearray(), bytearray(), hashlib.sha256()
    sizes: Counter[tuple[int, int]] = Counter()
    encodings: Counter[str] = Counter()
    items = read(source, skip, pipeline=pipeline.at_own_size if pipeline and prepared else pipeline, trusted=trusted)
    if pipeline and prepared:
        items = _all_prepared(items, pipeline)
    for batches in _chunk_loads(_grey_as_grey(_readable(items, unreadable))):
        described, shared = zip(*map(_records_and_patterns, batches), strict=True)
        records = np.concatenate(described, dtype=RECORD)
        patterns += b"".join(shared)
        chunks.append(save_chunk(blobs, batches, records))
        digests += records["digest"].tobytes()
        links.update(records["original"].tobytes())
        for batch in batches:
            count, height, width, channels = batch.pixels.shape
            sizes[height, width] += count
            encodings.update(batch.encodings or {UNKNOWN: count})
            tally.update(count=count, colour=channels > 1, lossy=count * batch.lossy, rounded=count * batch.rounded)
        if progress:
            progress(tally["count"])
    _check_enough(tally["count"], unreadable)
    for item in unreadable:
        (left_out or _warn)(item)
    patterns_hash = None
    if patterns.strip(b"\0"):
        links.update(patterns)
        blobs[patterns_hash := hashlib.sha256(patterns).hexdigest()] = bytes(patterns)
    return Dataset(
        digest=hashlib.sha256(digests + links.digest()).hexdigest(),
        chunks=tuple(chunks),
        count=tally["count"],
        colour=tally["colour"] > 0,
        sizes=_summarise(sizes),
        lossy=tally["lossy"],
        encodings=dict(encodings.most_common()),
        prepared=prepared or changes_size(pipeline),
        rounded=tally["rounded"],
        duplicates=tally["count"] - len(np.unique(np.frombuffer(digests, RECORD["digest"]))),
        skipped=tally["skipped"],
        skipped_names=tuple(skipped_names),
        unreadable=len(unreadable),
        unreadable_files=tuple(unreadable[:MOST_LISTED]),
        patterns=patterns_hash,
    )


def image_at(blobs: Blobs, dataset: Dataset, position: int) -> tuple[str, Pixels]:
    """The name and H×W×C pixels of one image, counted in stored order."""
    within = position
    for chunk in dataset.chunks:
        if 0 <= within < chunk.count:
            images = [image for run in load_chunk(blobs, chunk.hash) for image in run]
            return sources(blobs, chunk)[within], images[within]
        within -= chunk.count
    raise IndexError(f"no image {position} in a dataset of {dataset.count}")


def batches_of(blobs: Blobs, dataset: Dataset) -> Iterator[Batch]:
    """Its images again, with their names and their links to originals and patterns."""
    patterns = iter(patterns_of(blobs, dataset))
    for chunk in dataset.chunks:
        names, originals = iter(sources(blobs, chunk)), load_records(blobs, chunk)["original"]
        links = (make_link(_as_hex(original), _as_hex(next(patterns))) for original in originals)
        for run in load_chunk(blobs, chunk.hash):
            yield Batch(run, list(islice(names, len(run))), originals=list(islice(links, len(run))))


def prepared_copy(blobs: Blobs, dataset: Dataset, pipeline: Pipeline, into: Blobs) -> Dataset:
    """The dataset after a pipeline. It still tells how its files were saved."""
    copy = make_dataset(batches_of(blobs, dataset), into, pipeline=pipeline)
    return copy.model_copy(update=dataset.model_dump(include={"lossy", "encodings", "rounded"}))


def _as_hex(digest: bytes) -> str:
    """NumPy drops a digest's trailing zeros."""
    return digest.ljust(DIGEST_BYTES, b"\0").hex() if digest else ""


def column(blobs: Blobs, dataset: Dataset, *fields: str) -> NDArray[Any]:
    """Some fields of every image's record, in stored order."""
    dtype = np.dtype([(field, RECORD[field]) for field in fields])
    return np.concatenate([load_records(blobs, chunk)[list(fields)].astype(dtype) for chunk in dataset.chunks])


def patterns_of(blobs: Blobs, dataset: Dataset) -> NDArray[np.bytes_]:
    """For each image in stored order, the digest of the pattern that it shares with others, or nothing."""
    data = blobs[dataset.patterns] if dataset.patterns else bytes(dataset.count * DIGEST_BYTES)
    return np.frombuffer(data, RECORD["digest"])


def _records_and_patterns(batch: Batch) -> tuple[NDArray[Any], bytes]:
    if not batch.originals:
        return records_of(batch), bytes(len(batch) * DIGEST_BYTES)
    originals, patterns = zip(*map(original_and_pattern, batch.originals), strict=True)
    shared = np.array(list(map(bytes.fromhex, patterns)), RECORD["digest"])
    return records_of(replace(batch, originals=originals)), shared.tobytes()


def _all_prepared(items: Iterable[Batch | Unreadable], pipeline: Pipeline) -> Iterator[Batch | Unreadable]:
    for item in items:
        if isinstance(item, Batch) and (size := item.pixels.shape[1:3]) != pipeline.prepared(*size):
            yield from prepare_all(item, pipeline)
        else:
            yield item


def _readable(items: Iterable[Batch | Unreadable], unreadable: list[Unreadable]) -> Iterator[Batch]:
    for item in items:
        if not isinstance(item, Unreadable):
            if len(item):
                yield item
        elif PurePath(item.source).name == ORIGINALS:  # Without its links, twins could fall on both sides of the split.
            raise SiptsError(str(item))
        else:
            unreadable.append(item)


def _check_enough(count: int, unreadable: list[Unreadable]) -> None:
    if len(unreadable) > count:
        causes = "; ".join(map(str, unreadable[:EXAMPLES]))
        share = f"{len(unreadable):,} of {count + len(unreadable):,} cannot be read, so the source is probably wrong"
        raise SiptsError(f"{causes} ({share})" if count or len(unreadable) > 1 else causes)
    if not count:
        raise SiptsError("no images were given")


def _warn(item: Unreadable) -> None:
    log.warning("Left out %r: %s", item.source, item.error)


def _grey_as_grey(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Give every grey image one channel, so that how it was saved leaves no trace."""
    for batch in batches:
        if batch.pixels.shape[-1] == 1 or not (grey := is_grey(batch.pixels)).any():
            yield batch
            continue
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(grey)) + 1, len(batch)]):
            run = batch.part(start, stop)
            yield replace(run, pixels=np.ascontiguousarray(run.pixels[..., :1] if grey[start] else run.pixels))


def _chunk_loads(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    """Cut the stream where a chunk is full, at places that don't depend on how it was batched."""
    load: list[Batch] = []
    room = CHUNK_BYTES
    for batch in batches:
        size = max(batch.pixels[0].size, RECORD.itemsize)  # Tiny images must not make the index large.
        start = 0
        while start < len(batch):
            if load and size > room:
                yield load
                load, room = [], CHUNK_BYTES
            load.append(batch.part(start, start + max(1, room // size)))
            room -= len(load[-1]) * size
            start += len(load[-1])
    if load:
        yield load


def _summarise(sizes: Counter[tuple[int, int]]) -> Sizes:
    heights, widths = zip(*sizes, strict=True)
    return Sizes(
        min_height=min(heights),
        max_height=max(heights),
        min_width=min(widths),
        max_width=max(widths),
        commonest=tuple((*size, count) for size, count in sizes.most_common(EXAMPLES)),
    )
