import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from sipts.errors import SiptsError
from sipts.images import arrays as arrays_module
from sipts.images import limits
from sipts.images.arrays import interpret
from sipts.images.read import read

stacks = arrays(np.uint8, st.tuples(st.integers(1, 5), st.integers(5, 9), st.integers(5, 9), st.sampled_from([1, 3])))
SCALES = {
    "uint8": lambda x: x,
    "int64": lambda x: x.astype(np.int64),
    "uint16": lambda x: x.astype(np.uint16) * 257,
    "half": lambda x: (x / 255).astype(np.float16),
    "unit": lambda x: (x / 255).astype(np.float32),
    "big-endian levels": lambda x: x.astype(">f8"),
}


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(stacks, st.sampled_from(sorted(SCALES)), st.booleans(), st.booleans(), st.sampled_from("CF"))
def test_layouts_round_trip(pixels, scale, channels_first, single, order):
    pixels = pixels[:1].copy() if single else pixels.copy()
    pixels[0, 0, 0] = 255  # A black array has no scale to find.
    array = SCALES[scale](pixels.transpose(0, 3, 1, 2) if channels_first else pixels)
    array = np.asarray(array[0] if single else array, order=order)
    layout = interpret(array)
    assert np.array_equal(layout.pixels(array), pixels)
    restored = layout.restore(pixels)
    assert restored.dtype == array.dtype
    assert np.array_equal(restored, array)


def test_grey_needs_no_channel_axis(photos, pixels_of):
    grey = photos(5, 28, 28, 1)
    assert np.array_equal(pixels_of(grey[..., 0]), grey)
    assert np.array_equal(pixels_of(grey.reshape(5, 784)), grey)
    assert np.array_equal(pixels_of(grey[0, ..., 0]), grey[:1])
    assert np.array_equal(pixels_of(grey[0].ravel()), grey[:1])


def test_a_picture_is_told_from_flattened_rows(photos, pixels_of):
    assert pixels_of(photos(1, 192, 256, 1)[0, ..., 0]).shape == (1, 192, 256, 1)
    assert pixels_of(photos(1, 256, 256, 1)[0, ..., 0]).shape == (1, 256, 256, 1)
    assert pixels_of(photos(192, 16, 16, 1).reshape(192, 256)).shape == (192, 16, 16, 1)
    assert pixels_of(photos(256, 16, 16, 1).reshape(256, 256)).shape == (256, 16, 16, 1)


@pytest.mark.parametrize("order", [(0, 3, 1, 2), (0, 1, 2, 3)], ids=["planes", "pixels"])
@pytest.mark.parametrize("count", [1, 5, 300])
def test_flat_colour_rows_are_read_in_the_order_that_is_smoother(photos, pixels_of, order, count):
    pixels = photos(count, 16, 16)
    assert np.array_equal(pixels_of(pixels.transpose(order).reshape(count, -1)), pixels)


def test_flat_colour_rows_of_noise_are_refused():
    with pytest.raises(SiptsError, match="order of colours"):
        list(read(np.random.default_rng(0).random((9, 3072))))


@pytest.mark.parametrize("batch_bytes", [1, 1 << 20])
@pytest.mark.parametrize("memory_order", "CF")
def test_a_stack_of_batches(photos, pixels_of, monkeypatch, batch_bytes, memory_order):
    monkeypatch.setattr(arrays_module, "BATCH_BYTES", batch_bytes)
    colour, grey = photos(15), photos(15, channels=1)
    for images, array in (colour, colour), (colour, colour.transpose(0, 3, 1, 2) / 255), (grey, grey[..., 0]):
        stack = np.asarray(array.reshape(3, 5, *array.shape[1:]), order=memory_order)
        assert np.array_equal(pixels_of(stack), images)
        assert [source for batch in read(stack) for source in batch.sources] == [f"[{n}]" for n in range(15)]


def test_three_planes_are_colour_unless_grey_is_expected(photos):
    planes = photos(3, channels=1)[..., 0]
    assert next(read(planes)).pixels.shape == (1, 24, 32, 3)
    assert next(read(planes, channels=1)).pixels.shape == (3, 24, 32, 1)


@pytest.mark.parametrize("offset", [-0.45, 0.45])
@pytest.mark.parametrize("white", [1, 255])
def test_floats_are_rounded(photos, pixels_of, offset, white):
    pixels = photos(2)
    assert np.array_equal(pixels_of((pixels + offset) * white / 255), pixels)


def test_scale_is_decided_for_the_whole_array(photos, pixels_of, monkeypatch):
    monkeypatch.setattr(arrays_module, "BATCH_BYTES", 1)
    pixels = photos(3)
    pixels[0] = 1
    assert np.array_equal(pixels_of(pixels.astype(float)), pixels)
    assert [batch.sources for batch in read(pixels)] == [["[0]"], ["[1]"], ["[2]"]]


@pytest.mark.parametrize(("dim", "bright"), [(lambda x: x / 255, 255), (lambda x: x.astype(np.uint16), 257)])
def test_one_bright_image_does_not_turn_the_others_black(photos, dim, bright):
    pixels = photos(3)
    array = dim(pixels)
    array[1] *= bright
    before, batch, after = read(array)
    assert np.array_equal(batch.pixels, pixels[1:2])
    assert [(item.source, "would be black" in item.error) for item in (before, after)] == [("[0]", True), ("[2]", True)]


def test_opaque_alpha_is_dropped_and_restored(photos):
    pixels = photos(2)
    rgba = np.concatenate([pixels / 255, np.ones((2, 24, 32, 1))], axis=-1)
    layout = interpret(rgba)
    assert np.array_equal(layout.pixels(rgba), pixels)
    assert np.array_equal(layout.restore(pixels), rgba)


def test_tensors_are_read_without_torch(photos, pixels_of):
    pixels = photos(2)

    class Tensor:
        dtype = "torch.float32"

        def __array__(self):
            raise RuntimeError("Can't call numpy() on Tensor that requires grad")

        def detach(self):
            return self

        cpu = detach

        def numpy(self):
            return pixels.transpose(0, 3, 1, 2) / 255

    assert np.array_equal(pixels_of(Tensor()), pixels)


def test_a_list_may_mix_forms(photos, pixels_of):
    pixels = photos(5)
    source = [pixels[0], Image.fromarray(pixels[1]).convert("RGBA"), pixels[2:4] / 255, next(read(pixels[4]))]
    assert np.array_equal(pixels_of(source), pixels)
    assert [name for batch in read(source) for name in batch.sources] == ["[0]", "[1]", "[2][0]", "[2][1]", "[0]"]


def test_a_16_bit_pil_image_is_scaled(photos, pixels_of):
    grey = photos(1, channels=1)
    assert np.array_equal(pixels_of(Image.fromarray(grey[0, ..., 0].astype(np.uint16) * 257)), grey)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.linspace(-2, 2.6, 200).reshape(2, 10, 10), "normalised"),
        (np.linspace(0, 1.03, 200).reshape(2, 10, 10), "unclipped"),
        (np.full((2, 8, 8), np.nan), "NaN"),
        (np.full((2, 8, 8), 300), "integers from 300"),
        (np.zeros((2, 8, 8), complex), "not numbers"),
        (np.zeros((0, 8, 8)), "no images"),
        (np.zeros((2, 8, 8, 5)), "shape"),
        (np.zeros((2, 3072)), "reshape"),
        (np.zeros((2, 8, 8, 4)), "transparent"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000, 3)), "megapixels"),
        ([], "no images"),
        ({"x": 1}, "dict"),
    ],
)
def test_refusals_name_the_cause(array, cause):
    with pytest.raises(SiptsError, match=cause):
        list(read(array))


def test_numpy_files(photos, pixels_of, tmp_path):
    pixels = photos(4)
    np.save(tmp_path / "a.npy", np.asfortranarray(pixels / 255))
    np.savez_compressed(tmp_path / "a.npz", y=np.eye(4), x=pixels, ids=np.arange(400), note=np.array(None))
    for name in "a.npy", "a.npz":
        assert np.array_equal(pixels_of(tmp_path / name), pixels)
        assert next(read(tmp_path / name)).sources[3] == f"{tmp_path / name}[3]"


def test_wrong_numpy_files(photos, tmp_path, monkeypatch):
    pixels = photos(4)
    np.savez(tmp_path / "two.npz", x_test=pixels, x_adv=pixels)
    np.savez(tmp_path / "labels.npz", y=np.arange(4))
    np.savez(tmp_path / "objects.npz", x=np.array([None]))
    np.savez_compressed(tmp_path / "bomb.npz", x=np.zeros((100, 100, 100)))
    np.save(tmp_path / "objects.npy", np.array([None]))
    np.save(tmp_path / "cut.npy", pixels)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-1])
    (tmp_path / "text.npy").write_text("text")
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 0)
    causes = {
        "two.npz": "x_test, x_adv",
        "labels.npz": "no images",
        "objects.npz": "pickled",
        "bomb.npz": "expands",
        "objects.npy": "pickled",
        "cut.npy": "cut short",
        "text.npy": "not a NumPy",
        "array.pkl": "pickles",
    }
    for name, cause in causes.items():
        with pytest.raises(SiptsError, match=f"{name}: .*{cause}"):
            list(read(tmp_path / name))
