"""Settings that choose joints by their names, or by patterns such as `'*knee*'`."""

import fnmatch
from collections.abc import Mapping, Sequence

from ....base.errors import ConfigError, suggestion


def matching(setting: str, pattern: object, names: Sequence[str], kind: str) -> list[str]:
    """Returns the names that the pattern stands for. Errors call such a name a `kind`."""
    if pattern in names:  # It may hold brackets, which a pattern would read differently.
        return [str(pattern)]
    found = [name for name in names if fnmatch.fnmatchcase(name, str(pattern))]
    if not found:
        hint = suggestion(str(pattern), names)
        raise ConfigError(f"Locomotion.{setting} has '{pattern}', which is no {kind}.{hint}")
    return found


def chosen(setting: str, patterns: Sequence[str], names: Sequence[str], kind: str) -> list[str]:
    """Returns the names that match, in the order of the patterns, and each only once."""
    found = [name for pattern in patterns for name in matching(setting, pattern, names, kind)]
    return list(dict.fromkeys(found))


def by_joint(
    setting: str, value: float | Mapping | None, joints: Sequence[str]
) -> dict[str, float]:
    """Returns the number that a setting gives to each joint that it covers.

    A name beats a pattern, and a pattern that matches fewer joints beats one that matches more.
    Their order cannot count, as a stored config does not keep the order of a dict.
    """
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        return dict.fromkeys(joints, float(value))
    matches = {key: matching(setting, key, joints, "joint that moves") for key in value}
    numbers = {}
    for key in sorted(value, key=lambda key: (key in joints, -len(matches[key]), str(key))):
        numbers.update(dict.fromkeys(matches[key], float(value[key])))
    return numbers
