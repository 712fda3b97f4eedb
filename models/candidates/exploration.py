"""Items with little evidence, in a weighted random order that the user and item ids determine."""

import numpy as np

from models.candidates.affinity import compute_affinities
from models.candidates.generator import CandidateGenerator, Models, RankingContext
from models.kernels.arrays import Float64Array, Int32Array, Int64Array, UInt64Array
from models.kernels.jit import jit
from models.kernels.string_array import hash_strings, mix_bits
from models.query import EXPLORE, CandidateBatch, make_candidate_matrix
from models.rules.item_pools import ItemScorer

MAX_SAMPLE_COUNT = 4
"""An item has little evidence while it is in at most this many samples."""
POOL_SIZE = 1024
_SECONDS_PER_SAMPLE = 86400
"""The pool has the newest items. Each sample that contains an item adds this much to its age."""
_AFFINITY_WEIGHTS = np.array([1.0, 10.0, 100.0])
_RANK_OFFSET = 10
_TIE_BREAK_SECONDS = 1e-3
_TIE_BREAK_SCALE = _TIE_BREAK_SECONDS / 2**64


class ExplorationGenerator(CandidateGenerator):
    """Samples without replacement (Efraimidis and Spirakis 2006), by affinity and rank by age."""

    def generate_candidates(
        self, models: Models, context: RankingContext, rows: Int64Array
    ) -> CandidateBatch:
        item_hashes = context.scratch.vocabulary.hashes

        def compute_pool_scores(items: Int32Array) -> Float64Array:
            """Break ties by hash, because ids that sort together are often in one category."""
            return _compute_priorities(models, items) + item_hashes[items] * _TIE_BREAK_SCALE

        scorer = ItemScorer("explore", models.popularity.rebuild_count, compute_pool_scores)
        item_filter = context.item_filter.drop_context_rules()
        items, scores = models.pools.get_top_items(scorer, item_filter, POOL_SIZE)
        # Items of equal priority share a rank.
        ranks = np.searchsorted(-scores, _TIE_BREAK_SECONDS - scores, side="right")
        weights = _AFFINITY_WEIGHTS[compute_affinities(models, context, rows, items)]
        variates = -np.log(_draw_uniform(_hash_lists(context, rows), item_hashes[items]))
        return make_candidate_matrix(items, weights / (ranks + _RANK_OFFSET) / variates, EXPLORE)


def _compute_priorities(models: Models, items: Int32Array) -> Float64Array:
    counts = models.samples.item_counts[items].astype(np.float64)
    priorities = models.catalog.added_times[items] - _SECONDS_PER_SAMPLE * counts
    return np.where(counts <= MAX_SAMPLE_COUNT, priorities, np.nan)


def _hash_lists(context: RankingContext, rows: Int64Array) -> UInt64Array:
    """Hash each list's user id or, if it has none, the id of its context item."""
    query, hashes = context.query, context.scratch.vocabulary.hashes
    user_ids = [query.interactions.user_ids[row] for row in rows.tolist()]
    context_items = query.get_context_items()[rows]
    uses_item = (context_items >= 0) & [not id or query.similar_to is not None for id in user_ids]
    return np.where(uses_item, hashes[context_items], hash_strings(user_ids))


def compute_slot_phases(context: RankingContext, rows: Int64Array) -> Float64Array:
    """Return, for each list, a fraction that shifts the positions of its exploration slots."""
    return (_hash_lists(context, rows) % np.uint64(1000) + 0.5) / 1000


@jit
def _draw_uniform(list_hashes: UInt64Array, item_hashes: UInt64Array) -> Float64Array:
    """Return a value between 0 and 1, both exclusive, for each list and item."""
    values = np.empty((len(list_hashes), len(item_hashes)))
    for row, list_hash in enumerate(list_hashes):
        seed = mix_bits(~list_hash)
        for column, item_hash in enumerate(item_hashes):
            values[row, column] = ((mix_bits(seed ^ item_hash) >> np.uint64(32)) + 0.5) / 2**32
    return values
