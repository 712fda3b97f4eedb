"""Maps a file's columns to roles, by an explicit flag or by their conventional names."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from replay.files.workspace import FileFormatError

NO_COLUMN = "none"
_MAX_REPORTED_NAMES = 30


class Role(NamedTuple):
    """What a column holds. `patterns` match normalized names, in descending priority."""

    name: str
    flag: str
    patterns: tuple[str, ...]


_ITEM_IDS = "item|sku|stockcode|(item|product|movie|book|article|content|track)(id|code|no|number)"
_SESSION_IDS = "(user)?(session|visit|anonymous|cookie|device)(id)?"

USER = Role(
    "user",
    "--user-column",
    (
        "user|uid|(user|customer|cust|visitor|client|member|shopper|buyer|reviewer)(id|no|number)",
        "customer|visitor|client|member|shopper|buyer|username|userpseudoid|accountid",
        _SESSION_IDS,
    ),
)
SESSION = Role("session", "--user-column", (_SESSION_IDS,))
ITEM = Role("item", "--item-column", (_ITEM_IDS, "asin|isbn|ean|gtin|.*sku", "product|movie|book"))
TIME = Role(
    "time",
    "--time-column",
    (
        "ts|(event|invoice|order|purchase|transaction|unix)?(time|timestamp|date|datetime)(ms|utc)?",
        "createdat|occurredat",
        ".*(timestamp|datetime)|.*(ed|sent)at|unixreviewtime",
    ),
)
TYPE = Role(
    "type",
    "--type-column",
    ("type|event|action|eventname|(event|action|interaction|behaviou?r)type|behaviou?r",),
)
RATING = Role("rating", "--rating-column", ("(book|movie|star)?rating|stars|overall", "score"))
QUANTITY = Role("quantity", "--quantity-column", ("(lineitem|item)?(quantity|qty)",))
SEQ = Role("seq", "", ("seq",))
MERGE_SOURCE = Role("from", "", ("from",))

_TITLES = "title|(item|product|movie|book|lineitem)(title|name)"
TITLE = Role("title", "--title-column", (_TITLES, "(item|product)?description"))
BRAND = Role("brand", "--brand-column", ("(item|product)?brand", "manufacturer"))
CATEGORY = Role(
    "category",
    "--category-column",
    ("(item|product)?category(code|path|name|tree)?|categories|genres?", "categoryid"),
)
CATALOG_ITEM = Role("item", "--catalog-item-column", (f"id|{_ITEM_IDS}", *ITEM.patterns[1:]))
CATALOG_TITLE = TITLE._replace(patterns=(f"name|{_TITLES}", *TITLE.patterns[1:]))
AVAILABLE = Role("available", "--available-column", ("(is)?(available|instock)|availability",))
STOCK = AVAILABLE._replace(
    patterns=(
        *AVAILABLE.patterns,
        "available(quantity|qty|stock)|(quantity|qty|stock)available",
        "(stock|inventory)(level|count|status|quantity|qty)?|(stock|quantity|qty|units)?onhand"
        "|(quantity|qty|units)instock|onhand(quantity|qty)",
        "quantity|qty|units",
    )
)
_ID_SUFFIX = "(id|code|no|nbr|num|number|key)"
_LOCATIONS = "(location|warehouse|branch|shop|outlet|site)"
STORE = Role("store", "--store-column", (f"store{_ID_SUFFIX}", "store"))
LOCATION = STORE._replace(
    patterns=(_LOCATIONS + _ID_SUFFIX, _LOCATIONS, f"(store|{_LOCATIONS})name")
)

CHILD = Role("child", "", ("child(id)?|categoryid|id", "category|node"))
PARENT = Role("parent", "", ("parent(category)?(id)?",))
CHILD_NAME = Role("name", "", ("(category)?(name|title)",))

_NUMBERED_LEVEL = re.compile(r"(?:item|product)?(?:category|cat|level|l)(?:level|lvl|l)?(\d+)")
_NAMED_LEVELS = ("department", "maincategory", "category", "subcategory", "subsubcategory")


def normalize_name(name: str) -> str:
    """Map `User ID`, `userId` and `user_id` to the same string."""
    return re.sub(r"[\W_]", "", name).casefold()


def match_role(names: Sequence[str], role: Role) -> list[int]:
    normalized = list(map(normalize_name, names))
    for pattern in role.patterns:
        if matches := [i for i, name in enumerate(normalized) if re.fullmatch(pattern, name)]:
            return matches
    return []


def match_name(names: Sequence[str], requested: str) -> list[int]:
    exact, key = [i for i, name in enumerate(names) if name == requested], normalize_name(requested)
    return exact or [i for i, name in enumerate(names) if normalize_name(name) == key]


def find_column(names: Sequence[str], role: Role, requested: str | None = None) -> int | None:
    """Return the position of `requested`, or else of `role`. Raise if several columns match."""
    matches = match_role(names, role) if requested is None else match_name(names, requested)
    if len(matches) > 1:
        ambiguous = " and ".join(repr(names[i]) for i in matches)
        is_selectable = requested is None and len({names[i] for i in matches}) == len(matches)
        advice = f"name one with {role.flag}" if role.flag and is_selectable else "rename one"
        raise FileFormatError(f"{ambiguous} could each be the {role.name} column; {advice}")
    if not matches and requested not in (None, NO_COLUMN):
        raise FileFormatError(
            f"{role.flag} {requested!r} is not among its columns: {format_names(names)}"
        )
    return matches[0] if matches else None


def find_columns(names: Sequence[str], role: Role, requested: Sequence[str]) -> list[int]:
    lookups: Sequence[str | None] = requested or [None]
    return [i for name in lookups if (i := find_column(names, role, name)) is not None]


def find_time_columns(names: Sequence[str], requested: Sequence[str]) -> list[int]:
    """Return one column, or a date and a time of day such as `OrderDate` and `OrderTime`."""
    matches = sorted(match_role(names, TIME), key=lambda i: normalize_name(names[i]))
    keys = [normalize_name(names[i]) for i in matches]
    if not requested and len(matches) == 2 and keys[0].removesuffix("date") + "time" == keys[1]:
        return matches
    return find_columns(names, TIME, requested)


def find_category_columns(names: Sequence[str], requested: Sequence[str]) -> list[int]:
    """Return one column of paths, or one column for each level, root first."""
    keys = list(map(normalize_name, names))
    numbered = {int(m[1]): i for i, key in enumerate(keys) if (m := _NUMBERED_LEVEL.fullmatch(key))}
    if min(numbered, default=0) == 2:  # item_category, item_category2 …
        numbered |= dict(enumerate(match_role(names, CATEGORY)[:1]))
    named = [keys.index(level) for level in _NAMED_LEVELS if level in keys]
    for levels in ([numbered[depth] for depth in sorted(numbered)], named):
        if not requested and len(levels) > 1:
            return levels
    return find_columns(names, CATEGORY, requested)


def format_names(names: Sequence[str]) -> str:
    text = ", ".join(repr(name[:40]) for name in names[:_MAX_REPORTED_NAMES])
    return text + " …" * (len(names) > _MAX_REPORTED_NAMES)


def format_roles(names: Sequence[str], positions: Mapping[str, Sequence[int | None]]) -> str:
    """Format `positions` by role as, for example, `user = 'CustomerID', item = 'StockCode'`."""
    by_role = {r: [repr(names[i]) for i in positions[r] if i is not None] for r in positions}
    return ", ".join(f"{role} = {' + '.join(quoted)}" for role, quoted in by_role.items() if quoted)
