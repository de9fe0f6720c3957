"""Reads what `--search` says: a setting, and the values to try for it."""

import dataclasses
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..base import gin_text
from ..base.errors import ConfigError

if TYPE_CHECKING:
    import optuna

_FORM = re.compile(r"\s*([\w./]+)\s*=\s*(log|uniform|int|choice)\s*\((.*)\)\s*", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class Dimension:
    name: str
    kind: str
    values: Sequence  # The two ends of a range, or the choices as gin text.

    def binding(self, trial: "optuna.Trial") -> str:
        """For a trial that has drawn its value already, it is the same one again."""
        value: object
        if self.kind == "choice":
            value = trial.suggest_categorical(self.name, self.values)
        elif self.kind == "int":
            value = trial.suggest_int(self.name, *self.values)
        else:
            value = trial.suggest_float(self.name, *self.values, log=self.kind == "log")
        return f"{self.name} = {value}"


def parse(searches: Sequence[str]) -> list[Dimension]:
    dimensions = sorted(map(_parse, searches), key=lambda each: each.name)
    names = [each.name for each in dimensions]
    if not names:
        raise ConfigError("Name what to tune, as in --search='PPO.learning_rate=log(1e-5, 1e-2)'.")
    if len(set(names)) < len(names) or "Experiment.seed" in names:
        raise ConfigError("--search cannot name a setting twice, or the seed.")
    return dimensions


def _parse(search: str) -> Dimension:
    if not (found := _FORM.fullmatch(search)):
        raise ConfigError(
            "A search is NAME=log(LOW, HIGH), uniform(LOW, HIGH), int(LOW, HIGH) or "
            f"choice(A, B, ...), not '{search}'."
        )
    name, kind, arguments = found.groups()
    (statement, *others) = gin_text.statements(
        gin_text.GinText(f"{name} = [{arguments}]", "--search")
    )
    values = getattr(statement, "value", None)
    if others or not values:
        raise ConfigError(f"The search over {name} has no list of values.")
    if kind == "choice":
        return Dimension(name, kind, list(dict.fromkeys(map(repr, values))))
    wanted = (int,) if kind == "int" else (int, float)
    if len(values) != 2 or any(type(end) not in wanted for end in values) or values[0] >= values[1]:
        numbers = "whole numbers" if kind == "int" else "numbers"
        raise ConfigError(f"The search over {name} needs two {numbers}, the lower one first.")
    if kind == "log" and values[0] <= 0:
        raise ConfigError(f"The search over {name} is on a log scale, so it must be above 0.")
    return Dimension(name, kind, values)
