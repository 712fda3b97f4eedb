"""The interface of a candidate generator. Register each one in `ENGINE_GENERATORS`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from models.candidates.similarity_indexes import SimilarityIndexes, SimilarityMeasure
from models.catalog.catalog import Catalog
from models.content.index import ContentIndex
from models.expressions.expression import BoundExpression
from models.interactions.sample_store import SampleStore
from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import Int32Array, Int64Array
from models.popularity.index import PopularityIndex
from models.query import CandidateBatch, Query, ScratchBuffers
from models.rules.boost import BoostBounds
from models.rules.constraints import ItemConstraints
from models.rules.item_filter import FilterEvaluator, ItemFilter
from models.rules.item_pools import ItemPools
from models.taxonomy.tpr import Tpr


class Models(NamedTuple):
    samples: SampleStore
    catalog: Catalog
    popularity: PopularityIndex
    similarity: SimilarityIndexes
    tpr: Tpr
    content: ContentIndex
    filters: FilterEvaluator
    pools: ItemPools
    boost_bounds: BoostBounds


class RankingContext(NamedTuple):
    query: Query
    seeds: UserInteractions
    constraints: ItemConstraints
    scratch: ScratchBuffers
    depth: int
    """The number of candidates to select for each list."""
    item_filter: ItemFilter
    boost: BoundExpression | None
    context_items: Int32Array | None
    """By list. None if no expression uses `context_item`."""


class CandidateGenerator(ABC):
    """Stateless: all `Engine` instances share one generator."""

    measure: SimilarityMeasure = "order_aware"
    """The index that `Engine.refresh` maintains if the configured engine starts with this one."""
    requires_categories = False
    includes_history = False
    """Whether an engine that starts with this one may list the user's own items."""
    applies_filter = False
    """Whether every candidate passes `RankingContext.item_filter`."""
    is_prefix_of_next = False
    """Whether its candidates are the best of the next generator's, with the same scores."""

    def prepare_query(self, models: Models, query: Query) -> Iterator[None]:
        """Build in steps what `query` needs. Only this method may modify `models`."""
        return iter(())

    @abstractmethod
    def generate_candidates(
        self, models: Models, context: RankingContext, rows: Int64Array
    ) -> CandidateBatch:
        """Return candidates for the lists `rows`, valid until the next call.

        Scores must not be negative. Those of any generator but an engine's first are at most 1.
        """
