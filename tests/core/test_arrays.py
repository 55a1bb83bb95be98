import numpy as np
import pytest

from vernier_arrow.core.arrays import count_bits, sparse_nonzero


def test_bits_are_counted_as_python_counts_them():
    words = np.random.default_rng(0).integers(2**64, size=(50, 3), dtype=np.uint64)
    words[0] = 0, 2**63, 2**64 - 1
    counts = count_bits(words)
    assert counts.dtype == np.uint8
    assert counts.tolist() == [[word.bit_count() for word in row] for row in words.tolist()]


@pytest.mark.parametrize("size", [0, 1, 7, 8, 9, 1003])
@pytest.mark.parametrize("share", [0, 0.05, 1])
def test_sparse_nonzero(size, share):
    flags = (np.random.default_rng(size).random(size + 3) < share)[3:]
    assert sparse_nonzero(flags).tolist() == np.flatnonzero(flags).tolist()
