"""Generates the synthetic dataset `generated-shop`, which contains no real users or items."""

import csv
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from random import Random

from models.catalog.item import LEVEL_SEPARATOR
from replay.datasets.synthetic_products import (
    Category,
    Product,
    generate_categories,
    generate_recent_products,
)

DESCRIPTION = "a generated shop: its products and shoppers are made up"

_DURATION_SECONDS = 14 * 86_400
_MAX_SESSION_SECONDS = 3600
_CATEGORY_ZIPF_EXPONENT = 0.5


def write_synthetic_dataset(
    output_directory: Path, user_count: int = 2000, seed: int = 0, now: float | None = None
) -> tuple[Path, Path]:
    """Write two weeks of events that end at `now`, and a catalog. Return the two paths."""
    rng, categories = Random(seed), list(generate_categories())
    end_time = int(time.time() if now is None else now)
    weights = [(rank + 1) ** -_CATEGORY_ZIPF_EXPONENT for rank in range(len(categories))]
    rng.shuffle(weights)
    events = [
        (event_time, f"shopper-{user_number}", item_id, event_type)
        for user_number in range(1, user_count + 1)
        for event_time, item_id, event_type in _generate_history(rng, categories, weights, end_time)
    ]
    events.sort(key=lambda event: event[0])
    rows = [row for category in categories for variants in category for row in variants]
    rows += generate_recent_products()
    output_directory.mkdir(parents=True, exist_ok=True)
    event_header = ("time", "user", "item", "type")
    return (
        _write_csv(output_directory / "generated-events.csv", event_header, events),
        _write_csv(output_directory / "generated-catalog.csv", Product._fields, rows),
    )


def _generate_history(
    rng: Random, categories: list[Category], weights: list[float], end_time: int
) -> Iterator[tuple[int, str, str]]:
    """A user has a primary and a secondary category in one department, and a preferred style."""
    (primary,) = rng.choices(categories, weights)
    department = primary[0][0].category.partition(LEVEL_SEPARATOR)[0]
    secondary = rng.choice([c for c in categories if c[0][0].category.startswith(department)])
    style = rng.randrange(len(primary[0]))
    session_count = 1 + int(rng.expovariate(1 / 2))
    start_times = range(end_time - _DURATION_SECONDS, end_time - _MAX_SESSION_SECONDS)
    for start_time in rng.sample(start_times, session_count):
        (category,) = rng.choices([primary, secondary, rng.choice(categories)], [70, 25, 5])
        event_time = start_time
        for row, event_type in _generate_session(rng, category, style):
            event_time += rng.randint(5, 90)
            yield event_time, row.item, event_type


def _generate_session(rng: Random, category: Category, style: int) -> Iterator[tuple[Product, str]]:
    """For up to three consecutive product kinds, view some variants and possibly purchase one."""
    first = min(rng.randrange(len(category)), rng.randrange(len(category)))
    for variants in category[first : first + rng.randint(1, 3)]:
        selected = variants[style] if rng.random() < 0.7 else rng.choice(variants)
        for row in dict.fromkeys([*rng.sample(variants, rng.randint(0, 2)), selected]):
            yield row, "view"
        if rng.random() < 0.45:
            yield selected, "cart"
            if rng.random() < 0.65:
                yield selected, "purchase"


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as output:
        csv.writer(output).writerows([header, *rows])
    return path
