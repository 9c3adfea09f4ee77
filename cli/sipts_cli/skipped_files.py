"""Counting the files that were not images, so that none passes without a word."""

from sipts_cli.output import tell


class SkippedFiles:
    def __init__(self) -> None:
        self._count, self._first = 0, ""

    def add(self, name: str) -> None:
        self._count += 1
        self._first = self._first or name

    def tell(self) -> None:
        if self._count == 1:
            tell(f"Skipped 1 file that is not an image: {self._first}")
        elif self._count:
            tell(f"Skipped {self._count:,} files that are not images, such as {self._first}")
