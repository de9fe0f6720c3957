"""The forms in which the public functions take paths and bindings."""

import os
from collections.abc import Mapping, Sequence

PathLike = str | os.PathLike[str]
GinParams = str | Sequence[str] | Mapping[str, object]


def as_list(paths: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def as_lines(params: GinParams) -> list[str]:
    if isinstance(params, Mapping):
        from ..config.gin_values import as_gin

        return [f"{name} = {as_gin(value)}" for name, value in params.items()]
    return [params] if isinstance(params, str) else list(params)
