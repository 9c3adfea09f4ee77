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
PLENTY_OF_CLEAN = 3000
"""From this many clean training images on, a share of them is kept for the threshold alone."""
RESERVED_ONE_IN = 3
FEWEST_FALSE_ALARMS, ENOUGH_FALSE_ALARMS = 6, 30
"""Counts that the budget should allow among the clean images: before any are reserved, and beyond which more
images do not steady the threshold."""
SIZE_SLACK = 1.5
"""How many times longer or shorter than the fitted images' a judged image's sides may be."""
FEW_STRAYS, SHARE_OF_STRAYS = 2, 0.01
"""So many of a dataset's images, or this share of them, do not widen the sizes and channels that are accepted."""

# Copies

TILE_SIDE = 96
"""Training copies are tiles, since many small ones, each processed in its own way, teach more than a few whole ones."""
TILE_SHIFT, SHIFTED_SHARE = 2, 0.7
"""An image no larger than a tile is moved by up to so many pixels, in this share of its copies."""
COPIES_OF_A_TILE, LEAST_COPIES = 10, 14
"""How many training copies each tile's worth of an image gets, and the fewest for a small image."""
MOST_TILES, MOST_TILE_PIXELS = 14_000, 70_000_000
"""Of the clean images."""
ATTACKED_TILES, SYNTHETIC_TILES = 1.4, 0.1
"""How many times as many the attacks get together, and each synthetic perturbation."""
STRICT_TILES = 0.3
"""The share of all those that a strict job makes. With no processing, more would only repeat each other."""
TURNS_UNPROCESSED = 5
"""The weight of tiles with no processing, beside each kind's own turns."""
EARLIER_STEP_CHANCE = 0.07
"""How often each other kind of processing comes before a tile's encoding."""
RECOLOURED_SHARE = 0.3
"""The clean tiles whose channels are swapped, so that a rule cannot learn the few colours that the images have."""
BUSIER_SHARE = 0.3
"""The clean tiles that are made busier and more colourful. Such photographs are the likeliest false alarms."""
STATIC_SHARE = 0.12
"""The synthetic waves that are loud white noise instead. They are easy, so few are enough."""
LARGEST_ORIGINAL = 2
"""An original over so many times the pipeline's size is shrunk to that before it is processed."""
SEARCHED_CLEAN_COPIES, SEARCHED_ATTACKED_COPIES = 1000, 40
COPIED_CLEAN, COPIED_ATTACKED = 750, 300
SYNTHETIC_COPIES = 150
REPORTED_CLEAN_COPIES, REPORTED_ATTACKED_COPIES = 300, 100
"""The most clean images, and the most of each attack, that are copied whole: for fitness, validation and reports."""

# The search

COST_PENALTY = 0.002
"""The share of its fitness that a sequence gives up for each unit of cost, so that the cheaper of equals wins."""
LEAST_GAIN = 0.005
"""A best fitness that rises by less than this share has not improved."""
ENOUGH_FITNESS = 6
"""Nor has one that rises beyond this. Only d′ gets so far, and by then hardly anything is left to miss."""
CHILDREN_WHEN_ENOUGH = 2
"""A population with that fitness breeds only so many in a generation, and leaves the time to the others."""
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
MOST_FINALISTS, OTHER_FINALISTS = 12, 1
"""The most in all with the first feature set, and with each other."""

# Rules

CLEAN_WEIGHT = 0.85
"""The clean images' share of a discriminant's covariance. Attacks vary mostly in strength, which says little about
where the boundary lies, while false positives come from the clean images' spread."""
RARITY_OF_PROCESSING = 1
"""How much less likely, in log odds, a harmless image is to be processed than not to be."""
RARITY_OF_JPEG, RARITY_OF_RESIZING = 0.8, 3
"""The same for an attacked image. Resizing hides little, so taking it as likelier would only spend the budget."""
BALANCED_FPR, BALANCING_ROUNDS, MOST_BALANCING = 0.01, 10, 5
"""The false-positive rate at which the discriminants against each kind of processing are balanced, in how many
rounds, and the most log odds by which one is lowered."""
DISGUISE_BUDGET = 2
"""How many times the false-positive budget of harmless copies may look surely like a processed attack."""
STRANGENESS, ALARM = 0.3, 6
"""How far, in standard deviations on average, features may rise beyond those of every harmless image before that
alone makes an image suspect; and the log odds that it reaches at twice as far."""
HIDDEN_UNITS = 32
"""In each of a network's two hidden layers. They are few, since every region of every image passes through them."""
LEARNING_RATE, WEIGHT_DECAY = 0.005, 1500
"""The decay is shared out over the steps, so that longer training on more images is held back no more."""
NOISE_GAIN = 0.5
"""A network's features are whitened as if their noise were so many times what their layout says."""
BATCH_ROWS, LEAST_BATCH, REGIONS_IN_TRAINING = 576, 96, 16
"""A batch has about so many regions, of at least so many images, and takes at most so many of one image."""
EPOCHS, LEAST_STEPS, MOST_STEPS = 6, 150, 3000
COST_OF_FALSE_ALARM = 3
"""In training, beside that of a miss. It draws the network's attention to where the threshold will lie."""
INVISIBLE_SHARE = 0.07
"""The share of attacked copies that are taken to show nothing of their attack."""
SYNTHETIC_SHARE, LOCAL_SYNTHETIC_SHARE = 0.12, 0.6
"""Of the attacked images in a batch. Users bring few distinct patches, so the worst region leans on more."""
LOCAL_SHIFT = 0.5
"""An attack is local if it moves the lower quartile of its regions' scores less than this share of their mean."""
ROUNDS = 10
"""Of training. Between them, out-of-fold scores steer which images are drawn."""
ERASED_AUC, VISIBLE_AUC = 0.65, 0.78
"""An attack that has the first AUC after encoding is hardly trained on; with the second, fully."""
WATCHED_TAIL, CAUTION_STEP, MOST_CAUTION = 0.1, 0.5, 4
"""After each round, the mean score of this top share of a kind of harmless image is compared with that of all kinds.
So much of the excess is added to the log odds against flagging that kind, up to the most."""
NEIGHBOURS, REMEMBERED_EXAMPLES = 15, 300
"""For the paper's vote of nearest neighbours: how many vote, and the most that are kept of each class."""
NAMING_RIDGE = 1e-3
"""The share of the mean variance that is added to each feature's, when attacks are told from each other."""

# The pool and its sets

MEMBERS_PER_TEAM = 3
COST_OF_A_MEMBER = 0.005
"""How much each unit of a sequence's cost raises the loss by which members are chosen."""
ALIKE_MEMBERS = 0.98
"""Members whose scores on harmless images correlate beyond this are not really different."""
NEAR_THE_BEST = 0.02
"""How far below the best recall, beyond two standard errors, a member still votes on an attack."""
USEFUL_RECALL = 0.5
"""An attack with less recall than this is not covered."""
HOPELESS_RECALL = 0.2
"""A team for a processed attack with less recall than this would only spend the budget."""
WORTH_OF_ENCODED, WORTH_OF_SYNTHETIC = 0.5, 0.15
"""How much recall on encoded attacks, some of which no longer fool anything, and on a synthetic perturbation counts
beside that on an attack as it was given."""
BEST_F1_FPR = 0.03
"""Where there is no budget, members and sets are compared at about the rate that the best F1 tends to have."""
MOST_SETS, MOST_SHARE_OF_SETS = 128, 0.4
"""How many sets can be drawn, and in what share of so many one member may be."""
USUAL_SET_SIZE, LONE_VOTERS = 4, 2
"""Larger sets are tried only while no smaller one covers every attack. Up to so many members that are alone in a
team, and so are in every set, do not count."""
LISTED_SETS, MEASURED_SETS = 100_000, 600
"""Beyond the first number of combinations a random sample stands in for them. The second number are measured."""
SET_SLACK = 0.003
"""How far below the best set's mean recall, beyond its standard error, a set may be and still be drawn."""
FEWEST_SETS = 4
"""So many are drawn even if they are further below it, as long as they are near the best."""
MEMBER_PRICE, VARIETY_PRIZE = 0.001, 0.0005
"""The recall that one more member in a set must gain, and that may be given up for twice as many sets."""
CONFUSED_ATTACKS = 0.2
"""Two attacks are one family if either is given the other's name this often."""

# The threshold

PROCESSED_BUDGET = 2.5
"""How many times the false-positive budget each kind of harmless processing may use."""
SURE = 2.0
"""Log odds that need no margin: a threshold lies above them only where the budget puts it there."""
ALARM_BLUR, CATCH_BLUR = 0.17, 0.45
"""How far, in log odds, harmless and attacked images' scores are smeared when teams share out the budgets. Attacks
are smeared more, since the next ones may be fainter than the examples."""
WORTH_OF_BACKING_UP = 0.2
"""How much more a catch counts for the team that it is meant for, whether or not another team makes it too."""
LEAST_PRICE, PRICE_RISE = 0.0002, 1.4
"""The recall that a whole budget is worth at first, and the factor by which that grows in a round that overspends."""
LEAST_LEVELLING, MOST_LEVELLING = 3, 40
"""Rounds, in each of which every team has a turn."""
LEVELLING_STEP = 0.03
"""Teams that then still flag too many clean images give way by this share of a usual excess at a time."""
MOST_SUSPECTS, UNUSUALLY_FAINT, COSTLY_SUSPECTS = 0.15, 0.05, 0.1
"""A clean image looks attacked if it is in this top share of the clean ones and outscores the faintest share
of some attack's. Such images are named if they cost some attack so much recall."""
F1_BLUR = 0.5
"""How far, in log odds, scores are smeared when looking for the best F1, so that no one image decides it."""


def values() -> dict[str, float]:
    return {name.lower(): value for name, value in globals().items() if name.isupper()}
