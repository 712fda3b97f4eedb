"""Ranks one list with a draft of a placement, beside the list of the stored one."""

import asyncio
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import asdict

from models.catalog.item import AttributeValue
from models.engine import Engine
from models.errors import ForebayError
from models.placement import DEFAULT_PLACEMENT, Placement, RuleError
from models.query import Query, ScratchBuffers
from models.ranking.explanation import RuleEffect
from streams.serving.errors import ApiError
from streams.serving.service import Listed, describe_items, select_attributes


class ExplainedItem(Listed):
    rules: list[RuleEffect]


class RemovedItem(Struct):
    """An item that would be near the top of the list without `rules`."""

    item: str
    title: str | None
    attributes: dict[str, AttributeValue]
    rules: list[RuleEffect]


class Preview(Struct):
    """`current` is empty if the placement is not stored, or if it fails with `current_error`."""

    current: list[Listed]
    draft: list[ExplainedItem]
    removed: list[RemovedItem]
    current_error: str | None


class PreviewService:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._scratch = engine, ScratchBuffers(engine.vocabulary)

    async def preview_placement(
        self, name: str, draft: Placement | None, query: Query, parameters: Mapping[str, str]
    ) -> Preview:
        """Without a `draft`, explain the stored placement `name`."""
        engine, current_query = self._engine, query._replace(placement=name, parameters=parameters)
        draft_query = current_query
        if draft is not None:
            engine.validate_placement(name, draft)
            draft_query = current_query._replace(placement=draft, draft_name=name)
        current, current_error = [], None
        if name == DEFAULT_PLACEMENT or name in engine.placements:
            try:
                await self._prepare_query(current_query)
                lists = engine.rank(current_query, self._scratch)
                fields = engine.resolve_placement(current_query).fields
                current = describe_items(engine, current_query, lists, fields)
            except ForebayError as error:
                current_error = str(error)
        try:
            await self._prepare_query(draft_query)
            return Preview(current, *self._explain_query(draft_query), current_error)
        except RuleError:
            raise
        except ForebayError as error:
            raise ApiError(400, f"invalid `engine`: {error}", "engine") from None

    async def _prepare_query(self, query: Query) -> None:
        for _ in self._engine.prepare_query(query):
            await asyncio.sleep(0)
        for _ in self._engine.prepare_query(query):  # the model may have changed meanwhile
            pass

    def _explain_query(self, query: Query) -> tuple[list[ExplainedItem], list[RemovedItem]]:
        engine, catalog = self._engine, self._engine.catalog
        explanation = engine.explain(query, self._scratch)
        fields = engine.resolve_placement(query).fields
        items = describe_items(engine, query, explanation.lists, fields)
        explained = [
            ExplainedItem(**asdict(item), rules=explanation.rules.get(item_index, []))
            for item, item_index in zip(items, explanation.lists.items[0].tolist(), strict=False)
        ]
        removed = [
            RemovedItem(
                engine.vocabulary.ids[item_index],
                catalog.get_title(item_index),
                select_attributes(catalog, item_index, fields),
                rules,
            )
            for item_index, rules in explanation.removed.items()
        ]
        return explained, removed
