"""Every constant of the learning recipe, each with its reason. docs/auto.md has the formulas."""

# How much of a table takes part. All rows vote.
LEARNING_ROWS = 100_000  # more no longer changes what is learned
LEARNING_CELLS = 3_000_000  # rows times features, so that a wide table takes no longer
SAMPLE_ROWS = 4000  # enough for a scale, a share or a principal component
BLENDING_ROWS = 12_000  # a rare class needs more than the rows that calibrate
MOST_CLASSES = 256  # every step handles each class, so a table of more gets the plain model
FEWEST_VOTERS = 32  # for a row in learning; a table that cannot supply them gets the plain model

# Features
MOST_KNOTS, ROWS_PER_KNOT = 128, 10  # finer warps and curves fit only noise
MOST_NUMBERS = 128  # past this a table is wide: its best columns stay, beside its components
WIDE_NUMBERS, WIDE_COMPONENTS = 48, 40  # images need the components, sparse signals the columns
MOST_CODES = 128  # the most telling categories stay
BLOCK_COMPONENTS = 16  # a longer vector is compared by this many of its principal components
MOST_NUMBER_LEVELS, ROWS_PER_NUMBER_LEVEL = 512, 10  # a number with few values may be a code too
JAGGED_FREEDOM = 3.0  # degrees of freedom that its levels must earn beside its curve
MOST_JAGGED = 3
LEVEL_PRIOR_ROWS = 10  # a level's mean target is shrunk as if by this many average rows
MOST_LEVEL_MEANS = 3  # per category: those of the commonest classes
USEFUL_EVIDENCE = 2.5  # standard errors of out-of-fold gain that keep a text or a vector in

# Pairs of columns
PAIRED_NUMBERS, COMBINED_FEATURES = 64, 24  # the pairs grow with the square of these
PAIR_CELLS = 40_000_000  # candidates times rows
PAIR_BINS, COMBINATION_BINS = 32, 5
PAIR_PRIORS = (2.0, 10.0, 50.0, 250.0, 1250.0)  # rows' worth of evidence against an effect in a bin
FEWEST_COMBINED = 2
BOOST = (1,1,1.2,1.2,1.3)
CHIEF_FEATURES = (6, 10)
PAIR_MARGIN = 3.0  # log odds, beyond those of the best of that many candidates by chance
PAIR_FINALISTS, MOST_PAIRS = 48, 12

# The trend
MOST_TRENDS = (10, 32)  # one per class; with more classes it takes most of the time and adds little
TREND_PASSES, TREND_SWEEPS = 14, 2  # Newton steps, which also set the priors; sweeps in each
TREND_SPREAD = 1.0  # the first guess at the blocks' prior variances, over the root of their count
TREND_POOLING = 0.2  # degrees of freedom by which a block's variance leans to that of its kind
LONGEST_STEP = 3.0  # on the link's scale, for one row; a longer Newton step can diverge
SKEWED = 0.7  # past this skew, the effects on a positive amount may multiply
SCALE_FLOOR = 0.05  # of the mean, under which a multiplied residual shrinks no further
STRAIGHT = 2.5  # spreads from the centre within which a slope is a straight line

# Past the edges
EDGE_ROWS = 20_000
EDGE_INNER, EDGE_OUTER = 0.5, 0.1  # the shares of the rows that give a slope, and that test it
EDGE_EVIDENCE = 2.0  # standard errors
FARTHEST_EDGE = 2.0  # ranges, past which no slope is believed
OVERSHOOT = 0.25  # of the targets' range, by which cells within their ranges may leave it
TAILS = 1e6
RIDGE_BOOST = 1.3
TRIED_CAPS = (0.99, 0.997, 1.0)
PILE = 0.003  # of the rows at the very end of the targets' range make it a hard limit

# Members
DIRECTIONS = (6, 12)  # for small and for large tables
FAMILIES = ("columns and directions", "columns and trend")
SMALL_AND_LARGE = (3000, 30_000)
TILT = 0.5
FIRST_WEIGHT = 2.0
MOST_VOTING = 0.8
TREND_IN_WEIGHTS = 0.1
EVEN_START = (0.7, 0.3)
AVERAGED_OUT = 0.75  # a view starts with this weight, plus its share of the trend
FIRST_AXES, MOST_AXES = 96, 32  # learning gives up the lightest, which cost as much time as any
SURVIVING = 0.75  # of the axes, each round, while there are too many
FAINT = 0.08  # of the mean weight
SHORTLIST = 128
LEARNING_SHARE = 0.75
WIDER = 4
WIDER_EVIDENCE = 2.0
EVEN_CHANCE = 0.5
CLOSE, LEARNING_CLOSE = (39, 31), 27  # rows in the fit; with the query they fill whole tiles

# Gradient descent
STEPS_PER_ROOT_ROW, FEWEST_STEPS, MOST_STEPS = 1.7, 96, 300  # few rows are soon learned by heart
STEPS_PER_ROUND = 6  # each round searches afresh
EPOCHS, LARGEST_BATCH = 4, 96
RATE, MOMENTUM, MEMORY = 0.18, 0.7, 0.97  # Adam's
VOTE_WEIGHT = 0.1  # keeps the bare vote, which picks the neighbours, good by itself
SPARSITY = 1.0  # the cost of a unit of weight, in log likelihood
ERROR_FLOOR = 0.003  # of the target's variance, so that an exact fit does not switch the priors off
WILD_MISS = 4.0  # usual errors, past which a row pulls no harder
STRETCHES = (4, 16)  # a warp is also learned in this many pieces, which move faster than one knot
# For each kind of parameter: its step size beside RATE, and the precision of its prior.
PARAMETERS = {
    "weights": (1.0, 0.0),
    "kernel": (0.5, 1.0),
    "slopes": (1.0, 1.0),
    "overall": (1.0, 0.0),
    "tilts": (0.4, 4.0),
    "coarse": (0.5, 2.0),
    "middle": (0.5, 2.0),
    "fine": (0.3, 2.0),
    "directions": (0.2, 10.0),
    "head": (0.4, 4.0),
}
OVERALL_START = (1.0, 0.3, 0.3, 1.0, 0.3)  # vote, kernel, slopes, ridge, curvature
# Where the head starts, without and with the trend; see metric/head.py.
CLASS_HEADS = ((0.1, 0.8, 0.0, 1.0, 0.0, 0.0, -3.0), (1.0, 0.5, 0.5, 0.5, 0.5, 0.0, -3.0))
VALUE_HEADS = ((1.0, 0.0), (0.2, 0.8))

# The blend
BLEND_START = (0.4, 0.4, 0.2)  # the two families and the trend
BLEND_PRECISION = 20.0
FAINT_AXIS = 0.003  # of the distance; such an axis is left out of the one metric
