"""Reads the current values of the compacted output topics, and formats lists for a terminal."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime

import msgspec

from models.catalog.item import Item
from models.errors import ForebayError
from streams.catalog.reader import read_catalog
from streams.kafka.admin_client import fetch_partition_counts
from streams.kafka.connection import Connection
from streams.kafka.consumer import read_to_end
from streams.messages.recommendations import UserList

# Titles are untrusted input, and must not inject terminal escape sequences.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MAX_TITLE_WIDTH = 50


def iter_latest_values(connection: Connection, suffix: str) -> Iterator[dict[bytes, bytes | None]]:
    """Yield each batch's last value by key, up to the topic's end. None is a tombstone."""
    for batch in read_to_end(connection, connection.get_topic(suffix)):
        yield {key: message.value() for message in batch if (key := message.key()) is not None}


def read_known_items(connection: Connection) -> dict[str, Item]:
    """Return the catalog, plus an empty entry for each item that occurs only in events."""
    has_list: dict[bytes, bool] = {}
    if connection.get_topic("similar-items") in fetch_partition_counts(connection.connect_admin()):
        for batch in iter_latest_values(connection, "similar-items"):
            has_list.update((key, value is not None) for key, value in batch.items())
    return {key.decode(): Item() for key in has_list if has_list[key]} | read_catalog(connection)


def read_latest_lists(connection: Connection, user_ids: Collection[str]) -> dict[str, bytes]:
    keys = {user_id.encode() for user_id in user_ids}
    latest: dict[bytes, bytes | None] = {}
    for batch in iter_latest_values(connection, "recommendations"):
        latest.update((key, batch[key]) for key in keys & batch.keys())
    return {user_id: value for user_id in user_ids if (value := latest.get(user_id.encode()))}


def format_sample_lists(connection: Connection, histories: Mapping[str, Sequence[str]]) -> str:
    """Format the published list of each user in `histories`, below that user's recent items."""
    catalog, lists = read_catalog(connection), read_latest_lists(connection, histories)
    return "\n\n".join(format_list(lists[user], catalog, histories[user]) for user in lists)


def format_list(value: bytes, catalog: Mapping[str, Item], history: Sequence[str] = ()) -> str:
    """Format `value`, a message of the recommendations topic, with titles from `catalog`."""

    def get_title(item_id: str) -> str:
        title = replace_control_characters(catalog.get(item_id, Item()).title or item_id)
        return title if len(title) <= _MAX_TITLE_WIDTH else title[: _MAX_TITLE_WIDTH - 1] + "…"

    try:
        user_list = msgspec.json.decode(value, type=UserList)
    except msgspec.DecodeError as error:
        raise ForebayError(f"a message is not a Forebay list ({error}); check --name") from None
    lines = [f"User {replace_control_characters(user_list.user)}"]
    if user_list.as_of:
        lines[0] += f", as of {datetime.fromtimestamp(user_list.as_of, UTC):%Y-%m-%d %H:%M:%S} UTC"
    if history:
        lines.append("  lately: " + " · ".join(map(get_title, history)))
    width = max((len(get_title(entry.item)) for entry in user_list.items), default=0)
    for rank, entry in enumerate(user_list.items, 1):
        line = f"{rank:4}. {get_title(entry.item):{width}}  {entry.score:6.3f}  {entry.source}"
        lines.append(f"{line}, because of {get_title(entry.because)}" if entry.because else line)
    return "\n".join(lines)


def replace_control_characters(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("�", text)
