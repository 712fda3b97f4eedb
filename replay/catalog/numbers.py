"""Parses numbers with either decimal separator, digit grouping and a currency."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from replay.config import DecimalSeparator

_CURRENCY = (
    r"[A-Z]{0,2}[$£¥₹]|[€₩₽₺₪₫฿₴₱₦]|zł|Kč|[kK]r\.?|Ft|Rs\.?|円|元|USD|EUR|GBP|JPY|CNY|INR|CAD|AUD"
    r"|NZD|CHF|SEK|NOK|DKK|PLN|CZK|HUF|RON|BRL|MXN|ZAR|KRW|SGD|HKD|TRY|AED|ILS"
)
_PLAIN_NUMBER = re.compile(r"-?\d{1,15}(\.\d\d?)?", re.ASCII)
_AMOUNT = re.compile(
    rf"(?P<sign>[-+−–(]?)\s?(?P<prefix>{_CURRENCY})?\s?(?P<inner_sign>[-−]?)"
    r"(?P<digits>[0-9.,]+(?:[\s'’][0-9.,]+)*)(?P<exponent>[eE][-+][0-9]{1,2})?"
    rf"(?P<last_sign>-?)\s?(?P<suffix>{_CURRENCY})?(?P<parenthesis>\)?)"
)
_DIGITS: dict[DecimalSeparator, re.Pattern[str]] = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:[,\s'’]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.\s'’]\d{3})+)(?:,(\d+))?"),
}
_DECIMAL_POINT_CURRENCY = re.compile(r"(?!R\$)[A-Z]{0,2}[$£¥₹]")
_FULL_WIDTH_FORMS = str.maketrans("０１２３４５６７８９．，－＋＄￥", "0123456789.,-+$¥")
_MAX_CELL_LENGTH = 64


class Amount(NamedTuple):
    """A cell's value under each decimal separator; None if the cell is invalid under it."""

    point_value: float | None
    comma_value: float | None
    currency: str | None = None

    @property
    def is_ambiguous(self) -> bool:
        return None not in self[:2] and self.point_value != self.comma_value

    def get_value(self, separator: DecimalSeparator) -> float | None:
        return self.point_value if separator == "." else self.comma_value


def parse_amount(cell: str) -> Amount | None:
    """Return None if `cell` is not a number under either decimal separator.

    >>> parse_amount("1.234,50 €")
    Amount(point_value=None, comma_value=1234.5, currency='€')
    >>> parse_amount("1,234")
    Amount(point_value=1234, comma_value=1.234, currency=None)
    """
    if match := _PLAIN_NUMBER.fullmatch(cell):
        return Amount(float(cell), None) if match[1] else Amount(int(cell), int(cell))
    if len(cell) > _MAX_CELL_LENGTH:
        return None
    if not (match := _AMOUNT.fullmatch(cell.translate(_FULL_WIDTH_FORMS))):
        return None
    signs = match["sign"] + match["inner_sign"] + match["last_sign"]
    if len(signs) > 1 or (signs == "(") != bool(match["parenthesis"]):
        return None
    sign, exponent = "-" if signs not in ("", "+") else "", match["exponent"] or ""
    point_value, comma_value = (
        _convert_digits(sign, pattern.fullmatch(match["digits"]), exponent)
        for pattern in _DIGITS.values()
    )
    if point_value is None and comma_value is None:
        return None
    return Amount(point_value, comma_value, match["prefix"] or match["suffix"])


def _convert_digits(sign: str, match: re.Match[str] | None, exponent: str) -> float | None:
    if match is None:
        return None
    integer = sign + (re.sub(r"\D", "", match[1]) or "0")
    return float(f"{integer}.{match[2] or 0}{exponent}") if match[2] or exponent else int(integer)


def detect_decimal_separator(amounts: Iterable[Amount]) -> DecimalSeparator | None:
    """Return the separator of the unambiguous `amounts`, or None if they have none or both."""
    separators: set[DecimalSeparator] = set()
    for amount in amounts:
        if amount.point_value is None:
            separators.add(",")
        elif amount.comma_value is None:
            separators.add(".")
    return separators.pop() if len(separators) == 1 else None


class NumberFormat(NamedTuple):
    """What a file shows of its decimal separator, for cells such as `1,234` and `1.234`."""

    requested_separator: DecimalSeparator | None
    detect_file_separator: Callable[[], DecimalSeparator | None]
    is_point_conventional: bool
    """False in text separated by semicolons, which is usual where the decimal comma is."""

    def resolve_separator(self, amounts: dict[str, Amount]) -> DecimalSeparator | None:
        """Return the separator for the ambiguous ones of a column's `amounts`, by cell."""
        if separator := self.requested_separator or detect_decimal_separator(amounts.values()):
            return separator
        ambiguous = {cell: amount for cell, amount in amounts.items() if amount.is_ambiguous}
        currency = next((a.currency for a in ambiguous.values() if a.currency), None)
        has_commas = any("," in cell for cell in ambiguous)
        if has_commas and currency and _DECIMAL_POINT_CURRENCY.fullmatch(currency):
            return "."
        if separator := self.detect_file_separator():
            return separator
        return "." if self.is_point_conventional and not has_commas and not currency else None
