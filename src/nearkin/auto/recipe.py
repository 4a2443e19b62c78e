"""Every constant of learning, each with its reason. Those of answering are in `constants`."""

import numpy as np

# How much of a table takes part in learning. All rows vote.
LEARNING_ROWS = 100_000  # bounds the time; past this a table gains mostly from its nearer voters
LEARNING_CELLS = 3_000_000  # rows times columns, so that a wide table takes no longer
SAMPLE_ROWS = 4000  # enough for a scale, a share or a principal component
BLENDING_ROWS = 12_000  # a rare class needs more than the rows that calibrate
FEWEST_VOTERS = 32  # for a row in learning; a table that cannot supply them gets the plain model
MOST_CLASSES = 256  # every step handles each class, so a table of more gets the plain model
SMALL_AND_LARGE = (3000, 30_000)  # rows; see `by_size`

# Features
MOST_KNOTS, ROWS_PER_KNOT = 128, 10  # a threshold is only as sharp as the knots are dense
MOST_NUMBERS = 128  # past this a table is wide: its best columns stay, beside its components
WIDE_NUMBERS, WIDE_COMPONENTS = 48, 40  # sparse signals need the columns, images the components
MOST_CODES = 128  # the most telling categories stay
BLOCK_COMPONENTS = 16  # a longer vector is compared by this many of its principal components
LEVEL_PRIOR_ROWS = 10  # a level's mean target is shrunk as if by this many average rows
MOST_LEVEL_MEANS = 3  # per category, for the commonest classes; each costs an axis
USEFUL_EVIDENCE = 3.0  # standard errors of out-of-fold gain that keep a text or a vector in


# Cuts
FEWEST_CUT_KNOTS = 8  # with fewer, a curve can already jump
CUT_ROUNDS, MOST_CUTS = 2, 3  # in each round; one jump can hide another
CUT_EVIDENCE = 3.4  # standard errors of a jump; the largest of a hundred by chance has 2.7
CUT_FACTORS = 3  # a jump may also scale with one of these chief effects
CUT_MARGIN = 0.5  # log odds, beyond what the best of all such jumps has by chance
CUT_REACH = 12  # knots on each side, whose residuals are then compared

# Pairs of columns
PAIRED_NUMBERS, COMBINED_FEATURES = 64, 24  # the candidates grow with the square of these
PAIR_CELLS = 40_000_000  # candidates times rows, in about a second
PAIR_BINS, COMBINATION_BINS = 32, 5  # both give a few dozen cells
PAIR_PRIORS = (2.0, 10.0, 50.0, 250.0, 1250.0)  # rows' worth of evidence against a cell's effect
PAIR_MARGIN = 3.0  # log odds, beyond what the best of that many candidates has by chance
PAIR_FINALISTS, MOST_PAIRS = 48, 12  # finalists are scored again as each is taken
CHIEF_FEATURES = (6, 10)  # in small and large tables; all their combinations join the trend
NAMED_SHARE = 0.05  # of the trend, from which a combination is worth telling the user of
FEWEST_COMBINED = 2  # rows in a combination's level; single rows would swell the model file

# The trend
MOST_TRENDS = (10, 32)  # classes that get one each, without and with text: it alone reads words
MOST_FACTORS = 12  # effects that multiply each other; more cost time and gain nothing
FACTOR_FREEDOM = 25  # past this, a category's steps echo each row's own target, so it is no factor
TREND_PASSES = (6, 10)  # Newton steps, which also set the priors: before pairs join, and after
ROUGH_PASSES, TREND_SWEEPS = (4, 4), 2  # for a trial; sweeps over the blocks in each step
TREND_SPREAD = 1.0  # the first prior variance, over the root of the blocks; too small stays small
PRODUCT_SPREAD = 0.05  # that of a product, over the variance of the largest effect
TREND_POOLING = 0.2  # degrees of freedom by which a block's variance leans to that of its kind
PRODUCT_POOLING = 3.0  # products are many and faint, so each says little of its own variance
# Overlapping blocks each count the same freedom, which starves them. These factors make it up,
# for slopes, products, curves, the steps of categories and of combinations; and for terms.
OVERLAPS, TERM_OVERLAP = (1.0, 1.0, 1.0, 1.2, 1.3), 1.3
BAGGING = 0.6  # the share of the final effects that is the folds' mean, whose priors err apart
LONGEST_STEP = 3.0  # on the link's scale, for one row; a longer Newton step can diverge
SKEWED = 0.7  # past this skew, the effects on a positive amount may multiply
LINK_ROWS = 1500  # held out, are enough to choose between adding and multiplying
STRAIGHT = 2.5  # spreads from the centre; past them a slope bends, so a long tail has no leverage

# Past the edges
EDGE_ROWS = 20_000  # enough to leave 2,000 at each edge
EDGE_INNER, EDGE_OUTER = 0.5, 0.1  # the shares of the rows that give a slope, and that test it
EDGE_EVIDENCE = 2.0  # standard errors
PILE = 0.003  # of the rows at the very end of the targets' range make it a hard limit

# Members
FAMILIES = ("columns and directions", "columns and trend")  # they err differently, so blend well
DIRECTIONS = (6, 12)  # in small and large tables
FAINT_DIRECTION = 0.15  # of the variance of a view of mean weight; a fainter one is mostly noise
EVEN_START = (0.3, 0.1)  # per family, a view's first weight beside its share of the trend
FIRST_WEIGHT = 2.0  # over the root of the axes: a vote that is neither one row's nor everyone's
TILT = 0.5  # a warp starts halfway between the ranks and the values
FIRST_AXES, MOST_AXES = 96, 32  # learning gives up the lightest, which cost as much time as any
KEPT_VIEWS = (0.0, 0.67)  # of its first views, a large table may keep more; MNIST needs them
SURVIVING = 0.75  # of the views in each round, until few enough are left
FAINT = 0.08  # of the mean weight; giving up lighter views halves the time of an answer
PATIENCE = 0.5  # of the rounds pass first, since a view that starts faint may yet grow
SHORTLIST, MOST_VOTING = 128, 0.8  # rows, but no more than this share, or nothing is near
MERGED_ROWS = 8000  # from here a family's members agree, so they are merged, and answer sooner
TREND_IN_WEIGHTS = 0.1  # so that a column that acts through the trend alone still shows a weight

# Gradient descent
LEARNING_SHARE = 0.75  # of the shortlist, which reaches as far among three folds
LEARNING_CLOSE = 27  # fewer than when answering, since time grows with its square
STEPS_PER_ROOT_ROW, FEWEST_STEPS, MOST_STEPS = 1.7, 120, 300  # more would learn few rows by heart
STEPS_PER_ROUND = 6  # each round searches afresh
EPOCHS, LARGEST_BATCH = 4, 96  # they set the batch: small steps gain more than large batches
EVEN_CHANCE = 0.5  # of the mean; even a row that the trend is sure of is sometimes a query
RATE, MOMENTUM, MEMORY = 0.2, 0.7, 0.97  # Adam's, for a hundred steps and not thousands
VOTE_WEIGHT = 0.1  # keeps the bare vote near the answer, which halves what `explain` must adjust
SPARSITY = 2.0  # a weight costs twice this times its root, which presses light axes hardest
ERROR_FLOOR = 0.003  # of the target's variance, so that an exact fit does not switch the priors off
# On a small, noisy table some voters sit out, lest a member learn chance likenesses by heart.
NOISY, CAUTIOUS_ROWS = 0.7, 1500  # most do from this share unexplained, and up to this many rows
THINNED = 0.5  # the share that then sits out
PIECES = 8  # of a warp, each with its own stretch; a stretch per knot gains nothing
# For each kind of parameter: its step size beside RATE, and the precision of its prior.
PARAMETERS = {
    "weights": (1.0, 0.0),
    "kernel": (0.5, 1.0),
    "overall": (1.0, 0.0),
    "tilts": (0.4, 4.0),
    "pieces": (0.5, 2.0),
    "directions": (0.2, 10.0),
    "head": (0.4, 4.0),
}
OVERALL_START = (1.0, 0.3, 0.3, 1.0, 0.3)  # vote, kernel, slopes, ridge, curvature: a gentle fit
# A head starts as a plain vote in one family, and as the trend plus its residuals in the other.
CLASS_HEADS = ((0.1, 0.8, 0.0, 1.0, 0.0, 0.0, -3.0), (1.0, 0.5, 0.5, 0.5, 0.5, 0.0, -3.0))
VALUE_HEADS = ((1.0, 0.0), (0.2, 0.8))

# The blend
BLEND_START, BLEND_PRECISION = (0.5, 0.4, 0.1), 200.0  # the families and the trend, on few rows
TRIED_CAPS = (0.99, 0.997, 1.0)  # quantiles of the adjustments; the largest are the least sure


def by_size(n_rows: int, settings: tuple[float, float]) -> float:
    """The first setting for a small table and the second for a large one, gradually."""
    return float(np.interp(np.log(n_rows), np.log(SMALL_AND_LARGE), settings))
