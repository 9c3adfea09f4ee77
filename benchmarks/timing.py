"""Timing calls and whole commands."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass


def best_of(repeats: int, function: Callable[[], object]) -> float:
    """The least seconds that a call takes, after one to warm up."""
    function()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times)


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    output: str


# Linux hands a process's peak memory on to its children, so a small process stands between us and the command.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, end="")
sys.exit(status)
"""


def python(*arguments: object) -> Run:
    """Run Python with a new, empty sipts installation. Exit status 1 is how `detect` says that it flagged."""
    with tempfile.TemporaryDirectory() as home:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SIPTS_")}
        command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=environment | {"SIPTS_HOME": home}, capture_output=True, text=True)
    if done.returncode > ("detect" in arguments):
        raise RuntimeError(done.stderr)
    output, _, figures = done.stdout.rpartition("\n")
    seconds, megabytes = map(float, figures.split())
    return Run(seconds, megabytes, output)


def command(*arguments: object) -> Run:
    return python("-m", "sipts_cli", *arguments)
