"""Exponential smoothing of many series that lie end to end."""

import numpy as np

from nearkin.kernels.jit.compiling import kernel


@kernel(_nrt=False)
def smooth(series: np.ndarray, values: np.ndarray, rates: np.ndarray, means: np.ndarray) -> None:
    """Fill `means`, as (values, rates), with each series' weighted mean up to each of its values.

    `series` numbers the values' series. A weight shrinks by a rate with each later value, so the
    rate 1 gives the latest value and 0 the plain mean. A NaN is passed over.
    """
    for column in range(len(rates)):
        total = weight = 0.0
        for row in range(len(values)):
            if row and series[row] != series[row - 1]:
                total = weight = 0.0
            if not np.isnan(values[row]):
                total = (1 - rates[column]) * total + values[row]
                weight = (1 - rates[column]) * weight + 1
            means[row, column] = total / weight if weight else np.nan
