"""`forebay export`: the latest lists, as a file."""

import argparse
from pathlib import Path

from forebay.errors import print_stderr
from forebay.settings import Settings
from models.placement import DEFAULT_PLACEMENT
from streams.kafka.connection import Connection

CONFIG_CLASSES = (Connection,)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "out",
        type=Path,
        metavar="OUT",
        help=".jsonl (the messages), or .csv or .parquet (user, rank, item, title, score, and "
        "the placement's fields).",
    )
    parser.add_argument(
        "--placement",
        default=DEFAULT_PLACEMENT,
        metavar="NAME",
        help="The lists of this published placement.",
    )
    parser.add_argument(
        "--users",
        type=Path,
        metavar="FILE",
        help="Only these users: one id a line, or a table with a user column.",
    )
    parser.add_argument(
        "--user-column", dest="users_column", metavar="NAME", help="That column, if not recognised."
    )


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    from replay.events.users import read_user_ids
    from replay.kafka.export import export_lists

    user_ids = read_user_ids(args.users, args.users_column, print_stderr) if args.users else None
    list_count = export_lists(settings.build_config(Connection), args.out, user_ids, args.placement)
    print_stderr(f"Wrote {list_count:,} lists to {args.out}.")
    if user_ids is not None and (missing_count := len(user_ids) - list_count) > 0:
        user_count = len(user_ids)
        print_stderr(f"{missing_count:,} of the {user_count:,} users in {args.users} have no list.")
