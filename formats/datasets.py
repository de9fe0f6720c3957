"""Recorded episodes, in Minari's format."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import minari
import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from ..base.errors import ConfigError
from ..envs import spaces
from ..envs.batch import Task
from ..runs.storage import BUCKET_PREFIX, open_storage, write_file

_METADATA = "data/metadata.json"


class Recording(NamedTuple):
    """One episode of T steps. The spaces' leaves are in the order of `spaces.leaves`."""

    observations: list[np.ndarray]  # T + 1 of each leaf.
    actions: list[np.ndarray]
    rewards: np.ndarray
    terminations: np.ndarray  # Without one at the end, it was cut short.


def _minari_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()


@contextlib.contextmanager
def opened(name: str) -> Iterator["Dataset"]:
    """`name` is a folder, local or in a bucket, or a Minari id on this machine."""
    with tempfile.TemporaryDirectory() as copy:
        if name.startswith(BUCKET_PREFIX):
            storage = open_storage(name)
            for file in storage.names("data"):
                if ".." not in Path(file).parts:
                    write_file(f"{copy}/{file}", storage.read(file) or b"")
            places = [Path(copy)]
        else:
            path = Path(name).expanduser()
            is_inside = path.name in ("data", "main_data.hdf5", "metadata.json")
            places = [path, *path.parents[:2]] if is_inside else [path, _minari_root() / name]
        found = next((each for each in places if (each / _METADATA).is_file()), None)
        if found is None:
            raise ConfigError(
                f"There is no dataset {name}: it is no folder with {_METADATA}, and no Minari id "
                f"in {_minari_root()}. `minari download ID` fetches a published one."
            )
        yield Dataset(found / "data", name)


class Dataset:
    def __init__(self, folder: Path, name: str):
        self.name = name
        with self._refusing():
            metadata = MinariStorage.read_raw_metadata(folder)
            if not {"observation_space", "action_space"} <= metadata.keys():
                # Minari would build the env that the file names, and so run its code.
                raise ValueError("its metadata has no spaces")
            self._storage = MinariStorage.read(folder)
            self.env_id = json.loads(metadata.get("env_spec") or "{}").get("id")
            episodes = self._storage.get_episode_metadata(range(metadata["total_episodes"]))
            self.lengths = np.array([each["total_steps"] for each in episodes], int)
            if not self.lengths.sum() or self.lengths.sum() != metadata["total_steps"]:
                stated = metadata["total_steps"]
                raise ValueError(f"it holds {self.lengths.sum()} steps, and states {stated}")

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            raise ConfigError(f"The dataset {self.name} cannot be read: {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # Minari, h5py and Pillow each have their own.
            reason = str(error).strip("\"'.") or type(error).__name__
            raise ConfigError(f"The dataset {self.name} is damaged: {reason}.") from None

    def check_fits(self, task: Task, env_name: str) -> None:
        """It may have keys that the task does not observe."""
        for part in ("observation", "action"):
            ours, theirs = (_kinds(each, part) for each in (task, self._storage))
            for name, kind in ours.items():
                if theirs.get(name) != kind:
                    other = self.env_id not in (None, env_name)
                    raise ConfigError(
                        f"The dataset {self.name} does not fit {env_name}, whose {name} is {kind}. "
                        f"The dataset has {'; '.join(f'{n} {k}' for n, k in theirs.items())}."
                        + (f" It was recorded on {self.env_id}." if other else "")
                    )

    def episodes(self, task: Task, order: Iterable[int]) -> Iterator[Recording]:
        """Reads one at a time, and checks it."""
        with self._refusing():
            for each in self._storage.get_episodes(n for n in order if self.lengths[n]):
                steps, where = int(self.lengths[each["id"]]), f"episode {each['id']}"
                rewards = np.ravel(each["rewards"]).astype(np.float32)
                ends = np.ravel(each["terminations"]).astype(bool)
                if {rewards.shape, ends.shape} != {(steps,)} or not np.isfinite(rewards).all():
                    raise ValueError(f"{where} lacks a finite reward or an ending for each step")
                seen = task.observation_space, each["observations"], "observation", steps + 1
                done = task.action_space, each["actions"], "action", steps
                yield Recording(_leaves(*seen, where), _leaves(*done, where), rewards, ends)


def _kinds(owner: Task | MinariStorage, part: str) -> dict[str, str]:
    """Describes each leaf as far as a policy depends on it."""
    space, kinds = getattr(owner, f"{part}_space"), {}
    for name, leaf in spaces.leaves(space, space, part):
        is_discrete = spaces.leaf_dtype(leaf) == np.int64
        dtype = "whole numbers" if is_discrete else "bytes" if leaf.dtype == np.uint8 else "numbers"
        kinds[name] = f"{dtype} of shape {leaf.shape}"
        if is_discrete or part == "action":
            described = spaces.describe(leaf)
            kinds[name] += f" from {described['minimum']} to {described['maximum']}"
    return kinds


def _leaves(
    space: Space, value: spaces.Observation, part: str, rows: int, where: str
) -> list[np.ndarray]:
    arrays = []
    pairs = zip(spaces.leaf_spaces(space), spaces.leaves(space, value, part), strict=True)
    for (_, leaf), (name, array) in pairs:
        if (shape := np.shape(array)) != (wanted := (rows, *(leaf.shape or ()))):
            raise ValueError(f"{where} has {name} of shape {shape}, and not {wanted}")
        low, high = spaces.bounds(leaf)
        is_choice = (spaces.action_dtype if part == "action" else spaces.leaf_dtype)(leaf) == "i8"
        if is_choice and ((array < low) | (array > high)).any():
            raise ValueError(f"{where} has an {name} outside its space")
        if not np.isfinite(array).all():
            raise ValueError(f"{where} has an {name} that is not finite")
        arrays.append(np.asarray(array, spaces.leaf_dtype(leaf)))
    return arrays


def check_is_new(output: str) -> None:
    if (storage := open_storage(output)).names():
        raise ConfigError(f"{output} holds files already. Record into a new folder.")
    storage.check_writable()


def write(
    output: str,
    task: Task,
    spec: EnvSpec | None,
    episodes: Iterable[Recording],
    facts: Mapping[str, str],
) -> str:
    """Returns the dataset's id. Nothing reaches `output` before the last episode has ended."""
    path, root = Path(output).expanduser().resolve(), _minari_root().resolve()
    name = path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
    name = re.sub(r"[^-\w/]", "_", name) + ("" if re.search(r".-v\d+$", name) else "-v0")
    with tempfile.TemporaryDirectory() as folder:
        storage = MinariStorage.new(
            Path(folder, "data"),
            task.observation_space,
            task.action_space,
            spec,
            jpeg_encoding=False,
        )
        storage.update_episodes(_buffer(task, each) for each in episodes)
        storage.update_metadata({"dataset_id": name, "minari_version": minari.__version__, **facts})
        for file in ("data/main_data.hdf5", _METADATA):
            write_file(f"{output.rstrip('/')}/{file}", Path(folder, file).read_bytes())
    return name


def _buffer(task: Task, episode: Recording) -> EpisodeBuffer:
    def nested(space: Space, arrays: list[np.ndarray]) -> spaces.Observation:
        pairs = zip(spaces.leaf_spaces(space), arrays, strict=True)
        return spaces.nested(space, (spaces.to_batched_action(s, a) for (_, s), a in pairs))

    is_last = np.arange(len(episode.rewards)) == len(episode.rewards) - 1
    return EpisodeBuffer(
        observations=nested(task.observation_space, episode.observations),
        actions=nested(task.action_space, episode.actions),
        rewards=episode.rewards.astype(float),
        terminations=episode.terminations,
        truncations=is_last & ~episode.terminations,
        infos={},
    )
