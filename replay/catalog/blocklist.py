"""Finds items that must never be recommended, such as the postage line of an invoice."""

import re
from collections.abc import Iterable, Mapping, Sequence

from replay.catalog.entries import Entry

_CHARGE_TITLE = re.compile(
    r"(dotcom )?postage( (and|&) pack(ag)?ing)?|(next day )?carriage|freight|manual|samples"
    r"|(shipping|delivery|handling|packing)( (charge|cost|fee)s?)?|discount|adjust bad debt"
    r"|(bank|amazon|paypal|service) (charge|fee)s?|(cruk )?commission",
    re.IGNORECASE,
)


def find_charges(entries: Mapping[str, Entry]) -> set[str]:
    """Return the ids of the `entries` whose title names a fee or an adjustment."""
    return {i for i, entry in entries.items() if _CHARGE_TITLE.fullmatch(entry.title or "")}


def find_matching_items(
    patterns: Sequence[str], item_ids: Iterable[str], entries: Iterable[tuple[str, Entry]]
) -> set[str]:
    """Return the items whose id or title matches one of `patterns`, where `*` is a wildcard."""
    regex = "|".join(re.escape(pattern).replace(r"\*", ".*") for pattern in patterns)
    match = re.compile(regex, re.IGNORECASE).fullmatch
    matched_ids = {i for i, entry in entries if match(i) or (entry.title and match(entry.title))}
    return matched_ids.union(filter(match, item_ids))
