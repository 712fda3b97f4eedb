"""Lists for a user, an item or a session. Each is one query; the engine applies every rule."""

import asyncio
from collections.abc import Sequence

from msgspec import Struct

from models.catalog.catalog import Catalog
from models.catalog.item import AttributeValue
from models.engine import Engine
from models.errors import ForebayError
from models.placement import DEFAULT_PLACEMENT, RuleError
from models.query import SOURCES, Query, RankedLists, ScratchBuffers
from streams.messages.recommendations import round_scores
from streams.serving.caller import Caller
from streams.serving.disclosure import (
    must_hide_scores,
    redact_rule_error,
    require_permitted_options,
)
from streams.serving.errors import ApiError
from streams.serving.list_options import ListOptions
from streams.serving.queries import QueryBuilder
from streams.serving.user_lookup import UserLookup
from streams.serving.worker_view import WorkerView

MAX_DIVERSIFIED_SIZE = 100
"""Diversification is quadratic in the list size."""


# A published `RecommendedItem` with titles. A subclass would reorder the fields in the schema.
class Listed(Struct, gc=False):
    """`attributes` has those of the placement's `fields` that the item has."""

    item: str
    title: str | None
    score: float
    source: str
    because: str | None
    because_title: str | None
    attributes: dict[str, AttributeValue]


class Recommendations(Struct):
    """`as_of` is the time of the user's newest event; null if the list has no record behind it."""

    user: str | None
    items: list[Listed]
    as_of: float | None
    placement: str


class SimilarItems(Struct):
    item: str
    title: str | None
    items: list[Listed]
    placement: str


class RecommendationService:
    def __init__(self, worker: WorkerView, engine: Engine, users: UserLookup) -> None:
        self._engine, self._scratch = engine, ScratchBuffers(engine.vocabulary)
        self._queries = QueryBuilder(worker, engine.vocabulary, users)

    async def recommend_for_user(
        self, user_id: str, options: ListOptions, caller: Caller, forwarded: str | None
    ) -> Recommendations:
        require_permitted_options(options, caller)
        query = self._queries.build_user_query(user_id, caller, forwarded)
        history = query.interactions.values
        as_of = float(history["time"][-1]) if len(history) else None
        items = await self._rank_query(query, options, caller)
        return Recommendations(user_id, items, as_of, options.placement or DEFAULT_PLACEMENT)

    async def recommend_for_item(
        self,
        item_id: str,
        user_id: str | None,
        options: ListOptions,
        caller: Caller,
        forwarded: str | None,
    ) -> SimilarItems:
        require_permitted_options(options, caller)
        query = self._queries.build_item_query(item_id, user_id, caller, forwarded)
        title = self._engine.catalog.get_title(self._engine.vocabulary.get_index(item_id))
        items = await self._rank_query(query, options, caller)
        return SimilarItems(item_id, title, items, options.placement or DEFAULT_PLACEMENT)

    async def recommend_for_session(
        self,
        item_ids: list[str],
        is_basket: bool,
        user_id: str | None,
        options: ListOptions,
        caller: Caller,
        forwarded: str | None,
    ) -> Recommendations:
        require_permitted_options(options, caller)
        query = self._queries.build_session_query(item_ids, user_id, caller, forwarded)
        items = await self._rank_query(query._replace(is_basket=is_basket), options, caller)
        return Recommendations(user_id, items, None, options.placement or DEFAULT_PLACEMENT)

    async def _rank_query(self, query: Query, options: ListOptions, caller: Caller) -> list[Listed]:
        engine, query = self._engine, options.apply_to_query(query)
        try:
            if options.n or options.offset or options.diversity:
                self._validate_diversified_size(query)
            for _ in engine.prepare_query(query):
                await asyncio.sleep(0)
            # The model and the placement may have changed during the preparation.
            lists = engine.prepare_and_rank(query, self._scratch)
            placement = engine.resolve_placement(query)
        except RuleError as error:
            raise redact_rule_error(error, caller) from None
        except ForebayError as error:  # the options are valid, so the engine lacks data
            if options.engine:
                raise ApiError(400, f"invalid `engine`: {error}", "engine") from None
            raise ApiError(503, str(error)) from None
        items = describe_items(engine, query, lists, placement.fields)
        if must_hide_scores(placement, caller):
            for position, item in enumerate(items, options.offset + 1):
                item.score = round(1 / position, 6)
        return items

    def _validate_diversified_size(self, query: Query) -> None:
        """The limit rises to the size that the operator configured. Candidates have their own."""
        placement = self._engine.resolve_placement(query)
        end = query.offset + (placement.n or 0)
        if not placement.diversity or end <= MAX_DIVERSIFIED_SIZE or query.candidate_ids:
            return
        configured_size = self._engine.resolve_placement(query._replace(list_size=None)).n
        if end > (limit := max(MAX_DIVERSIFIED_SIZE, configured_size or 0)):
            message = f"with diversity, `offset` plus `n` is at most {limit}"
            raise ApiError(400, message, "offset" if query.offset else "n")


def describe_items(
    engine: Engine, query: Query, lists: RankedLists, fields: Sequence[str]
) -> list[Listed]:
    """Return the one list in `lists`, with titles and the attributes that `fields` names."""
    ids, catalog = engine.vocabulary.ids, engine.catalog
    columns = lists.items, round_scores(lists.scores), lists.sources, lists.explanation_items
    # Padding has no id, and it comes last.
    item_ids = lists.get_item_ids(0, query, engine.vocabulary)
    rows = zip(item_ids, *(column[0].tolist() for column in columns), strict=False)
    return [
        Listed(
            item_id,
            catalog.get_title(item),
            score,
            SOURCES[source],
            ids[explanation_item] if explanation_item >= 0 else None,
            catalog.get_title(explanation_item),
            select_attributes(catalog, item, fields) if fields and item >= 0 else {},
        )
        for item_id, item, score, source, explanation_item in rows
    ]


def select_attributes(
    catalog: Catalog, item_index: int, fields: Sequence[str]
) -> dict[str, AttributeValue]:
    get_value = catalog.attributes.get_value
    return {name: value for name in fields if (value := get_value(name, item_index)) is not None}
