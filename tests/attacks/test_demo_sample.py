import json
from zipfile import ZipFile

from sipts.demo import sample
from sipts.images.batch import digest
from sipts.images.read import read


def digests(path):
    return [digest(image) for batch in read(path) for image in batch.pixels]


def test_the_sample_is_complete_and_uses_no_digit_twice():
    clean, attacks = sample()
    digits = digests(clean)
    for path in attacks.values():
        assert len(digests(path)) == 300
        with ZipFile(path) as archive:
            digits += json.loads(archive.read("originals.json")).values()
    assert len(set(digits)) == 1600 + 3 * 300
