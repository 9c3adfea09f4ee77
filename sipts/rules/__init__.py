"""Rules. Each turns an image's features into the log odds of each attack."""

from sipts.registry import import_modules
from sipts.rules.rule import RULES, AnyRule, Rule, Training, decision_rule

import_modules(__name__, __path__)

__all__ = ["RULES", "AnyRule", "Rule", "Training", "decision_rule"]
