"""Images on a page. They are sent as PNG and scaled without smoothing, which would hide what an attack changed."""

import base64
import io
import math
from collections.abc import Iterable, Sequence

from markupsafe import Markup
from PIL import Image

from sipts.images.batch import Pixels
from sipts_dashboard.ui import text
from sipts_dashboard.ui.layout import html

LONGEST_SIDE = 256


def picture(pixels: Pixels, label: object) -> Markup:
    """H×W×C pixels. Of a large image only every few are sent."""
    step = math.ceil(max(pixels.shape[:2]) / LONGEST_SIDE)
    kept, file = pixels[::step, ::step], io.BytesIO()
    Image.fromarray(kept[..., 0] if kept.shape[2] == 1 else kept).save(file, "PNG", compress_level=1)
    tag = Markup('<img class="pixels" src="data:image/png;base64,{0}" alt="{1}" title="{1}">')
    return tag.format(base64.b64encode(file.getvalue()).decode(), label)


def gallery(figures: Iterable[tuple[Markup, Sequence[object]]]) -> None:
    """Pictures, each with some lines under it."""
    line, figure = Markup("<div>{}</div>"), Markup("<figure>{}<figcaption>{}</figcaption></figure>")
    drawn = (figure.format(image, text.joined(map(line.format, lines), "")) for image, lines in figures)
    html('<div class="gallery">{}</div>', text.joined(drawn, ""))


def strip(headings: Sequence[object], rows: Iterable[tuple[str, Sequence[Pixels]]]) -> None:
    """Named rows of pictures under common headings."""
    head = text.joined((Markup("<th>{}</th>").format(heading) for heading in ["", *headings]), "")
    lines = (
        Markup("<tr><th>{}</th>{}</tr>").format(
            name, text.joined((Markup("<td>{}</td>").format(picture(image, name)) for image in images), "")
        )
        for name, images in rows
    )
    html(
        '<div class="strip"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>',
        head,
        text.joined(lines, ""),
    )
