"""Tells an env that walks through data in order from one whose seed picks each episode."""

import time
from collections.abc import Sequence

import numpy as np

from .. import spaces
from ..batch import LAST, EnvBatch
from .random_play import allowed_actions, flat_observations, seeded_action_space

_EPISODE_STEPS = 4  # How far into an episode the first look goes.
# The most that is spent on an episode to see its end.
_LONG_EPISODE_STEPS = 1000
_LONG_EPISODE_SECONDS = 1.0
# With this many, a random entry of an observation is all but never the same for every one.
_SEEDS = 12
_SCAN_SECONDS = 2.0  # The most that is spent on a long series of episodes.


def walks_through_data(batch: EnvBatch, episodes: int = _SEEDS) -> bool:
    """Whether an episode depends on how many came before it, and not only on its seed.

    Such an env takes the next row of its data for each episode, so all its copies play the same
    rows. The sign is an entry of the observation, or the reward, on which the copies agree though
    it changes from one episode to the next. Where the first rows are alike, or each copy has an
    order of its own, that takes a series of about as many `episodes` as are to be played.
    Reset the batch afterwards.
    """
    if batch.task.agents:  # The rows of one game would look like copies that agree.
        return False
    if _position_outlasts_seed(batch) or seed_rewinds_data(batch):
        return True
    # The env may move on only once an episode has ended. That takes longer to see, so it is tried
    # only if the seed has no effect that shows.
    seed_shows = _seed_shows(batch)
    to_end = not seed_shows and _episode_ends_soon(batch)
    if to_end and (_position_outlasts_seed(batch, to_end) or seed_rewinds_data(batch, to_end)):
        return True
    # Where the seed has no effect, it may be what sends the env back to its first row.
    series = _play_series(batch, episodes, to_end, reseeds=seed_shows or batch.size == 1)
    return _shows_a_walk(series)


def moving_counter(batch: EnvBatch, to_end: bool = False) -> str | None:
    """Names a counter that the copies in a process share, and that changes as they play."""
    before = batch.shared_counters()
    if not before:
        return None
    _play_episode(batch, [0] * batch.size, to_end)
    after = batch.shared_counters()
    return next((name for name, value in before.items() if after.get(name) != value), None)


def repeats(batch: EnvBatch, episodes: int) -> bool:
    """Whether the same seed gives the same first steps, that many times in a row."""
    series = _play_series(batch, episodes, to_end=False, reseeds=True)
    return bool((series == series[0]).all())


def first_episodes(batch: EnvBatch) -> list[bytes]:
    """Plays the first steps of a few episodes, and returns them in a form that compares."""
    return [_play_episode(batch, [0] * batch.size, to_end=False).tobytes() for _ in range(_SEEDS)]


def _play_series(batch: EnvBatch, episodes: int, to_end: bool, reseeds: bool) -> np.ndarray:
    """Returns [episodes, envs, entries]. If they vary, they are enough to go twice round the data.

    With `reseeds` every episode has the same seed. Without, each env has its own, and only once.
    """
    deadline = time.monotonic() + _SCAN_SECONDS
    same_seeds = [0] * batch.size
    played = [_play_episode(batch, same_seeds if reseeds else range(batch.size), to_end)]
    has_varied = False
    while len(played) < (2 * episodes + _SEEDS if has_varied else max(episodes, 2)):
        played.append(_play_episode(batch, same_seeds if reseeds else None, to_end))
        has_varied |= not np.array_equal(played[-1], played[0], equal_nan=True)
        if time.monotonic() > deadline:
            break
    length = min(map(len, played))
    return np.stack([np.hstack(list(episode[:length])) for episode in played])


def _shows_a_walk(series: np.ndarray) -> bool:
    """Whether some entry varies in step in all the copies, or in a cycle of the same length."""
    if len(series) < _SEEDS:
        return False  # So few could agree by chance.
    varies_in_every_copy = (series != series[0]).any(axis=0).all(axis=0)
    varying = series[..., varies_in_every_copy]
    if (varying == varying[:, :1]).all(axis=(0, 1)).any():
        return True
    longest_cycle = (len(series) - _SEEDS) // 2
    for cycle in range(2, longest_cycle + 1):
        # Few entries pass the first test, which spares most of the second.
        candidates = varying[..., (varying[cycle] == varying[0]).all(axis=0)]
        if (candidates[cycle:] == candidates[:-cycle]).all(axis=(0, 1)).any():
            return True
    return False


def _position_outlasts_seed(batch: EnvBatch, to_end: bool = False) -> bool:
    """Detects an env that goes on to its next row even when it is given the same seed again."""
    same_seeds = [0] * batch.size
    _play_episode(batch, same_seeds, to_end)  # In some envs the very first episode differs.
    first = _play_episode(batch, same_seeds, to_end)
    second = _play_episode(batch, same_seeds, to_end)
    return _change_in_unison([first], [second])


def seed_rewinds_data(batch: EnvBatch, to_end: bool = False) -> bool:
    """Detects an env that goes back to its first row at any seed, and on to the next at none."""
    seeded, following = [], []
    for first_seed in range(0, _SEEDS, batch.size):
        seeded.append(_play_episode(batch, range(first_seed, first_seed + batch.size), to_end))
        following.append(_play_episode(batch, None, to_end))
        if not _change_in_unison(seeded, following):
            return False
    return True


def _seed_shows(batch: EnvBatch) -> bool:
    """Whether other seeds give other first steps."""
    first = _play_episode(batch, range(batch.size), to_end=False)
    second = _play_episode(batch, range(batch.size, 2 * batch.size), to_end=False)
    return not np.array_equal(first, second)


def _episode_ends_soon(batch: EnvBatch) -> bool:
    last_step = _play_episode(batch, [0] * batch.size, to_end=True)[0]
    return not np.isnan(last_step).all()


def _play_episode(batch: EnvBatch, seeds: Sequence[int] | None, to_end: bool) -> np.ndarray:
    """Begins a new episode in each env, and gives all the same random actions.

    It stops after a few steps, or `to_end` goes on for as long as is reasonable. It always stops
    when an episode ends, so that each env is reset exactly once.

    Returns:
        The observations and rewards of the first few steps, as [time, envs, entries]. With `to_end`
        those of an episode's last step come before them, or NaNs if no episode has ended.
    """
    space = seeded_action_space(batch)

    def same_action_for_all() -> np.ndarray:
        return np.stack([spaces.from_action(space, space.sample())] * batch.size)

    if seeds is None:
        rows = batch.step(same_action_for_all(), restart=range(batch.size)).rows
        space.seed(0)
    else:
        rows = batch.reset(seeds).rows
    kept = [rows]
    deadline = time.monotonic() + _LONG_EPISODE_SECONDS
    for step in range(_LONG_EPISODE_STEPS if to_end else _EPISODE_STEPS):
        rows = batch.step(allowed_actions(batch, same_action_for_all(), rows)).rows
        if step < _EPISODE_STEPS:
            kept.append(rows)
        has_ended = (rows["step_type"] == LAST).any()
        if has_ended or (to_end and time.monotonic() > deadline):
            break
    entries = [_entries(batch, each) for each in kept]
    if to_end:
        # NaN is equal to nothing, so an episode that was cut short is no sign of anything.
        last = _entries(batch, rows) if has_ended else np.full_like(entries[0], np.nan)
        entries.insert(0, last)
    return np.stack(entries)


def _entries(batch: EnvBatch, rows: np.ndarray) -> np.ndarray:
    return np.column_stack([flat_observations(batch, rows), rows["reward"]])


def _change_in_unison(before: list[np.ndarray], after: list[np.ndarray]) -> bool:
    """Whether some entry has one value in all the episodes `before`, and another in all `after`."""
    length = min(len(episode) for episode in before + after)
    old = np.concatenate([episode[:length] for episode in before], axis=1)
    new = np.concatenate([episode[:length] for episode in after], axis=1)
    agreed_before = (old == old[:, :1]).all(axis=1)
    agree_after = (new == new[:, :1]).all(axis=1)
    has_changed = old[:, 0] != new[:, 0]
    return bool((agreed_before & agree_after & has_changed).any())
