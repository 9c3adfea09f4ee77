"""No universal perturbation or patch both trains and is tested, whatever the split's seed."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sipts.attacks.dataset import Example, write_dataset
from sipts.attacks.pattern_assignment import deal
from sipts.errors import SiptsError
from sipts.images.batch import Batch, digest, digests
from sipts.images.dataset import make_dataset
from sipts.images.provenance_files import make_link
from sipts.images.split import FOLDS, TEST, UNUSED, split
from sipts.pipeline import Pipeline
from tests.pictures import dense, photos

CLEAN = photos(200, height=8, width=8)


def patterned(count, blobs, seed=0):
    numbers = deal(np.array(digests(CLEAN)), np.random.default_rng(seed).permutation(len(CLEAN)), count)
    links = [make_link(digest(image), f"{number + 1:032x}") for image, number in zip(CLEAN, numbers, strict=True)]
    return make_dataset(Batch(dense(CLEAN, seed), [""] * len(CLEAN), originals=links), blobs), numbers


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(2, 20), st.integers(0, 5))
def test_patterns_keep_to_one_side_and_images_to_their_originals_part(count, seed):
    blobs = {}
    (first, first_numbers), (second, second_numbers) = patterned(count, blobs), patterned(count, blobs, seed=1)
    clean, *attacked = split([make_dataset(CLEAN, blobs), first, second], blobs, seed)
    parts, numbers = np.concatenate(attacked), np.r_[first_numbers, second_numbers]
    assert set(numbers[parts == TEST]).isdisjoint(numbers[parts < FOLDS])
    assert ((parts == np.tile(clean, 2)) | (parts == UNUSED)).all()
    assert TEST in parts
    assert seed or UNUSED not in parts
    assert first.blob_hashes() <= set(blobs)


def test_a_pattern_that_trained_earlier_is_never_tested():
    blobs = {}
    (old, old_numbers), (new, numbers) = patterned(20, blobs), patterned(20, blobs, seed=1)
    clean = make_dataset(CLEAN, blobs)
    trained = set(old_numbers[split([clean, old], blobs)[1] < FOLDS])
    assert trained & set(numbers[split([clean, new], blobs, 1)[1] == TEST])
    tested = set(numbers[split([clean, new], blobs, 1, [([clean, old], 0)])[1] == TEST])
    assert tested
    assert tested.isdisjoint(trained)


def test_one_pattern_cannot_both_train_and_test():
    blobs = {}
    with pytest.raises(SiptsError, match="more patterns"):
        split([make_dataset(CLEAN, blobs), patterned(1, blobs)[0]], blobs)


def test_patterns_enter_a_datasets_digest():
    assert patterned(2, {})[0].digest != patterned(3, {})[0].digest


@pytest.mark.parametrize("form", ["zip", "folder"])
def test_only_a_real_pipeline_file_beside_originals_is_passed_over(tmp_path, form):
    folder, out = tmp_path / "unpacked", tmp_path / "out.zip"
    write_dataset(out, [Example("0/0.png", CLEAN[0], digest(CLEAN[1]))], Pipeline(crop=8))
    shutil.unpack_archive(out, folder)

    def images_and_skipped():
        dataset = make_dataset(shutil.make_archive(tmp_path / "again", "zip", folder) if form == "zip" else folder, {})
        return dataset.count, dataset.skipped

    assert images_and_skipped() == (1, 0)
    (folder / "0/pipeline.json").write_text(json.dumps({"crop": 8}))
    assert images_and_skipped() == (1, 1)
    Image.fromarray(CLEAN[2]).save(folder / "pipeline.json", "PNG")
    assert images_and_skipped() == (2, 1)
