"""What a subject's own past says about its later rows, by exponential smoothing.

- `panel` puts rows into periods, and holds one value for each subject and period.
- `seasons` finds the lengths of the cycles that a panel repeats.
- `candidates` makes many simple forecasts: a level, with or without a drift and a season.
- `combination` averages those, by how they did from many earlier origins.
- `history` applies all that to the stored rows, and describes the state that a query starts from.
"""
