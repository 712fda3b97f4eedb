"""Splits `Query.candidate_ids` into the items that an engine ranks and those that come last."""

from collections.abc import Sequence

import numpy as np

from models.catalog.catalog import Catalog
from models.catalog.eligibility import is_recommendable
from models.kernels.arrays import Int32Array
from models.query import CANDIDATE, FIRST_UNKNOWN_CANDIDATE, NO_ITEM
from models.ranking.list_builder import Candidate
from models.rules.constraints import ItemConstraints
from models.rules.item_filter import FilterEvaluator, ItemFilter


class GivenCandidates:
    """An item has evidence if it is recommendable and in at least one sample."""

    def __init__(
        self,
        candidate_ids: Sequence[str],
        excluded_ids: Sequence[str],
        constraints: ItemConstraints,
        catalog: Catalog,
    ) -> None:
        first_positions: dict[str, int] = {}
        for position, item_id in enumerate(candidate_ids):
            first_positions.setdefault(item_id, position)
        for item_id in excluded_ids:
            first_positions.pop(item_id, None)
        items = catalog.vocabulary.get_indices(list(first_positions))
        is_interned, eligibility = items >= 0, constraints.eligibility
        has_evidence, is_withdrawn = np.zeros((2, len(items)), np.bool_)
        interned = items[is_interned]
        is_sampled = eligibility.sample_counts[interned] > 0
        has_evidence[is_interned] = is_sampled & is_recommendable(eligibility, interned)
        is_withdrawn[is_interned] = ~catalog.available_mask[interned]
        positions = np.array(list(first_positions.values()), np.int32)
        items = np.where(is_interned, items, FIRST_UNKNOWN_CANDIDATE - positions)
        self.ranked_items: Int32Array = np.sort(items[has_evidence])
        self._last_items: Int32Array = items[~has_evidence & ~is_withdrawn]
        self._unknown_ids = [candidate_ids[index] for index in positions[~is_interned].tolist()]
        self._constraints = constraints

    def get_last_candidates(
        self, row: int, item_filter: ItemFilter, filters: FilterEvaluator, context_item: int
    ) -> list[Candidate]:
        """Return the items with no evidence that list `row` allows, in the given order."""
        items, offsets = self._last_items, self._constraints.row_offsets
        mask = np.empty(len(items), np.bool_)
        mask[items >= 0] = filters.evaluate(item_filter, items[items >= 0], context_item)
        if unknown_ids := self._unknown_ids:
            mask[items < 0] = filters.evaluate_unknown_ids(item_filter, unknown_ids, context_item)
        mask &= ~np.isin(items, self._constraints.row_exclusions[offsets[row] : offsets[row + 1]])
        return [(item, 0.0, NO_ITEM, CANDIDATE) for item in items[mask].tolist()]
