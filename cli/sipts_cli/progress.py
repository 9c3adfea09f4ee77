"""Telling the user on stderr that work goes on."""

import functools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sipts_cli.output import console, plain, tell

if TYPE_CHECKING:
    from rich.progress import Progress

    from sipts_orchestrator.attempt import Watcher
    from sipts_store import Store
    from sipts_workers.runners import Runners

STAGES = {"search": "Searching", "fit": "Fitting the finalists", "test": "Testing"}
NOTE_SECONDS = 30
"""How soon a note may be repeated."""


class Bar:
    """One bar that moves from stage to stage. In a log, each stage is a line."""

    def __init__(self, progress: "Progress") -> None:
        self._progress, self._task = progress, progress.add_task("", visible=False)
        self._label = ""
        self._noted: dict[str, float] = {}

    def reading(self, name: str, images: int) -> None:
        self._show(f"Reading {name}", images, None)

    def stage(self, stage: str, done: int, total: int) -> None:
        self._show(STAGES.get(stage, stage), done, total)

    def note(self, note: str | None) -> None:
        if note and time.monotonic() >= self._noted.get(note, 0):
            self._noted[note] = time.monotonic() + NOTE_SECONDS
            tell(f"({note})")

    @property
    def watcher(self) -> "Watcher":
        from sipts_orchestrator.attempt import Watcher

        return Watcher(self.stage, self.note)

    def _show(self, label: str, done: int, total: int | None) -> None:
        if label != self._label:
            self._label = label
            self._progress.remove_task(self._task)
            self._task = self._progress.add_task(plain(label), total=total)
            if self._progress.disable:
                tell(f"{label}…")
        self._progress.update(self._task, completed=done, total=total)


@contextmanager
def progress_bar() -> Iterator[Bar]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    stderr = console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=stderr, transient=True, redirect_stdout=False, disable=not stderr.is_terminal)
    with progress:
        yield Bar(progress)


@contextmanager
def working(store: "Store", threads: int | None) -> Iterator[tuple["Runners", "Watcher"]]:
    """What a command needs to run tasks in view of the user."""
    from sipts_workers.runners import open_runners

    announce_compiling()
    with open_runners(store, threads) as runners, progress_bar() as bar:
        yield runners, bar.watcher


@functools.cache
def announce_compiling() -> None:
    """Explain the first run's pause. Numba sends this event only for a kernel that is not in its cache."""
    from numba.core import event

    class Announcer(event.Listener):
        told = False

        def on_start(self, _: event.Event) -> None:
            if not self.told:
                self.told = True
                tell("Compiling kernels for this processor. Later runs take them from a cache, if one is writable.")

        def on_end(self, _: event.Event) -> None:
            pass

    event.register("numba:compile", Announcer())
