"""The taxonomy product recommender, TPR (Weng, Xu, Li and Nayak 2008, section 3)."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from models.catalog.catalog import Catalog
from models.catalog.item import CategoryPath
from models.config import TprConfig
from models.errors import ForebayError
from models.interactions.flags import DISLIKED
from models.interactions.sample_store import SampleStore
from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import Int32Array, compute_offsets
from models.taxonomy.index_updater import ProfileIndexUpdater
from models.taxonomy.profile_builder import ProfileBuilder
from models.taxonomy.profiles import PROFILE_TOTAL, Profiles, compute_distances
from models.taxonomy.rdf.index import RdfIndex, UserNeighbors
from models.taxonomy.rdf.reference_users import ReferenceUserSearch
from models.taxonomy.tpr_scores import Neighborhoods, TprCandidates, score_candidates

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class TprStats(NamedTuple):
    user_search: str
    user_count: int
    """Users with a stored profile."""
    dirty_user_count: int
    category_count: int
    reference_user_ids: list[str]
    """Those of the published search; '' for one that has since changed or been removed."""
    thetas: list[float]
    examined_share: float
    """The mean share of users whose distance a search computed."""
    nbytes: int


class Tpr:
    """Maintains an index of the sampled users' profiles, and generates candidates from it."""

    def __init__(self, config: TprConfig, catalog: Catalog, samples: SampleStore) -> None:
        self.config, self._catalog, self._samples = config, catalog, samples
        self.profile_builder = ProfileBuilder(catalog, config.kappa)
        self.index = RdfIndex(config.rdf)
        self.custom_search: Callable[[UserInteractions], Int32Array] | None = None
        """For experiments: returns a row of user indices per history, padded with -1."""
        self._updater = ProfileIndexUpdater(self.profile_builder, catalog, samples, self.index)
        self._examined_count = self._searchable_count = 0

    @property
    def version(self) -> int:
        """Increases whenever a neighborhood or a profile may have changed."""
        index_version = self.index.store.change_count + self.index.search.filter_version
        return self._catalog.categories_version + index_version

    def mark_users_dirty(self, user_indices: Int32Array) -> None:
        """Queue the distinct `user_indices` for new profiles, and drop removed users at once."""
        self._updater.mark_users_dirty(user_indices)

    def refresh(self, budget_seconds: float, exact: bool = False) -> bool:
        """Update the index for about `budget_seconds`. Return True if no work remains."""
        deadline = perf_counter() + budget_seconds
        while self._updater.run_step(exact):
            if perf_counter() >= deadline:
                return False
        return True

    def catch_up(self) -> Iterator[None]:
        return self._updater.catch_up()

    def find_neighbors(self, histories: UserInteractions) -> UserNeighbors:
        """Return each history's nearest users, excluding its own user."""
        return self._find_neighbors(histories, self.build_profiles(histories))

    def generate_candidates(
        self, histories: UserInteractions, scratch: Int32Array
    ) -> TprCandidates:
        """Score the neighbors' items. `scratch`, by item, is all -1 on entry and on return."""
        profiles = self.build_profiles(histories)
        users, distances, _ = self._find_neighbors(histories, profiles)
        neighborhoods = Neighborhoods(distances, *self._updater.get_user_items(users[users >= 0]))
        return score_candidates(self.profile_builder, histories, profiles, neighborhoods, scratch)

    def build_profiles(self, histories: UserInteractions) -> Profiles:
        is_disliked = histories.values["flags"] & DISLIKED != 0
        liked = histories.filter(~is_disliked) if is_disliked.any() else histories
        return self.profile_builder.build_profiles(liked.offsets, liked.values["item"].copy())

    def compute_category_shares(
        self, histories: UserInteractions
    ) -> list[dict[CategoryPath, float]]:
        """Return each history's profile by category path, largest share first."""
        starts, categories, weights, _ = self.build_profiles(histories)
        paths = [self._catalog.tree.paths[category] for category in categories.tolist()]
        pairs = list(zip(paths, (weights / PROFILE_TOTAL).tolist(), strict=True))
        return [
            dict(sorted(pairs[begin:end], key=lambda pair: (-pair[1], pair[0])))
            for begin, end in pairwise(starts.tolist())
        ]

    def build_profile_matrix(
        self, histories: UserInteractions | None = None
    ) -> csr_array[np.float64]:
        """Return the profiles of `histories`, or by default one for each user index, as rows."""
        from scipy.sparse import csr_array

        if histories is None:
            all_users = np.arange(len(self._samples.user_ids), dtype=np.int32)
            starts, categories, weights, _ = self._updater.build_user_profiles(all_users)
        else:
            starts, categories, weights, _ = self.build_profiles(histories)
        shape = len(starts) - 1, len(self._catalog.tree.paths)
        return csr_array((weights / PROFILE_TOTAL, categories, starts), shape)

    def get_stats(self) -> TprStats:
        store, search = self.index.store, self.index.search
        reference_ids, thetas = [], []
        if isinstance(search, ReferenceUserSearch) and (references := search.references):
            users, thetas = references.users, references.thetas.tolist()
            for user, is_current in zip(users["index"], store.is_current(users), strict=True):
                reference_ids.append(self._samples.user_ids[user] if is_current else "")
        return TprStats(
            self.config.rdf.user_search,
            store.user_count,
            len(self._updater.dirty_users),
            len(self._catalog.tree),
            reference_ids,
            thetas,
            self._examined_count / max(self._searchable_count, 1),
            self.index.nbytes + self._updater.nbytes,
        )

    def _find_neighbors(self, histories: UserInteractions, profiles: Profiles) -> UserNeighbors:
        if not self._catalog.categorized_item_count:
            raise ForebayError(
                "tpr needs item categories, and no item has any: send a catalogue with "
                "`forebay catalog FILE` or `--catalog FILE`, or use another engine"
            )
        if self.custom_search:
            return self._sort_by_distance(profiles, self.custom_search(histories))
        users = [self._samples.user_indices.get(user_id, -1) for user_id in histories.user_ids]
        count, category_count = self.config.user_neighbours, len(self._catalog.tree.paths)
        result = self.index.find_nearest(profiles, np.array(users, np.int32), count, category_count)
        search_count = int(np.count_nonzero(profiles.squared_norms))
        self._examined_count += int(result.examined_counts.sum())
        self._searchable_count += self.index.store.user_count * search_count
        return result

    def _sort_by_distance(self, profiles: Profiles, user_indices: Int32Array) -> UserNeighbors:
        mask = user_indices >= 0
        counts, others = mask.sum(axis=1), self._updater.build_user_profiles(user_indices[mask])
        distances, rows = np.full(mask.shape, np.inf), np.arange(others.row_count)
        distances[mask] = compute_distances(profiles, compute_offsets(counts), others, rows)
        nearest = np.take_along_axis(user_indices, distances.argsort(axis=1, kind="stable"), 1)
        return UserNeighbors(nearest, np.sort(distances, axis=1), counts)
