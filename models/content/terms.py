"""The terms of a catalog entry: title words, short text attributes and categories.

A term's first character is its field, so equal text in different fields does not match.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from models.catalog.item import CategoryPath, Item

WORD_FIELD, ATTRIBUTE_FIELD, CATEGORY_FIELD = "wac"
MAX_WORDS, MAX_ATTRIBUTES, MAX_CATEGORIES = 20, 6, 6
MAX_TERMS = MAX_WORDS + MAX_ATTRIBUTES + MAX_CATEGORIES
_MAX_TITLE_LENGTH = 256
_MAX_ATTRIBUTE_LENGTH = 40
_CATEGORY_LEVELS = 3

_OPERATIONAL_NAME = re.compile(
    r"price|cost|margin|discount|stock|inventory|availab|image|thumbnail|created|updated|barcode"
    r"|(?<![a-z])(url|link|date|time|timestamp|sku|asin|gtin|ean|upc|isbn|mpn|status)(?![a-z])"
)
"""Attributes that change often or identify one item, and so do not describe a product."""
_UNSEGMENTED_RUN = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af]+)"
)
"""Scripts that are written without spaces: Thai, Lao, Burmese, Khmer, kana and Han."""


class Description(NamedTuple):
    """The parts of an entry from which its terms are extracted."""

    title: str
    attributes: frozenset[tuple[str, str]]
    categories: tuple[CategoryPath, ...]


def get_description(item: Item | None) -> Description | None:
    """Return None if `item` has neither a title nor a descriptive attribute."""
    if item is None or not (item.title or item.attributes):
        return None
    attributes = frozenset(
        [
            (name, value)
            for name, value in item.attributes.items()
            if isinstance(value, str)
            and len(value) <= _MAX_ATTRIBUTE_LENGTH
            and _is_descriptive(name)
            and "://" not in value
        ]
    )
    if not (item.title or attributes):
        return None
    return Description(item.title or "", attributes, item.categories)


def extract_terms(description: Description) -> list[str]:
    """Return at most `MAX_TERMS` distinct terms, in an order that depends on nothing else.

    >>> extract_terms(Description("Crème Plates", frozenset([("brand", "ACME")]), (("Home",),)))
    ['wcreme', 'wplate', 'abrand=acme', 'chome']
    """
    words = dict.fromkeys(split_words(description.title[:_MAX_TITLE_LENGTH]))
    terms = [WORD_FIELD + word for word in words][:MAX_WORDS]
    attribute_terms = {_get_attribute_term(*attribute) for attribute in description.attributes}
    terms += sorted(attribute_terms - {""})[:MAX_ATTRIBUTES]
    terms += _get_category_terms(description.categories)
    return terms


def split_words(text: str) -> list[str]:
    """Return the normalized words of `text` without a plural s, or its character bigrams.

    >>> split_words("Men's GLASS candles, 2 x 500ml"), split_words("緑茶碗")
    (['men', 'glass', 'candle', '2', 'x', '500ml'], ['緑茶', '茶碗'])
    """
    text = _normalize_text(text)
    if not text.isascii():
        text = _UNSEGMENTED_RUN.sub(_join_bigrams, text)
    return [
        word[:-1] if word[-1] == "s" and len(word) > 3 and word[-2] != "s" else word
        for word in text.split()
    ]


class _CharacterTable(dict[int, str]):
    """For `str.translate`: removes accents and apostrophes, and maps separators to spaces."""

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        if 0x300 <= code_point <= 0x36F or character in "'\u2019":
            character = ""
        elif unicodedata.category(character)[0] not in "LMN":
            character = " "
        self[code_point] = character
        return character


_CHARACTER_TABLE = _CharacterTable()


def _normalize_text(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return unicodedata.normalize("NFC", decomposed.translate(_CHARACTER_TABLE))


def _join_bigrams(match: re.Match[str]) -> str:
    run = match[0]
    return f" {' '.join(run[start : start + 2] for start in range(max(len(run) - 1, 1)))} "


@lru_cache(1024)
def _is_descriptive(name: str) -> bool:
    return not _OPERATIONAL_NAME.search(name.lower())


@lru_cache(1 << 14)
def _get_attribute_term(name: str, value: str) -> str:
    """Return "" if `value` has no letter or digit."""
    text = " ".join(_normalize_text(value).split())
    return text and f"{ATTRIBUTE_FIELD}{_normalize_text(name)}={text}"


@lru_cache(1 << 14)
def _get_category_terms(paths: tuple[CategoryPath, ...]) -> tuple[str, ...]:
    """Return the terms of the leaves of `paths`, then those of their nearest ancestors."""
    terms = dict.fromkeys(
        CATEGORY_FIELD + ">".join(map(_normalize_text, path[: len(path) - height]))
        for height in range(_CATEGORY_LEVELS)
        for path in paths[:MAX_CATEGORIES]
        if height < len(path)
    )
    return tuple(terms)[:MAX_CATEGORIES]
