"""`generate` takes clean images in any form, with the labels that come with them."""

import numpy as np
import pyarrow
import pytest
import torch
from PIL import Image
from pyarrow import parquet
from torch.utils.data import DataLoader, TensorDataset

from sipts.attacks.classifier import to_floats
from sipts.attacks.generate import generate
from sipts.attacks.labels import in_file
from sipts.images.batch import digest
from tests.attacks import tiny

PIXELS, TRUE = tiny.images(9)
LABELS = np.where(np.arange(9) < 2, (TRUE + 1) % 3, TRUE)
"""The first two are wrong, which shows whether the labels were used."""

DATASET = TensorDataset(torch.tensor(to_floats(PIXELS)), torch.tensor(LABELS))
PICTURES = [Image.fromarray(image) for image in PIXELS]


def npz(folder):
    np.savez(folder / "clean.npz", x=PIXELS, y=LABELS)
    return folder / "clean.npz"


LABELLED = {
    "pair of arrays": lambda folder: (PIXELS, LABELS),
    "dataset": lambda folder: DATASET,
    "shuffling loader": lambda folder: DataLoader(DATASET, batch_size=4, shuffle=True),
    "pairs from an iterator": lambda folder: zip(PICTURES, LABELS.tolist(), strict=True),
    "rows": lambda folder: [{"image": image, "label": label} for image, label in zip(PICTURES, LABELS, strict=True)],
    "npz": npz,
}
UNLABELLED = {
    "array": lambda: PIXELS,
    "tensor": lambda: torch.tensor(to_floats(PIXELS)),
    "two arrays": lambda: [PIXELS[:4], PIXELS[4:]],
    "iterator": lambda: iter(PICTURES),
    "rows without labels": lambda: [{"image": image, "label": -1} for image in PICTURES],
}


@pytest.mark.parametrize("form", LABELLED)
def test_labels_that_come_with_the_images(tmp_path, out, form):
    summary = generate(tiny.classifier(), LABELLED[form](tmp_path), "fgsm", out)
    assert (summary.labelled, summary.misclassified) == (True, 2)
    saved = {original: int(name[0]) for name, (_, original) in tiny.contents(out).items()}
    assert saved == dict(zip(map(digest, PIXELS[2:]), LABELS[2:], strict=True))


@pytest.mark.parametrize("form", UNLABELLED)
def test_labels_are_the_callers_or_else_the_predictions(out, form):
    guessed = generate(tiny.classifier(), UNLABELLED[form](), "fgsm", out)
    given = generate(tiny.classifier(), UNLABELLED[form](), "fgsm", out, labels=torch.tensor(LABELS))
    assert (guessed.labelled, guessed.kept, given.labelled, given.kept) == (False, 9, True, 7)


def test_a_parquet_files_label_column(tmp_path):
    parquet.write_table(pyarrow.table({"image": [b"a", b"b"], "label": [4, 2]}), tmp_path / "labelled.parquet")
    parquet.write_table(pyarrow.table({"image": [b"a"], "label": ["cat"]}), tmp_path / "named.parquet")
    parquet.write_table(pyarrow.table({"image": [b"a"]}), tmp_path / "bare.parquet")
    assert [in_file(tmp_path / f"{name}.parquet") for name in ("labelled", "named", "bare")] == [[4, 2], [], []]


def test_a_list_of_files_has_its_folders_classes(clean, out):
    summary = generate(tiny.classifier(), sorted(clean.glob("*/*.png")), "fgsm", out)
    assert (summary.labelled, summary.kept) == (True, 12)
