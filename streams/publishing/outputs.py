"""The topics that receive lists, and the placement that shapes each of them."""

from models.engine import Engine
from models.placement import DEFAULT_PLACEMENT
from streams.kafka.topics import SIMILAR_OUTPUT_SUFFIX
from streams.placements.output_topics import OutputTopics
from streams.publishing.listed_items import MAX_LIST_ATTRIBUTE_BYTES, ListedItems


class ListOutputs:
    def __init__(self, engine: Engine, topics: OutputTopics) -> None:
        self._engine, self.topics = engine, topics
        self._listed_items: dict[str, ListedItems] = {}

    def get_placement_names(self) -> dict[str, str]:
        """Return the placement of every output topic, by topic suffix."""
        return self.topics.placement_names | {SIMILAR_OUTPUT_SUFFIX: DEFAULT_PLACEMENT}

    def group_suffixes(self) -> dict[str, list[str]]:
        """Return the suffixes of the output topics, by placement."""
        suffixes: dict[str, list[str]] = {}
        for suffix, name in self.get_placement_names().items():
            suffixes.setdefault(name, []).append(suffix)
        return suffixes

    def get_listed_items(self, placement_name: str) -> ListedItems:
        if placement_name not in self._listed_items:
            self._listed_items[placement_name] = ListedItems(self._engine.catalog)
        return self._listed_items[placement_name]

    def remove_unpublished(self) -> None:
        for name in self._listed_items.keys() - self.group_suffixes().keys():
            del self._listed_items[name]

    def get_errors(self) -> list[str]:
        return [
            f"the `fields` of placement {name!r} exceeded {MAX_LIST_ATTRIBUTE_BYTES:,} bytes in a "
            "list, which was published with empty `attributes`. Use fewer or smaller fields."
            for name, listed_items in self._listed_items.items()
            if listed_items.has_oversized_list
        ]
