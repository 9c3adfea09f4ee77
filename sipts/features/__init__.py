"""Feature sets. Each turns images and their filtered selves into the integers that a rule reads."""

from sipts.features.feature_set import FEATURE_SETS, Block, Features, FeatureSet, Layout, feature_set
from sipts.registry import import_modules

import_modules(__name__, __path__)

__all__ = ["FEATURE_SETS", "Block", "FeatureSet", "Features", "Layout", "feature_set"]
