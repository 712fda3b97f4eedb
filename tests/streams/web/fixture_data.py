"""The events and the catalog of the shared cluster."""

import json

from tests.pipeline.offline import SMALL_FLAGS, START_TIME, generate_events

ORIGIN = "https://shop.example"
EVENT_TYPES = {"refill": {"weight": 4, "excludes": False}, "peek": {"excludes": True}}
WORKER_FLAGS = (
    *SMALL_FLAGS,
    *("--allow-origin", ORIGIN, "--user-search", "published"),
    *("--event-types", json.dumps(EVENT_TYPES)),
    *("--catalog-only", "never"),  # some items of the events have no catalog entry
)

SPECIAL_IDS = [
    "a/b",
    "two words",
    "José",
    "x/recommendations",
    "50%2F50",
    "{?#&+=;}",
    "007",
    "é" * 128,
]
SCRIPT = "<script>window.ran = 1</script>"
MARKUP = '<img src=x onerror="window.ran = 1">'
UNSEEN_ITEMS = [f"rare{n}" for n in range(12)]
"""In the catalog, but in no event."""
UNAVAILABLE_ITEM = "i6"
PURCHASED_ITEM, DISLIKED_ITEM, NEWEST_ITEM = "i12", "i18", "i24"


def generate_fixture_data():
    events, catalog = generate_events(user_count=120)
    catalog = [entry | {"available": entry["item"] != UNAVAILABLE_ITEM} for entry in catalog]
    catalog += [{"item": name, "categories": [["Aisle 0", "Rare"]]} for name in UNSEEN_ITEMS]
    catalog += [{"item": name, "title": f"Odd {name}"} for name in SPECIAL_IDS]
    catalog.append({"item": MARKUP, "title": SCRIPT, "categories": [[MARKUP, SCRIPT]]})
    interactions = [
        ("fan", PURCHASED_ITEM, "purchase"),
        ("fan", DISLIKED_ITEM, "dislike"),
        ("fan", NEWEST_ITEM, "view"),
        (MARKUP, "i7", "view"),
        (MARKUP, MARKUP, "purchase"),
        *((name, item, "view") for name in SPECIAL_IDS for item in ("i7", name)),
    ]
    for index, (user, item, event_type) in enumerate(interactions):
        events.append({"user": user, "item": item, "type": event_type, "time": START_TIME + index})
    return [*events, json.dumps({"user": "u1", "item": "i1", "time": SCRIPT})], catalog
