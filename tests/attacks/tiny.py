"""Tiny pictures of stripes, and a classifier that learns their direction in under a second."""

import json
from functools import cache
from itertools import cycle
from pathlib import PurePath
from zipfile import ZipFile

import numpy as np
import torch
from PIL import Image
from torch import nn

from sipts.attacks.classifier import to_floats

SIDE = 12


def images(count, seed=0, channels=3, classes=3):
    """N×H×W×C pixels and their classes: faint level, upright or slanting stripes under a little noise."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    rows, columns = np.mgrid[:SIDE, :SIDE]
    stripes = np.sin(np.stack([rows, columns, rows + columns]) * 0.8)[labels, ..., None]
    brightness = rng.uniform(90, 160, (count, 1, 1, channels))
    noise = rng.normal(0, 2, (count, SIDE, SIDE, channels))
    return np.rint(brightness + 15 * stripes + noise).astype(np.uint8), labels


@cache
def classifier(channels=3, classes=3):
    """Trained once and shared, so copy it before changing it."""
    pixels, labels = images(120, seed=1, channels=channels, classes=classes)
    inputs, targets = torch.tensor(to_floats(pixels)), torch.tensor(labels)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        net = nn.Sequential(nn.Conv2d(channels, 4, 3, stride=2), nn.Tanh(), nn.Flatten(), nn.Linear(100, classes))
    optimiser = torch.optim.Adam(net.parameters(), lr=0.02)
    for _ in range(80):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(inputs), targets).backward()
        optimiser.step()
    return net.eval().requires_grad_(False)


class Calling(nn.Module):
    """A function as a classifier."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return self.function(images)


def enlarged(pixels, sizes):
    """The images at these heights and widths, in turn."""
    return [
        np.array(Image.fromarray(image).resize(size[::-1], Image.Resampling.BICUBIC))
        for image, size in zip(pixels, cycle(sizes))
    ]


def contents(path):
    """Each image of a zip of attacks and its link in originals.json, by name."""
    with ZipFile(path) as archive:
        originals = json.loads(archive.read("originals.json"))
        assert [name for name in archive.namelist() if not name.endswith(".json")] == list(originals)
        return {name: (np.array(Image.open(archive.open(name))), original) for name, original in originals.items()}


def position(name):
    return int(PurePath(name).stem)


def write_folder(folder, pixels, subfolders):
    """Save each image as `folder/subfolder/index.png`."""
    for index, (image, subfolder) in enumerate(zip(pixels, subfolders, strict=True)):
        (folder / str(subfolder)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.squeeze()).save(folder / str(subfolder) / f"{index}.png")
    return folder
