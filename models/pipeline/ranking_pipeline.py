"""The ranking pipeline. Every list is built here, a batch at a time, in these stages:

- `models.rules.resolution`: combine the query with its placement.
- `models.pipeline.retrieval`: generate candidates, filter, score and boost.
- `models.pipeline.assembly`: diversify and cap, pin and explore, and page.
"""

from collections.abc import Iterator
from time import time

import numpy as np

from models.candidates.blend import BlendWeights
from models.candidates.content import ContentBlendGenerator
from models.candidates.generator import CandidateGenerator, Models, RankingContext
from models.candidates.item_based import ItemBasedGenerator
from models.candidates.new_arrivals import NewArrivalsGenerator
from models.candidates.popular import AllItemsGenerator, TopItemsGenerator
from models.candidates.recently_viewed import RecentlyViewedGenerator
from models.candidates.tpr import TprGenerator
from models.catalog.eligibility import is_recommendable
from models.config import EngineConfig
from models.errors import ForebayError
from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import BoolArray, Int32Array, StructuredArray
from models.pipeline.assembly import ListAssembler, includes_history
from models.placement import DEFAULT_PLACEMENT, Placement
from models.query import COSINE, IBCF, Query, RankedLists, ScratchBuffers
from models.ranking.explanation import Explanation, ListExplainer
from models.ranking.filters import build_constraints
from models.ranking.pins import find_active_pins
from models.rules.item_filter import NO_FILTER, ItemFilter
from models.rules.placement_registry import PlacementRegistry
from models.rules.resolution import bind_boost, bind_filters, resolve_settings

_IBCF_WEIGHTS = BlendWeights(IBCF, long_term=0.19)
_BLEND_WEIGHTS = _IBCF_WEIGHTS._replace(category=0.72, trending=2.0)
_FALLBACKS = TopItemsGenerator(), AllItemsGenerator()

ENGINE_GENERATORS: dict[str, tuple[CandidateGenerator, ...]] = {
    "blend": (ContentBlendGenerator(_BLEND_WEIGHTS), *_FALLBACKS),
    "ibcf": (ItemBasedGenerator(_IBCF_WEIGHTS), *_FALLBACKS),
    "cosine": (ItemBasedGenerator(BlendWeights(COSINE, is_ordered=False), "cosine"), *_FALLBACKS),
    "tpr": (TprGenerator(), *_FALLBACKS),
    "popular": _FALLBACKS,
    "new_arrivals": (NewArrivalsGenerator(), *_FALLBACKS),
    "recently_viewed": (RecentlyViewedGenerator(),),
}
"""By `EngineName`. A generator runs only for the lists that the earlier ones left incomplete."""


class RankingPipeline:
    def __init__(self, config: EngineConfig, models: Models, registry: PlacementRegistry) -> None:
        self._config, self._models, self._registry = config, models, registry

    def apply_catalog_changes(self) -> None:
        """Update the most recently used cache entries, so that their next query need not."""
        self._models.filters.apply_catalog_changes()
        self._models.boost_bounds.apply_catalog_changes()

    def prepare_query(self, query: Query) -> Iterator[None]:
        engine = query.engine or self._registry.get_query_placement(query).engine
        for generator in _get_generators(engine or self._config.engine):
            yield from generator.prepare_query(self._models, query)

    def rank(self, query: Query, scratch: ScratchBuffers) -> RankedLists:
        return _split_columns(self._create_assembler(query, scratch).assemble_lists())

    def explain(self, query: Query, scratch: ScratchBuffers) -> Explanation:
        if len(query.interactions) != 1:
            raise ValueError(f"explain requires one list, not {len(query.interactions)}")
        query = query._replace(now=time() if query.now is None else query.now)
        assembler = self._create_assembler(query, scratch)
        _, context, _, placement, settings = assembler
        no_rules = Placement(n=settings.list_size, diversity=0.0)
        baseline_query = query._replace(
            engine=settings.engine,
            placement=no_rules,
            draft_name=DEFAULT_PLACEMENT,
            diversity=None,
            categories=(),
            filter=None,
            boost=None,
        )
        [builder] = assembler.build_lists()
        explainer = ListExplainer(
            self._models.filters,
            context.item_filter,
            bind_boost(query, placement, self._models.catalog),
            query.get_context_items().item(),
            find_active_pins(placement, query, scratch.vocabulary),
            builder.caps,
            settings.diversity > 0,
        )
        baseline_items = self.rank(baseline_query, scratch).items[0].tolist()
        return explainer.explain_list(_split_columns(assembler.assemble_lists()), baseline_items)

    def get_failing_mask(self, placement_name: str, items: Int32Array) -> BoolArray:
        models, query = self._models, Query(UserInteractions.empty(), placement=placement_name)
        item_filter = self._bind_item_filter(query, self._registry.get_placement(placement_name))
        if item_filter.uses_context_item:
            return np.ones(len(items), np.bool_)
        eligibility = models.catalog.get_eligibility(models.samples.item_counts)
        return ~(is_recommendable(eligibility, items) & models.filters.evaluate(item_filter, items))

    def _bind_item_filter(self, query: Query, placement: Placement) -> ItemFilter:
        has_filters = query.filter or placement.filter or self._registry.placements
        rules = bind_filters(query, self._registry, self._models.catalog) if has_filters else ()
        if categories := query.categories or placement.category:
            return ItemFilter(rules, tuple(sorted(set(filter(None, categories)))))
        return ItemFilter(rules) if rules else NO_FILTER

    def _create_assembler(self, query: Query, scratch: ScratchBuffers) -> ListAssembler:
        """Validate `query`, and bind its rules."""
        models, placement = self._models, self._registry.get_query_placement(query)
        catalog, settings = models.catalog, resolve_settings(query, placement, self._config)
        if scratch.vocabulary is not catalog.vocabulary:
            raise ValueError("scratch must be created with the engine's vocabulary")
        if (seed_items := query.similar_to) is not None and (
            len(seed_items) != len(query.interactions) or seed_items.min(initial=0) < 0
        ):
            raise ValueError("similar_to must have one non-negative item index per list")
        generators = _get_generators(settings.engine)
        if query.candidate_ids is not None and generators[-1] is not _FALLBACKS[-1]:
            generators += _FALLBACKS
        item_filter, boost_rule = (
            self._bind_item_filter(query, placement),
            bind_boost(query, placement, catalog),
        )
        boost, context_items = boost_rule.expression if boost_rule else None, None
        if (item_filter.rules and item_filter.uses_context_item) or (
            boost and boost.uses_context_item
        ):
            context_items = query.get_context_items()
        eligibility = catalog.get_eligibility(models.samples.item_counts)
        has_history = includes_history(query, generators)
        constraints = build_constraints(query, eligibility, catalog.vocabulary, has_history)
        if item_filter.categories:
            category_items = models.filters.get_category_items(item_filter.categories)
            constraints = constraints.require_subset(category_items)
        depth, rules = query.offset + settings.list_size, (item_filter, boost, context_items)
        context = RankingContext(query, query.get_seeds(), constraints, scratch, depth, *rules)
        return ListAssembler(models, context, generators, placement, settings)


def _get_generators(engine: str) -> tuple[CandidateGenerator, ...]:
    if engine not in ENGINE_GENERATORS:
        names = ", ".join(ENGINE_GENERATORS)
        raise ForebayError(f"unknown engine {engine!r}; use one of {names}")
    return ENGINE_GENERATORS[engine]


def _split_columns(lists: StructuredArray) -> RankedLists:
    items, scores = lists["item"].copy(), lists["score"].copy()
    sources = lists["source"].astype(np.uint8)
    return RankedLists(items, scores, sources, lists["explanation_item"].copy())
