"""One module per command, each defining `CONFIG_CLASSES`, `add_arguments` and `run_command`."""

from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module

from msgspec import Struct

from forebay.settings import Setting, Settings, SettingsLoader, collect_settings

COMMANDS = {
    "demo": "Try everything at once: a broker, a worker and a replay",
    "broker": "Run the embedded broker, for trying the product",
    "worker": "Run one worker; run more to scale out",
    "replay": "Send a dataset to the input topic, in time order",
    "catalog": "Send a catalogue: titles, categories and availability",
    "placements": "Apply, list or delete the rules that shape lists",
    "tail": "Follow the recommendations topic",
    "status": "Show lag and health, or wait until settled",
    "export": "Write the latest lists to a file",
    "forget": "Erase a user",
    "rebuild": "Copy the stored records to a new name, with other sizes or partitions",
    "evaluate": "Measure the quality of the lists on a file, without Kafka",
    "reproduce": "Run the experiments of a paper",
}


def iter_command_settings() -> Iterator[tuple[str, dict[str, Setting]]]:
    """Yield each command's name and settings, importing its module on demand."""
    for name in COMMANDS:
        yield name, collect_settings(import_module(f"forebay.commands.{name}").CONFIG_CLASSES)


def parse_settings(
    config_classes: Sequence[type[Struct]],
    argv: Sequence[str] = (),
    environ: Mapping[str, str] | None = None,
    parser: ArgumentParser | None = None,
) -> Settings:
    """Parse `argv` and `environ`. `parser` defines the arguments that are not settings."""
    all_names = (name for _, settings in iter_command_settings() for name in settings)
    return SettingsLoader(config_classes, all_names, environ or {}).load(
        parser or ArgumentParser(), argv
    )
