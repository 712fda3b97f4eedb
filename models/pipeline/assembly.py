"""The last stages of the pipeline: diversify and cap, pin and explore, and page."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from models.candidates.exploration import ExplorationGenerator, compute_slot_phases
from models.candidates.generator import CandidateGenerator, Models, RankingContext
from models.candidates.pinned import PinnedItemsGenerator
from models.kernels.arrays import Int64Array, StructuredArray
from models.pipeline.retrieval import allocate_lists, retrieve_candidates
from models.placement import Placement
from models.query import NO_ITEM, Query
from models.ranking.caps import CapCounter, Caps
from models.ranking.diversity import diversify_lists
from models.ranking.filters import exclude_history
from models.ranking.list_builder import Candidate, CandidateStream, ExplorationSlots, ListBuilder
from models.ranking.pins import find_active_pins
from models.ranking.reranking import GivenCandidates
from models.rules.item_filter import CapValue
from models.rules.resolution import ListSettings

_DIVERSITY_POOL_FACTOR = 5
_CAP_DEPTH_FACTOR = 4
_MAX_BATCH_ENTRIES = 50_000
"""Limits the candidates that are held as Python objects at one time."""


class ListAssembler(NamedTuple):
    models: Models
    context: RankingContext
    generators: Sequence[CandidateGenerator]
    placement: Placement
    settings: ListSettings

    def assemble_lists(self) -> StructuredArray:
        """Return the requested page of each list, padded with `NO_ITEM`."""
        query, placement = self.context.query, self.placement
        _, list_size, diversity, block_size = self.settings
        rows = np.arange(len(query.interactions))
        if (
            placement.max_per
            or placement.pins
            or placement.explore
            or query.candidate_ids is not None
            or (diversity and query.offset + list_size > block_size)
        ):
            lists = allocate_lists(len(rows), list_size)
            for row, builder in enumerate(self.build_lists()):
                page = builder.entries[query.offset :]
                lists[row, : len(page)] = page
            return lists
        if not diversity:
            lists = retrieve_candidates(self.generators, self.models, self.context, rows)
            return lists[:, query.offset :] if query.offset else lists
        context = self.context._replace(depth=block_size * _DIVERSITY_POOL_FACTOR)
        pools = retrieve_candidates(self.generators, self.models, context, rows)
        return self._diversify_pools(pools, query.offset + list_size)[:, query.offset :]

    def build_lists(self) -> Iterator[ListBuilder]:
        """Build each list from its first position to the end of the requested page."""
        context, placement, settings = self.context, self.placement, self.settings
        query, catalog = context.query, self.models.catalog
        pins = find_active_pins(placement, query, catalog.vocabulary)
        depth = context.depth + len(pins)
        depth += bool(settings.diversity) * settings.block_size * _DIVERSITY_POOL_FACTOR
        context = context._replace(depth=depth * (_CAP_DEPTH_FACTOR if placement.max_per else 1))
        given = None
        if query.candidate_ids is not None:
            constraints = context.constraints
            given = GivenCandidates(query.candidate_ids, query.excluded_ids, constraints, catalog)
            context = context._replace(constraints=constraints.require_subset(given.ranked_items))
        caps, list_count = Caps(placement.max_per, catalog), len(query.interactions)
        batch_size = max(_MAX_BATCH_ENTRIES // context.depth, 1)
        for start in range(0, list_count, batch_size):
            rows = np.arange(start, min(start + batch_size, list_count))
            builders = [
                ListBuilder(self.context.depth, CapCounter(caps), row_pins, slots)
                for row_pins, slots in zip(
                    self._select_pins(pins, rows), self._create_slots(rows), strict=True
                )
            ]
            self._add_ranked_items(builders, self._create_streams(self.generators, context, rows))
            for row, builder in zip(rows.tolist(), builders, strict=True):
                if given and builder.missing_count:
                    item = NO_ITEM if context.context_items is None else context.context_items[row]
                    rules = context.item_filter, self.models.filters, int(item)
                    builder.add_candidates(given.get_last_candidates(row, *rules))
                builder.add_remaining_pins()
                yield builder

    def _add_ranked_items(
        self, builders: list[ListBuilder], streams: list[CandidateStream]
    ) -> None:
        """Add one block to every incomplete list in each round."""
        _, _, diversity, block_size = self.settings
        pool_size = block_size * _DIVERSITY_POOL_FACTOR
        pending = list(zip(builders, streams, strict=True))
        while pending:
            blocks = [
                stream.peek_candidates(pool_size if diversity else builder.missing_count, builder)
                for builder, stream in pending
            ]
            if diversity:
                pools = allocate_lists(len(blocks), pool_size)
                for pool, block in zip(pools, blocks, strict=True):
                    pool[: len(block)] = block
                blocks = _convert_to_candidates(self._diversify_pools(pools, block_size))
            for (builder, _), block in zip(pending, blocks, strict=True):
                builder.add_candidates(block)
            pending = [
                (builder, stream)
                for (builder, stream), block in zip(pending, blocks, strict=True)
                if block and builder.missing_count
            ]

    def _diversify_pools(self, pools: StructuredArray, count: int) -> StructuredArray:
        builder, diversity = self.models.tpr.profile_builder, self.settings.diversity
        positions = diversify_lists(builder, pools["item"].copy(), count, diversity)
        # A list is padded only if its pool is, so position -1 selects padding.
        return np.take_along_axis(pools, positions, axis=1)

    def _select_pins(self, pins: dict[int, int], rows: Int64Array) -> list[list[tuple[int, int]]]:
        """Return the (item, position) pairs that the filters and each user's history allow."""
        if not pins:
            return [[]] * len(rows)
        context = self.context._replace(depth=len(pins), boost=None)
        if includes_history(context.query, self.generators):
            context = context._replace(
                constraints=exclude_history(context.constraints, context.query)
            )
        lists = retrieve_candidates([PinnedItemsGenerator(list(pins))], self.models, context, rows)
        return [
            [(item, pins[item]) for item in items if item != NO_ITEM]
            for items in lists["item"].tolist()
        ]

    def _create_slots(self, rows: Int64Array) -> list[ExplorationSlots | None]:
        share, context = self.placement.explore, self.context
        if not share or includes_history(context.query, self.generators):
            return [None] * len(rows)
        context = context._replace(
            depth=_CAP_DEPTH_FACTOR * ceil(share * context.depth), boost=None
        )
        streams = self._create_streams([ExplorationGenerator()], context, rows)
        phases = compute_slot_phases(context, rows).tolist()
        return [ExplorationSlots(share, *pair) for pair in zip(phases, streams, strict=True)]

    def _create_streams(
        self, generators: Sequence[CandidateGenerator], context: RankingContext, rows: Int64Array
    ) -> list[CandidateStream]:
        def select(row: int, depth: int, full_values: frozenset[CapValue]) -> list[Candidate]:
            item_filter = context.item_filter._replace(full_values=full_values)
            row_context = context._replace(depth=depth, item_filter=item_filter)
            lists = retrieve_candidates(generators, self.models, row_context, np.array([row]))
            return _convert_to_candidates(lists)[0]

        lists = _convert_to_candidates(retrieve_candidates(generators, self.models, context, rows))
        return [
            CandidateStream(candidates, context.depth, partial(select, row))
            for row, candidates in zip(rows.tolist(), lists, strict=True)
        ]


def includes_history(query: Query, generators: Sequence[CandidateGenerator]) -> bool:
    """Return whether the lists of `query` omit only the disliked items of a user's history."""
    return generators[0].includes_history or query.candidate_ids is not None


def _convert_to_candidates(lists: StructuredArray) -> list[list[Candidate]]:
    lengths = (lists["item"] != NO_ITEM).sum(axis=1).tolist()
    return [row[:length] for row, length in zip(lists.tolist(), lengths, strict=True)]
