"""Settings from flags, FOREBAY_* variables and a TOML file, in that order of precedence.

Each leaf field of a config class is one setting, with the same name in all three sources.
"""

import argparse
import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import configargparse  # type: ignore[import-untyped]
import msgspec
from msgspec import Struct

from models.errors import ForebayError

# Kubernetes injects these variables for any service whose name starts with "forebay".
_SERVICE_LINK_PATTERN = re.compile(r"FOREBAY_(\w+_)?(SERVICE_(HOST|PORT\w*)|PORT(_\d+_\w+)?)")


class Setting:
    """A leaf field of a config class, declared as `Annotated[type, Meta(description=...)]`."""

    def __init__(self, field: msgspec.structs.FieldInfo) -> None:
        self.annotation = field.type
        self.type, meta = get_args(field.type)[:2]
        self.flag = "--" + field.encode_name.replace("_", "-")
        self.variable = "FOREBAY_" + field.encode_name.upper()
        self.description = str(meta.description)
        self.is_secret = bool((meta.extra or {}).get("secret"))
        self.choices = get_args(self.type) if get_origin(self.type) is Literal else ()
        has_factory = field.default_factory is not msgspec.NODEFAULT
        default = field.default_factory() if has_factory else field.default
        self.default_text = "" if default in (None, (), {}) else _format_value(default)

    def parse_value(self, value: Any, source: str) -> Any:
        """Validate and convert `value`; an error names `source`, but never a secret.

        In a string, a table is JSON, and a list is JSON or comma-separated.
        """
        container = get_origin(self.type)
        try:
            if isinstance(value, str) and container in (dict, tuple):
                is_json = container is dict or value.startswith("[")
                value = msgspec.json.decode(value) if is_json else value.split(",")
            return msgspec.convert(
                value, self.annotation, strict=False, dec_hook=lambda cls, raw: cls(raw)
            )
        except msgspec.DecodeError as error:
            choices = f" (choose from {', '.join(map(str, self.choices))})" if self.choices else ""
            raise ForebayError(f"{source}: {error}{choices}") from None

    def add_flag(self, group: argparse._ArgumentGroup) -> None:
        options: dict[str, Any] = {"metavar": "|".join(map(str, self.choices)) or "VALUE"}
        if self.type is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif get_origin(self.type) is tuple:
            options["action"] = "append"
        help_text = self.description + (self.default_text and f" Default: {self.default_text}")
        options |= {"env_var": self.variable, "help": help_text.replace("%", "%%")}
        group.add_argument(self.flag, **options)


def _format_value(value: Any) -> str:
    if isinstance(value, str | Path | float):  # JSON would turn an infinite float into null
        return str(value)
    return msgspec.json.encode(value).decode()


def _is_config_class(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Struct)


def collect_settings(config_classes: Iterable[type[Struct]]) -> dict[str, Setting]:
    """Return the settings of `config_classes` and of their nested config classes, by name."""
    settings: dict[str, Setting] = {}
    for config_class in config_classes:
        for field in msgspec.structs.fields(config_class):
            if _is_config_class(field.type):
                settings |= collect_settings([field.type])
            else:
                settings[field.encode_name] = Setting(field)
    return settings


class Settings:
    """The values that were set explicitly, by setting name, and the command's arguments."""

    def __init__(self, values: dict[str, Any], args: argparse.Namespace) -> None:
        self._values, self.args = values, args

    def is_set(self, name: str) -> bool:
        return name in self._values

    def build_config[Config: Struct](self, config_class: type[Config]) -> Config:
        values = {}
        for field in msgspec.structs.fields(config_class):
            if _is_config_class(field.type):
                values[field.name] = self.build_config(field.type)
            elif self.is_set(field.encode_name):
                values[field.name] = self._values[field.encode_name]
        try:
            return config_class(**values)
        except ValueError as error:
            raise ForebayError(str(error)) from None

    def to_environment(self, config_class: type[Struct]) -> dict[str, str]:
        """Return variables for a child process, whose command line would expose secrets."""
        return {
            setting.variable: _format_value(self._values[name])
            for name, setting in collect_settings([config_class]).items()
            if self.is_set(name)
        }


class SettingsLoader(configargparse.ConfigFileParser):  # type: ignore[misc]
    """Validates the file's keys and the variables, which ConfigArgParse merges with the flags.

    `all_names` lazily yields the setting names of all commands, since they can share one file.
    """

    def __init__(
        self,
        config_classes: Iterable[type[Struct]],
        all_names: Iterator[str],
        environ: Mapping[str, str],
    ) -> None:
        self._settings, self._environ = collect_settings(config_classes), environ
        self._remaining_names, self._seen_names = all_names, set(self._settings)

    def load(self, parser: argparse.ArgumentParser, argv: Sequence[str]) -> Settings:
        """Add the settings' flags to `parser`, parse `argv`, and merge the three sources."""
        title = "settings (also FOREBAY_* variables, or keys in --config)"
        group = parser.add_argument_group(title)
        options: dict[str, Any] = {"env_var": "FOREBAY_CONFIG", "is_config_file_arg": True}
        group.add_argument("--config", metavar="FILE", help="A TOML file of settings.", **options)
        for setting in self._settings.values():
            setting.add_flag(group)
        parser.parse_args(argv)  # --help and usage errors take priority over invalid variables
        variables = dict(self._read_variables())
        args = configargparse.ArgumentParser(
            parents=[parser],
            add_help=False,
            config_file_parser_class=self,
            config_file_open_func=Path,  # `parse` opens the file, to report I/O errors itself
        ).parse_args(argv, env_vars=variables)
        values = {
            name: setting.parse_value(getattr(args, name), setting.flag)
            for name, setting in self._settings.items()
            if getattr(args, name) is not None
        }
        return Settings(values, args)

    def parse(self, path: Path) -> dict[str, Any]:
        """Return the values in the TOML file at `path`, by flag. Called by ConfigArgParse."""
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise ForebayError(f"cannot read settings from {path}: {error}") from None
        values: dict[str, Any] = {}
        for key, value in table.items():
            source = f"{key} in {path}"
            if setting := self._find_setting(key.replace("-", "_"), source):
                value = setting.parse_value(value, source)
                if not isinstance(value, tuple):
                    values[setting.flag] = _format_value(value)
                # ConfigArgParse does not let an empty list in a variable override the file.
                elif self._environ.get(setting.variable) != "[]":
                    values[setting.flag] = list(value)
        return values

    def _read_variables(self) -> Iterator[tuple[str, str]]:
        for variable, text in self._environ.items():
            name = variable.removeprefix("FOREBAY_").lower()
            is_link = name not in self._settings and _SERVICE_LINK_PATTERN.fullmatch(variable)
            if not text or not variable.startswith("FOREBAY_") or is_link:
                continue
            if variable == "FOREBAY_CONFIG":
                yield variable, text
            elif setting := self._find_setting(name, variable):
                yield setting.variable, _format_value(setting.parse_value(text, variable))

    def _find_setting(self, name: str, source: str) -> Setting | None:
        """Return None if `name` belongs to another command, and raise if it belongs to none."""
        while name not in self._seen_names:
            if (next_name := next(self._remaining_names, None)) is None:
                matches = difflib.get_close_matches(name, self._seen_names, 1)
                suggestion = f"; did you mean {matches[0]}?" if matches else ""
                raise ForebayError(f"{source}: no such setting{suggestion}")
            self._seen_names.add(next_name)
        return self._settings.get(name)
