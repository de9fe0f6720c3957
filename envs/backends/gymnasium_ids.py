"""From an id, as a user writes it, to its entry in Gymnasium's registry."""

import importlib
import importlib.util
import sys
from types import ModuleType

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id

from ...base.errors import ConfigError, install_command, missing_extra, suggestion
from ...base.startup import native_output_silenced
from ..bullet.robots import ROBOTS

# The packages of PyBullet tasks whose ids need no `module:`, and the extra that brings each.
BULLET_PACKAGES = {"pybullet_envs_gymnasium": "bullet", "panda_gym": "panda"}


def find_spec(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        import_module(module)
    if name.startswith("MinAtar/") and not registered(name):
        if not importlib.util.find_spec("minatar"):
            raise missing_extra(name, "pixels")
        import_module("minatar.gym").register_envs()  # Importing it does not.
    absent = {}
    for package, extra in () if module else BULLET_PACKAGES.items():
        if not importlib.util.find_spec(package):
            absent[package] = extra
        elif not registered(name):
            import_module(package)
    if spec := registered(name):
        return spec
    if name in _ids_of_old_gym():
        raise ConfigError(
            f"'{name}' is registered with old Gym, which Antics does not run. Move the env to "
            "Gymnasium, and register it with gymnasium.register."
        )
    if name in ROBOTS and "pybullet_envs_gymnasium" in absent:
        raise ConfigError(f"{name} needs the 'bullet' extra. {install_command('bullet')}")
    hint = suggestion(name, [*gymnasium.registry, *ROBOTS])
    hint = hint or ("" if module else " Name your own as module:Id.")
    if absent:
        extras = install_command(",".join(absent.values()))
        hint += f" The tasks of {' and '.join(absent)} are not installed. {extras}"
    raise ConfigError(f"Unknown environment '{env_id}'.{hint}")


def registered(name: str) -> EnvSpec | None:
    """An id without a version stands for the newest, as in `gymnasium.make`."""
    try:
        namespace, stem, version = parse_env_id(name)
    except gymnasium.error.Error:
        return None
    if name not in gymnasium.registry and version is None:
        name = f"{name}-v{find_highest_version(namespace, stem)}"
    return gymnasium.registry.get(name)


def import_module(module: str) -> ModuleType:
    try:
        with native_output_silenced():
            return importlib.import_module(module)
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise ConfigError(f"The environment's module '{module}' cannot load: {error}") from None


def _ids_of_old_gym() -> list[str]:
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    return list(getattr(registry, "env_specs", registry))
