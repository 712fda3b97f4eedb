import sys

import pytest

from forebay.cli import main
from tests.replay.evaluation.logs import generate_clustered_events, write_files


@pytest.fixture
def forebay(monkeypatch, capsys):
    """Return a function that runs the command in this process and returns its standard output."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["forebay", *map(str, arguments)])
        main()
        return capsys.readouterr().out

    return run_command


@pytest.fixture
def files(tmp_path):
    return write_files(tmp_path, *generate_clustered_events())
