"""Models in the hub's layout. They are tiny and lie in folders, so that no test needs the network."""

import json

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from sipts.attacks.classifier import logits, to_floats
from sipts.attacks.generate import generate
from sipts.attacks.loading import load_classifier
from sipts.errors import SiptsError
from sipts.images.preparing import prepare
from sipts.images.recorded_pipelines import recorded_pipeline
from sipts.pipeline import Pipeline
from tests.attacks import tiny
from tests.pictures import photos
from tests.vision_libraries import imported

PHOTO = photos(1, height=75, width=103)[0]
VIT = {"image_processor_type": "ViTImageProcessor", "size": 32}


def save(folder, processor=VIT, model="ResNetForImageClassification"):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], num_labels=3)
    getattr(transformers, model)(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return f"hf:{folder}"


def ours(classifier):
    return logits(classifier, to_floats(prepare(classifier.pipeline, PHOTO)[None]))


@pytest.mark.parametrize(
    ("processor", "pipeline"),
    [
        (VIT | {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.2, 0.3, 0.4]}, Pipeline(resize=(32, 32))),
        (VIT | {"do_rescale": False, "do_normalize": False}, Pipeline(resize=(32, 32))),
        (
            {"image_processor_type": "ConvNextImageProcessor", "size": 32, "crop_pct": 0.875, "resample": 3},
            Pipeline(resize=36, crop=32, interpolation="bicubic", crop_rounding="down"),
        ),
        (
            {"image_processor_type": "BitImageProcessor", "size": 39, "crop_size": 32, "resample": 2},
            Pipeline(resize=39, crop=32, crop_rounding="down"),
        ),
    ],
)
def test_a_model_answers_as_it_does_behind_its_own_processor(tmp_path, processor, pipeline):
    classifier = load_classifier(save(tmp_path, processor))
    inputs = transformers.AutoImageProcessor.from_pretrained(tmp_path, backend="pil")(PHOTO, return_tensors="pt")
    assert classifier.pipeline == pipeline
    assert np.allclose(ours(classifier), classifier.model(inputs["pixel_values"].float()).logits, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("mode", "resize"), [("center", 35), ("squash", (35, 35))])
def test_a_timm_model_answers_as_it_does_in_timm(tmp_path, mode, resize):
    timm = imported("timm")
    settings = {"input_size": (3, 32, 32), "crop_pct": 0.9, "crop_mode": mode, "interpolation": "bicubic"}
    model = timm.create_model("test_resnet", num_classes=3, pretrained_cfg_overlay=settings).eval()
    timm.models.save_for_hf(model, tmp_path, safe_serialization=True)
    classifier = load_classifier(f"hf:{tmp_path}")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    assert classifier.pipeline == Pipeline(resize=resize, crop=32, interpolation="bicubic")
    assert np.allclose(ours(classifier), model(transform(Image.fromarray(PHOTO))[None]).detach(), atol=1e-5)


def test_the_models_pipeline_is_used_and_recorded_even_for_grey_images(tmp_path, out):
    classifier = load_classifier(save(tmp_path / "model"))
    classifier.model.classifier[1].bias -= torch.tensor(logits(classifier, np.full((1, 1, 32, 32), 0.45, "f"))[0])
    summary = generate(classifier, photos(4, height=50, width=60, channels=1), "pgd", out)
    assert summary.pipeline == recorded_pipeline(out) == Pipeline(resize=(32, 32))
    assert {image.shape for image, _ in tiny.contents(out).values()} == {(50, 60)}


def test_neither_code_nor_pickles_are_fetched(tmp_path, monkeypatch):
    files = ["config.json", "model.safetensors", "pytorch_model.bin", "model.pth", "modeling.py", "onnx/config.json"]
    fetched = []

    def download(name, **patterns):
        fetched.extend(huggingface_hub.utils.filter_repo_objects(files, **patterns))
        return str(tmp_path)

    save(tmp_path)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    load_classifier("hf:someone/model")
    assert fetched == files[:2]


def test_a_models_own_code_is_never_run(tmp_path):
    spec = save(tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForImageClassification": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(SiptsError, match="custom code"):
        load_classifier(spec)
    assert not (tmp_path / "ran").exists()


def test_refusals(tmp_path):
    with pytest.raises(SiptsError, match="not a trained classifier"):
        load_classifier(save(tmp_path, model="ResNetModel"))
    with pytest.raises(SiptsError, match="cannot reproduce"):
        load_classifier(save(tmp_path, {"image_processor_type": "MobileViTImageProcessor"}))
    with pytest.raises(SiptsError, match="its own normalisation"):
        load_classifier(save(tmp_path), mean=[0.5])
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(SiptsError, match="pickled ones are never loaded"):
        load_classifier(f"hf:{tmp_path}")
