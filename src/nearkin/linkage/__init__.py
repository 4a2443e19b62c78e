"""Record linkage: the probability that two rows are records of one thing, with no labels.

`records` cuts the cells into terms. `pairs` picks the pairs that are worth a look, and compares
them. `evidence` learns what each comparison is worth, with what `rivals` says of a record's other
candidates. `resolving` runs those steps, and joins the likely pairs of one table into groups.
"""
