"""Clean images that look attacked. A few that really are set the threshold among the attacks, and cost much recall."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from sipts import tuning
from sipts.frozen import Frozen
from sipts.metrics import Scores

MOST_NAMED = 1000


class Suspects(Frozen):
    count: int
    sources: tuple[str, ...]
    """The most suspect first."""
    recall_with: float
    recall_without: float
    """The mean recall, when the threshold is set with them and without."""
    dropped: bool = False

    def __str__(self) -> str:
        named = ", ".join(self.sources[:10]) + ", …" * (self.count > 10)
        one = self.count == 1
        opening = "1 clean image looks attacked" if one else f"{self.count:,} clean images look attacked"
        opening += f" and {'was' if one else 'were'} left out" if self.dropped else ""
        effect = "which raised" if self.dropped else f"and leaving {'it' if one else 'them'} out would raise"
        return f"{opening}, {effect} recall from {self.recall_with:.0%} to {self.recall_without:.0%}: {named}"


def suspicion_line(clean: Scores, attacks: Sequence[Scores]) -> float:
    """The score beyond which an image is like nearly all of some attack's, and unlike nearly all clean ones."""
    usual = np.quantile(clean, 1 - tuning.MOST_SUSPECTS)
    floors = (float(np.quantile(scores, tuning.UNUSUALLY_FAINT)) for scores in attacks)
    return min((max(floor, tuning.SURE) for floor in floors if floor > usual), default=np.inf)


def worth_telling(
    sources: Sequence[str], scores: NDArray[np.floating], with_them: Sequence[float], without: Sequence[float]
) -> Suspects | None:
    """Given each attack's recall both ways. Any collection has a few odd images, so they must cost something."""
    if np.max(np.subtract(without, with_them)) < tuning.COSTLY_SUSPECTS:
        return None
    ranked = tuple(sources[n] for n in np.argsort(-scores, kind="stable")[:MOST_NAMED])
    return Suspects(count=len(sources), sources=ranked, recall_with=fmean(with_them), recall_without=fmean(without))
