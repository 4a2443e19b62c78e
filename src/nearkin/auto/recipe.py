"""The hyperparameters of the Auto model, each with its reason.

Only fitting reads them. Those that an answer depends on are copied into the fitted model and saved
with it, so a change here reaches only the models that are fitted afterwards.
"""

import numpy as np

FOLDS = 4  # of the cross-fitting, by which every learned part meets each row as a new one

# How much of a table takes part in learning. Every row can be a neighbour.
LEARNING_ROWS = 100_000  # bounds the time; past this a table gains mostly from nearer neighbours
LEARNING_CELLS = 3_000_000  # rows times columns, so that a wide table takes no longer
SAMPLE_ROWS = 4000  # enough for a scale, a share or a principal component
SCALE_ROWS = 20_000  # from which the default distance measures its scales
BLENDING_ROWS = 12_000  # a rare class needs more than the rows that calibrate
FEWEST_NEIGHBORS = 32  # for a row in learning; a table that has fewer gets the plain model
MOST_CLASSES = 256  # every step handles each class, so a table of more gets the plain model
SMALL_AND_LARGE = (3000, 30_000)  # rows; see `by_size`

# Features
MOST_KNOTS, ROWS_PER_KNOT = 128, 10  # a threshold is only as sharp as the knots are dense
MOST_NUMBERS = 128  # past this a table is wide: its best columns stay, beside its components
WIDE_NUMBERS, WIDE_COMPONENTS = 48, 40  # sparse signals need the columns, images the components
MOST_CATEGORIES = 128  # the most informative stay
VECTOR_COMPONENTS = 16  # a longer vector is compared by this many of its principal components
STRAIGHT = 2.5  # spreads from the centre; past them a slope bends, so a long tail has no leverage
TEXT_EVIDENCE = 3.0  # standard errors of out-of-fold gain that keep a text or a vector in

# Change points
FEWEST_JUMP_KNOTS = 8  # with fewer, a curve can already jump
JUMP_ROUNDS, MOST_JUMPS = 2, 3  # in each round; one jump can hide another
JUMP_EVIDENCE = 3.4  # standard errors of a jump; the largest of a hundred by chance has 2.7
JUMP_FACTORS = 3  # a jump may also scale with one of this many of the largest effects
JUMP_MARGIN = 0.5  # log odds, beyond what the best of all such jumps has by chance
JUMP_WINDOW = 12  # knots on each side, whose residuals are then compared

# Differences and ratios
PAIRED_NUMBERS, PAIR_BINS = 64, 32  # the candidates grow with the square of the first
PAIR_CELLS = 40_000_000  # candidates times rows, in about a second
PAIR_MARGIN = 3.0  # log odds, beyond what the best of that many candidates has by chance
PAIR_FINALISTS, MOST_PAIRS = 48, 12  # only the finalists are scored on all the rows
# The priors on a candidate's bins: rows' worth of evidence against an effect, and the share of the
# bins that have one. A rule, such as three in a row, shows in just a few.
BIN_PRIORS = ((2, 1), (10, 1), (50, 1), (250, 1), (1250, 1), (0.5, 0.1), (3, 0.1), (20, 0.1))

# Crosses
LEADING_FEATURES = (6, 10)  # in small and large tables; all of them are crossed with each other
CROSS_BINS, FEW_VALUES = (
    5,
    8,
)  # of a number; but with no more values than a rating, each has its own
CROSS_ROUNDS, FEWEST_TO_GROW = 4, 3  # a round that finds fewer crosses is the last
CROSSED_FEATURES, MOST_CROSSES = 48, 40  # that a feature is tried with; that a round may add
CROSS_CELLS, CROSSES_PER_ROW = 400_000_000, 0.25  # bound the candidates, and so the time
CROSS_EVIDENCE = 2.5  # log odds. It is low, since a chance cross is then shrunk to nothing.
NAMED_SHARE = 0.05  # of the additive model, from which a cross is worth telling the user of
FEWEST_CROSSED = 2  # rows in a level of a cross; single rows would swell the model file

# The additive model
MOST_PREDICTORS = (10, 32)  # classes that get one each, without and with text: it alone reads words
MOST_FACTORS = 12  # effects that multiply each other; more cost time and gain nothing
FACTOR_FREEDOM = 25  # past this, a category's steps echo each row's own target, so it is no factor
NEWTON_STEPS = (6, 10)  # which also set the priors: before interactions join, and after
ROUGH_NEWTON_STEPS, SWEEPS = (4, 4), 2  # for a trial; backfitting sweeps in each step
FIRST_VARIANCE = 1.0  # of a block's prior, over the root of the blocks; too small stays small
PRODUCT_VARIANCE = 0.05  # that of a product, over the variance of the largest effect
POOLING = 0.2  # degrees of freedom by which a block's variance leans to that of its kind
PRODUCT_POOLING = 3.0  # products are many and faint, so each says little of its own variance
# Overlapping blocks each count the same degrees of freedom, which shrinks them too far. These
# factors make up for it: for slopes, products, curves, categories and crosses; and for terms.
OVERLAPS, TERM_OVERLAP = (1.0, 1.0, 1.0, 1.2, 1.3), 1.3
EFFECT_BITS, SLOPE_BITS = 15, 2  # kept below the usual size of an effect, and of a term's slope
BAGGING = 0.6  # the share of the final effects that is the folds' mean, whose priors err apart
LONGEST_STEP = 3.0  # on the link's scale, for one row; a longer Newton step can diverge
SKEWED = 0.7  # past this skew, the effects on a positive amount may multiply
LINK_ROWS = 1500  # held out, are enough to choose between adding and multiplying
SCALE_FLOOR = 0.05  # of the mean, under which a residual under the log link shrinks no further

# Extrapolation
EDGE_ROWS = 20_000  # enough to leave 2,000 at each edge
EDGE_INNER, EDGE_OUTER = 0.5, 0.1  # the shares of the rows that give a slope, and that test it
EDGE_EVIDENCE = 2.0  # standard errors
FARTHEST_EDGE = 2.0  # ranges beyond a column's end, past which no slope is believed

# Monotone columns
MONOTONE_KNOTS = 32  # more would each rest on too few rows, and fewer would blur a threshold
PROBED_ROWS = 2000  # on which each column is moved up and down a step
MONOTONE_EDGE = 0.25  # of its range, for which a curve goes on past either end
USUAL_INTERACTION = 0.98  # the share of the rows whose strength and lever set the limits of both

# The metric
ENCODING_PRIOR_ROWS = 10  # a level's target encoding is shrunk as if by this many average rows
MOST_ENCODINGS = 3  # per category, for the commonest classes; each costs an axis
FAMILIES = ("columns and directions", "columns and trend")  # they err differently, so blend well
DIRECTIONS = (6, 12)  # in small and large tables
FAINT_DIRECTION = 0.15  # of the variance of an input of mean weight; a fainter one is mostly noise
EVEN_START = (0.3, 0.1)  # per family, an input's first weight beside its share of the GAM
FIRST_WEIGHT = 2.0  # over the root of the axes: a vote that is neither one row's nor everyone's
TILT = 0.5  # a warp starts halfway between the ranks and the values
PIECES = 8  # of a warp, each with its own stretch; a stretch per knot gains nothing
FIRST_AXES, MOST_AXES = 96, 32  # learning prunes the lightest, which cost as much time as any
KEPT_INPUTS = (0.0, 0.67)  # of its first inputs, a large table may keep more; MNIST needs them
SURVIVING = 0.75  # of the inputs in each round, until few enough are left
FAINT = 0.08  # of the mean weight; pruning lighter inputs halves the time of an answer
PATIENCE = 0.5  # of the rounds pass first, since an input that starts faint may yet grow
FAINT_AXIS = 0.003  # an axis with less than this share of the weight is left out of the search
MERGED_ROWS = 8000  # from here a family's members agree, so they are merged, and answer sooner
GAM_IN_WEIGHTS = 0.1  # so that a column that acts through the GAM alone still shows a weight

# The vote
SHORTLIST, MOST_VOTING = 128, 0.8  # rows, but no more than this share, or nothing is near
CLOSE_FOR_VALUES, CLOSE_FOR_CLASSES = 39, 31  # in the ridge fit; with the query they fill tiles

# Gradient descent
LEARNING_SHARE = 0.75  # of the shortlist, which reaches as far among three folds
LEARNING_CLOSE = 27  # fewer than when answering, since time grows with its square
STEPS_PER_ROOT_ROW, FEWEST_STEPS, MOST_STEPS = 1.7, 120, 300  # more would overfit few rows
STEPS_PER_ROUND = 6  # each round searches afresh
EPOCHS, LARGEST_BATCH = 4, 96  # they set the batch: small steps gain more than large batches
EVEN_CHANCE = 0.5  # of the mean; even a row that the GAM is sure of is sometimes a query
RATE, MOMENTUM, MEMORY = 0.2, 0.7, 0.97  # Adam's, for a hundred steps and not thousands
VOTE_WEIGHT = 0.1  # keeps the bare vote near the answer, which halves what `explain` must adjust
SPARSITY = 2.0  # a weight costs twice this times its root, which presses light axes hardest
ERROR_FLOOR = 0.003  # of the target's variance, so that an exact fit does not switch the priors off
# On a small, noisy table some neighbours are dropped, lest a member overfit chance similarities.
NOISY, CAUTIOUS_ROWS = 0.7, 1500  # most are from this share unexplained, and up to this many rows
DROPOUT = 0.5  # the share that is then dropped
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
# A head starts as a plain vote in one family, and as the GAM plus its residuals in the other.
CLASS_HEADS = ((0.1, 0.8, 0.0, 1.0, 0.0, 0.0, -3.0), (1.0, 0.5, 0.5, 0.5, 0.5, 0.0, -3.0))
VALUE_HEADS = ((1.0, 0.0), (0.2, 0.8))

# The blend
BLEND_START, BLEND_PRECISION = (0.5, 0.4, 0.1), 200.0  # the families and the GAM, on few rows
TRIED_CAPS = (0.99, 0.997, 1.0)  # quantiles of the corrections; the largest are the least sure
OVERSHOOT = 0.25  # of the targets' range, by which a row within the training ranges may leave it
PILE, FEWEST_PILED = 0.003, 3  # of the rows, and rows, at an end of the range make it a hard limit
BALANCES = (0.5, 2.0)  # the least and the largest factor by which amounts are made to add up
LEAST_AMOUNT = 0.2  # of half the smallest target; where none is 0, a prediction stops there

# Distributions and sets
# The same rows chose the model, so a coverage is raised by so many standard errors. A distribution
# needs less: its residuals are those of members that learned from fewer rows, and so a little wide.
SET_MARGIN, QUANTILE_MARGIN = 0.5, 0.2
FEWEST_PER_CLASS = 20  # calibration rows; smaller classes are pooled
FEWEST_POOLED = 5  # or one mistyped label would be in every set
FEWEST_FOR_SKEW = 40  # calibration rows; with fewer, each tail would rest on one
SIZE_BINS = 32  # of estimates
SIZE_BANDWIDTH, SKEW_BANDWIDTH = 30.0, 0.45  # in bins; the first over the fourth root of the rows

# The scale and the skew of a residual
TRUST, CUSHION = 0.75, 0.2  # in a first guess: the standard error's weight; of the mean spread
SCALE_PRECISION = 12.0  # of the prior that the scale is the same for all rows
TRIMMED = 0.02  # of the rows at each end of a covariate, past which its slope is not believed
SCORING_STEPS = 25
FEWEST_FOR_COLUMNS = 200  # calibration rows, from which a column's effect on them is sought
SCALE_EVIDENCE, SKEW_EVIDENCE = 2.0, 4.0  # standard errors; a skew also divides the rows
POOLED_BINS = 3  # of estimates, within which a column must explain a scale or a skew
LARGEST_SIZE, SKEW_REACH = 6.0, 2.2  # times the mean; normal scores. One row must not decide.
SKEW_EDGES = (-1.2, -0.4, 0.4, 1.2)  # standard deviations of the predicted skew

# Smoothing a subject's past
LEVEL_RATES = (1.0, 0.5, 0.2, 0.07, 0.02, 0.0)  # from the latest value to the mean of them all
DRIFT_RATES, DAMPING = (0.3, 0.08, 0.005), 2.0  # a drift lasts twice as long as it was measured
PROFILE_RATES = (1.0, 0.4, 0.15)  # from the last season alone to about seven
LONG_SEASON, POOLED_PHASES = 20, 1 / 24  # periods; the share of it on each side that may be pooled
FAINT_PROFILE = 0.05  # of the weight, at its best horizon
CLEAR_SWING = 1.7  # errors; so one Christmas is believed, though calm months favour the level
LOG_PRIOR = 2.0  # the evidence that an amount's steps are in proportion to it
VOLATILITY = 0.1  # the rate at which a series' recent steps are averaged
TELLING = 0.95  # of a series' standard deviation; with a larger error its rows are independent
SMOOTHED_CLASSES = 3  # the commonest; each adds two columns

# Seasons
COMMON_SEASONS = (4, 7, 12, 24, 52)  # periods, tried even where the time is a plain count
FEWEST_SEASONS, MOST_SEASONS = 1.3, 2  # that the rows must span; that are kept
CALENDAR_SEASON, OTHER_SEASON = (1.5, 0.0), (3.0, 0.3)  # the standard errors and correlation needed
FEWEST_FOR_PEAKS, LEAST_PEAK = 12, 0.15  # periods; by which the autocorrelation must rise again

# Combining forecasts
FARTHEST_AHEAD, WARM_UP = 1 / 3, 0.2  # of the span: the last horizon, and the first origin
TRIALS, FEWEST_TRIALS = 2000, 5  # forecasts at each horizon
SHOCK = 2.0  # times the usual miss, from which a trial counts less
BOOTSTRAPS, SELECTIONS, BOOTSTRAP_BLOCKS = 32, 12, (4, 16)  # blocks: the fewest and the most
HORIZON_POOLING = 0.1  # of a horizon's weights are those of each neighbouring horizon

# Analogues
IN_STEP = 0.8  # the rank correlation with time from which a column is a proxy for it
TIME_BLOCKS = (12, 8)  # that are held out in turn; fewer if histories tie a block to the next
ANCHOR = 0.5  # of a far forecast's error, under which the columns alone are clearly better
HALVINGS = (2, 4)  # of a row's weight over the span: for values; for classes, which have no start
LATEST = 0.25  # of the rows, on which a rough model of the others is tried
MOST_HALVINGS = 8  # more, if those rows call for them
LARGE_GAIN = 0.2  # of the squared error, from which that is followed in full
ANALOGUES_AHEAD = 1 / 8  # of the span: a block, so that few rows share a shock with the next one's
MOST_COVARIATES, CLOCKLIKE = 16, 0.05  # a clock's steps vary by less than this share of their size
FARTHEST_CHANGE, PRECISION_RANGE = 5.0, 20.0  # errors; times the usual row's weight
TRUST_EVIDENCE = 4.0  # standard errors for half the trust; adjacent blocks flatter each other

# Cells of a query that training cannot speak for
DONORS = 9  # similar rows whose cells stand in for a gap
EVEN_PART = 0.2  # of the weight by which donors are found, so that every column has a say
RARE_GAPS = 0.05  # of the rows; calibration has already met gaps that are commoner
FEWEST_GAPS = 5  # from which a learner can tell what a gap means
FAR = 0.25  # of a column's range; a number this far beyond either end makes its row remote
RANGE_ROWS = 2000  # rows that tell whether the end of a range is an outlier


def by_size(n_rows: int, settings: tuple[float, float]) -> float:
    """The first setting for a small table and the second for a large one, gradually."""
    return float(np.interp(np.log(n_rows), np.log(SMALL_AND_LARGE), settings))
