"""Image classifiers from Hugging Face's hub, for transformers or timm, with their own normalisation and pipeline.

Only JSON and safetensors files are fetched, so a model can bring neither code nor pickles.
"""

import importlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sipts.attacks.classifier import Normalise, StandardClassifier, one_line, to_floats
from sipts.attacks.install_hint import install_hint
from sipts.errors import SiptsError
from sipts.images.preparing import prepare
from sipts.pipeline import Pipeline

with install_hint():
    import torch

TRIAL_SIZES = (301, 400), (404, 300), (300, 411), (417, 300), (90, 71)
"""Several shapes, since two ways of rounding a size or a corner agree on some."""

Transform = Callable[[Image.Image], torch.Tensor]


@dataclass(frozen=True)
class _Loaded:
    model: torch.nn.Module
    transform: Transform
    """The library's own way from a picture to the model's input."""
    pipeline: Pipeline
    """Our reading of its resize and crop."""


def load_hub_model(name: str, device: torch.device) -> StandardClassifier:
    """`name` is a repository on the hub, or a folder that holds one."""
    _check_torchvision()
    folder = Path(name if Path(name).is_dir() else _download(name))
    if not any(folder.glob("*.safetensors")):
        raise SiptsError(f"hf:{name} has no safetensors weights, and pickled ones are never loaded")
    config = json.loads((folder / "config.json").read_bytes())
    for_timm = "architecture" in config and "model_type" not in config
    loaded = _from_timm(folder) if for_timm else _from_transformers(folder)
    normalise = _normalisation(loaded.transform)
    if not _reproduces(loaded, normalise):
        raise SiptsError(
            f"hf:{name} prepares images in a way that sipts cannot reproduce; "
            f"load it in a module:function of yours, and give the pipeline as options"
        )
    return StandardClassifier(loaded.model.to(device), normalise=normalise, device=device, pipeline=loaded.pipeline)


def _check_torchvision() -> None:
    """Both libraries import torchvision if it is installed, and neither says what to do when that fails."""
    try:
        importlib.import_module("torchvision")
    except ModuleNotFoundError:
        return  # transformers does without it.
    except RuntimeError as error:
        raise SiptsError(
            f"torchvision was made for another build of PyTorch than {torch.__version__}; "
            f"install both from the same index ({one_line(error)})"
        ) from error


def _download(name: str) -> str:
    with install_hint():
        import huggingface_hub

    return huggingface_hub.snapshot_download(name, allow_patterns=["*.json", "*.safetensors"], ignore_patterns="*/*")


def _from_timm(folder: Path) -> _Loaded:
    with install_hint():
        import timm

    model = timm.create_model(f"local-dir:{folder}", checkpoint_path=folder / "model.safetensors")
    if not getattr(model, "num_classes", None):
        raise SiptsError("the model is not a trained classifier: it has no classes")
    settings = timm.data.resolve_model_data_config(model)
    _, height, width = settings["input_size"]
    resize = int(height / settings["crop_pct"]), int(width / settings["crop_pct"])
    pipeline = Pipeline(
        resize=resize if settings["crop_mode"] == "squash" else resize[0],
        crop=height if height == width else (height, width),
        interpolation=settings["interpolation"],
    )
    return _Loaded(model, timm.data.create_transform(**settings), pipeline)


def _from_transformers(folder: Path) -> _Loaded:
    with install_hint():
        import transformers

    with _quietly(transformers.logging):
        # Left to the model's configuration, the attention may be a kernel that is fetched from the hub.
        model, report = transformers.AutoModelForImageClassification.from_pretrained(
            folder, trust_remote_code=False, use_safetensors=True, attn_implementation="eager", output_loading_info=True
        )
        if report["missing_keys"]:
            raise SiptsError(f"the model is not a trained classifier: it has no {min(report['missing_keys'])}")
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False, backend="pil")
    return _Loaded(
        model,
        lambda picture: processor(picture, return_tensors="pt")["pixel_values"][0],
        _processors_pipeline(processor.to_dict()),
    )


@contextmanager
def _quietly(logging: Any) -> Iterator[None]:
    """transformers warns at length of things that are either harmless or refused here in one line."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def _processors_pipeline(settings: dict[str, Any]) -> Pipeline:
    size = _size(settings.get("size")) if settings.get("do_resize") else None
    crop = _size(settings.get("crop_size")) if settings.get("do_center_crop") else None
    if settings.get("crop_pct") and isinstance(size, int) and not crop:  # ConvNeXt's processor, which ResNets use too.
        size, crop = (int(size / settings["crop_pct"]), size) if size < 384 else ((size, size), None)
    return Pipeline.model_validate(
        {
            "resize": size,
            "crop": crop[0] if isinstance(crop, tuple) and crop[0] == crop[1] else crop,
            "interpolation": Image.Resampling(settings.get("resample", Image.Resampling.BILINEAR)).name.lower(),
            "crop_rounding": "down" if crop else "even",
        }
    )


def _size(size: dict[str, int] | None) -> int | tuple[int, int] | None:
    size = size or {}
    return (size["height"], size["width"]) if "height" in size else size.get("shortest_edge")


def _normalisation(transform: Transform) -> Normalise:
    """Measured on black and white, since processors spell it in many ways."""
    black, white = (transform(Image.new("RGB", (64, 64), colour)).double() for colour in ("black", "white"))
    middle = np.s_[:, black.shape[1] // 2, black.shape[2] // 2]
    std = 1 / (white[middle] - black[middle])
    return Normalise(tuple((-black[middle] * std).tolist()), tuple(std.tolist()))


def _reproduces(loaded: _Loaded, normalise: Normalise) -> bool:
    """Whether our pipeline and normalisation give what the library's transform does, to a tenth of a grey level."""
    for size in TRIAL_SIZES:
        image = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
        ours = normalise(torch.from_numpy(to_floats(prepare(loaded.pipeline, image))))
        theirs = loaded.transform(Image.fromarray(image))
        if ours.shape != theirs.shape or (ours - theirs).abs().max() > 0.1 / 255 / max(normalise.std):
            return False
    return True
