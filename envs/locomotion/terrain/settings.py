"""The settings of the ground."""

import dataclasses
import functools
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from ....base.errors import ConfigError
from ....base.settings import Positive, Rule, Settings, configurable, whole_number

Kind = Literal["flat", "rough", "slopes", "stairs", "boxes", "map"]
_Range = Annotated[
    Sequence[float],
    Rule[Sequence[float]](
        "(lowest, highest), from 0 up", lambda ends: len(ends) == 2 and 0 <= ends[0] <= ends[1]
    ),
]
_MAX_MAP_MIB = 64


@configurable
@dataclasses.dataclass
class Terrain(Settings):
    """The ground, made of square tiles. Each range goes from the lowest level to the highest.

    Attributes:
        kinds: Each episode has one of these. Without any, the floor is flat and there is no scan.
        stair_height: Of one step, in metres.
        box_height: The most between two boxes, in metres.
        roughness: The most between two tiles of rough ground, in metres.
        slope: The rise for each metre.
        tile: The side of a tile in metres, which is also the tread of a stair.
        levels: How many there are.
        curriculum: Whether each env moves through the levels by its own success. Otherwise, and in
            every evaluation, each episode draws its level.
        height_map: For the kind 'map', a .npy or .csv file of heights in metres, with a row for
            each x. It repeats without end, and its lowest level has a tenth of its heights.
        map_spacing: Between two of those heights, in metres.
    """

    kinds: Sequence[Kind] = ()
    stair_height: _Range = (0.02, 0.13)
    box_height: _Range = (0.02, 0.1)
    roughness: _Range = (0.01, 0.05)
    slope: _Range = (0.05, 0.3)
    tile: Positive = 0.3
    levels: Annotated[int, whole_number(1, 100)] = 8
    curriculum: bool = True
    height_map: str = ""
    map_spacing: Positive = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        if "map" in self.kinds and not self.height_map:
            raise ConfigError("Terrain.kinds has 'map', so Terrain.height_map must name a file.")

    @functools.cached_property
    def map_file(self) -> bytes:
        """The bytes of the height map. A stored run sets this to its own copy."""
        path = Path(self.height_map).expanduser()
        try:
            if path.stat().st_size > _MAX_MAP_MIB * 2**20:
                raise ConfigError(f"Terrain.height_map is over {_MAX_MAP_MIB} MiB.")
            data = path.read_bytes()
        except OSError as error:
            raise ConfigError(f"{self.height_map} cannot be read: {error.strerror}.") from None
        self._parse(data)  # So that a run never stores a file that is no map.
        return data

    def map_heights(self) -> np.ndarray:
        return self._parse(self.map_file)

    def _parse(self, data: bytes) -> np.ndarray:
        try:
            if self.height_map.endswith(".npy"):
                heights = np.load(io.BytesIO(data), allow_pickle=False).astype(float)
            else:
                heights = _read_table(data.decode("utf-8-sig"))
        except (ValueError, EOFError, AttributeError) as error:
            raise ConfigError(
                f"{self.height_map} is no table of numbers without a header or an index: {error}"
            ) from None
        if heights.ndim != 2 or not heights.size or not np.isfinite(heights).all():
            raise ConfigError(f"{self.height_map} must hold a table of finite heights.")
        return heights

    def changed(self, **changes: object) -> "Terrain":
        """Returns other settings with the same map, which is not read again."""
        settings = dataclasses.replace(self, **changes)  # type: ignore[arg-type]
        if "map" in self.kinds:
            settings.map_file = self.map_file
        return settings


def _read_table(text: str) -> np.ndarray:
    """Takes commas, semicolons or spaces between the numbers."""
    if ";" in text:  # Spreadsheets use it where the comma is the decimal mark.
        text = text.replace(",", ".").replace(";", ",")
    return np.loadtxt(text.splitlines(), delimiter="," if "," in text else None, ndmin=2)
