"""The models behind one interface, shared by the worker, the HTTP API and evaluation."""

from collections.abc import Iterator, Mapping
from itertools import chain
from math import inf
from time import perf_counter
from typing import NamedTuple

import numpy as np

from models.candidates.generator import Models
from models.candidates.similarity_indexes import SimilarityIndexes
from models.catalog.catalog import Catalog
from models.catalog.eligibility import ALL_ITEMS, is_known, is_recommendable
from models.catalog.item import CategoryPath, Item
from models.config import EngineConfig
from models.content.index import ContentIndex
from models.interactions.sample_store import SampleStore
from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import BoolArray, Int32Array, Int64Array
from models.kernels.vocabulary import Vocabulary
from models.pipeline.ranking_pipeline import ENGINE_GENERATORS, RankingPipeline
from models.placement import Placement
from models.popularity.index import PopularityIndex
from models.query import Query, RankedLists, ScratchBuffers
from models.ranking.explanation import Explanation
from models.rules.boost import BoostBounds
from models.rules.item_filter import FilterEvaluator
from models.rules.item_pools import ItemPools
from models.rules.placement_registry import PlacementRegistry
from models.rules.resolution import resolve_placement, validate_placement, validate_syntax
from models.taxonomy.tpr import Tpr, TprStats

_MAX_EAGER_UPDATE_SIZE = 1000
"""A larger catalog update is part of a load, so cached filters are updated on their next use."""


class EngineStats(NamedTuple):
    """The field names are keys of the worker's report. `bytes` counts arrays, not ids or titles."""

    users: int
    items: int
    entries: int
    stale_rows: int
    staleness: float
    """Changes that the similarity rows do not reflect yet, as a fraction of `entries`."""
    bytes: int


class SimilarUsers(NamedTuple):
    distances: dict[str, float]
    """By user id, nearest first."""
    examined_count: int


class Engine:
    """Synchronous, and owned by one thread."""

    def __init__(self, config: EngineConfig, vocabulary: Vocabulary) -> None:
        self.config, self.vocabulary = config, vocabulary
        self.catalog = Catalog(vocabulary, config.catalog_only)
        self.samples = SampleStore(vocabulary)
        self.tpr = Tpr(config.tpr, self.catalog, self.samples)
        self._popularity = PopularityIndex(config.popular, self.samples, self.catalog)
        self._generator = ENGINE_GENERATORS[config.engine][0]
        self._similarity = SimilarityIndexes(config.ibcf, self.samples, self._generator.measure)
        self._content = ContentIndex(self.catalog)
        indexes = self._popularity, self._similarity, self.tpr, self._content
        filters, self._registry = FilterEvaluator(self.catalog), PlacementRegistry()
        caches = filters, ItemPools(self.catalog, self.samples, filters), BoostBounds(self.catalog)
        models = Models(self.samples, self.catalog, *indexes, *caches)
        self._pipeline = RankingPipeline(config, models, self._registry)
        self._exact_version = 0

    def set_items(self, items: Mapping[str, Item | None]) -> None:
        """Replace the catalog entries of `items`. None deletes an entry."""
        self.catalog.update(items)
        self._content.record_changes(items)
        self._popularity.apply_catalog_changes()
        if len(items) <= _MAX_EAGER_UPDATE_SIZE:
            self._pipeline.apply_catalog_changes()

    def set_placements(self, placements: Mapping[str, Placement | None]) -> None:
        """Replace the named placements. None deletes one.

        A syntax error raises `RuleError` and changes nothing. Attributes are not checked, because
        the catalog may be loaded later.
        """
        for placement in filter(None, placements.values()):
            validate_syntax(placement)
        self._registry.update(placements)

    def set_samples(self, samples: UserInteractions) -> None:
        """Replace the sample of each user in `samples`. An empty sample removes its user."""
        changes = self.samples.set_samples(samples)
        if len(changes.user_indices):
            self._popularity.record_changes(changes.entries)
            for index in self._similarity.by_measure.values():
                index.record_changes(changes.entries)
            self.tpr.mark_users_dirty(changes.user_indices)

    def erase_samples(self, samples: UserInteractions) -> Int32Array:
        """Set the `samples` that remain after an erasure; return their users' previous items.

        The similarities between those items stay in the model until `purge_erased` has run.
        """
        items = self.samples.get_items(samples.user_ids)
        self.set_samples(samples)
        version = self.samples.version
        self.samples.removal_versions[items] = self._similarity.erasure_version = version
        return items

    def purge_erased(self) -> Iterator[None]:
        """Rebuild in steps whatever may reflect an entry that was erased, or evicted earlier."""
        return self._rebuild_older_than(self.samples.removal_versions)

    def catch_up(self) -> Iterator[None]:
        """Rebuild in steps whatever predates this call. Unlike `refresh`, it ends under load."""
        self._similarity.min_version = self.samples.version
        return chain(self._rebuild_older_than(self.samples.version), self._content.catch_up())

    def _rebuild_older_than(self, min_versions: Int64Array | int) -> Iterator[None]:
        row_steps = self._similarity.maintained.catch_up(min_versions)
        return chain(row_steps, self._popularity.catch_up(), self.tpr.catch_up())

    def refresh(self, budget_seconds: float, exact: bool = False) -> bool:
        """Update the indexes for about `budget_seconds`; return True if no work remains.

        With `exact`, True means that the lists equal those of a batch build from the same samples.
        """
        deadline = perf_counter() + budget_seconds
        # Each index takes at least one small step, so none can starve another.
        is_done = self._popularity.refresh(deadline - budget_seconds / 2, exact)
        is_done &= self._similarity.maintained.refresh(deadline, exact)
        is_done &= self.tpr.refresh(max(deadline - perf_counter(), 0.0), exact)
        is_done &= self._content.refresh(deadline)
        if is_done and exact:
            self._exact_version = self._similarity.min_version = self.samples.version
        return is_done

    def refresh_fully(self) -> None:
        while not self.refresh(inf, exact=True):
            pass

    def prepare_query(self, query: Query) -> Iterator[None]:
        """Build in steps what `query` needs and `refresh` does not maintain.

        Call it before `rank`, unless `query` uses the configured engine.
        """
        return self._pipeline.prepare_query(query)

    def prepare_and_rank(self, query: Query, scratch: ScratchBuffers) -> RankedLists:
        for _ in self.prepare_query(query):
            pass
        return self.rank(query, scratch)

    # The remaining methods are reads: they intern no id and change no list.

    def rank(self, query: Query, scratch: ScratchBuffers) -> RankedLists:
        """Raises `RuleError` for an unknown placement, or an invalid expression or parameter."""
        return self._pipeline.rank(query, scratch)

    def explain(self, query: Query, scratch: ScratchBuffers) -> Explanation:
        """Rank the one list of `query`, and report the effect of its rules on each item."""
        return self._pipeline.explain(query, scratch)

    @property
    def placements(self) -> Mapping[str, Placement]:
        return self._registry.placements

    @property
    def placement_version(self) -> int:
        """Increases when a placement changes, or the start or end of a pin passes."""
        return self._registry.version

    def validate_placement(self, name: str, placement: Placement) -> None:
        """Raise `RuleError` unless `placement` is valid for the current catalog."""
        validate_placement(name, placement, self.catalog)

    def resolve_placement(self, query: Query) -> Placement:
        """Return the placement of `query`, with `engine`, `n` and `diversity` never None."""
        return resolve_placement(query, self._registry, self.config)

    def get_failing_mask(self, placement_name: str, item_indices: Int32Array) -> BoolArray:
        """Return whether each item is withdrawn or fails the placement's filters or categories.

        It is True for every item if a filter uses `context_item`.
        """
        return self._pipeline.get_failing_mask(placement_name, item_indices)

    @property
    def version(self) -> int:
        """Increases whenever a list may have changed."""
        return self.model_version + self.placement_version

    @property
    def model_version(self) -> int:
        """The part of `version` that does not depend on the placements."""
        parts = self.samples, self.catalog, self._popularity, self._similarity.maintained, self.tpr
        return self._exact_version + self._content.version + sum(part.version for part in parts)

    @property
    def can_rank(self) -> bool:
        """Whether the configured engine has the data that it requires."""
        return not self._generator.requires_categories or self.catalog.categorized_item_count > 0

    @property
    def user_count(self) -> int:
        return len(self.samples)

    def count_item_users(self, item_index: int) -> int:
        return int(self.samples.item_counts[item_index])

    def find_known_item(self, item_id: str) -> int | None:
        index = self.vocabulary.get_index(item_id)
        return index if index >= 0 and self.get_known_mask(np.array([index], np.int32))[0] else None

    def get_known_mask(self, item_indices: Int32Array) -> BoolArray:
        return is_known(self.catalog.get_eligibility(self.samples.item_counts), item_indices)

    def get_recommendable_mask(self) -> BoolArray:
        return is_recommendable(self.catalog.get_eligibility(self.samples.item_counts), ALL_ITEMS)

    def get_category_profile(self, interactions: UserInteractions) -> dict[CategoryPath, float]:
        """Return the category shares of the one user in `interactions`, largest first."""
        return self.tpr.compute_category_shares(interactions)[0]

    def find_similar_users(self, interactions: UserInteractions) -> SimilarUsers:
        """Return the TPR neighborhood of the one user in `interactions`."""
        user_indices, distances, examined_counts = self.tpr.find_neighbors(interactions)
        pairs = zip(user_indices[0].tolist(), distances[0].tolist(), strict=True)
        by_id = {self.samples.user_ids[index]: distance for index, distance in pairs if index >= 0}
        return SimilarUsers(by_id, int(examined_counts[0]))

    def get_tpr_stats(self) -> TprStats:
        return self.tpr.get_stats()

    def get_stats(self) -> EngineStats:
        samples, similarity = self.samples, self._similarity
        item_count = self.catalog.count_known_items(samples.item_counts, samples.version)
        nbytes = samples.nbytes + self._popularity.nbytes + self.tpr.index.nbytes
        nbytes += self._content.nbytes + sum(
            index.nbytes for index in similarity.by_measure.values()
        )
        staleness = similarity.maintained.get_staleness()
        return EngineStats(len(samples), item_count, samples.entry_count, *staleness, nbytes)
