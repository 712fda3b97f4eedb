"""`forebay demo`: the embedded broker, one worker and a replay, in a temporary directory."""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from forebay.errors import print_stderr
from forebay.settings import Settings
from models.errors import ForebayError
from models.placement import Placement
from replay.config import ReaderConfig
from streams.config.worker import WorkerConfig
from streams.kafka.connection import Connection

CONFIG_CLASSES = (WorkerConfig, ReaderConfig)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="Events; a generated shop unless given."
    )
    parser.add_argument(
        "--catalog", type=Path, metavar="FILE", help="Titles, categories and attributes."
    )
    parser.add_argument(
        "--placements", type=Path, metavar="FILE", help="A TOML file of placements to apply."
    )
    parser.add_argument("--exit", action="store_true", help="Stop once the lists are settled.")


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    from replay.catalog.stored import StoredCatalog
    from replay.datasets.reader import open_dataset
    from replay.kafka.placements import create_missing_placements
    from replay.kafka.producer import send_catalog, send_events
    from replay.kafka.topic_reader import format_sample_lists
    from streams.admin.embedded_broker import find_free_port, run_embedded_broker
    from streams.catalog.reader import read_catalog
    from streams.kafka.topics import ensure_input_topics
    from streams.monitoring.barrier import wait_until_settled
    from streams.placements.file import load_placements_file

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    config = settings.build_config(WorkerConfig)
    placements = load_placements_file(args.placements) if args.placements else {}
    try:
        port = find_free_port(config.web.web_port)
    except ForebayError:
        if settings.is_set("web_port"):
            raise
        port = find_free_port()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="forebay-demo-")))
        connection = config.connection
        if not settings.is_set("broker"):
            broker = stack.enter_context(run_embedded_broker(directory / "broker"))
            connection = Connection(broker.address, connection.name)
        ensure_input_topics(connection, config.topics)
        variables = settings.to_environment(WorkerConfig) | {
            "FOREBAY_BROKER": connection.broker,
            "FOREBAY_WEB_PORT": str(port),
            "FOREBAY_DATA_DIR": str(directory / "data"),
        }
        worker = _start_worker(stack, variables)

        def check_worker(_: object = None) -> None:
            if worker.poll() is not None:
                raise ForebayError("the worker has stopped; its error is above")

        path = args.file or Path("generated-shop")
        reader_config = settings.build_config(ReaderConfig)
        stored = StoredCatalog(partial(read_catalog, connection))
        with open_dataset(path, reader_config, args.catalog, stored=stored) as dataset:
            if config.model.engine == "tpr" and not dataset.catalog:
                raise ForebayError("the engine tpr needs items with categories; give --catalog")
            send_catalog(dataset, connection)
            if placements:
                _apply_placements(connection, placements, config)
            created_names = create_missing_placements(connection, dataset.placements, config.topics)
            if names := [*placements, *created_names]:
                print_stderr(f"Applied the placements {', '.join(names)}.")
            send_events(dataset, connection)
            event_count, histories = len(dataset), dataset.sample_histories(3)
        print_stderr(f"Sent {event_count:,} events. Waiting for the lists to settle.")
        report, *_ = wait_until_settled(connection, on_status=check_worker).workers
        print(f"\n{format_sample_lists(connection, histories)}\n", flush=True)
        model = report.model
        print_stderr(f"Settled: {model['users']:,.0f} users, {model['items']:,.0f} items.")
        if rejected_count := sum(report.counts.rejects.values()):
            detail = report.rejections[-1].detail
            print_stderr(f"{rejected_count:,} records were rejected: {detail}")
        url = msgspec.structs.replace(config.web, web_port=port).url
        print(f"Web view: {url}", flush=True)
        if not args.exit:
            print_stderr(f"Follow the lists: forebay tail --broker {connection.broker}")
            print_stderr("Ctrl-C stops it all.")
            while True:
                time.sleep(0.5)
                check_worker()


def _apply_placements(
    connection: Connection, placements: dict[str, Placement], config: WorkerConfig
) -> None:
    from streams.placements.catalog_check import validate_against_catalog
    from streams.placements.store import write_placements

    validate_against_catalog(connection, placements)
    write_placements(connection, placements, config.topics)


def _start_worker(stack: ExitStack, variables: dict[str, str]) -> subprocess.Popen[bytes]:
    """Run a worker until `stack` closes, with `variables` as its only FOREBAY_* variables."""
    from streams.runtime.child_process import run_child_process

    inherited = {key: value for key, value in os.environ.items() if not key.startswith("FOREBAY_")}
    command = [sys.executable, "-P", "-m", "forebay", "worker"]
    # The grace period is short because the worker's state is deleted afterwards.
    return stack.enter_context(run_child_process(command, 3, env=inherited | variables))
