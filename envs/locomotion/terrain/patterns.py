"""Each kind of ground, as a pattern of tiles that repeats without end."""

from typing import NamedTuple

import numpy as np

from ....base.errors import ConfigError
from .settings import Terrain

_STEPS_IN_A_FLIGHT = 6
_HALF_LANDING = 1  # Tiles beside the middle one.
_FLIGHT_TO_FLIGHT = 2 * (_STEPS_IN_A_FLIGHT + _HALF_LANDING)  # From a top to the next bottom.
_PERIOD = 2 * _FLIGHT_TO_FLIGHT
_TALLEST_STEP_OF_A_MAP = 3  # In leg lengths.


class Pattern(NamedTuple):
    """A level's ground is this times a size.

    Attributes:
        tiles: Of the shape (x, y, 3): the height of each tile's middle, and its two slopes.
        sizes: The factors of the lowest and of the highest level.
        starts: The tiles on which an episode may begin. Without any, it may begin on all.
    """

    tiles: np.ndarray
    sizes: tuple[float, ...]
    starts: tuple[tuple[int, int], ...] = ()


def pattern_of(kind: str, settings: Terrain) -> Pattern:
    random = np.random.default_rng(0)  # The ground is the same in every run.
    if kind == "stairs":
        top_and_bottom = (0, 0), (_FLIGHT_TO_FLIGHT, 0)
        return Pattern(_level_tiles(_stairs()), tuple(settings.stair_height), top_and_bottom)
    if kind == "slopes":
        top_and_bottom = (0, 0), (_FLIGHT_TO_FLIGHT, _FLIGHT_TO_FLIGHT)
        return Pattern(_slopes(settings.tile), tuple(settings.slope), top_and_bottom)
    if kind == "boxes":
        heights = random.random((_PERIOD // 2, _PERIOD // 2)).repeat(2, 0).repeat(2, 1)
        return Pattern(_level_tiles(heights), tuple(settings.box_height))
    if kind == "rough":
        spread = np.array([0.25, 0.5 / settings.tile, 0.5 / settings.tile])
        return Pattern(
            random.uniform(-spread, spread, (_PERIOD, _PERIOD, 3)), tuple(settings.roughness)
        )
    if kind == "map":
        return Pattern(_fitted_tiles(settings), (0.1, 1))
    return Pattern(np.zeros((1, 1, 3)), (0, 0))


def check_map_suits(pattern: Pattern, file: str, leg_length: float) -> None:
    """A wrong unit, a header or a mark for missing data shows as a cliff."""
    heights = pattern.tiles[..., 0]
    tallest = max(np.abs(np.diff(heights, axis=axis)).max(initial=0) for axis in (0, 1))
    if tallest > _TALLEST_STEP_OF_A_MAP * leg_length:
        raise ConfigError(
            f"{file} rises by {tallest:.3g} m from one tile to the next, and the "
            f"robot's legs are {leg_length:.2f} m long. It must be a grid of heights in metres, "
            "with no header, index or marks for missing data. Cut any walls down to "
            f"{_TALLEST_STEP_OF_A_MAP} leg lengths."
        )


def _level_tiles(heights: np.ndarray) -> np.ndarray:
    return np.stack([heights, np.zeros_like(heights), np.zeros_like(heights)], axis=-1)


def _stairs() -> np.ndarray:
    """Returns a chequerboard of stepped pyramids and pits, so that every way out has stairs."""
    index = np.arange(_PERIOD) + _FLIGHT_TO_FLIGHT // 2
    from_middle = np.abs(index % _FLIGHT_TO_FLIGHT - _FLIGHT_TO_FLIGHT // 2)
    steps = np.minimum(_FLIGHT_TO_FLIGHT // 2 - from_middle, _STEPS_IN_A_FLIGHT)
    signs = 1 - 2 * (index // _FLIGHT_TO_FLIGHT % 2)
    return (np.minimum.outer(steps, steps) * np.outer(signs, signs)).astype(float)


def _slopes(tile: float) -> np.ndarray:
    """Returns hills and hollows with level tops. Where both x and y slope, the slope is 1."""
    edges = np.arange(_PERIOD + 1) - 0.5
    from_top = np.abs((edges + _FLIGHT_TO_FLIGHT) % _PERIOD - _FLIGHT_TO_FLIGHT)
    landing = _HALF_LANDING + 0.5
    profile = -np.clip(from_top, landing, _FLIGHT_TO_FLIGHT - landing) * tile / np.sqrt(2)
    middles = (profile[:-1] + profile[1:]) / 2
    slopes = np.diff(profile) / tile
    return np.stack(
        np.broadcast_arrays(middles[:, None] + middles, slopes[:, None], slopes), axis=-1
    )


def _fitted_tiles(settings: Terrain) -> np.ndarray:
    """Returns the plane that fits the map best on each tile."""
    heights = settings.map_heights()
    counts = [int(size * settings.map_spacing / settings.tile + 1e-6) for size in heights.shape]
    if not all(counts):
        raise ConfigError("Terrain.height_map is smaller than one tile. Check Terrain.map_spacing.")
    samples = max(1, round(settings.tile / settings.map_spacing))
    offsets = ((np.arange(samples) + 0.5) / samples - 0.5) * settings.tile
    rows, columns = (
        (
            ((np.arange(count)[:, None] + 0.5) * settings.tile + offsets) / settings.map_spacing
        ).astype(int)
        for count in counts
    )
    blocks = heights[rows[:, None, :, None], columns[None, :, None, :]]
    weights = offsets / (np.square(offsets).sum() or 1)
    planes = blocks.mean(axis=(2, 3)), blocks.mean(axis=3) @ weights, blocks.mean(axis=2) @ weights
    return np.stack(planes, axis=-1)
