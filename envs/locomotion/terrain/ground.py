"""The ground of each env: its kind, its level, and its height anywhere."""

import numpy as np

from .patterns import check_map_suits, pattern_of
from .settings import Terrain

SCAN_SHAPE = (9, 5)  # From the back to the front, and from the right to the left.
_SCAN_SPACING = 0.3  # In leg lengths.


def scan_points(leg_length: float) -> np.ndarray:
    """Returns how far ahead of the trunk and to its left each point of the scan is."""
    offsets = np.indices(SCAN_SHAPE).reshape(2, -1).T - np.subtract(SCAN_SHAPE, 1) / 2
    return offsets * _SCAN_SPACING * leg_length


class Ground:
    """Each episode begins at the world's origin, in the middle of a tile whose height is 0.

    Attributes:
        kinds: For each env, an index into `Terrain.kinds`.
        levels: For each env, that of its episode.
        reached: For each env and each kind, the level of its next episode there. Success on flat
            ground must not send a robot up the stairs.
        tallest_step: The most that two neighbouring tiles differ by, in metres.
    """

    def __init__(self, settings: Terrain, size: int):
        self._settings = settings
        self._patterns = [pattern_of(kind, settings) for kind in settings.kinds]
        self.tile = settings.tile
        self.kinds = np.zeros(size, int)
        self.levels = np.zeros(size, int)
        self.reached = np.zeros((size, len(self._patterns)), int)
        self.tallest_step = max(
            max(pattern.sizes)
            * np.abs(np.roll(pattern.tiles, 1, axis) - pattern.tiles)[..., 0].max()
            for pattern in self._patterns
            for axis in (0, 1)
        )

        # All patterns are rows of one table, so that one lookup serves all envs.
        self._table = np.concatenate([each.tiles.reshape(-1, 3) for each in self._patterns])
        self._shapes = np.array([each.tiles.shape[:2] for each in self._patterns])
        counts = self._shapes.prod(axis=1)
        self._first_rows = np.cumsum(counts) - counts
        self._sizes = np.zeros(size)
        self._starts = np.zeros((size, 2), int)
        self._heights_of_starts = np.zeros(size)

    def check_suits(self, leg_length: float) -> None:
        settings = self._settings
        if "map" in settings.kinds:
            pattern = self._patterns[settings.kinds.index("map")]
            check_map_suits(pattern, settings.height_map, leg_length)

    def move_level(self, env: int, has_succeeded: bool, random: np.random.Generator) -> None:
        """One that passes the top level goes to any, so that no level is forgotten."""
        level = max(self.levels[env] + (1 if has_succeeded else -1), 0)
        if level == self._settings.levels:
            level = random.integers(self._settings.levels)
        kinds = np.array(self._settings.kinds)  # One may be listed twice, to come more often.
        self.reached[env, kinds == kinds[self.kinds[env]]] = level

    def start_episode(self, env: int, random: np.random.Generator) -> None:
        settings = self._settings
        self.kinds[env] = random.integers(len(self._patterns))
        if settings.curriculum:
            self.levels[env] = self.reached[env, self.kinds[env]]
        else:
            self.levels[env] = random.integers(settings.levels)
        pattern = self._patterns[self.kinds[env]]
        lowest, highest = pattern.sizes
        share = self.levels[env] / (settings.levels - 1) if settings.levels > 1 else 1
        self._sizes[env] = lowest + share * (highest - lowest)
        if pattern.starts:
            x, y = pattern.starts[random.integers(len(pattern.starts))]
        else:
            x, y = random.integers(pattern.tiles.shape[:2])
        self._starts[env] = x, y
        self._heights_of_starts[env] = self._sizes[env] * pattern.tiles[x, y, 0]

    def tiles(self, indices: np.ndarray, envs: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Takes tiles' numbers as (envs, tiles, 2), and returns their heights and two slopes."""
        shapes = self._shapes[self.kinds[envs], None]
        wrapped = (indices + self._starts[envs, None]) % shapes
        rows = self._first_rows[self.kinds[envs], None] + wrapped[..., 0] * shapes[..., 1]
        tiles = self._table[rows + wrapped[..., 1]] * self._sizes[envs, None, None]
        tiles[..., 0] -= self._heights_of_starts[envs, None]
        return tiles

    def heights(self, points: np.ndarray, envs: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Takes the world's x and y as (envs, points, 2)."""
        indices = np.rint(points / self.tile)
        tiles = self.tiles(indices.astype(int), envs)
        from_middles = points - indices * self.tile
        return (
            tiles[..., 0]
            + tiles[..., 1] * from_middles[..., 0]
            + tiles[..., 2] * from_middles[..., 1]
        )
