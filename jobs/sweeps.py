"""Expands seeds and swept settings into runs, each in a folder named by what it is."""

import dataclasses
import hashlib
import itertools
import re
from collections.abc import Sequence

from gin import config_parser

from ..base import gin_text
from ..base.errors import ConfigError

GIN_FILE = "gin_file"
_MAX_RUNS = 1000


@dataclasses.dataclass(frozen=True)
class Variant:
    """What sets one run of a sweep apart."""

    folders: tuple[str, ...] = ()
    gin_files: tuple[str, ...] = ()
    gin_params: tuple[str, ...] = ()
    seed: int | None = None


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def check_not_overridden(varied: Sequence[str], env: str | None, steps: int | None) -> None:
    """Each of `varied` is a sweep or a search."""
    given = {"Env.id": ("env", env), "Experiment.steps": ("steps", steps)}
    for name in (each.partition("=")[0].strip() for each in varied):
        flag, value = given.get(name, ("", None))
        if value is not None:
            raise ConfigError(f"--{flag} would override the sweep over {name}.")


def expand(sweeps: Sequence[str], seeds: Sequence[int]) -> list[Variant]:
    """Each sweep is `NAME=[V1, V2]`, where NAME is a binding's name or `gin_file`."""
    axes = dict(map(_parse, sweeps))
    if len(axes) < len(sweeps) or len(set(seeds)) < len(seeds):
        raise ConfigError("A swept name, or a seed, is given twice.")
    variants = []
    each_seed: Sequence[int | None] = seeds or [None]
    grid = ((values, seed) for values in itertools.product(*axes.values()) for seed in each_seed)
    for values, seed in grid:
        chosen = dict(zip(axes, values, strict=True))
        folders = [_folder(name, value) for name, value in chosen.items()]
        files = (str(chosen.pop(GIN_FILE)),) if GIN_FILE in chosen else ()
        params = tuple(f"{name} = {value!r}" for name, value in chosen.items())
        folders += [] if seed is None else [f"seed_{seed}"]
        variants.append(Variant(tuple(folders), files, params, seed))
        if len(variants) > _MAX_RUNS:
            raise ConfigError(f"The sweep has more than the limit of {_MAX_RUNS} runs.")
    return variants


def _parse(sweep: str) -> tuple[str, list[object]]:
    name, _, text = (part.strip() for part in sweep.partition("="))
    if name == GIN_FILE and not re.search("['\"]", text):  # File names may go without quotes.
        text = repr([file.strip() for file in text.strip("[]").split(",")])
    parsed = list(gin_text.statements(gin_text.GinText(f"{name} = {text}", "--sweep")))
    is_binding = len(parsed) == 1 and isinstance(parsed[0], config_parser.BindingStatement)
    values = parsed[0].value if is_binding else None
    if not isinstance(values, list) or not values:
        raise ConfigError(f"A sweep looks like 'PPO.discount=[0.98, 0.99]', not '{sweep}'.")
    if name == "Experiment.seed":
        raise ConfigError("Sweep seeds with --seeds.")
    if name == GIN_FILE and not all(isinstance(value, str) for value in values):
        raise ConfigError(f"A sweep over gin files takes their names, not '{text}'.")
    if len({_folder(name, value) for value in values}) < len(values):
        raise ConfigError(f"The sweep over {name} has a value twice.")
    return name, values


def _folder(name: str, value: object) -> str:
    """A name that does not depend on the other values, so that a sweep can grow."""
    text = f"{name}={value if isinstance(value, str) else repr(value)}"
    plain = re.sub(r"[^A-Za-z0-9_.=+-]+", "_", text)[:80]
    return text if plain == text else f"{plain.rstrip('_')}-{short_hash(text)}"
