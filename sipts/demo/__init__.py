"""A small sample of clean and attacked digits for `sipts demo`. CREDIT.md says where they come from."""

from pathlib import Path


def sample() -> tuple[Path, dict[str, Path]]:
    """The zip of clean images, and each attack's zip by name."""
    folder = Path(__file__).parent
    return folder / "clean.zip", {name: folder / f"{name}.zip" for name in ("fgsm", "jsma", "cw")}
