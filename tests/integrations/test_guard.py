import numpy as np
import pytest
import torch
from PIL import Image

import sipts
from sipts import Guard, SiptsError
from sipts.pipeline import Pipeline

CLEAN = np.array([True, False, True, True, False, True])


def echo(images):
    return images


def never(images):
    pytest.fail("the classifier was called")


def rgba(pixels):
    return np.concatenate([pixels.repeat(3, -1), np.full_like(pixels, 255)], -1)


FORMS = {
    "uint8": (lambda p: p, None),
    "int64": (lambda p: p.astype(np.int64), None),
    "uint16": (lambda p: p.astype(np.uint16) * 257, None),
    "no channel axis": (lambda p: p[..., 0] / 255, None),
    "flat": (lambda p: p.reshape(len(p), -1) / 255, None),
    "channels first": (lambda p: (p.transpose(0, 3, 1, 2) / 255).astype(np.float32), None),
    "half": (lambda p: (p / 255).astype(np.float16), None),
    "floats to 255": (lambda p: p.astype(np.float32), 255),
    "rgba": (rgba, None),
}


@pytest.mark.parametrize(("form", "white"), FORMS.values(), ids=FORMS)
def test_only_clean_inputs_pass_and_keep_their_form(model, mixed, form, white):
    images = form(mixed)
    result = Guard(echo, model, white)(images)
    assert result.passed.tolist() == CLEAN.tolist()
    assert result.verdicts == model.detect(mixed)
    np.testing.assert_array_equal(result.outputs, images[CLEAN], strict=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_tensors_stay_tensors(model, mixed, dtype):
    images = (torch.tensor(mixed).permute(0, 3, 1, 2).double() / 255).to(dtype).requires_grad_()
    result = Guard(echo, model)(images)
    assert result.passed.tolist() == CLEAN.tolist()
    torch.testing.assert_close(result.outputs, images[CLEAN].detach(), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(28, 28), (28, 28, 1), (1, 28, 28), (784,)])
def test_one_image_keeps_its_shape(model, mixed, shape):
    result = Guard(echo, model)(mixed[0].reshape(shape))
    assert result.passed.tolist() == [True]
    np.testing.assert_array_equal(result.outputs, mixed[0].reshape(shape), strict=True)


@pytest.mark.parametrize("white", [1, 255])
def test_an_attack_below_half_a_grey_level_never_reaches_the_classifier(model, mixed, white):
    image = torch.tensor(mixed[:1]).double() * white / 255
    weights = torch.randn(image.shape, generator=torch.Generator().manual_seed(0)).double() * 255 / white

    def classify(images):
        return (((images - image) * weights).sum((1, 2, 3)) > 10).tolist()

    attacked = (image + 0.45 * white / 255 * weights.sign()).clamp(0, white)
    assert (classify(image), classify(attacked)) == ([False], [True])
    assert Guard(classify, model, white)(attacked).outputs == [False]


@pytest.mark.parametrize("value", [200, 3, -1, np.nan, np.inf])
def test_one_input_cannot_change_how_the_others_are_read(model, mixed, value):
    images = mixed / 255
    images[0, 0, 0] = value
    result = Guard(echo, model)(images)
    assert result.verdicts[0].adversarial is None and result.verdicts[0].error
    assert result.verdicts[1:] == model.detect(mixed)[1:]
    np.testing.assert_array_equal(result.outputs, images[[2, 3, 5]])


def test_a_dark_image_is_judged_as_the_dark_image_that_it_is(model, mixed):
    dark = mixed[:1] / 255
    result = Guard(echo, model.changed(threshold=1e30), white=255)(dark)
    assert result.verdicts[0].score == model.score(dark.round().astype(np.uint8))[0]
    np.testing.assert_array_equal(result.outputs, dark.round())


def test_many_flat_rows_are_never_read_as_one_picture(model, mixed):
    result = Guard(len, model)(np.tile(mixed[0].reshape(1, -1), (784, 1)))
    assert result.outputs == 784


def test_inputs_that_cannot_be_judged_are_held_back(model, mixed):
    images = rgba(mixed[CLEAN])
    images[0, 0, 0, 3] = 0
    images[1, 0, 0, 0] ^= 1
    result = Guard(len, model)(images)
    assert (result.passed.tolist(), result.outputs) == ([False, False, True, True], 2)
    assert "transparent" in result.verdicts[0].error and "colour" in result.verdicts[1].error


def test_the_classifier_is_not_called_for_nothing(model, mixed):
    for images in mixed[~CLEAN], mixed[:0], np.zeros((2, 99, 99)), mixed.astype(float):
        result = Guard(never, model)(images)
        assert (result.passed.tolist(), result.outputs) == ([False] * len(images), None)
    assert "white=" in result.verdicts[0].error


def test_misuse_is_named(model):
    with pytest.raises(SiptsError, match="and then a SIPTS"):
        sipts.Guard(model, echo)
    with pytest.raises(SiptsError, match="full intensity"):
        Guard(echo, model, white=100)
    with pytest.raises(SiptsError, match="not numbers"):
        Guard(echo, model)([{}])
    with pytest.raises(SiptsError, match="not a mixture"):
        Guard(echo, model)(["cat.png", np.zeros((28, 28))])
    with pytest.raises(SiptsError, match="one shape"):
        Guard(echo, model)([np.zeros((28, 28)), np.zeros((28, 29))])


@pytest.fixture
def paths(mixed, tmp_path):
    """The mixed images as files, of which one is saved as RGB."""
    paths = [tmp_path / f"upload-{n}" for n in range(len(mixed))]
    for n, (image, path) in enumerate(zip(mixed, paths, strict=True)):
        Image.fromarray(image[..., 0]).convert("L" if n else "RGB").save(path, "PNG")
    return paths


FILES = {"path": lambda path: path, "text": str, "bytes": lambda path: path.read_bytes(), "PIL": Image.open}


@pytest.mark.parametrize("form", FILES.values(), ids=FILES)
def test_files_become_one_array(model, mixed, paths, form):
    result = Guard(echo, model)([form(path) for path in paths])
    assert [verdict.score for verdict in result.verdicts] == model.score(mixed).tolist()
    np.testing.assert_array_equal(result.outputs, mixed[CLEAN], strict=True)
    alone = Guard(echo, model, white=1)(form(paths[0]))
    np.testing.assert_array_equal(alone.outputs, mixed[:1] / np.float32(255), strict=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_files_become_one_tensor_for_a_torch_module(model, mixed, paths, dtype):
    module = torch.nn.PReLU(dtype=dtype)
    expected = torch.from_numpy(mixed[CLEAN]).permute(0, 3, 1, 2).to(torch.promote_types(dtype, torch.float32)) / 255
    torch.testing.assert_close(Guard(module, model)(paths).outputs, expected.to(dtype), rtol=0, atol=0)


def test_each_file_has_one_verdict_whatever_it_is(model, mixed, paths, tmp_path):
    np.save(tmp_path / "many.npy", mixed)
    bad = [tmp_path, tmp_path / "many.npy", tmp_path / "missing.png", "\0", b"", Image.new("L", (0, 0))]
    result = Guard(len, model)([*bad, paths[0]])
    assert [bool(verdict.error) for verdict in result.verdicts] == [True] * len(bad) + [False]
    assert result.outputs == 1


def test_files_of_several_sizes_keep_their_order(model):
    images, lenient = [Image.new("L", (width, 28)) for width in (28, 30, 28)], model.changed(threshold=1e30)
    assert [row.shape[1] for row in Guard(echo, lenient)(images).outputs] == [28, 30, 28]
    with pytest.raises(SiptsError, match="a row for each"):
        Guard(len, lenient)(images)


@pytest.mark.parametrize(("form", "white"), FORMS.values(), ids=FORMS)
def test_the_classifier_gets_what_the_pipeline_made(model, mixed, form, white):
    piped = model.changed(pipeline=Pipeline(resize=28, interpolation="nearest"))
    large = mixed.repeat(2, 1).repeat(2, 2)
    result = Guard(echo, piped, white)(form(large))
    assert result.verdicts == model.detect(mixed)
    np.testing.assert_array_equal(result.outputs, form(mixed)[CLEAN], strict=True)
    assert all("its size" in verdict.error for verdict in Guard(never, piped, white, True)(form(large)).verdicts)


def test_the_pipeline_flattens_files_and_arrays_alike(model, mixed):
    piped = model.changed(pipeline=Pipeline(crop=28, background=(0, 0, 0)))
    framed = np.pad(rgba(mixed), [(0, 0), (9, 9), (9, 9), (0, 0)])
    framed[framed[..., 0] == 0] = 255, 0, 0, 0
    for images in framed, list(map(Image.fromarray, framed)):
        result = Guard(echo, piped)(images)
        assert result.verdicts == model.detect(mixed)
        np.testing.assert_array_equal(result.outputs[..., :1], mixed[CLEAN])


def test_shadow_mode_holds_back_only_what_cannot_be_read_and_logs_the_rest(model, mixed, caplog):
    colour, tiny = Image.new("RGB", mixed.shape[2:0:-1], "red"), Image.new("L", (3, 3))
    result = Guard(echo, model, shadow=True)([*(Image.fromarray(x[..., 0]) for x in mixed), colour, tiny, b"no image"])
    assert result.passed.tolist() == [True] * 8 + [False]
    assert [verdict.adversarial for verdict in result.verdicts] == [*~CLEAN, None, None, None]
    np.testing.assert_array_equal(result.outputs[:6], mixed)
    assert (result.outputs[6][0, 0].tolist(), result.outputs[7].shape) == ([255, 0, 0], (3, 3, 1))
    assert [line.split("'")[1] for line in caplog.messages] == ["[1]", "[4]", "[6]", "[7]", "[8]"]


@pytest.mark.parametrize("shadow", [False, True])
def test_what_is_flagged_is_recorded_in_either_mode(model, mixed, shadow, caplog):
    recorded = []
    result = Guard(echo, model, shadow=shadow, record=recorded.append)(mixed)
    assert (recorded, caplog.messages) == ([result.verdicts[1], result.verdicts[4]], [])
    np.testing.assert_array_equal(result.outputs, mixed[CLEAN | shadow])
