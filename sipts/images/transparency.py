"""What becomes of transparent pixels."""

from PIL import Image

from sipts.errors import SiptsError
from sipts.pipeline import Pipeline

TRANSPARENT = "has transparent pixels; flatten it onto the background that the classifier sees"


def flattened(rgba: Image.Image, pipeline: Pipeline | None) -> Image.Image:
    """The image in RGB. With no pipeline there is no telling what the classifier sees through it, so it is refused."""
    if rgba.getchannel("A").getextrema() != (255, 255):
        if pipeline is None:
            raise SiptsError(TRANSPARENT)
        if pipeline.background is not None:
            rgba = Image.alpha_composite(Image.new("RGBA", rgba.size, pipeline.background), rgba)
    return rgba.convert("RGB")
