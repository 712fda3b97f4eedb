"""Compares a list with the same list without rules, and attributes each difference to a rule."""

from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from models.query import EXPLORE, NO_ITEM, PINNED, RankedLists
from models.ranking.caps import CapCounter
from models.rules.boost import MIN_FACTOR, compute_factors
from models.rules.item_filter import FilterEvaluator, ItemFilter
from models.rules.resolution import ExpressionRule

type RuleName = Literal[
    "default_filter",
    "filter",
    "category",
    "cap",
    "boost",
    "pin",
    "explore",
    "diversity",
    "displaced",
]


class RuleEffect(Struct, frozen=True, omit_defaults=True):
    """`displaced` means that no rule affected the item itself, but others took its position."""

    rule: RuleName
    detail: str | None = None
    """The expression, the categories, the capped attribute, or a pin's position."""
    factor: float | None = None
    """The factor of a boost."""


class Explanation(NamedTuple):
    lists: RankedLists
    rules: dict[int, list[RuleEffect]]
    """By listed item."""
    removed: dict[int, list[RuleEffect]]
    """By item that is only in the list without rules, in the order of that list."""


class ListExplainer(NamedTuple):
    filters: FilterEvaluator
    item_filter: ItemFilter
    boost: ExpressionRule | None
    context_item: int
    pins: dict[int, int]
    caps: CapCounter
    """The counts after the last listed item."""
    is_diversified: bool

    def explain_list(self, lists: RankedLists, baseline_items: list[int]) -> Explanation:
        rules: dict[int, list[RuleEffect]] = {}
        for item, source in zip(lists.items[0].tolist(), lists.sources[0].tolist(), strict=True):
            if source == PINNED:
                rules[item] = [RuleEffect("pin", str(self.pins[item]))]
            elif source == EXPLORE:
                rules[item] = [RuleEffect("explore")]
            elif item != NO_ITEM:
                rules[item] = self._explain_boost(item) if item >= 0 else []
        removed_items = [item for item in baseline_items if item >= 0 and item not in rules]
        return Explanation(lists, rules, {i: self._explain_removal(i) for i in removed_items})

    def _explain_boost(self, item: int) -> list[RuleEffect]:
        if self.boost is None:
            return []
        items = np.array([item], np.int32)
        factor = compute_factors(self.boost.expression, items, self.context_item).item()
        effect = RuleEffect("boost", self.boost.text, factor if factor > MIN_FACTOR else 0.0)
        return [] if factor == 1 else [effect]

    def _explain_removal(self, item: int) -> list[RuleEffect]:
        items, (rules, categories, _) = np.array([item], np.int32), self.item_filter
        effects = [
            RuleEffect(rule.name, rule.text)
            for rule in rules
            if not rule.expression.evaluate(items, self.context_item)[0]
        ]
        if not self.filters.evaluate(ItemFilter(categories=categories), items)[0]:
            effects.append(RuleEffect("category", ", ".join(categories)))
        if effects:
            return effects
        if item in self.pins:
            return [RuleEffect("pin", str(self.pins[item]))]
        effects = [RuleEffect("cap", name) for name in self.caps.find_full_names(item)]
        effects += self._explain_boost(item)
        return effects or [RuleEffect("diversity" if self.is_diversified else "displaced")]
