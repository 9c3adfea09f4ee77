import subprocess
import sys

import numpy as np
import pytest
from art.defences.detector.evasion import EvasionDetector
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from sipts import SiptsError
from sipts.images.read import read
from sipts.integrations.art import SiptsDetector
from sipts.integrations.sklearn import SiptsClassifier
from sipts.pipeline import Pipeline
from tests.pictures import QUICK, SHORT

TINY = {**SHORT, "settings": QUICK}


@pytest.fixture
def labelled(digits):
    return np.concatenate(digits), np.repeat([0, 1], [len(images) for images in digits])


def test_the_estimator_cross_validates_on_flat_rows(labelled):
    images, labels = labelled
    rows = images.reshape(len(images), -1) / 255
    areas = cross_val_score(SiptsClassifier(**TINY), rows, labels, cv=2, scoring="roc_auc", error_score="raise")
    assert areas.min() > 0.8


def test_the_estimator_agrees_with_its_sipts(labelled):
    images, labels = labelled
    estimator = clone(SiptsClassifier(settings=QUICK | {"length": 2}, **SHORT)).set_params(fpr=0.05)
    with pytest.raises(NotFittedError):
        estimator.predict(images)
    model = estimator.fit(images, labels, attacks=np.where(labels, "fgsm", "")).model_
    assert (model.attacks, model.budget.fpr, model.lineage.settings.length) == (("fgsm",), 0.05, 2)
    assert estimator.predict(images).tolist() == model.predict(images).tolist()
    assert ((estimator.decision_function(images) > 0) == model.predict(images)).all()


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2], [0, 1], ["clean", "fgsm", "fgsm"]])
def test_labels_must_be_clean_or_adversarial(mixed, labels):
    with pytest.raises(SiptsError, match="0 for clean"):
        SiptsClassifier().fit(mixed[:3], labels)


def test_the_art_detector_fits_on_one_hot_labels(labelled):
    images, labels = labelled
    x = (images.transpose(0, 3, 1, 2) / 255).astype(np.float32)
    detector = SiptsDetector(**QUICK)
    assert isinstance(detector, EvasionDetector)
    detector.fit(x, np.eye(2)[labels], batch_size=32, nb_epochs=1)
    report, flagged = detector.detect(x)
    assert flagged.tolist() == (report["scores"] > report["threshold"]).tolist()
    assert (flagged == labels).mean() > 0.8


def test_the_art_detector_never_calls_an_unjudged_image_clean(model):
    with pytest.raises(SiptsError, match="no SIPTS yet"):
        SiptsDetector().detect(np.zeros((1, 28, 28)))
    with pytest.raises(SiptsError, match="its size"):
        SiptsDetector(model).detect(np.zeros((1, 99, 99)))


def test_no_row_changes_how_the_art_detector_reads_another(model, mixed):
    x = mixed / 255
    assert SiptsDetector(model).detect(x)[0]["scores"].tolist() == model.score(mixed).tolist()
    x[3] *= 255
    with pytest.raises(SiptsError, match=r"^\[3\]: .*0 to 1 .*white="):
        SiptsDetector(model).detect(x)
    with pytest.raises(SiptsError, match=r"^\[0\]: .*would be black"):
        SiptsDetector(model, white=255).detect(x)
    assert SiptsDetector(model, white=255).detect(mixed.astype(float))[1].tolist() == model.predict(mixed).tolist()


@pytest.mark.parametrize(("white", "other"), [(1, 255), (255, 1)])
def test_the_estimator_keeps_the_scale_that_it_was_fitted_on(labelled, white, other):
    images, labels = labelled
    x = images * (white / 255)
    estimator = SiptsClassifier(**TINY).fit(x, labels)
    for form in x, x.astype(np.float32), images:
        assert estimator.predict(form).tolist() == estimator.model_.predict(images).tolist()
    x[5] = images[5] * (other / 255)
    for use in estimator.predict, lambda x: clone(estimator).fit(x, labels), lambda x: SiptsDetector().fit(x, labels):
        with pytest.raises(SiptsError, match=r"^\[5\]: .*white="):
            use(x)


@pytest.mark.parametrize("prepared", [False, True])
def test_the_adapters_apply_the_pipeline_unless_images_are_prepared(labelled, mixed, prepared):
    estimator = SiptsClassifier(prepared=prepared, **TINY).fit(*labelled)
    model, pipeline = estimator.model_, Pipeline(resize=32, crop=28)
    expected = model.score(mixed if prepared else read(mixed, pipeline=pipeline))
    estimator.model_ = model.changed(pipeline=pipeline)
    assert estimator.decision_function(mixed).tolist() == (expected - model.threshold).tolist()
    assert SiptsDetector(estimator.model_, prepared=prepared).detect(mixed)[0]["scores"].tolist() == expected.tolist()


def test_scoring_and_guarding_import_no_framework(model, tmp_path):
    model.save(tmp_path / "model.sipts")
    script = """
import sys, numpy, sipts
model, images = sipts.load(sys.argv[1]), numpy.zeros((2, 28, 28))
model.score(images), sipts.Guard(len, model)(images)
print(*sys.modules)
"""
    imported = set(subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.sipts"], text=True).split())
    assert "sipts.detector.scorer" in imported
    assert not imported & {"sqlalchemy", "sqlite3", "psycopg", "celery", "streamlit", "fastapi", "torch", "sklearn"}
