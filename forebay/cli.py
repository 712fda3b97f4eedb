"""Entry point: dispatches `forebay COMMAND` and maps its exceptions to exit codes."""

import argparse
import os
import signal
import sys
from importlib import import_module

from forebay.commands import COMMANDS, parse_settings
from forebay.errors import format_kafka_error
from models.errors import ForebayError


def main() -> None:
    # The matrices are too small to benefit from BLAS threads, which busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        _dispatch_command(sys.argv[1:])
        sys.stdout.flush()
    except ForebayError as error:
        sys.exit(f"forebay: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except Exception as error:
        if (message := format_kafka_error(error)) is None:
            raise
        sys.exit(f"forebay: {message}")


def _dispatch_command(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="forebay",
        description="A real-time recommender for teams that run Kafka.",
        epilog="Settings come from flags, then FOREBAY_* variables, then --config FILE.",
    )
    add_parser = parser.add_subparsers(metavar="COMMAND", required=True).add_parser
    parsers = {
        name: add_parser(name, help=summary, description=summary + ".", allow_abbrev=False)
        for name, summary in COMMANDS.items()
    }
    if not argv or argv[0] not in COMMANDS:
        parser.parse_args(argv or ["--help"])

    name, *command_argv = argv
    command = import_module(f"forebay.commands.{name}")  # only this one, for a fast startup
    command.add_arguments(parsers[name])
    settings = parse_settings(command.CONFIG_CLASSES, command_argv, os.environ, parsers[name])
    command.run_command(settings.args, settings)
