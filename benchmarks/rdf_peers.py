"""Baselines for the RDF index. Each receives precomputed float32 profiles."""

import time

import hnswlib
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Vector = NDArray[np.float32]
Rows = NDArray[np.int64]

_CHUNK_SIZE = 20_000
_TIMED_INSERT_COUNT = 1000


class SparseScan:
    """|v|² − 2 q·v for every user, by one SciPy product."""

    def __init__(self, profiles: csr_array, by_column: bool) -> None:
        self._matrix = profiles.tocsc() if by_column else profiles
        self._by_column = by_column
        self._squared_norms = profiles.multiply(profiles).sum(axis=1)

    @property
    def nbytes(self) -> int:
        matrix = self._matrix
        arrays = matrix.data, matrix.indices, matrix.indptr, self._squared_norms
        return sum(array.nbytes for array in arrays)

    def find_nearest(self, query: Vector, neighbor_count: int) -> Rows:
        if self._by_column:
            categories = query.nonzero()[0]
            keys = self._matrix[:, categories] @ (-2 * query[categories])
        else:
            keys = self._matrix @ (-2 * query)
        keys += self._squared_norms
        # A threshold from a sample is several times faster than partitioning every key.
        threshold = np.partition(keys[::32], neighbor_count - 1)[neighbor_count - 1]
        candidates = np.flatnonzero(keys <= threshold)
        return candidates[np.argpartition(keys[candidates], neighbor_count - 1)[:neighbor_count]]


class Hnsw:
    """An hnswlib graph that is extended for each benchmark size."""

    def __init__(self, category_count: int, capacity: int, link_count: int, ef: int) -> None:
        self._graph = hnswlib.Index("l2", category_count)
        self._graph.init_index(capacity, M=link_count, ef_construction=ef)

    @property
    def nbytes(self) -> int:
        return int(self._graph.index_file_size())

    def add_missing_rows(self, profiles: csr_array) -> float:
        """Insert the new rows of `profiles`; return the CPU seconds per insertion at this size.

        An insertion is the cheapest update that HNSW has: the old vector is only marked deleted.
        """
        row_count = profiles.shape[0]
        untimed_end = max(row_count - _TIMED_INSERT_COUNT, self._graph.element_count)
        for begin in range(self._graph.element_count, untimed_end, _CHUNK_SIZE):
            chunk = profiles[begin : min(begin + _CHUNK_SIZE, untimed_end)].toarray()
            self._graph.add_items(chunk, begin + np.arange(len(chunk)), num_threads=-1)
        timed_rows = profiles[untimed_end:].toarray()
        start_time = time.process_time()
        self._graph.add_items(timed_rows, np.arange(untimed_end, row_count), num_threads=1)
        return (time.process_time() - start_time) / len(timed_rows)

    def set_ef(self, ef: int) -> None:
        self._graph.set_ef(ef)

    def find_nearest(self, query: Vector, neighbor_count: int) -> Rows:
        return self._graph.knn_query(query, neighbor_count, num_threads=1)[0][0].astype(np.int64)
