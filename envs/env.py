"""`Env`, the description of an environment."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from ..base import roles
from ..base.errors import ConfigError, suggestion
from ..base.settings import MAX_ENVS, Count, Settings, configurable, whole_number
from . import outcomes
from .spaces import Description
from .symmetry import Symmetry

_EnvCount = Annotated[int, whole_number(1, MAX_ENVS)]
# The opponents that have names.
SELF = "self"
RANDOM = "random"


@configurable
@dataclasses.dataclass
class Env(Settings):
    """An environment, and how many copies of it step together.

    Attributes:
        id: A Gymnasium id, `module:Id`, `envpool/Id`, `pettingzoo/Id`, or a function that makes
            the env.
        count: The number of copies.
        kwargs: Arguments for the env's constructor.
        wrappers: Each is called with the env, in order, and returns the env to use.
        max_episode_steps: Replaces the env's own time limit.
        log_info: Keys of `info` whose values at the end of an episode go into the summaries.
        log_info_sum: Those whose sums over an episode do.
        log_info_mean: Those whose means over an episode do.
        action_mask: Whether the policy may take only the actions that the env's mask allows.
            None uses a mask if the env has one, True insists on one, and False ignores it.
        symmetry: True makes the networks respect the symmetries that the env declares, and
            "first" only the first of them, which costs less. A list such as `[@Symmetry()]`
            declares them here.
        own_score: Whether whole games are scored by the env's own `info["episode"]`, which knows
            nothing of clipped rewards or lost lives. None does so if the env keeps such a score,
            True insists on one, and False adds up the rewards of each episode.
        allow_running_statistics: Accepts wrappers such as `NormalizeObservation`, although their
            statistics are in no checkpoint or export.
        allow_lossy_cast: Accepts observations that change when they are cast to their space's
            dtype, as 0.5 does for uint8.
        opponent: Who plays the other seats of a PettingZoo game: "self", "random", a run, or a
            function from one observation to one action. With None, its agents are a team.
        agent_index: Whether each agent of a game also observes the number of its seat.
        central_critic: Whether the critic sees the game's `state()`. None does so if that is a
            vector, and True insists on one.
    """

    id: str | Callable = "AntBulletEnv-v0"
    count: _EnvCount = 16
    kwargs: dict = dataclasses.field(default_factory=dict)
    wrappers: Sequence[Callable] = ()
    max_episode_steps: Count | None = None
    log_info: Sequence[str] = ()
    log_info_sum: Sequence[str] = ()
    log_info_mean: Sequence[str] = ()
    action_mask: bool | None = None
    symmetry: bool | Literal["first"] | Symmetry | dict | Sequence[Symmetry | dict] = False
    own_score: bool | None = None
    allow_running_statistics: bool = False
    allow_lossy_cast: bool = False
    opponent: str | Callable | None = None
    agent_index: bool = False
    central_critic: bool | None = False

    @property
    def name(self) -> str:
        if isinstance(self.id, str):
            return self.id
        return getattr(self.id, "__name__", type(self.id).__name__)

    @property
    def info_keys(self) -> tuple[str, ...]:
        """The names of the numbers that come with the end of an episode."""
        keys = ["is_success"]
        keys += getattr(self.id, "info_keys", ())  # Such as the reward terms of a robot's task.
        keys += outcomes.KEYS if self.opponent else ()
        keys += self.log_info
        keys += [f"sum/{key}" for key in self.log_info_sum]
        keys += [f"mean/{key}" for key in self.log_info_mean]
        return tuple(dict.fromkeys(keys))

    def masked_as(self, specs: Description) -> "Env":
        """Returns the env with a mask exactly if a policy for `specs` takes one."""
        mask = specs["observation"].get("dict", {}).get(roles.ACTION_MASK, {})
        return dataclasses.replace(self, action_mask=mask.get("role") == roles.MASK_SPEC)

    def for_evaluation(self) -> "Env":
        """Returns it without a curriculum of the task's own, such as that of a robot's terrain."""
        if for_evaluation := getattr(self.id, "for_evaluation", None):
            return dataclasses.replace(self, id=for_evaluation())
        return self

    def check_no_action_mask(self) -> None:
        if self.action_mask:
            raise ConfigError(f"Env.action_mask needs discrete actions, which {self.name} lacks.")

    def check_no_step_info(self) -> None:
        """Refuses the settings that read each step's info, for a backend that has none."""
        if self.log_info_sum or self.log_info_mean:
            raise ConfigError(
                f"{self.name} has no info at each step for Env.log_info_sum or _mean."
            )

    def check_has_one_agent(self) -> None:
        """Refuses the settings of games, for an env that is none."""
        for name in ("opponent", "agent_index", "central_critic"):
            if getattr(self, name):
                raise ConfigError(f"Env.{name} is for a PettingZoo env, which {self.name} is not.")

    def with_id(self, other: str | Callable) -> "Env":
        return self._changed(id=other)

    def without_opponent(self) -> "Env":
        """Returns what a worker needs. The opponent plays in the trainer."""
        return self._changed(opponent=None)

    def _changed(self, **values: object) -> "Env":
        """`dataclasses.replace` would check all the settings again, which is slow in a worker."""
        other = copy.copy(self)
        vars(other).update(values)
        return other

    def with_kwargs(self, **kwargs: object) -> "Env":
        return dataclasses.replace(self, kwargs=self.kwargs | kwargs)

    def check_kwargs(self, make: Callable[..., object], *arguments: object) -> None:
        """Refuses `kwargs` that `make` does not take after `arguments`."""
        signature = inspect.signature(make)
        try:
            signature.bind_partial(*arguments, **self.kwargs)
        except TypeError as error:
            unknown = next((key for key in self.kwargs if key not in signature.parameters), "")
            if unknown == "render_mode":
                raise ConfigError(
                    f"{self.name} takes no render_mode, so it can be neither shown nor filmed."
                ) from None
            hint = suggestion(unknown, signature.parameters)
            raise ConfigError(f"Env.kwargs does not fit {self.name}: {error}.{hint}") from None
