import zipfile

import pytest

import sipts
from sipts.demo import sample
from sipts.images.decoding import decode
from tests.pictures import QUICK
from tests.service.serving import serving


@pytest.fixture(scope="package")
def model():
    clean, attacks = sample()
    return sipts.search(clean, {"fgsm": attacks["fgsm"]}, **QUICK).model


@pytest.fixture(scope="package")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "digits é.sipts"
    model.save(path)
    return path


def files(path, model, adversarial):
    with zipfile.ZipFile(path) as archive:
        images = [archive.read(name) for name in archive.namelist() if name.endswith(".png")][:30]
    return [data for data in images if model.predict(decode(data, ""))[0] == adversarial]


@pytest.fixture(scope="package")
def clean(model):
    """PNG files that the model passes."""
    return files(sample()[0], model, False)


@pytest.fixture(scope="package")
def attacked(model):
    """PNG files that it flags."""
    return files(sample()[1]["fgsm"], model, True)


@pytest.fixture(scope="package")
def service(model_file, tmp_path_factory):
    with serving(model_file, tmp_path_factory.mktemp("home")) as running:
        yield running
