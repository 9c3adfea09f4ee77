"""The wheel holds all that the product needs, and asks for the packages that it imports and no others."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from zipfile import ZipFile

OPTIONAL = {
    "attacks": "attacks",
    "redteam": "attacks",
    "art.py": "attacks",
    "sklearn.py": "sklearn",
    "differentiable.py": "attacks",
    "torch_files.py": "torch",
}
"""The folders and modules that may import an extra's packages."""


def packages(root):
    return [root / "sipts", *root.glob("*/sipts_*")]


def imported(file):
    nodes = list(ast.walk(ast.parse(file.read_bytes())))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    tops = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    return {top for top in tops if not top.startswith("sipts")}


def names(requirements):
    return {re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-") for requirement in requirements}


def test_holds_every_file_of_every_package(root, wheel):
    with ZipFile(wheel) as archive:
        shipped = set(archive.namelist())
    for package in packages(root):
        files = [path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
        assert {path.relative_to(package.parent).as_posix() for path in [*files, package / "py.typed"]} <= shipped
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in shipped)


def test_the_dependencies_are_what_the_source_imports(root):
    project, providers = tomllib.loads((root / "pyproject.toml").read_text())["project"], packages_distributions()
    required, extras = names(project["dependencies"]), project["optional-dependencies"]
    used = {"psycopg"}  # SQLAlchemy imports it.
    for file in (file for package in packages(root) for file in package.rglob("*.py")):
        needs = names(name for module in imported(file) for name in providers[module])
        allowed = [names(extras[OPTIONAL[part]]) for part in file.relative_to(root).parts if part in OPTIONAL]
        assert needs <= required.union(*allowed), file
        used |= needs
    assert used == required.union(*(names(extras[extra]) for extra in OPTIONAL.values()))
