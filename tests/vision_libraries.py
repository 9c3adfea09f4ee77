"""torchvision and timm, which import only beside the build of PyTorch that torchvision was made for."""

import importlib
import os

import pytest


def imported(name):
    """The module. One that does not import is a skip that names it, or a failure when CI is set."""
    try:
        return importlib.import_module(name)
    except (ImportError, RuntimeError) as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} does not import: {error}")
