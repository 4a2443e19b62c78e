import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin.core.arrays import appended


def test_rows_are_copied_a_few_times_however_many_batches_come():
    dense, csr, moves = np.empty((0, 2)), sparse.csr_array((0, 2)), 0
    rows = np.random.default_rng(0).integers(0, 3, (300, 2)) * 1.0
    for row in rows[:, None]:
        before = dense, csr.data, csr.indices, csr.indptr
        dense, csr = appended(dense, row), appended(csr, sparse.csr_array(row))
        after = dense, csr.data, csr.indices, csr.indptr
        moves += sum(not np.shares_memory(*pair) for pair in zip(before, after, strict=True))
    assert_array_equal(dense, rows)
    assert_array_equal(csr.toarray(), rows)
    assert moves < 70


def test_two_extensions_of_one_array_keep_their_own_rows_and_dtypes():
    start = appended(np.arange(8), np.array([8]))
    first, second = appended(start, np.array([9])), appended(start, np.array([-1]))
    assert appended(first, np.array([0.5]))[-2:].tolist() == [9, 0.5]
    assert (start[-1], first[-1], second[-1]) == (8, 9, -1)
