"""A placement: the stored settings and rules of one kind of list. It imports no kernel."""

from datetime import datetime
from math import inf
from typing import Annotated, Final

from msgspec import Meta, Struct

from models.config import MAX_LIST_SIZE, EngineName
from models.errors import ForebayError

DEFAULT_PLACEMENT: Final = "default"
CATEGORY_CAP_KEY: Final = "category"
"""The key of `Placement.max_per` that caps an item's categories instead of an attribute."""
MAX_CANDIDATES: Final = 500
MAX_CATEGORIES: Final = 100
MAX_CAPS: Final = 8
MAX_FIELDS: Final = 100
MAX_PINS: Final = 100

_Text = Annotated[str, Meta(min_length=1, max_length=1024)]
_Timestamp = Annotated[datetime, Meta(tz=True)]
_Fraction = Annotated[float, Meta(ge=0, le=1)]
_ListSize = Annotated[int, Meta(ge=1, le=MAX_LIST_SIZE)]


class RuleError(ForebayError):
    """An invalid rule. `parameter` names the request parameter or the placement field."""

    def __init__(self, parameter: str, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter
        self.position = position
        """The position of the error in an expression, as in `ExpressionError`."""


class Pin(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Puts `item` at `position`, counted from 1, from `start` (inclusive) to `end` (exclusive)."""

    item: _Text
    position: _ListSize = 1
    start: _Timestamp | None = None
    end: _Timestamp | None = None

    def __post_init__(self) -> None:
        if self.start_time >= self.end_time:
            raise ValueError(f"the pin of {self.item!r} must have its start before its end")

    @property
    def start_time(self) -> float:
        return self.start.timestamp() if self.start else -inf

    @property
    def end_time(self) -> float:
        return self.end.timestamp() if self.end else inf

    def is_active(self, now: float) -> bool:
        return self.start_time <= now < self.end_time


class Placement(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An `engine`, `n` or `diversity` of None selects the value in `EngineConfig`."""

    engine: EngineName | None = None
    n: _ListSize | None = None
    diversity: _Fraction | None = None
    filter: str | None = None
    boost: str | None = None
    category: Annotated[tuple[_Text, ...], Meta(max_length=MAX_CATEGORIES)] = ()
    """Category path prefixes. An item must be in one of them."""
    fields: Annotated[tuple[_Text, ...], Meta(max_length=MAX_FIELDS)] = ()
    """The attributes that a reply includes."""
    max_per: Annotated[dict[_Text, _ListSize], Meta(max_length=MAX_CAPS)] = {}
    """By attribute name or `CATEGORY_CAP_KEY`, the maximum count of items that share a value."""
    explore: _Fraction = 0.0
    """The fraction of positions for items with little evidence."""
    publish: bool = False
    pins: Annotated[tuple[Pin, ...], Meta(max_length=MAX_PINS)] = ()
