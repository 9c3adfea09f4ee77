"""What the user's software does to a file before the classifier sees it. `images.preparing` does the same."""

from typing import Annotated, Literal

from pydantic import Field

from sipts.frozen import Frozen

Side = Annotated[int, Field(ge=1, le=8192)]
Level = Annotated[int, Field(ge=0, le=255)]
Size = tuple[int, int]
"""A height and a width."""

Interpolation = Literal[
    "bilinear",
    "bicubic",
    "lanczos",
    "nearest",
    "box",
    "hamming",
    "opencv-linear",
    "opencv-cubic",
    "opencv-lanczos",
    "opencv-nearest",
    "opencv-area",
]
"""Pillow's, which torchvision and timm use, and OpenCV's, of which only `area` smooths what it shrinks."""

CropRounding = Literal["even", "down"]
"""How a crop's corner that falls between two pixels is rounded: as torchvision and timm do, or as transformers does."""


class Pipeline(Frozen):
    """Rotate, flatten, resize and crop, in that order. Sizes are rounded as torchvision rounds them."""

    resize: Side | tuple[Side, Side] | None = None
    """The short side, or a height and a width."""
    crop: Side | tuple[Side, Side] | None = None
    """The side of the square to take from the centre, or its height and width. A smaller image is padded with black."""
    interpolation: Interpolation = "bilinear"
    crop_rounding: CropRounding = "even"
    exif_rotation: bool = False
    background: tuple[Level, Level, Level] | None = None
    """The colour behind transparent pixels. With none the alpha channel is dropped, as by `convert("RGB")`."""

    @property
    def changes_size(self) -> bool:
        return bool(self.resize or self.crop)

    @property
    def at_own_size(self) -> "Pipeline":
        """The steps that come before the resize, which give an original."""
        return self.model_copy(update={"resize": None, "crop": None})

    def for_storing(self, prepared: bool) -> "Pipeline":
        """What a search's images go through as they are stored. Originals keep their size, so they can be processed."""
        return self if prepared else self.at_own_size

    def resized(self, height: int, width: int) -> Size:
        if self.resize is None:
            return height, width
        if isinstance(self.resize, tuple):
            return self.resize
        long = int(self.resize * max(height, width) / min(height, width))
        return (long, self.resize) if width <= height else (self.resize, long)

    def cropped(self, height: int, width: int) -> Size:
        return (self.crop, self.crop) if isinstance(self.crop, int) else self.crop or (height, width)

    def prepared(self, height: int, width: int) -> Size:
        """The size at which the classifier sees an original of this size."""
        return self.cropped(*self.resized(height, width))

    def corner(self, height: int, width: int) -> tuple[int, int]:
        """The crop's top and left in a resized image. They are negative where the image is padded."""
        kept_height, kept_width = self.cropped(height, width)
        return self._margin(height - kept_height), self._margin(width - kept_width)

    def _margin(self, spare: int) -> int:
        if self.crop_rounding == "down":
            return spare // 2
        return round(spare / 2) if spare >= 0 else -(-spare // 2)
