"""The placements under which an evaluation ranks its lists."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from models.config import EngineConfig
from models.engine import Engine
from models.errors import ForebayError
from models.placement import DEFAULT_PLACEMENT, Placement
from streams.placements.file import load_placements_file
from streams.placements.validation import validate_rules


class Rules(NamedTuple):
    placements: Mapping[str, Placement] = MappingProxyType({})
    placement_name: str = DEFAULT_PLACEMENT
    parameters: Mapping[str, str] = MappingProxyType({})
    """The values of the expressions' `:NAME` parameters."""

    def override_config(self, config: EngineConfig) -> EngineConfig:
        """Return `config` with the engine and the list size of the selected placement."""
        placement = self.placements.get(self.placement_name, Placement())
        engine, list_size = placement.engine or config.engine, placement.n or config.list_size
        return replace(config, engine=engine, list_size=list_size)

    def set_placements(self, engine: Engine) -> None:
        """Give `engine` the selected placement and `default`, validated against its catalog."""
        for name, placement in self.placements.items():
            if name in (DEFAULT_PLACEMENT, self.placement_name):
                validate_rules(engine, name, placement)
                engine.set_placements({name: placement})


NO_RULES = Rules()


def load_rules(path: Path | None, placement_name: str | None, assignments: Sequence[str]) -> Rules:
    """Read the placements in `path`. Each of `assignments` has the form NAME=VALUE."""
    if path is None:
        if placement_name or assignments:
            raise ForebayError("--placement and --param need --placements FILE")
        return NO_RULES
    placements, name = load_placements_file(path), placement_name or DEFAULT_PLACEMENT
    if name not in placements:
        raise ForebayError(
            f"{path} has no placement {name!r}; --placement takes one of {sorted(placements)}"
        )
    parameters = {}
    for assignment in assignments:
        parameter_name, separator, value = assignment.partition("=")
        if not (parameter_name and separator):
            raise ForebayError(f"--param {assignment!r} must have the form NAME=VALUE")
        parameters[parameter_name] = value
    return Rules(placements, name, parameters)
