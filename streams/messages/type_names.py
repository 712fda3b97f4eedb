"""The names and synonyms of event types that files, topics and HTTP accept."""

import re
from collections.abc import Iterable

FORGET = "forget"
MERGE = "merge"
DISLIKE = "dislike"
VIEW = "view"
UNTYPED = "none"

# Patterns for normalized names. Each also matches with a plural `s`.
_INTERACTION_SPELLINGS = {
    VIEW: "view(ed)?|(view|select)(item|product)|(item|product)(view|click)(ed)?|viewcontent"
    "|viewedproduct|click(ed)?|pv",
    "cart": "cart|add(ed)?(to)?(cart|basket)|(cart|basket)add|productadded(tocart)?",
    "purchase": "purchased?|transaction|buy|order(ed|completed|placed)?|(completed|placed)order",
    DISLIKE: "disliked?",
}
_SUBJECT = "(order|product|item|purchase)?"
_IGNORED_SPELLINGS = {
    "impression": "(item|product)?impression",
    "view_item_list": "view(item|product)list|(item|product)listview(ed)?",
    "remove_from_cart": "removed?(from)?(cart|basket)|(cart|basket)removed?"
    "|(item|product)removed(from(cart|basket))?",
    "refund": f"{_SUBJECT}refund(ed)?|refund(ed)?{_SUBJECT}",
    "return": f"{_SUBJECT}return(ed)?|return(ed)?{_SUBJECT}",
    "cancel": f"{_SUBJECT}cancel(l?ed|l?ation)?|cancel(l?ed)?{_SUBJECT}",
}
IGNORED_TYPES = tuple(_IGNORED_SPELLINGS)
"""Types that do not express interest in an item. They are counted and never learned."""

_SPELLINGS = re.compile(
    "|".join(
        f"(?P<{name}>(?:{pattern})s?)"
        for name, pattern in (_INTERACTION_SPELLINGS | _IGNORED_SPELLINGS).items()
    )
)
_SEPARATORS = re.compile(r"[\W_]+")


def normalize_type_name(name: str) -> str:
    """Remove case and separators, so that `Add to Cart` and `add_to_cart` compare equal."""
    return _SEPARATORS.sub("", name).casefold() or name


class TypeResolver:
    """Maps spellings to canonical names. A name in `configured` has priority over a spelling."""

    def __init__(self, configured: Iterable[str]) -> None:
        self._configured = {normalize_type_name(name): name for name in configured}
        self._built_in = {*_INTERACTION_SPELLINGS, UNTYPED, FORGET, MERGE}

    def resolve_type(self, name: str) -> str | None:
        """Return the canonical name of the type that `name` spells, or None if it is unknown."""
        key = normalize_type_name(name)
        if key in self._built_in:
            return key
        if key in self._configured:
            return self._configured[key]
        singular = key.removesuffix("s")
        if singular in self._configured and singular not in self._built_in:
            return self._configured[singular]
        match = _SPELLINGS.fullmatch(key)
        return match.lastgroup if match else None

    def is_ignored(self, canonical_name: str | None) -> bool:
        """Return whether events of this type are dropped. A configured type never is."""
        return canonical_name in IGNORED_TYPES and canonical_name not in self._configured.values()
