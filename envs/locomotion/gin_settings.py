"""Reads only the task's bindings from a gin file. Gin would need TensorFlow for the agent's."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import Any

from ...base import gin_text
from ...base.errors import ConfigError, suggestion
from ...config import gin_files
from .settings import Commands, Locomotion, Randomization, Rewards
from .terrain.settings import Terrain


def read_settings(experiment: str) -> Locomotion:
    text = "\n".join(source.text for source in gin_files.read(experiment))
    bindings = gin_text.values(text)
    arguments = _arguments_of(Locomotion, bindings)
    arguments["rewards"] = Rewards(**_arguments_of(Rewards, bindings))
    arguments["commands"] = Commands(**_arguments_of(Commands, bindings))
    arguments["randomization"] = Randomization(**_arguments_of(Randomization, bindings))
    arguments["terrain"] = Terrain(**_arguments_of(Terrain, bindings))
    return Locomotion(**arguments)


def _arguments_of(settings: type, bindings: Mapping[str, object]) -> dict[str, Any]:
    prefix = f"{settings.__name__}."
    known = [prefix + field.name for field in dataclasses.fields(settings)]
    arguments = {}
    for key, value in bindings.items():
        if key in known:
            arguments[key.removeprefix(prefix)] = _import_references(value)
        elif key.startswith(prefix):
            raise ConfigError(f"There is no setting {key}.{suggestion(key, known)}")
    return arguments


def _import_references(value: object) -> object:
    """Replaces each `@module.function` in a value with that function."""
    if isinstance(value, gin_text.Reference):
        try:
            return pkgutil.resolve_name(value.text[1:])  # Without the @.
        except (ImportError, AttributeError, ValueError) as error:
            raise ConfigError(f"{value.text} cannot be imported: {error}.") from None
    if isinstance(value, dict):
        return {key: _import_references(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_import_references(item) for item in value]
    return value
