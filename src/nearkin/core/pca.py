"""Principal component analysis (PCA) of dense or sparse points, by randomised subspace iteration.

scikit-learn's solvers multiply through BLAS, whose rounding depends on the number of threads, and
training would magnify that into another model.
"""

import numpy as np
from scipy import sparse

_ITERATIONS = 3
_OVERSAMPLING = 6  # spare axes, with which the wanted ones converge faster
_ROUNDING = 1e-10  # a sum of squares below this share of the largest, or of 1, is rounding error


def principal_axes(
    points: np.ndarray | sparse.csr_array, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` orthonormal axes of most variance, one to a line, and the variance along each.

    There are fewer if the points vary in fewer directions. The points should be of about unit size.

    Examples
    --------
    >>> axes, variances = principal_axes(np.array([[0.0, 0.0], [6.0, 8.0]]), 2)
    >>> abs(axes).round(6).tolist(), variances.round(6).tolist()
    ([[0.6, 0.8]], [25.0])
    """
    n_points, width = points.shape
    mean = points.mean(axis=0, dtype=np.float64)
    axes = np.random.RandomState(0).standard_normal((width, min(count + _OVERSAMPLING, width)))
    for _ in range(_ITERATIONS):
        # The scores are centred instead of the points, which would then not be sparse.
        scores = _product(points, axes) - _product(mean[None], axes)
        axes = _product(points.T, _singular_vectors(scores)[0])
    axes, squares = _singular_vectors(axes)
    return axes.T[:count], squares[:count] / n_points


def _singular_vectors(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A tall matrix's left singular vectors and squared singular values, the largest first."""
    squares, rotation = np.linalg.eigh(_product(matrix.T, matrix))
    kept = np.flatnonzero(squares > _ROUNDING * squares.max(initial=1.0))[::-1]
    return _product(matrix, rotation[:, kept] / np.sqrt(squares[kept])), squares[kept]


def _product(left: np.ndarray | sparse.sparray, right: np.ndarray) -> np.ndarray:
    """`left @ right` without BLAS: SciPy's sparse product and `einsum` add in one fixed order."""
    if sparse.issparse(left):
        return left @ right
    return np.einsum("ij,kj->ki", left, np.ascontiguousarray(right.T)).T
