import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

import pytest

from forebay.commands import iter_command_settings, parse_settings
from forebay.settings_reference import render_reference
from models.errors import ForebayError
from streams.config.worker import WorkerConfig


def parse_worker_settings(*flags, **environ):
    return parse_settings([WorkerConfig], list(map(str, flags)), environ)


def parse_worker_config(*flags, **environ):
    return parse_worker_settings(*flags, **environ).build_config(WorkerConfig)


@pytest.fixture
def config_path(tmp_path):
    path = tmp_path / "forebay.toml"
    path.write_text(
        'reservoir = 1\nrecent = 1\nlist-size = 1\nmin_rating = 4\nsource_topic = ["a"]\n'
        "[event_types.wishlist]\nweight = 2\n",
        encoding="utf-8-sig",
    )
    return path


def test_flags_override_variables_which_override_the_file(config_path):
    environ = {"FOREBAY_RESERVOIR": "2", "FOREBAY_RECENT": "2"}
    config = parse_worker_config("--config", config_path, "--reservoir", 3, **environ)
    assert (config.record.reservoir, config.record.recent, config.model.list_size) == (3, 2, 1)
    assert config.input.event_types["wishlist"].weight == 2
    assert config.record.seen == WorkerConfig().record.seen


@pytest.mark.parametrize(
    ("flags", "variable", "expected"),
    [
        ([], "", ("a",)),
        ([], "b,c", ("b", "c")),
        ([], '["b", "-c"]', ("b", "-c")),
        ([], "[]", ()),
        (["--source-topic", "d", "--source-topic", "e"], "b,c", ("d", "e")),
    ],
)
def test_a_list_replaces_the_list_of_a_lower_source(config_path, flags, variable, expected):
    environ = {"FOREBAY_CONFIG": str(config_path), "FOREBAY_SOURCE_TOPIC": variable}
    assert parse_worker_config(*flags, **environ).input.source_topic == expected


def test_settings_of_other_commands_do_not_set_command_arguments(config_path):
    config_path.write_text("data_dir = 'worker-data'")
    parser = ArgumentParser()
    parser.add_argument("--data-dir")
    settings = parse_settings([], ["--config", str(config_path)], {"FOREBAY_SEED": "1"}, parser)
    assert settings.args.data_dir is None


def test_help_is_shown_despite_an_invalid_variable(capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_worker_config("--help", FOREBAY_RESEVOIR="5", FOREBAY_ADMIN_TOKEN="hidden-token")
    assert "hidden-token" not in capsys.readouterr().out


def test_settings_round_trip_through_the_environment(config_path):
    flags = ["--config", config_path, "--tls", "--name", "007", "--data-dir", "a b,c"]
    environ = parse_worker_settings(*flags).to_environment(WorkerConfig)
    assert parse_worker_config(**environ) == parse_worker_config(*flags)


@pytest.mark.parametrize(
    ("flags", "environ", "message"),
    [
        (["--reservoir", "many"], {}, "--reservoir: Expected `int`"),
        ([], {"FOREBAY_RESERVOIR": "many"}, "FOREBAY_RESERVOIR: Expected `int`"),
        ([], {"FOREBAY_TLS": "maybe"}, "FOREBAY_TLS: Expected `bool`"),
        (["--sweep-rate", "nan"], {}, "--sweep-rate: Expected `float` >"),
        (["--engine", "als"], {}, "choose from blend"),
        (["--recent", 9, "--seen", 8], {}, "must not exceed seen"),
        (["--config", "missing.toml"], {}, "cannot read settings from missing.toml"),
        (["--source-topic", "forebay.routed"], {}, "own topics"),
        (
            [],
            {"FOREBAY_RESEVOIR": "5"},
            "FOREBAY_RESEVOIR: no such setting; did you mean reservoir",
        ),
    ],
)
def test_invalid_values_are_reported_with_their_source(flags, environ, message):
    with pytest.raises(ForebayError, match=message):
        parse_worker_config(*flags, **environ)


def test_unknown_key_in_the_file_is_an_error(config_path):
    config_path.write_text("brokers = 'a:1'")
    with pytest.raises(ForebayError, match=r"brokers in .*did you mean broker"):
        parse_worker_config("--config", config_path)


def test_kubernetes_service_link_variables_are_ignored():
    links = {"FOREBAY_PORT": "tcp://127.0.0.1:1", "FOREBAY_WEB_SERVICE_HOST": "127.0.0.1"}
    assert parse_worker_config(**links) == WorkerConfig()


def test_each_setting_has_one_definition_across_commands():
    definitions = {}
    for _, settings in iter_command_settings():
        for name, setting in settings.items():
            assert definitions.setdefault(name, vars(setting)) == vars(setting)
            assert setting.description.strip()


def test_reference_page_is_current_and_its_example_is_valid(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    assert page == render_reference(), (
        "run: python -m forebay.settings_reference > docs/settings.md"
    )
    (tmp_path / "example.toml").write_text(page.split("```toml")[1].split("```")[0])
    assert parse_worker_config("--config", tmp_path / "example.toml").model.list_size == 20


def test_no_command_loads_a_slow_library_to_show_its_help():
    code = "import sys, forebay.commands as c; list(c.iter_command_settings()); print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "forebay.commands.worker" in module_names
    assert {"numba", "faust", "duckdb", "scipy"}.isdisjoint(module_names)
