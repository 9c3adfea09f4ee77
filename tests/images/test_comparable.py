import numpy as np
import pytest

from sipts.errors import SiptsError
from sipts.images.batch import Batch
from sipts.images.comparable import check_comparable
from sipts.images.dataset import make_dataset
from sipts.images.split import UNUSED, split


def check(clean, attack):
    blobs = {}
    check_comparable(make_dataset(clean, blobs), {"pgd": make_dataset(attack, blobs)}, blobs)


def lossy(images, encoding="jpeg 95"):
    return Batch(images, ["x.jpg"] * len(images), lossy=True, encodings=[encoding] * len(images))


def test_fair_sets_pass(photos):
    clean, others = photos(40), photos(40, seed=1)
    check(clean, others)
    check(clean, [clean[:10], others])
    check(lossy(clean), lossy(others))
    check(lossy(clean), clean ^ 1)
    check(photos(40, channels=1), others)
    check(
        [photos(1, 20 + i, 60 - i)[0] for i in range(0, 40, 2)], [photos(1, 21 + i, 59 - i)[0] for i in range(0, 40, 2)]
    )


@pytest.mark.parametrize("form", [lambda x: x, lambda x: x / 255])
def test_failed_attacks_that_were_left_as_their_originals_are_not_used(photos, form):
    clean, worked = photos(100), np.arange(100) % 4 == 0
    attacked, blobs = form(clean ^ worked.astype(np.uint8)[:, None, None, None]), {}
    check(clean, attacked)
    _, parts = split([make_dataset(clean, blobs), make_dataset(attacked, blobs)], blobs)
    assert (parts != UNUSED).tolist() == worked.tolist()


@pytest.mark.parametrize(
    ("sets", "cause"),
    [
        (lambda make: (make(19), make(40, seed=1)), "clean set has too few"),
        (lambda make: (make(40), np.repeat(make(5, seed=1), 9, axis=0)), "'pgd' has too few distinct images: 5"),
        (lambda make: (make(40), [make(10), make(15, seed=1)]), "too few images that differ"),
        (lambda make: (make(40), make(30)), "same images are in both sets: 30 of the 30"),
        (lambda make: (make(40), (make(40) + 0.3) / 255), "vanish at 8 bits"),
        (lambda make: (make(40), make(40, 28, 28)), r"sizes .*28×28.*32×24"),
        (lambda make: ([make(1, 20 + i, 20 + i)[0] for i in range(40)], make(40, 28, 28)), "sizes"),
        (lambda make: (make(40), make(40, channels=1)), "is grey"),
        (lambda make: (make(40), lossy(make(40, seed=1))), "only attack 'pgd' was saved in a lossy"),
        (lambda make: (lossy(make(40)), make(40, seed=1)), "only the clean set was saved in a lossy"),
        (lambda make: (lossy(make(40)), lossy(make(40, seed=1), "jpeg 75")), "as jpeg 75 and the clean set as jpeg 95"),
        (lambda make: (lossy(make(40)), lossy(make(40, seed=1), "webp")), "saved as webp"),
    ],
)
def test_refusals_name_the_cause(photos, sets, cause):
    with pytest.raises(SiptsError, match=cause):
        check(*sets(photos))
