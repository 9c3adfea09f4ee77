"""A batch of images at their own sizes, with the pipeline that brings them all to one."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, groupby

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sipts.attacks.classifier import Floats, to_floats, to_pixels
from sipts.images.batch import Pixels
from sipts.images.preparing import prepare
from sipts.pipeline import Pipeline


@dataclass(frozen=True)
class Originals:
    images: Sequence[Pixels]
    """Each is H×W×C."""
    pipeline: Pipeline

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, which: NDArray[np.bool_]) -> "Originals":
        return self if which.all() else Originals(list(compress(self.images, which)), self.pipeline)

    @cached_property
    def prepared(self) -> Floats:
        """Exactly what the classifier sees of them, as N×C×H×W floats."""
        if self.pipeline.resize is None and self.pipeline.crop is None:
            return to_floats(np.array(self.images))
        return to_floats(np.stack([prepare(self.pipeline, image) for image in self.images]))

    def stacks(self) -> list[Floats]:
        """New N×C×H×W floats for each run of images of one size."""
        return [to_floats(np.array(list(run))) for _, run in groupby(self.images, np.shape)]

    def replaced_by(self, attacked: Iterable[Floats]) -> "Originals":
        """These C×H×W floats, rounded to 8 bits as a file holds them, behind the same pipeline."""
        return Originals([to_pixels(image) for image in attacked], self.pipeline)

    def after_jpeg(self, quality: int) -> "Originals":
        return Originals([_after_jpeg(image, quality) for image in self.images], self.pipeline)


def _after_jpeg(image: Pixels, quality: int) -> Pixels:
    file = io.BytesIO()
    Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).save(file, "JPEG", quality=quality)
    return np.atleast_3d(np.asarray(Image.open(file)))
