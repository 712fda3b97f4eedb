"""`forebay worker`: configure logging, lock the data directory and run one worker."""

import argparse
import faulthandler
import logging
import os
import signal
import socket
import sys
from typing import NoReturn

from forebay.errors import format_kafka_error, print_stderr
from forebay.settings import Settings
from models.errors import ForebayError
from streams.config.worker import WorkerConfig

CONFIG_CLASSES = (WorkerConfig,)
log = logging.getLogger("streams")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    config = settings.build_config(WorkerConfig)
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # no state to commit yet
    faulthandler.enable()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs every retry
    log.setLevel(logging.INFO)
    logging.getLogger("streams.adapters").setLevel(logging.WARNING)

    import uvloop

    from streams.runtime.data_directory import lock_data_directory
    from streams.worker.bootstrap import prepare_deployment
    from streams.worker.main import run_worker
    from streams.worker.warmup import warm_up

    _check_port_available(config.web.web_host, config.web.web_port)
    with lock_data_directory(config.data_dir) as worker_id:
        deployment = prepare_deployment(config)
        log.info("Loading kernels; the first start after installing compiles them")
        warm_up(config)
        try:
            uvloop.new_event_loop().run_until_complete(run_worker(config, worker_id, deployment))
        except Exception as error:
            if message := error if isinstance(error, ForebayError) else format_kafka_error(error):
                print_stderr(f"forebay: {message}")
            else:
                log.exception("Stopped by an error; nothing since the last commit is acknowledged")
            _exit_immediately(1)
        _exit_immediately(0)


def _check_port_available(host: str, port: int) -> None:
    try:
        family = socket.getaddrinfo(host, port)[0][0]
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        raise ForebayError(f"cannot listen on {host}:{port}: {cause}; set --web-port") from None


def _exit_immediately(exit_code: int) -> NoReturn:
    """Skip interpreter shutdown, which would join threads blocked on an unreachable broker."""
    sys.stderr.flush()
    os._exit(exit_code)
