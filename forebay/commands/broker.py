"""`forebay broker`: the embedded broker, in the foreground."""

import argparse
import signal
import sys
from pathlib import Path

from forebay.errors import print_stderr
from forebay.settings import Settings
from models.errors import ForebayError
from streams.admin.embedded_broker import run_embedded_broker

CONFIG_CLASSES = ()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # Not settings: a shared forebay.toml would give the broker a worker's data directory.
    parser.add_argument(
        "--port", type=int, default=9092, help="Port on 127.0.0.1; 0 picks one. Default: 9092"
    )
    parser.add_argument(
        "--data-dir",
        type=Path,
        default=Path("forebay-broker"),
        help="Where the topics are kept. Default: forebay-broker",
    )


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    if not 0 <= args.port <= 65535:
        raise ForebayError(f"--port must be from 0 to 65535, not {args.port}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with run_embedded_broker(args.data_dir, args.port) as broker:
        print(broker.address, flush=True)
        print_stderr("The embedded broker is for trying Forebay only. Ctrl-C stops it.")
        broker.wait()
