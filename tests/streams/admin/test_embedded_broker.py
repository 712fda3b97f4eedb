import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest
from confluent_kafka.admin import NewTopic

from models.errors import ForebayError
from streams.admin.embedded_broker import run_embedded_broker
from streams.kafka.connection import Connection

FOREBAY = Path(sys.executable).with_name("forebay")


def test_topics_survive_a_restart_on_the_same_port(tmp_path):
    directory = tmp_path / "new" / "directory é"
    with run_embedded_broker(directory) as first:
        admin = Connection(first.address).connect_admin()
        admin.create_topics([NewTopic("persistent", 3)])["persistent"].result()
    assert first.process.returncode == 0
    with run_embedded_broker(directory, int(first.address.split(":")[1])) as second:
        assert (
            len(
                Connection(second.address)
                .connect_admin()
                .list_topics()
                .topics["persistent"]
                .partitions
            )
            == 3
        )


def test_killed_broker_is_reported_and_can_start_again(tmp_path):
    with run_embedded_broker(tmp_path) as broker:
        broker.process.kill()
        with pytest.raises(ForebayError, match="stopped: exit status -9"):
            broker.wait()
    with run_embedded_broker(tmp_path) as broker:
        assert Connection(broker.address).connect_admin().list_topics().brokers


def test_locked_data_directory_is_rejected(tmp_path):
    with (
        run_embedded_broker(tmp_path),
        pytest.raises(ForebayError, match="already running"),
        run_embedded_broker(tmp_path),
    ):
        pass


def test_port_in_use_gives_a_one_line_error(tmp_path):
    with run_embedded_broker(tmp_path / "first") as broker:
        command = [FOREBAY, "broker", "--port", broker.address.split(":")[1]]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert f"{broker.address}: address already in use" in result.stderr


@pytest.mark.parametrize(
    ("signal_number", "exit_status"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)]
)
def test_command_serves_until_signaled(tmp_path, signal_number, exit_status):
    command = [FOREBAY, "broker", "--port", "0", "--data-dir", tmp_path]
    # Under a shell's `&`, SIGINT is ignored, and children would inherit that.
    reset_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=reset_sigint
    ) as process:
        try:
            assert (
                Connection(process.stdout.readline().strip()).connect_admin().list_topics().brokers
            )
            children = psutil.Process(process.pid).children()
        finally:
            process.send_signal(signal_number)
    assert process.returncode == exit_status
    assert children
    assert not any(child.is_running() for child in children)
