"""The constants that shape what a search finds, each with its reason. A SIPTS's lineage records them.

None is read when an image is scored: those are in the SIPTS file, or are part of a feature set's version.
"""

# The split

TEST_ONE_IN = 4
LIKELY_TWINS, SURE_TWINS = 0.65, 0.36
"""Two images' distance, as a share of the usual one. A missed twin leaks, while a false one only ties two images to
one part, so both are generous."""
LARGEST_GROUP = 64
"""Likeness alone never grows a group of twins past this."""

# The plan

FITTED_IMAGES = 3000
"""The most images of a dataset that fit a rule. More add nothing to a rule of a hundred weights."""
COPIED_CLEAN, COPIED_ATTACKED = 1500, 300
"""The most clean images, and the most of each attack, of which processed copies are made."""
PLENTY_OF_CLEAN = 3000
"""From this many clean training images on, a share of them is kept for the threshold alone."""
RESERVED_ONE_IN = 3
FEWEST_FALSE_ALARMS, ENOUGH_FALSE_ALARMS = 6, 30
"""Counts that the budget should allow among the clean images: before any are reserved, and beyond which more
images do not steady the threshold."""
SIZE_SLACK = 1.5
"""How many times longer or shorter than the fitted images' a judged image's sides may be."""

# The search

COST_PENALTY = 0.002
"""The share of its fitness that a sequence gives up for each unit of cost, so that the cheaper of equals wins."""
LEAST_GAIN = 0.005
"""A best fitness that rises by less than this share has not improved."""
ENOUGH_FITNESS = 20
"""Nor has one that rises beyond this. Only d′ gets so far, and by then nothing is left to miss."""
BREEDING_TRIES = 30
"""How often a child that repeats a known candidate is bred again. In a small space all may be known."""
SPLICE_CHANCE = 0.3
"""How often a child joins the start of one parent to the end of the other."""
NEW_FEATURES_CHANCE = 0.15
"""How often a child keeps its parent's sequence and takes another feature set."""
SHIFT_CHANCE = 0.4
"""How often a string of bits loses one gene and gains another elsewhere. Crossover and flips never move a filter."""
CHEAP_FILTER = 2
"""A filter that costs more is drawn less often, since each try of it costs as much as many of the others."""
FINALISTS = 8
"""How many of each attack's fittest candidates, each with other filters, compete for the pool."""

# Rules

CLEAN_WEIGHT = 0.85
"""The clean images' share of a discriminant's covariance. Attacks vary mostly in strength, which says little about
where the boundary lies, while false positives come from the clean images' spread."""
RARITY_OF_PROCESSING = 1
"""How much less likely, in log odds, a harmless image is to be processed than not to be."""
DISGUISE_BUDGET = 2
"""How many times the false-positive budget of harmless copies may look surely like a processed attack."""
STRANGENESS, ALARM = 0.3, 6
"""How far, in standard deviations on average, features may rise beyond those of every harmless image before that
alone makes an image suspect; and the log odds that it reaches at twice as far."""
NEIGHBOURS, REMEMBERED_EXAMPLES = 15, 300
"""For the paper's vote of nearest neighbours: how many vote, and the most that are kept of each class."""
NAMING_RIDGE = 1e-3
"""The share of the mean variance that is added to each feature's, when attacks are told from each other."""

# The pool and its sets

MEMBERS_PER_ATTACK = 3
COST_OF_A_MEMBER = 0.005
"""How much each unit of a sequence's cost raises the loss by which members are chosen."""
ALIKE_MEMBERS = 0.98
"""Members whose scores on harmless images correlate beyond this are not really different."""
NEAR_THE_BEST = 0.02
"""How far below the best recall, beyond two standard errors, a member still votes on an attack."""
USEFUL_RECALL = 0.5
"""An attack with less recall than this is not covered."""
BEST_F1_FPR = 0.03
"""Where there is no budget, members and sets are compared at about the rate that the best F1 tends to have."""
MOST_SETS, MOST_SHARE_OF_SETS = 128, 0.4
"""How many sets can be drawn, and in what share of so many one member may be."""
USUAL_SET_SIZE = 4
"""Larger sets are tried only while no smaller one covers every attack."""
LISTED_SETS, MEASURED_SETS = 100_000, 600
"""Beyond the first number of combinations a random sample stands in for them. The second number are measured."""
SET_SLACK = 0.003
"""How far below the best set's mean recall, beyond its standard error, a set may be and still be drawn."""
MEMBER_PRICE, VARIETY_PRIZE = 0.001, 0.0005
"""The recall that one more member in a set must gain, and that may be given up for twice as many sets."""
CONFUSED_ATTACKS = 0.2
"""Two attacks are one family if either is given the other's name this often."""

# The threshold

PROCESSED_BUDGET = 2.5
"""How many times the false-positive budget each kind of harmless processing may use."""
SURE = 2.0
"""Log odds that need no margin: a threshold lies above them only where the budget puts it there."""
F1_BLUR = 0.5
"""How far, in log odds, scores are smeared when looking for the best F1, so that no one image decides it."""


def values() -> dict[str, float]:
    return {name.lower(): value for name, value in globals().items() if name.isupper()}
