"""The items that were most recently added to the catalog."""

import numpy as np

from models.candidates.affinity import compute_affinities
from models.candidates.generator import CandidateGenerator, Models, RankingContext
from models.kernels.arrays import Float64Array, Int32Array, Int64Array
from models.query import NEW, CandidateBatch, make_candidate_matrix
from models.rules.item_pools import ItemScorer

POOL_SIZE = 1024
_AFFINITY_WEIGHTS = np.array([1.0, 1.4, 2.0])


class NewArrivalsGenerator(CandidateGenerator):
    """The score is inversely proportional to the age, measured from the newest item.

    So an item in one of the user's categories ranks as if it were half as old.
    """

    def generate_candidates(
        self, models: Models, context: RankingContext, rows: Int64Array
    ) -> CandidateBatch:
        def get_added_times(items: Int32Array) -> Float64Array:
            added_times = models.catalog.added_times[items]
            return np.where(added_times > 0, added_times, np.nan)

        if context.query.candidate_ids is None:
            scorer, item_filter = ItemScorer("new", 0, get_added_times), context.item_filter
            items, _ = models.pools.get_top_items(
                scorer, item_filter.drop_context_rules(), POOL_SIZE
            )
        else:
            subset = context.constraints.subset
            items = subset[models.catalog.added_times[subset] > 0]
        added_times = get_added_times(items)
        weights = _AFFINITY_WEIGHTS[compute_affinities(models, context, rows, items)]
        ages = added_times.max(initial=0) - added_times
        return make_candidate_matrix(items, weights / (1 + ages), NEW)
