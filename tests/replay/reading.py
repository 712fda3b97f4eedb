"""Writes a small input file, reads it, and collects the reader's events, items and log."""

import json
import re
from types import SimpleNamespace

from forebay.commands import parse_settings
from replay.catalog.stored import StoredCatalog
from replay.config import ReaderConfig
from replay.datasets.reader import open_dataset, read_catalog_file


def parse_reader_config(*flags):
    return parse_settings([ReaderConfig], flags).build_config(ReaderConfig)


def write_file(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read_catalog_content(directory, content, *flags, stored=None, log=None, is_complete=False):
    """`stored` is the catalog in Kafka, by item id. The list `log` receives the messages."""
    return read_catalog_file(
        write_file(directory / "catalog", content),
        parse_reader_config(*flags),
        ([] if log is None else log).append,
        StoredCatalog(lambda: stored or {}),
        is_complete,
    )


def parse_skipped_lines(log_messages, catalog_path):
    """Return the line numbers logged as skipped, by reason, for every file but `catalog_path`."""
    lines_by_reason = {}
    for message in log_messages:
        file_name, separator, summary = message.partition(": skipped ")
        if separator and not (catalog_path and file_name == catalog_path.name):
            match = re.fullmatch(r"(?s)[\d,]+ rows?: (.*) \(\w+ ([\d, ]+)…?\)", summary)
            lines_by_reason[match[1]] = list(map(int, match[2].split(",")))
    return lines_by_reason


def read_path(path, *flags, catalog=None):
    log_messages = []
    with open_dataset(path, parse_reader_config(*flags), catalog, log_messages.append) as dataset:
        records = [record for batch in dataset.iter_record_batches() for record in batch]
        events = [json.loads(value) for _, value in records]
        return SimpleNamespace(
            events=events,
            keys=[key.decode() for key, _ in records],
            pairs=[(event["user"], event.get("item")) for event in events],
            times=[event.get("time") for event in events],
            items=dataset.catalog,
            skipped=parse_skipped_lines(log_messages, catalog),
            log="\n".join(log_messages),
        )


def read_content(directory, content, *flags, catalog=None):
    """The files have no extension, so the reader must detect their format from their content."""
    catalog_path = None if catalog is None else write_file(directory / "catalog", catalog)
    return read_path(write_file(directory / "events", content), *flags, catalog=catalog_path)
