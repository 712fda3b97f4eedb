import numpy as np
import pytest

from models.kernels.ragged_array import RaggedArray


@pytest.mark.parametrize("options", [{}, {"slack": 0.5}, {"keeps_capacity": True}])
def test_rows_keep_their_values_through_moves_and_compaction(options):
    rng, array = np.random.default_rng(0), RaggedArray(np.int32, **options)
    expected = [[] for _ in range(200)]
    array.ensure_row_count(len(expected))
    for _ in range(400):
        rows = rng.choice(len(expected), 20, replace=False).astype(np.int32)
        lengths = np.array([len(expected[row]) + rng.integers(4) for row in rows], np.int32)
        lengths[0] = rng.choice([0, 300])
        array.reserve(rows, lengths)
        for row, length in zip(rows, lengths, strict=True):
            kept_count = min(length, len(expected[row]))
            new_values = rng.integers(1 << 30, size=length - kept_count).tolist()
            expected[row] = expected[row][:kept_count] + new_values
            array.row_ranges["length"][row] = length
            array.get_row(row)[kept_count:] = new_values
    assert [array.get_row(row).tolist() for row in range(len(expected))] == expected


def test_blocks_freed_by_moved_rows_are_reused():
    array = RaggedArray(np.int32)
    array.ensure_row_count(2)
    array.reserve(np.int32([0]), np.int32([5]))
    start = array.row_ranges["start"][0]
    array.reserve(np.int32([0, 1]), np.int32([6, 5]))
    assert array.row_ranges["start"].tolist()[:2] == [start + 5, start]
