"""Images as Python programs hold them."""

import io

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, TensorDataset

from sipts.errors import SiptsError
from sipts.images.read import read

COUNT = 256
"""A batch of so many labels has the shape of a flattened image."""


def png(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "PNG")
    return buffer.getvalue()


def tensor(pixels):
    return torch.from_numpy(pixels).movedim(-1, -3) / 255


class Indexed(Dataset):
    """As torchvision's are, except that it never raises IndexError."""

    def __init__(self, pixels, sample):
        self.pixels, self.sample = pixels, sample

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, n):
        return self.sample(self.pixels[n % len(self)], n)


FORMS = {
    "bytes": lambda x: list(map(png, x)),
    "open files": lambda x: (io.BytesIO(png(image)) for image in x),
    "PIL images and labels": lambda x: Indexed(x, lambda image, n: (Image.fromarray(image), n)),
    "tensors, labels and names": lambda x: Indexed(x, lambda image, n: (tensor(image), np.int64(n), "a.png")),
    "a tensor dataset": lambda x: TensorDataset(tensor(x), torch.arange(COUNT)),
    "a loader": lambda x: DataLoader(TensorDataset(tensor(x), torch.arange(COUNT)), 51),
    "a loader of one batch": lambda x: DataLoader(TensorDataset(tensor(x), torch.arange(COUNT)), COUNT),
    "a loader with no labels": lambda x: DataLoader(TensorDataset(tensor(x)), 100),
    "one-hot labels": lambda x: DataLoader(TensorDataset(tensor(x), torch.eye(COUNT)), 100),
    "a loader of dicts": lambda x: DataLoader(Indexed(x, lambda image, n: {"x": tensor(image), "y": n}), 100),
    "a batch and its labels": lambda x: (x, np.arange(COUNT)),
    "a hub's rows": lambda x: [{"label": 3, "image": Image.fromarray(image), "name": "a.png"} for image in x],
    "a hub's undecoded rows": lambda x: [{"image": {"bytes": png(image), "path": None}, "label": 3} for image in x],
    "a hub's columns": lambda x: {"image": list(map(Image.fromarray, x)), "label": [3] * COUNT},
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_labels_are_dropped_and_images_keep_their_order(photos, pixels_of, form):
    assert np.array_equal(pixels_of(form(photos(COUNT, 8, 9))), photos(COUNT, 8, 9))


def test_bytes_are_one_image_and_are_named_by_their_place(photos):
    data = png(photos(1)[0])
    assert [list(batch.sources) for batch in read(data)] == [["[0]"]]
    batch, broken = read([bytearray(data), b"broken"])
    assert (*batch.sources, broken.source) == ("[0]", "[1]")


def test_no_image_is_taken_for_a_label(photos, pixels_of):
    grey = photos(3, 16, 16, 1)
    assert np.array_equal(pixels_of((grey[0], grey[1, ..., 0], grey[2].ravel())), grey)
    with pytest.raises(SiptsError, match="NoneType"):
        list(read([grey[0], None]))  # What cv2.imread gives for a broken file.


def test_a_sample_of_several_images_is_refused(photos):
    clean, attacked = photos(2)
    for sample in (
        (clean, attacked, 3),
        (clean, [attacked], 3),
        ("a.png", "b.png", 3),
        {"clean": clean, "attacked": Image.fromarray(attacked)},
    ):
        with pytest.raises(SiptsError, match="several"):
            list(read([sample]))


def test_a_loader_may_refill_its_buffer(photos, pixels_of):
    def loader():
        buffer = np.empty_like(photos(1)[0])
        for image in photos(3):
            buffer[:] = image
            yield buffer, 0

    assert np.array_equal(pixels_of(loader()), photos(3))
