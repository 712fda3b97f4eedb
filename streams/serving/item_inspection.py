"""Inspection of the catalog: single items, title search and the category tree."""

import asyncio
import heapq

import numpy as np
from msgspec import Struct

from models.catalog.item import AttributeValue, Item, parse_category
from models.engine import Engine
from models.interactions.user_interactions import UserInteractions
from models.placement import DEFAULT_PLACEMENT, Placement
from models.query import Query, ScratchBuffers
from streams.serving.errors import ApiError
from streams.serving.worker_view import WorkerView, require_restored_model

_MAX_CHILD_CATEGORIES = 200
_TITLES_PER_CHUNK = 1 << 16


class Product(Struct):
    """`listed`: it has a catalogue entry. `users`: how many have it in their sample.

    `added_time`: when its entry was created, in epoch seconds.
    """

    item: str
    title: str | None
    categories: list[list[str]]
    available: bool
    listed: bool
    users: int
    attributes: dict[str, AttributeValue]
    added_time: float | None


class Products(Struct):
    items: list[Product]


class Categories(Struct):
    """The first 200 names of the next level."""

    category: list[str]
    children: list[str]


class ItemInspector:
    def __init__(self, worker: WorkerView, engine: Engine) -> None:
        self._worker, self._engine, self._catalog = worker, engine, engine.catalog
        self._scratch = ScratchBuffers(engine.vocabulary)

    def get_item(self, item_id: str) -> Product:
        require_restored_model(self._worker)
        if (item_index := self._engine.find_known_item(item_id)) is None:
            raise ApiError(404, f"the item {item_id!r} is in no sample and not in the catalogue")
        return self._describe_item(item_index)

    async def search_items(self, text: str, category: str, limit: int) -> Products:
        """Match `text` as an id, then against titles. If it is blank, return popular items."""
        require_restored_model(self._worker)
        if text.strip():
            matches = [self._engine.find_known_item(text)]
            matches += await self._search_titles(text, category, limit)
        else:
            # An empty draft of `default`, so that the items which its rules hide can be browsed.
            query = Query(
                UserInteractions.empty([""]),
                "popular",
                limit,
                categories=[category] if category else [],
                diversity=0,
                placement=Placement(),
                draft_name=DEFAULT_PLACEMENT,
            )
            popular = self._engine.prepare_and_rank(query, self._scratch).items
            matches = popular[popular >= 0].tolist()
        item_indices = [index for index in dict.fromkeys(matches) if index is not None]
        return Products(list(map(self._describe_item, item_indices[:limit])))

    def list_categories(self, category: str) -> Categories:
        require_restored_model(self._worker)
        tree, path = self._catalog.tree, parse_category(category)
        parent = tree.find_category(path)
        if path and parent < 0:
            raise ApiError(404, f"no item is in the category {category!r}")
        children = heapq.nsmallest(_MAX_CHILD_CATEGORIES, tree.get_child_names(parent))
        return Categories(list(path), children)

    async def _search_titles(self, text: str, category: str, limit: int) -> list[int]:
        catalog, matches = self._catalog, list[int]()
        candidates = (
            catalog.get_category_items(category)
            if category
            else np.arange(len(catalog.vocabulary), dtype=np.int32)
        )
        for start in range(0, len(candidates), _TITLES_PER_CHUNK):
            chunk = np.append(
                candidates[start : start + _TITLES_PER_CHUNK], np.array(matches, "i4")
            )
            matches = catalog.search_titles(text, limit, chunk)
            await asyncio.sleep(0)
        return matches

    def _describe_item(self, index: int) -> Product:
        entry = self._catalog.get_item(index)
        item = entry or Item()
        return Product(
            self._engine.vocabulary.ids[index],
            item.title,
            list(map(list, item.categories)),
            item.available,
            entry is not None,
            self._engine.count_item_users(index),
            dict(item.attributes),
            item.added_time or None,
        )
