"""Prints docs/settings.md from the config classes: `python -m forebay.settings_reference`."""

from itertools import groupby

from forebay.commands import iter_command_settings
from forebay.settings import Setting

_INTRODUCTION = """\
# Settings

<!-- Generated: python -m forebay.settings_reference > docs/settings.md -->

A setting comes from its flag, then its variable, then the file named by `--config` or
`FOREBAY_CONFIG`. The flag `--list-size` is the variable `FOREBAY_LIST_SIZE` and the key
`list_size`. One file can serve every command. An unknown key or variable is an error.

```toml
broker = "127.0.0.1:9092"
list_size = 20
source_topic = ["clicks", "orders"]

[event_types.purchase]
excludes = false
```

For a list, repeat the flag, or separate a variable's values with commas. A table is JSON in a flag
or a variable. Give secrets by variable or file, since other users of a machine can read flags.
"""


def _format_row(setting: Setting) -> str:
    default = f"`{setting.default_text}`" if setting.default_text else ""
    choices = ", ".join(f"`{choice}`" if choice else "empty" for choice in setting.choices)
    secret_note = "A secret." if setting.is_secret else ""
    notes = [setting.description, choices and f"One of {choices}.", secret_note]
    description = " ".join(note for note in notes if note).replace("|", "\\|")
    return f"| `{setting.flag}` | {default} | {description} |"


def render_reference() -> str:
    settings: dict[str, Setting] = {}
    commands: dict[str, list[str]] = {}
    for command, command_settings in iter_command_settings():
        for name, setting in command_settings.items():
            settings[name] = setting
            commands.setdefault(name, []).append(command)
    lines = [_INTRODUCTION]
    names = sorted(settings, key=lambda name: (-len(commands[name]), commands[name]))
    for command_names, group in groupby(names, commands.__getitem__):
        lines += [f"## For {', '.join(f'`{command}`' for command in command_names)}", ""]
        lines += ["| Setting | Default | Meaning |", "|---|---|---|"]
        lines += [*(_format_row(settings[name]) for name in group), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    print(render_reference(), end="")
