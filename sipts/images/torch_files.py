"""Tensors in .safetensors files, and in the .pt and .pth files that torchattacks and AutoAttack write."""

import sys
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from sipts.errors import SiptsError
from sipts.images.arrays import Array, as_array
from sipts.images.named_arrays import choose, image_arrays

NOT_TENSORS = "is damaged, or holds more than tensors, which PyTorch's safe loader refuses; save the tensors alone"
MAX_DEPTH = 3


def safetensors_array(path: Path, key: str | None) -> Iterator[Array]:
    from safetensors import SafetensorError, safe_open

    path.stat()  # The library's own error for a missing file repeats the path.
    try:
        with safe_open(path, "numpy") as file:
            shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118  It is no dict.
            name = choose(list(shapes), image_arrays(shapes), key)
            numpy_lacks = file.get_slice(name).get_dtype().startswith(("BF", "F8"))
        if numpy_lacks:
            _torch()
        with safe_open(path, "pt" if numpy_lacks else "numpy") as file:
            tensor = file.get_tensor(name)
    except SafetensorError as error:
        raise SiptsError("is not a safetensors file, or is damaged or cut short") from error
    yield as_array(tensor)


def torch_array(path: Path, key: str | None) -> Iterator[Array]:
    path.stat()
    torch = _torch()
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception as error:  # A damaged pickle fails in many ways, and PyTorch's advice is to load it unsafely.
        raise SiptsError(NOT_TENSORS) from error
    tensors = dict(_named_tensors(saved, ()))
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    yield as_array(tensors[choose(list(shapes), image_arrays(shapes), key)])


def _named_tensors(saved: Any, names: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Each tensor by its keys or positions, joined by dots. A list of like images or batches counts as one."""
    torch = _torch()
    if torch.is_tensor(saved):
        yield ".".join(names), saved
    elif isinstance(saved, list) and _are_alike(saved):
        yield ".".join(names), torch.cat([part if part.ndim == 4 else part[None] for part in saved])
    elif isinstance(saved, Mapping | list | tuple) and len(names) < MAX_DEPTH:
        for name, part in saved.items() if isinstance(saved, Mapping) else enumerate(saved):
            yield from _named_tensors(part, (*names, str(name)))


def _are_alike(parts: list[Any]) -> bool:
    """Two are as likely to be the clean images and the attacked ones."""
    if len(parts) < 3 or not all(map(_torch().is_tensor, parts)):
        return False
    return len({(part.ndim, part.shape[-3:], part.dtype) for part in parts}) == 1 and parts[0].ndim in (3, 4)


def _torch() -> ModuleType:
    try:
        import torch
    except ImportError as error:
        raise SiptsError(f'reading it needs PyTorch: run {sys.executable} -m pip install "sipts[torch]"') from error
    return torch
