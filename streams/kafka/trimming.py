"""Detects state that retention or DeleteRecords removed. Compaction keeps the log start offset."""

import logging

from confluent_kafka.admin import AdminClient

from models.errors import ForebayError
from streams.formats.version import MANIFEST_FORMAT
from streams.kafka.admin_client import fetch_topic_ids
from streams.kafka.connection import Connection
from streams.kafka.manifest import AcceptedTrim, append_manifest_entries, read_manifest_entries
from streams.kafka.offsets import EARLIEST, fetch_offsets

log = logging.getLogger(__name__)
_CONSEQUENCES = {
    "users-changelog": "some users' histories are lost until their events are replayed",
    "sampled": "the model lacks some users, whom `forebay rebuild --to NEW_NAME` would restore",
    "catalog": "some entries and withdrawals are lost until the catalog is sent again",
    "placements": "some placements are lost until they are applied again",
}


def check_log_start_offsets(
    admin: AdminClient, connection: Connection, skip_lost_input: bool
) -> None:
    """Raise if a state topic was trimmed; with `skip_lost_input`, record that as accepted."""
    consequences = {connection.get_topic(suffix): text for suffix, text in _CONSEQUENCES.items()}
    start_offsets = fetch_offsets(admin, consequences, EARLIEST)
    trimmed_topics = [topic for topic, offsets in start_offsets.items() if any(offsets.values())]
    if not trimmed_topics:
        return
    entries = read_manifest_entries(connection)
    trims = [
        trim
        for topic, topic_id in fetch_topic_ids(admin, trimmed_topics).items()
        if (trim := AcceptedTrim(MANIFEST_FORMAT.version, topic, topic_id, start_offsets[topic]))
        not in entries
    ]
    if not trims:
        return
    description = " ".join(
        f"{trim.topic} was trimmed by retention or DeleteRecords, so {consequences[trim.topic]}."
        for trim in trims
    )
    if not skip_lost_input:
        raise ForebayError(
            f"{description} Start once with --skip-lost-input to continue from the earliest offset."
        )
    log.warning("%s Reading from the earliest offset.", description)
    append_manifest_entries(connection, trims)
