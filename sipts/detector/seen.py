"""A SIPTS remembers the images that it was fitted on by short hashes, so that it is never measured on them."""

import heapq
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sipts.copies.make_copies import CopyRecipe, small_enough
from sipts.detector.accepted_images import AcceptedImages
from sipts.errors import SiptsError
from sipts.images.batch import Batch, Pixels, Unreadable, digests, with_channels
from sipts.images.parallel import prepare_all
from sipts.pipeline import Pipeline
from sipts.threads import in_parallel

HASH_BYTES = 6
"""Among ten thousand hashes, a new image then matches one about three times in 10¹¹."""


def remember(image_digests: NDArray[np.bytes_]) -> str:
    return np.unique(image_digests.astype(f"S{HASH_BYTES}")).tobytes().hex(" ", HASH_BYTES)


class UnseenImages:
    """Passes originals on as they are scored, without those that a SIPTS remembers, and keeps some to copy."""

    def __init__(self, remembered: str, accepted: AcceptedImages, pipeline: Pipeline | None, copied: int) -> None:
        self._hashes, self._accepted, self._pipeline = set(remembered.split()), accepted, pipeline
        self._copied = copied
        self._lowest: list[tuple[int, str, bytes, Pixels]] = []
        self.left_out = 0
        self.digests: list[bytes] = []

    def batches(self, originals: Iterable[Batch | Unreadable], distinct: bool = False) -> Iterator[Batch]:
        """One that cannot be judged is an error, never a clean or a caught image. `distinct` drops repeats too."""
        for batch in map(readable, originals):
            start = 0
            for prepared in map(readable, prepare_all(batch, self._pipeline)):
                rows = self._fresh(batch.part(start, start + len(prepared)), prepared, distinct)
                start += len(prepared)
                fresh = [Batch(prepared.pixels[rows], [prepared.sources[row] for row in rows])] if rows else []
                yield from map(readable, self._accepted.sift(fresh))

    def require_some(self) -> None:
        if not self.digests:
            raise SiptsError(f"The SIPTS was fitted on all {self.left_out:,} of these images; give it others.")

    def copies(self, kinds: Sequence[str]) -> Iterator[Batch]:
        """For each kept image, in order of digest, a batch with a copy of each kind."""
        copying, kept = CopyRecipe(kinds=tuple(kinds), each=len(kinds)), sorted(self._lowest, reverse=True)

        def copy(entry: tuple[int, str, bytes, Pixels]) -> Batch:
            _, source, digest, image = entry
            original = with_channels(image[None], self._accepted.channels)[0]
            return Batch(np.array(list(copying.copies(original, digest, 0, self._pipeline))), [source] * len(kinds))

        for start in range(0, len(kept) if kinds else 0, 32):
            yield from in_parallel(copy, kept[start : start + 32])

    def _fresh(self, originals: Batch, prepared: Batch, distinct: bool) -> list[int]:
        """The rows that are not remembered in either form. A search of prepared images remembers only that one."""
        rows, own = [], digests(originals.pixels)
        seen_as = own if prepared.pixels is originals.pixels else digests(prepared.pixels)
        for row, forms in enumerate(zip(own, seen_as, strict=True)):
            if not self._hashes.isdisjoint(shorts := [digest[:HASH_BYTES].hex() for digest in forms]):
                self.left_out += 1
                continue
            if distinct:
                self._hashes.update(shorts)
            rows.append(row)
            self.digests.append(forms[0])
            self._consider(originals.pixels[row], originals.sources[row], forms[0])
        return rows

    def _consider(self, image: Pixels, source: str, digest: bytes) -> None:
        """Those with the lowest digests are a fair sample that does not depend on order."""
        rank = -int.from_bytes(digest + len(self.digests).to_bytes(8))
        if len(self._lowest) < self._copied or (self._lowest and rank > self._lowest[0][0]):
            heapq.heappush(
                self._lowest, (rank, source, digest, small_enough(image, self._pipeline or Pipeline()).copy())
            )
            if len(self._lowest) > self._copied:
                heapq.heappop(self._lowest)


def readable(item: Batch | Unreadable) -> Batch:
    if isinstance(item, Unreadable):
        raise SiptsError(str(item))
    return item
