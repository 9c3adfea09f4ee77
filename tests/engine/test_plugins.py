"""Parts that other packages supply, and code that changes under a job or a SIPTS."""

from dataclasses import replace

import numpy as np
import pytest

import sipts
from sipts import fingerprints
from sipts.engine.job import run_job
from sipts.engine.local import thread_runner
from sipts.engine.planning import make_plan
from sipts.engine.stages import JobStages
from sipts.features import FEATURE_SETS
from sipts.filters import image_filter
from sipts.filters.registry import FILTERS
from sipts.images.dataset import make_dataset
from tests.pictures import QUICK, dense, photos

CLEAN, ATTACKS = photos(60), {"dense": dense(photos(40, 1))}


@pytest.fixture
def install(monkeypatch):
    """Gives the filter `mine` this code, as a new release of its package would."""
    for registry in FILTERS, FEATURE_SETS:
        monkeypatch.setattr(registry, "_parts", {name: registry[name] for name in registry.names()})

    def install(function):
        def mine(images):
            return function(images)

        FILTERS._parts.pop("mine", None)
        image_filter()(mine)
        fingerprints._fingerprint.cache_clear()

    yield install
    fingerprints._fingerprint.cache_clear()


def test_a_file_notices_that_its_plug_in_has_changed(install):
    install(lambda images: np.roll(images, 1, axis=3))
    saved = sipts.search(CLEAN, ATTACKS, filters=["mine"], strict=True, **QUICK).model.to_bytes()
    assert list(sipts.Sipts.from_bytes(saved).plugins) == ["filter mine"]
    install(lambda images: np.roll(images, 2, axis=3))
    with pytest.raises(sipts.SiptsError, match="the filter mine gives other results"):
        sipts.Sipts.from_bytes(saved)


@pytest.mark.parametrize("fault", [lambda x: x[..., 1:], lambda x: x / 2, lambda x: x[:1], lambda x: None])
def test_a_plug_ins_output_is_checked(install, fault):
    install(fault)
    with pytest.raises(sipts.SiptsError, match="filter mine must return uint8 of shape"):
        sipts.search(CLEAN, ATTACKS, filters=["mine"], **QUICK)


def test_a_job_does_not_go_on_with_other_features(install):
    blobs, settings = {}, sipts.Settings.of(**QUICK)
    plan = make_plan(make_dataset(CLEAN, blobs), {"dense": make_dataset(ATTACKS["dense"], blobs)}, settings, blobs)
    texture = FEATURE_SETS["texture"]
    FEATURE_SETS._parts["texture"] = replace(texture, compute=lambda *pair: texture.compute(*pair) + np.int16(1))
    fingerprints._fingerprint.cache_clear()
    with thread_runner(blobs) as run, pytest.raises(sipts.SiptsError, match="texture gives other results"):
        run_job(JobStages(plan, settings, blobs, run))
