"""A candidate for the pool: a sequence, the feature set that reads its residual, and the rule that judges those.

One is written `blur > median | texture | linear`. A usual feature set or rule is left out, so most are written as
their sequence alone. That canonical text is a candidate's name.
"""

import functools
from typing import NamedTuple

from sipts import sequences
from sipts.errors import SiptsError
from sipts.features import FEATURE_SETS
from sipts.methods import DEFAULT_METHOD, METHODS, MethodName
from sipts.rules import RULES


class Candidate(NamedTuple):
    name: str
    sequence: str
    features: str
    rule: str


def ending_of(name: str) -> str:
    """What a candidate's name has after its sequence."""
    return "".join(name.partition(" | ")[1:])


@functools.lru_cache(maxsize=4096)
def parse_candidate(text: str, method: MethodName = DEFAULT_METHOD) -> Candidate:
    typed, *named = (part.strip() for part in text.lower().split("|"))
    if len(named) > 2:
        raise SiptsError(f"Write a candidate as 'filters | feature set | rule', unlike {text!r:.120}.")
    sequence, usual_features = sequences.canonical(typed), METHODS[method].features[0]
    features = named[0] if named else usual_features
    usual_rule = FEATURE_SETS[features].rule
    rule = named[1] if len(named) == 2 else usual_rule
    RULES[rule].check_features(FEATURE_SETS[features])
    ending = [features, rule] if rule != usual_rule else [features] if features != usual_features else []
    return Candidate(" | ".join([sequence, *ending]), sequence, features, rule)
