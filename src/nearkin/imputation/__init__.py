"""`AutoImputer`: each gap is filled from the rows that are near in what matters for its column.

`features` turns columns into numbers, and `gaussian` gives an additive model of them. `donors`
finds the rows near a query, and `vote` weighs them. `learning` tunes both for one column, whose
`filler` gives guesses and draws. `model` holds the columns together, with the rules of the
`inapplicable` cells. `gaps` fills one table with it, and `estimator` is the interface.
"""

from nearkin.imputation.estimator import AutoImputer

__all__ = ["AutoImputer"]
