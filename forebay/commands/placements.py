"""`forebay placements`: apply, list or delete placements."""

import argparse
import json
from pathlib import Path

import msgspec

from forebay.errors import print_stderr
from forebay.settings import Settings
from models.errors import ForebayError
from streams.kafka.connection import Connection
from streams.kafka.topics import ReplicationConfig

CONFIG_CLASSES = (Connection, ReplicationConfig)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        choices=("apply", "list", "delete"),
        help="`apply FILE` saves the file's placements and keeps the others; `list` prints the "
        "stored ones; `delete NAME` removes one.",
    )
    parser.add_argument(
        "target", nargs="?", metavar="FILE|NAME", help="A TOML file, or a placement's name."
    )
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    if (args.action == "list") != (args.target is None):
        raise ForebayError(
            "use `placements apply FILE`, `placements list` or `placements delete NAME`"
        )
    connection, config = settings.build_config(Connection), settings.build_config(ReplicationConfig)
    if args.action == "list":
        _print_placements(connection, args.json)
        return
    if args.action == "apply":
        changed_names = _apply_file(connection, config, Path(args.target))
    else:
        changed_names = _delete_placement(connection, config, args.target)
    if args.json:
        print(json.dumps({"changed": changed_names}))


def _apply_file(connection: Connection, config: ReplicationConfig, path: Path) -> list[str]:
    from streams.placements.catalog_check import validate_against_catalog
    from streams.placements.file import load_placements_file
    from streams.placements.store import write_placements

    if not (placements := load_placements_file(path)):
        raise ForebayError(f"{path} has no placement; write one table for each, such as [default]")
    try:
        validate_against_catalog(connection, placements)
    except ForebayError as error:
        raise ForebayError(f"nothing in {path} was applied: {error}") from None
    changed_names = write_placements(connection, placements, config)
    for name in placements:
        print_stderr(f"{name}: {'saved' if name in changed_names else 'unchanged'}")
    return changed_names


def _delete_placement(connection: Connection, config: ReplicationConfig, name: str) -> list[str]:
    from streams.placements.store import write_placements

    if not (changed_names := write_placements(connection, {name: None}, config)):
        raise ForebayError(f"there is no placement {name!r} under the name {connection.name}")
    print_stderr(f"{name}: deleted")
    return changed_names


def _print_placements(connection: Connection, as_json: bool) -> None:
    """Values are printed as ASCII JSON, so that no control character reaches the terminal."""
    from streams.placements.store import read_placement_state

    state = read_placement_state(connection.connect_admin(), connection)
    placements = msgspec.to_builtins(dict(sorted(state.placements.items())))
    for error in state.errors.values():
        print_stderr(f"Warning: {error}")
    if as_json:
        print(json.dumps({"placements": placements}))
    elif not placements:
        print_stderr(f"There is no placement under the name {connection.name}.")
    else:
        for name, fields in placements.items():
            print(name)
            for field, value in fields.items():
                print(f"  {field:<10} {json.dumps(value)}")
