import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from sipts.images.batch import Batch, Unreadable, with_channels
from sipts.images.read import decode, read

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


def through_opencv(suffix, pixels, *options):
    return cv2.imencode(suffix, pixels[..., ::-1], options)[1].tobytes()


def netpbm(pixels, maxval):
    values = np.rint(pixels * (maxval / 255)).astype(">u2" if maxval > 255 else "u1")
    return b"P%d %d %d %d\n" % (5 if pixels.shape[2] == 1 else 6, *pixels.shape[1::-1], maxval) + values.tobytes()


def cmyk(pixels):
    return Image.frombytes("CMYK", pixels.shape[1::-1], np.dstack([pixels, pixels[::-1, :, 0]]).tobytes())


UNUSUAL = {
    "10-bit AVIF": lambda x: through_opencv(".avif", x.astype(np.uint16) * 4, cv2.IMWRITE_AVIF_DEPTH, 10),
    "10-bit Netpbm": lambda x: netpbm(x, 1023),
    "4-bit Netpbm": lambda x: netpbm(x, 15),
    "16-bit grey up to 255": lambda x: through_opencv(".png", x[..., :1].astype(np.uint16)),
    "16-bit colour": lambda x: through_opencv(".png", x.astype(np.uint16) * 256 + x[::-1]),
    "CMYK JPEG": lambda x: saved(cmyk(x), "JPEG"),
    "CMYK TIFF": lambda x: saved(cmyk(x), "TIFF"),
    "JPEG 2000": lambda x: saved(Image.fromarray(x).convert("YCbCr"), "JPEG2000", irreversible=True),
    "float TIFF": lambda x: saved(Image.fromarray(x[..., 0] * np.float32(0.99)), "TIFF"),
    "a JPEG with a preview": lambda x: saved(x, "MPO", save_all=True, append_images=[Image.new("RGB", (4, 4))]),
}


def in_every_form(data, folder):
    """What a file gives as a path, in a folder, as bytes and as a PIL image."""
    (folder / "image").write_bytes(data)
    return [*read(folder / "image"), *read(folder), decode(data, "x"), *read(Image.open(io.BytesIO(data)))]


@pytest.mark.parametrize("make", UNUSUAL.values(), ids=UNUSUAL)
def test_every_form_gives_what_pillow_gives_a_classifier(photos, tmp_path, make):
    data = make(photos(1)[0])
    expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    for batch in in_every_form(data, tmp_path):
        np.testing.assert_array_equal(with_channels(batch.pixels, 3)[0], expected)


@pytest.mark.parametrize("shape", [(300, 301, 1), (700, 100, 3), (2, 70_000, 3)])
def test_a_large_image_is_copied_whole(shape):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    pixels = decode(saved(image, "PPM"), "x").pixels
    assert np.array_equal(pixels[0], image) and pixels.flags.writeable


@pytest.mark.parametrize(
    "make", [lambda x: through_opencv(".png", x.astype(np.uint16) * 257), lambda x: netpbm(x, 1023)]
)
def test_deep_grey_that_fills_its_range_is_scaled(photos, tmp_path, make):
    grey = photos(1, channels=1)
    assert all(np.array_equal(batch.pixels, grey) for batch in in_every_form(make(grey[0]), tmp_path))


@pytest.mark.parametrize("hide", [lambda x: x, lambda x: (x > 128) * 257, lambda x: x * 16])
def test_deep_grey_cannot_hide_a_picture_in_the_dark(photos, tmp_path, hide):
    values = hide(photos(1, channels=1)[0].astype(np.uint16)).astype(np.uint16)
    values[0, 0] = 65535
    assert all("8 bits" in item.error for item in in_every_form(through_opencv(".png", values), tmp_path))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_transparent_grey_level_is_refused_in_every_form(photos, tmp_path, dtype):
    grey = photos(1, channels=1)[0, ..., 0].astype(dtype)
    data = saved(Image.fromarray(grey), transparency=int(grey[0, 0]))
    assert all("transparent" in item.error for item in in_every_form(data, tmp_path))


@pytest.mark.parametrize("format", ["ICO", "TGA", "EPS", "PCX"])
def test_only_the_named_formats_are_opened(photos, format):
    assert "supported format" in decode(saved(photos(1, 32, 32)[0], format), "x").error


def test_heic_gives_its_main_image(photos):
    main, other = map(Image.fromarray, photos(2, 64, 64))
    file, buffer = pillow_heif.from_pillow(other), io.BytesIO()
    file.add_from_pillow(main)
    file.save(buffer, quality=90, primary_index=1)
    data = buffer.getvalue()
    assert np.array_equal(decoded(data), pillow_heif.open_heif(data))
    assert np.abs(decoded(data) - np.asarray(main, int)).mean() < 5
    assert decode(data, "x").lossy
    assert isinstance(decode(data[: len(data) // 2], "x"), Unreadable)
    assert "HEIF" not in Image.OPEN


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
    assert np.array_equal(decoded(data), Image.open(io.BytesIO(data)).convert("RGB"))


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
    assert not capfd.readouterr().err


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
    assert "134 megapixels" in decode(bytes(data), "x").error


def test_pillows_own_limit_is_neither_changed_nor_applied(photos, monkeypatch):
    assert Image.MAX_IMAGE_PIXELS == 2**30 // 4 // 3
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert isinstance(decode(saved(photos(1)[0]), "x"), Batch)
