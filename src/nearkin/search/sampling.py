"""Samples of the rows. They only tune a search for speed, so any sample is safe."""

import numpy as np

from nearkin.search.geometry import Geometry


def scattered(count: int, most: int) -> np.ndarray:
    """Up to `most` distinct positions, spread over `count` but in step with no period."""
    if count <= most:
        return np.arange(count)
    draws = np.arange(most)
    return draws * count // most + draws * draws * 2654435761 % (count // most)


def sample_of(geometry: Geometry, points: np.ndarray, columns: np.ndarray, most: int) -> np.ndarray:
    """Scattered rows as (columns, rows)."""
    rows = points.take(scattered(len(points), most), axis=0).astype(np.float64)
    if geometry.unit:
        rows /= np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-300)
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    return rows.T.take(columns, axis=0)


def low_middle_high(sample: np.ndarray) -> np.ndarray:
    """Each line's second least, median and second largest known value; 0 if it has none."""
    ordered = np.sort(sample)  # gaps go last
    last = np.maximum((ordered == ordered).sum(axis=1) - 1, 0)
    skipped = np.minimum(1, last // 4)
    values = ordered[np.arange(len(ordered)), [skipped, last // 2, last - skipped]]
    return np.where(values == values, values, 0.0)
