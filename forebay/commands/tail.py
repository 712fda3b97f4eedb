"""`forebay tail`: follow the recommendations topic."""

import argparse
import sys

from forebay.settings import Settings
from models.placement import DEFAULT_PLACEMENT
from streams.kafka.connection import Connection

CONFIG_CLASSES = (Connection,)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", help="Only this user, starting with their present list.")
    parser.add_argument(
        "--placement",
        default=DEFAULT_PLACEMENT,
        metavar="NAME",
        help="The lists of this published placement.",
    )
    parser.add_argument("--json", action="store_true", help="Write the messages, one a line.")


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    from replay.kafka.tail import tail_lists

    connection = settings.build_config(Connection)
    for text in tail_lists(connection, args.user, args.json, args.placement):
        # JSON is UTF-8 regardless of the terminal's encoding.
        encoding = "utf-8" if args.json else sys.stdout.encoding
        sys.stdout.buffer.write(text.encode(encoding, "replace") + b"\n")
        sys.stdout.buffer.flush()
