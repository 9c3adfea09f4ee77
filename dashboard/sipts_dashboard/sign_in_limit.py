"""A limit on how fast the token can be guessed."""

from cachetools import TTLCache

SECONDS = 60
FROM_ONE_ADDRESS = 10
FROM_ALL = 100


class WrongGuesses:
    """Those of the last minute. Ask `too_many` before looking at a guess, or the answer would still tell."""

    def __init__(self) -> None:
        self._recent: TTLCache[tuple[str, object], None] = TTLCache(FROM_ALL, SECONDS)

    def too_many(self, address: str) -> bool:
        addresses = [guesser for guesser, _ in self._recent]
        return len(addresses) >= FROM_ALL or addresses.count(address) >= FROM_ONE_ADDRESS

    def add(self, address: str, cookie: str | None = None) -> None:
        """A cookie counts once, since a browser goes on sending one that is out of date."""
        self._recent[address, cookie or object()] = None
