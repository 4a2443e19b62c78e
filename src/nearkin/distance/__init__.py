"""The default distance between the rows of a raw table, for every job that has no target.

`scaling` puts numbers of any units on one scale. `space` weighs the columns equally and compares
rows by Gower's distance on that scale. docs/metrics.md states the distance, and each job's options.
"""

from nearkin.distance.scaling import TAILS, Scaling, Tails, compress_tails, inlier_range
from nearkin.distance.space import METRICS, ScaledSpace

__all__ = ["METRICS", "TAILS", "ScaledSpace", "Scaling", "Tails", "compress_tails", "inlier_range"]
