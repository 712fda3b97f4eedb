"""User profiles and the configured search over them."""

from typing import NamedTuple

import numpy as np

from models.config import RdfConfig
from models.kernels.arrays import Float64Array, Int32Array, Int64Array
from models.taxonomy.profiles import Profiles, compute_norms
from models.taxonomy.rdf.best_n import NO_NEIGHBOR, FullScan, NeighborQuery
from models.taxonomy.rdf.profile_store import ProfileStore
from models.taxonomy.rdf.reference_categories import ReferenceCategorySearch
from models.taxonomy.rdf.reference_users import ReferenceUserSearch


class UserNeighbors(NamedTuple):
    """A row per search, nearest first, padded with index -1 and an infinite distance."""

    user_indices: Int32Array
    distances: Float64Array
    examined_counts: Int64Array


class RdfIndex:
    def __init__(self, config: RdfConfig) -> None:
        self.store = ProfileStore()
        self.search: FullScan
        match config.user_search:
            case "topics":
                self.search = ReferenceCategorySearch(self.store)
            case "published":
                self.search = ReferenceUserSearch(self.store, config.reference_users, config.theta)
            case "scan":
                self.search = FullScan(self.store)

    @property
    def nbytes(self) -> int:
        return self.store.nbytes + self.search.nbytes

    def run_step(self, exact: bool) -> bool:
        """Run one short step of compaction or indexing. Return False if there was no work."""
        return self.store.compact() or self.search.run_step(exact)

    def find_nearest(
        self, profiles: Profiles, query_users: Int32Array, neighbor_count: int, category_count: int
    ) -> UserNeighbors:
        row_count = profiles.row_count
        nearest = NO_NEIGHBOR.repeat(row_count * neighbor_count).reshape(-1, neighbor_count)
        counts, dense = np.zeros(row_count, np.int64), np.zeros(category_count, np.int32)
        query = NeighborQuery(profiles, query_users, nearest, counts, self.store.revisions, dense)
        self.search.run_query(query)
        users = nearest["index"].astype(np.int32)
        distances = np.where(users >= 0, compute_norms(nearest["squared_distance"]), np.inf)
        return UserNeighbors(users, distances, counts)
