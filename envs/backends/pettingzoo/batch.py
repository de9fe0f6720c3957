"""A batch of PettingZoo envs, with one row for each game. `SeatedBatch` deals out the seats."""

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from ....base.errors import ConfigError
from ....base.startup import native_output_silenced
from ... import spaces
from ...batch import FIRST, MID, Attributes, CannotReplay, EnvBatch, OpenEpisode, Steps
from ...env import Env
from .. import masks
from ..gymnasium import results
from ..gymnasium.infos import InfoReader
from .game import Game, GameTask
from .tables import ParallelTable, TurnBasedTable, first_results

if TYPE_CHECKING:
    from pettingzoo import AECEnv, ParallelEnv


class GamesBatch(EnvBatch):
    """A game moves only when it is given an action, and starts again only when it is restarted.

    So no row is LAST. The records show that a game is over, as no seat is to act.
    """

    task: GameTask

    def __init__(self, first: object, make: Callable[[], object], size: int, settings: Env):
        """`make` returns another copy like the `first`."""
        settings.check_no_step_info()
        self.size = size
        with contextlib.ExitStack() as on_failure:
            envs: list[AECEnv | ParallelEnv] = []
            for index in range(size):
                env = _parallel_if_possible(make() if index else first)
                on_failure.callback(env.close)
                envs.append(env)
            game = _describe(envs[0], settings)
            self._closing = on_failure.pop_all()
        self._records = np.zeros((size, game.seats), game.record_dtype)
        table = TurnBasedTable if game.is_turn_based else ParallelTable
        self._tables = [
            table(env, game, settings, records)
            for env, records in zip(envs, self._records, strict=True)
        ]
        self.task = GameTask(
            Box(0, 255, (game.seats * game.record_dtype.itemsize,), np.uint8),
            Box(-np.inf, np.inf, (game.seats, game.action_size)),
            settings.max_episode_steps,
            frames_per_second=getattr(envs[0], "metadata", {}).get("render_fps") or 30,
            game=game,
        )
        self._infos = InfoReader(settings, game.seats)
        self._seeds = [0] * size  # Of the games under way.

    def reset(self, seeds: Sequence[int], seed_every_episode: bool = False) -> Steps:
        """Every game gets a seed in any case, as PettingZoo has no generator that could be kept."""
        steps = self._blank_steps()
        with native_output_silenced():
            for index, seed in enumerate(seeds):
                self._start(index, seed, steps)
        return self._with_records(steps)

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        steps = self._blank_steps()
        steps.rows["step_type"] = MID
        for index in restart:
            seed_source = np.random.SeedSequence(self._seeds[index])
            self._start(index, int(seed_source.generate_state(1)[0]) >> 1, steps)
        moves = ~np.isnan(actions).all(axis=(1, 2))
        moves[list(restart)] = False
        for index in np.flatnonzero(moves).tolist():
            table = self._tables[index]
            table.play(actions[index])
            may_be_cut = table.age >= (self.task.max_episode_steps or np.inf)
            if table.is_over or may_be_cut:
                steps.infos[index] = {
                    f"{seat}/{key}": value
                    for seat, info in enumerate(table.infos)
                    for key, value in self._infos.numbers(seat, info).items()
                }
        return self._with_records(steps)

    def replay(self, episodes: Sequence[OpenEpisode]) -> Steps:
        steps = self._blank_steps()
        for index, episode in enumerate(episodes):
            assert isinstance(episode.start, int)
            try:
                self._set_all(index, episode.attributes.get(0, {}))
                self._start(index, episode.start, steps)
                for age, actions in enumerate(episode.actions, start=1):
                    self._set_all(index, episode.attributes.get(age, {}))
                    if not np.isnan(actions).all():
                        self._tables[index].play(actions)
            except Exception as error:  # A game that went another way may not take these actions.
                raise CannotReplay(f"playing game {index} again gave {error!r}") from None
        return self._with_records(steps)

    def _start(self, index: int, seed: int, steps: Steps) -> None:
        self._seeds[index] = seed
        self._tables[index].start(seed)
        steps.starts[index] = seed
        steps.rows["step_type"][index] = FIRST

    def _with_records(self, steps: Steps) -> Steps:
        steps.rows["observation"] = self._records.view(np.uint8)
        return steps

    def set_attribute(self, name: str, value: object) -> None:
        for index in range(self.size):
            self._set_all(index, {name: value})

    def _set_all(self, index: int, values: Attributes) -> None:
        env = self._tables[index].env.unwrapped
        for name, value in values.items():
            if not hasattr(env, name):
                raise ConfigError(f"The env has no attribute '{name}' to set.")
            setattr(env, name, value)

    def attribute_is_float(self, name: str) -> bool:
        return isinstance(getattr(self._tables[0].env.unwrapped, name, None), float)

    def render(self) -> np.ndarray:
        return results.picture(self._tables[0].env.render())

    def close(self) -> None:
        self._closing.close()


def _parallel_if_possible(env: object) -> "AECEnv | ParallelEnv":
    from pettingzoo import AECEnv, ParallelEnv
    from pettingzoo.utils.conversions import aec_to_parallel

    assert isinstance(env, AECEnv | ParallelEnv)
    if isinstance(env, AECEnv) and getattr(env, "metadata", {}).get("is_parallelizable"):
        return aec_to_parallel(env)
    return env


def _describe(env: "AECEnv | ParallelEnv", settings: Env) -> Game:
    from pettingzoo import AECEnv

    if not getattr(env, "possible_agents", None):
        raise ConfigError(f"{settings.name} must list all its agents in possible_agents.")
    # Some envs have their spaces only once they are reset.
    with native_output_silenced():
        if isinstance(env, AECEnv):
            env.reset(seed=0)
            observation, _, _, _, info = env.last()
        else:
            observations, infos = first_results(env, 0)
            agent = next(iter(observations), None)
            observation, info = observations.get(agent), infos.get(agent)

    agents = env.possible_agents
    observation_space = _common("observation", env.observation_space, agents, settings)
    observation_space = spaces.without_unreadable_keys(observation_space)
    action_space = _common("action", env.action_space, agents, settings)
    spaces.check_spaces(observation_space, action_space)

    options = int(masks.option_counts(action_space).sum())
    has_mask = options > 0 and masks.find(observation, info) is not masks.MISSING
    if settings.action_mask and not has_mask:
        raise ConfigError(
            f"Env.action_mask needs discrete actions and an 'action_mask' in each agent's "
            f"observation or info, which {settings.name} lacks."
        )
    return Game(
        agents=tuple(map(str, agents)),
        is_turn_based=isinstance(env, AECEnv),
        observation_space=observation_space,
        action_space=action_space,
        mask_size=options if has_mask else 0,
        state_space=_state_space(env, settings),
    )


def _common(
    kind: str, space_of: Callable[..., gymnasium.Space], agents: Sequence[object], settings: Env
) -> gymnasium.Space:
    first, *others = agents
    for other in others:
        if space_of(other) != space_of(first):
            raise ConfigError(
                f"The agents of {settings.name} would share a policy, but the {kind} space of "
                f"{first} is {space_of(first)}, and that of {other} is {space_of(other)}. Give "
                f"them the same, as SuperSuit's pad_observations_v0 and pad_action_space_v0 do."
            )
    return space_of(first)


def _state_space(env: "AECEnv | ParallelEnv", settings: Env) -> Box | None:
    space = getattr(env, "state_space", None)
    is_vector = isinstance(space, Box) and len(space.shape) == 1
    if settings.central_critic and not is_vector:
        raise ConfigError(
            f"Env.central_critic needs a state() whose state_space is a Box of one axis, and that "
            f"of {settings.name} is {space}."
        )
    return space if is_vector and settings.central_critic is not False else None
