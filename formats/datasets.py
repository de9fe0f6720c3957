"""Opens a Minari dataset, checks it against an env, and reads its episodes."""

import contextlib
import hashlib
import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict
from minari.dataset.minari_storage import is_image_space
from minari.serialization import deserialize_space

from ..base.errors import ConfigError
from ..base.roles import ACTION_MASK
from ..envs import spaces
from ..envs.backends.masks import MaskReader
from ..envs.batch import Task
from . import dataset_folders, minari_files
from .minari_files import ArrowEpisodes, Hdf5Episodes
from .recordings import Recording, checked_recording, with_masks

_log = logging.getLogger(__name__)
_BOUND_TOLERANCE = 1e-3  # For rounding, as a share of the bound or of 1, whichever is larger.
_HASHED_BYTES = 1 << 20


@contextlib.contextmanager
def opened(name: str) -> Iterator["Dataset"]:
    """Opens a folder, local or in a bucket, or a Minari id on this machine."""
    with dataset_folders.data_folder(name) as folder:
        yield Dataset(folder, name)


class Dataset:
    """An open dataset. Nothing that it names is imported or run.

    Attributes:
        name: What the user called it.
        env_id: The env on which it was recorded, if it says.
        lengths: The steps of each episode.
    """

    def __init__(self, folder: Path, name: str):
        self.name = name
        self._folder = folder
        with self._reporting_read_errors():
            self._metadata = minari_files.read_metadata(folder)
            env_spec = json.loads(self._metadata.get("env_spec") or "{}")
            self.env_id = env_spec.get("id", self._metadata.get("env_id"))
            self._spaces = self._stated_spaces()
            self._files = self._open_files(folder)
            self.lengths = np.array(self._files.lengths(self._metadata["total_episodes"]), int)
            held, stated = self.lengths.sum(), self._metadata["total_steps"]
            if held != stated:
                raise ValueError(f"it holds {held} steps, and states {stated}")
        if held == 0:
            raise ConfigError(f"The dataset {name} holds no steps.")

    def _stated_spaces(self) -> dict[str, Space] | None:
        if not {"observation_space", "action_space"} <= self._metadata.keys():
            return None
        return {
            "observation": deserialize_space(self._metadata["observation_space"]),
            "action": deserialize_space(self._metadata["action_space"]),
        }

    def _open_files(self, folder: Path) -> Hdf5Episodes | ArrowEpisodes:
        data_format = self._metadata.get("data_format", "hdf5")
        if data_format == "hdf5":
            return Hdf5Episodes(folder, self._metadata)
        if data_format not in ("arrow", "parquet"):
            raise ConfigError(
                f"The dataset {self.name} has the format {data_format!r}. Antics reads hdf5, "
                "arrow and parquet."
            )
        if self._spaces is None:
            raise ValueError("its metadata has no spaces")
        return ArrowEpisodes(folder, self._metadata)

    @contextlib.contextmanager
    def _reporting_read_errors(self) -> Iterator[None]:
        try:
            yield
        except (ConfigError, MemoryError):
            raise
        except (ImportError, PermissionError) as error:
            raise ConfigError(f"The dataset {self.name} cannot be read: {error}") from None
        except Exception as error:  # Minari, h5py, pyarrow and Pillow each have their own.
            reason = str(error).strip("\"'.") or type(error).__name__
            raise ConfigError(f"The dataset {self.name} is damaged: {reason}.") from None

    def digest(self) -> str:
        """Returns a checksum of the episodes' files. A new author or description keeps it."""
        digest = hashlib.sha256()
        with self._reporting_read_errors():
            for path in sorted(self._folder.rglob("*")):
                if path.suffix not in (".hdf5", ".arrow", ".parquet"):
                    continue
                with path.open("rb") as file:
                    while block := file.read(_HASHED_BYTES):
                        digest.update(block)
        return digest.hexdigest()[:12]

    def check_fits(self, task: Task, env_name: str) -> None:
        """Refuses a dataset of other spaces. It may have keys that the task does not observe."""
        if self._spaces is None:
            self._check_names_env(env_name)
        else:
            if self._lacks_observed_mask(task):
                self._check_infos_have_masks(env_name)
            self._check_space("observation", self._spaces, self._stored_part(task), env_name)
            self._check_space("action", self._spaces, task.action_space, env_name)
        observed = spaces.leaf_spaces(task.observation_space)
        has_images = any(is_image_space(leaf) for _, leaf in observed)
        if has_images and minari_files.stores_images_as_jpeg(self._metadata):
            _log.warning(
                "The images of %s were stored as JPEG, Minari's default, so they have lost detail "
                "that the env shows. Record with jpeg_encoding=False to keep it.",
                self.name,
            )

    def _check_names_env(self, env_name: str) -> None:
        """A dataset that states no spaces has those of the env that it names."""
        if self.env_id == env_name.rpartition(":")[2]:
            return
        layout = "" if "data_format" in self._metadata else ", in Minari 0.4's layout,"
        raise ConfigError(
            f"The dataset {self.name}{layout} has no spaces, and does not say that it was recorded "
            f"on {env_name}, so it cannot be checked. Write its episodes into a new dataset with "
            "minari.create_dataset_from_buffers, and give that the spaces."
        )

    def _lacks_observed_mask(self, task: Task) -> bool:
        """Whether the task has an action mask that is not among the dataset's observations."""
        if self._spaces is None:
            return False
        recorded = dict(spaces.leaf_spaces(self._spaces["observation"]))
        return any(
            isinstance(leaf, spaces.ActionMask) and name not in recorded
            for name, leaf in task.observation_leaves.items()
        )

    def _stored_part(self, task: Task) -> Space:
        """Returns the task's observation space, without a mask that is to come from the infos."""
        space = task.observation_space
        if self._spaces is None or not self._lacks_observed_mask(task):
            return space
        assert isinstance(space, Dict)
        others = {key: part for key, part in space.items() if key != ACTION_MASK}
        # To take the mask in, an observation that is no Dict has been put into one.
        if others.keys() == {"observation"} and not isinstance(self._spaces["observation"], Dict):
            return others["observation"]
        return Dict(others)

    def _check_infos_have_masks(self, env_name: str) -> None:
        assert self._spaces
        number = int(np.flatnonzero(self.lengths)[0])
        with self._reporting_read_errors():
            [episode] = self._files.read(Dict(), self._spaces["action"], [number])
        if episode.masks is None:
            raise ConfigError(
                f"{env_name} has an action mask, and the observations of the dataset {self.name} "
                f"have none, nor do its infos have an array '{ACTION_MASK}'. Record it with the "
                "masks, or set Env.action_mask = False to learn without them."
            )

    def _check_space(self, role: str, stated: dict[str, Space], space: Space, env: str) -> None:
        held = _describe_leaves(stated[role], role)
        for name, description in _describe_leaves(space, role).items():
            if held.get(name) == description:
                continue
            listing = "; ".join(f"{leaf} {kind}" for leaf, kind in held.items())
            message = (
                f"The dataset {self.name} does not fit {env}, whose {name} is {description}. "
                f"The dataset has {listing}."
            )
            if self.env_id not in (None, env):
                message += f" It was recorded on {self.env_id}."
            raise ConfigError(message)

    def episodes(self, task: Task, order: Iterable[int]) -> Iterator[Recording]:
        """Reads the episodes of these numbers one at a time, and checks each."""
        numbers = [number for number in order if self.lengths[number] > 0]
        stored_space = self._stored_part(task)
        mask_reader = None
        if self._lacks_observed_mask(task):
            mask_reader = MaskReader(stored_space, task.action_space)
        other_bounds = self._leaves_with_other_bounds(stored_space)
        with self._reporting_read_errors():
            for stored in self._files.read(stored_space, task.action_space, numbers):
                try:
                    episode = with_masks(stored, mask_reader) if mask_reader else stored
                    recording = checked_recording(episode, task, int(self.lengths[episode.number]))
                except ValueError as error:
                    raise ValueError(f"episode {stored.number} {error}") from None
                for name, values in spaces.leaves(stored_space, stored.observations):
                    if name in other_bounds:
                        self._check_within_bounds(name, values, other_bounds[name])
                yield recording

    def _leaves_with_other_bounds(self, space: Space) -> dict[str, Box]:
        """Returns the Boxes of the env's observation for which the dataset states other bounds.

        Only their values are checked, as many envs overstep their own bounds a little.
        """
        stated = dict(spaces.leaf_spaces(self._spaces["observation"])) if self._spaces else {}
        return {
            name: leaf
            for name, leaf in spaces.leaf_spaces(space)
            if isinstance(leaf, Box)
            and name in stated
            and not np.array_equal(spaces.flat_bounds(stated[name]), spaces.flat_bounds(leaf))
        }

    def _check_within_bounds(self, name: str, values: np.ndarray, leaf: Box) -> None:
        nearest = np.clip(np.asarray(values, float), leaf.low, leaf.high)
        is_outside = np.abs(values - nearest) > _BOUND_TOLERANCE * np.maximum(np.abs(nearest), 1)
        if is_outside.any():
            raise ConfigError(
                f"The dataset {self.name} does not fit the env: it has an {name} of "
                f"{values[is_outside][0]:g}, which is outside the env's {leaf}. Give the env the "
                "wrappers and arguments that the dataset was recorded with, or record it again."
            )


def _describe_leaves(space: Space, role: str) -> dict[str, str]:
    """Describes each leaf of an "observation" or "action" space, as far as a policy needs it."""
    descriptions = {}
    for name, leaf in spaces.leaves(space, space, role):
        is_discrete = spaces.leaf_dtype(leaf) == np.int64
        if is_discrete:
            kind = "whole numbers"
        elif leaf.dtype == np.uint8:
            kind = "bytes"
        else:
            kind = "numbers"
        descriptions[name] = f"{kind} of shape {leaf.shape}"
        if is_discrete or role == "action":
            bounds = spaces.describe(leaf)
            descriptions[name] += f" from {bounds['minimum']} to {bounds['maximum']}"
    return descriptions
