import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from sipts.images.batch import Batch, Unreadable, with_channels
from sipts.images.read import decode

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
images = arrays(np.uint8, st.tuples(st.integers(1, 20), st.integers(1, 20), st.sampled_from([1, 3])))
LOSSLESS = {"PNG": {}, "BMP": {}, "PPM": {}, "TIFF": {"compression": "tiff_lzw"}, "WEBP": {"lossless": True}}


def saved(image, format="PNG", **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def decoded(data, channels=3):
    return with_channels(decode(data, "x").pixels, channels)[0]


@quick
@given(images, st.sampled_from(sorted(LOSSLESS)))
def test_lossless_formats_round_trip(image, format):
    data = saved(image, format, **LOSSLESS[format])
    assert np.array_equal(decoded(data, image.shape[-1]), image)
    assert not decode(data, "x").lossy


@pytest.mark.parametrize("mode", ["P", "1", "LA", "RGBA"])
def test_modes_give_the_colours_they_show(photos, mode):
    image = Image.fromarray(photos(1)[0]).convert(mode)
    assert np.array_equal(decoded(saved(image)), image.convert("RGB"))


def test_16_bits_are_rounded():
    values = np.array([[0, 128, 129, 257 * 7 - 1, 65535]], np.uint16)
    assert decoded(cv2.imencode(".png", values)[1].tobytes(), 1).ravel().tolist() == [0, 0, 1, 7, 255]


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("WEBP", "RGB", {"icc_profile": bytes(500)}),
    ],
)
def test_lossy_formats_are_read_and_marked(photos, format, mode, options):
    data = saved(Image.fromarray(photos(1)[0]).convert(mode), format, **options)
    assert decode(data, "x").lossy
    assert np.abs(decoded(data) - np.asarray(Image.open(io.BytesIO(data)).convert("RGB"), int)).max() <= 2


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_exif_orientation_is_ignored(photos, format):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = photos(1)[0]
    assert np.array_equal(decoded(saved(image, format, exif=exif)), decoded(saved(image, format)))


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_real_transparency_is_refused(photos, mode):
    image = Image.fromarray(photos(1)[0]).convert(mode)
    image.putalpha(254)
    assert "transparent" in decode(saved(image), "x").error


def test_a_transparent_palette_entry_is_refused(photos):
    image = Image.fromarray(photos(1)[0]).convert("P")
    assert "transparent" in decode(saved(image, transparency=image.getpixel((0, 0))), "x").error


@pytest.mark.parametrize("format", ["PNG", "JPEG", "BMP", "TIFF", "WEBP"])
@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_truncated_file_is_unreadable(photos, format, share, capfd):
    data = saved(photos(1, 64, 64)[0], format)
    result = decode(data[: int(len(data) * share)], "cut")
    assert isinstance(result, Unreadable)
    assert result.source == "cut"
    assert format == "PNG" or not capfd.readouterr().err  # libpng writes to stderr by itself.


@pytest.mark.parametrize("format", ["PNG", "GIF", "TIFF", "WEBP"])
def test_a_file_of_several_frames_is_refused(photos, format):
    first, second = map(Image.fromarray, photos(2))
    assert "several frames" in decode(saved(first, format, save_all=True, append_images=[second]), "x").error
    assert isinstance(decode(saved(first, format, save_all=True), "x"), Batch)


@quick
@given(st.sampled_from(sorted(LOSSLESS)), st.integers(0, 150), st.integers(0, 255))
def test_damage_never_raises(format, position, value):
    data = bytearray(saved(np.arange(192, dtype=np.uint8).reshape(8, 8, 3), format))
    data[position % len(data)] = value
    assert isinstance(decode(bytes(data), "x"), Batch | Unreadable)


def test_too_many_pixels_are_refused_from_the_header():
    data = bytearray(saved(np.zeros((8, 8, 3), np.uint8)))
    data[16:24] = struct.pack(">II", 20_000, 20_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    # OpenCV takes its limit when it is first imported, so this needs a process of its own.
    script = "import sys; from sipts.images.read import decode; print(decode(sys.stdin.buffer.read(), 'x').error)"
    output = subprocess.run([sys.executable, "-c", script], input=bytes(data), capture_output=True, check=True)
    assert b"134 megapixels" in output.stdout


def test_grey_with_opaque_alpha_in_two_channels_is_grey():
    header = b"P7\nWIDTH 2\nHEIGHT 1\nDEPTH 2\nMAXVAL 255\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\n"
    assert decode(header + bytes([7, 255, 9, 255]), "a.pam").pixels.tolist() == [[[[7], [9]]]]
