"""Scores a policy, on envs of its own."""

import dataclasses
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np
from tf_agents.trajectories import Trajectory

from ..agents.optimizing.replicas import Replicas
from ..base.errors import ConfigError
from ..base.typed_json import EncodedAttributes
from ..envs import Env
from ..envs.backends.registry import backend_for
from ..envs.batch import EnvBatch
from ..envs.checking import data_order, trial
from ..envs.episodes import Episode
from ..envs.spaces import Description
from ..envs.tf_environment import BatchedEnvironment, MakeOthers
from .descriptions import check_same_spaces
from .experiment import Evaluation, Machine
from .reporting import console
from .reporting.totals import EpisodeTotals
from .sources.players import Drives, Player

_log = logging.getLogger(__name__)
_SEED_STREAM = 1  # Training has 0.
_HORIZON = 250  # The most batched steps in one call of the driver.


class _EndlessEpisodeError(ConfigError):
    """An episode of an env with no time limit has reached `Evaluation.max_episode_steps`."""


class Evaluator:
    """Every evaluation plays the same episodes, so that its scores compare.

    Usually that takes only a seed for each episode, and several copies of the env play side by
    side. But an env may walk through data in order, and then its copies would all play the same
    rows. For such an env the evaluation is sequential: one copy, newly made each time, plays every
    episode.

    Attributes:
        described: The env's settings, with the number of copies that play.
        env: Those copies, once they are open.
    """

    def __init__(
        self,
        player: Player,
        env: Env,
        specs: Description | None,
        settings: Evaluation,
        machine: Machine,
        seed: int,
        replicas: Replicas,
        others: MakeOthers,
        check_for_stop: Callable[[], None] = lambda: None,
    ):
        """`specs` describes the task that the player is for, or is None if it takes any."""
        self.player = player
        self._others = others
        self._seated: EnvBatch | None = None  # The batch that has the `others`.
        self._settings = settings
        self._specs = specs
        self._machine = machine
        self._check_for_stop = check_for_stop
        self._info_keys = env.info_keys
        self._replica_index = replicas.index
        self._seed = [seed, _SEED_STREAM, replicas.index]
        # This replica's shares.
        self._episodes = len(range(replicas.index, settings.episodes, replicas.count))
        self._steps = len(range(replicas.index, settings.steps or 0, replicas.count))
        count = env.count if settings.steps else max(1, min(env.count, self._episodes))
        masked = env.masked_as(specs) if specs else env
        self.described = dataclasses.replace(masked.for_evaluation(), count=count)
        if self.described.action_mask:
            _log.info("The policy takes only the actions that the mask of %s allows.", env.name)
        self._is_open = False
        self._owns_env = False
        self._is_sequential = False
        self._has_played = False
        self._episodes_ended = 0  # In this evaluation.

    def open(self, seed_every_episode: bool | None = None) -> None:
        """Starts the envs and checks them. The first `run` does, if nothing has.

        `seed_every_episode` is what a trial of the same env has found, and saves another.
        """
        if self._settings.sequential:
            self._open_sequential()
            return
        self._open_envs(self._machine)
        simulation = self.env.simulation
        if self._walks_through_data() or self._follows_a_shared_counter():
            _log.info(
                "A seed does not bring back the same episode of %s, as when an env walks through "
                "data or has an episode for each life. So each evaluation plays its episodes in "
                "order on one new copy (Evaluation.sequential).",
                self.described.name,
            )
            self.close()
            self._open_sequential()
        elif seed_every_episode is not None:
            simulation.seed_every_episode = seed_every_episode
            simulation.current()  # Resets the envs, as a trial would have.
        elif backend_for(self.described).runs_user_code:
            trial.try_out(simulation)

    def _open_envs(self, machine: Machine) -> None:
        self._use(machine.open(self.described, self._seed, self._check_for_stop))
        self._owns_env = True
        if self._specs:
            check_same_spaces(self._specs, self.env.task.describe(), self.described.name)

    def _open_sequential(self) -> None:
        self._is_sequential = True
        self.described = dataclasses.replace(self.described, count=1)
        # Replicas, too, would play the same rows, so the first plays them all.
        is_first_replica = self._replica_index == 0
        self._episodes = self._settings.episodes if is_first_replica else 0
        self._steps = (self._settings.steps or 0) if is_first_replica else 0
        # A restarted worker would go back to the first row.
        self._open_envs(dataclasses.replace(self._machine, worker_restarts=0))
        self._check_new_copies_start_afresh()

    def _check_new_copies_start_afresh(self) -> None:
        """Refuses an env that keeps its place in the data where a new copy finds it again."""
        counter = data_order.moving_counter(self.env.simulation.batch, to_end=True)
        self._has_played = True
        if counter is None:
            return
        starts = []
        for _ in range(2):
            self.env.remake()
            starts.append(data_order.first_episodes(self.env.simulation.batch))
        if starts[0] != starts[1]:
            raise ConfigError(
                f"A new copy of {self.described.name} does not begin with the same episodes as "
                f"the last, and all copies share {counter}, which changes as they play. So each "
                "evaluation would score other rows. Keep the position in the data on the env "
                "itself. If other episodes each time are meant, set Evaluation.sequential = False."
            )

    def _walks_through_data(self) -> bool:
        if self._settings.sequential is not None:
            return self._settings.sequential
        if not backend_for(self.described).runs_user_code:
            return False
        return data_order.walks_through_data(self.env.simulation.batch, self._settings.episodes)

    def _follows_a_shared_counter(self) -> bool:
        """Copies that take their rows from one counter do not move in step, as others would."""
        if self._settings.sequential is not None:
            return False
        batch = self.env.simulation.batch
        has_counter = data_order.moving_counter(batch) is not None
        return has_counter and not data_order.repeats(batch, self._settings.episodes)

    def borrow(self, env: BatchedEnvironment) -> None:
        """Evaluates on envs that another opens and closes. Each run drops their episodes."""
        self._use(env)
        if env.task.agents:
            raise ConfigError("Evaluation.on_training_env cannot go with a PettingZoo env.")
        if self._settings.sequential:
            raise ConfigError(
                "Evaluation.sequential needs a new copy of the env for each evaluation, so it "
                "cannot go with Evaluation.on_training_env."
            )
        if env.batch_size > 1 and self._walks_through_data():
            raise ConfigError(
                f"The episodes of {self.described.name} follow one another whatever their seeds, "
                "so its copies would all be scored on the same ones. Set "
                "Evaluation.on_training_env = False, or Env.count = 1."
            )

    def _use(self, env: BatchedEnvironment) -> None:
        self.env = env
        self._is_open = True
        self.driver = self.player.driver(env, _HORIZON, record=False)

    def stepper(self, env: BatchedEnvironment) -> Callable[[], object]:
        """Returns what plays one step in another copy of the env, such as one that is filmed."""
        env.seat(self._others)
        return self.player.driver(env, horizon=1, record=False).run

    def run(self, attributes: EncodedAttributes | None = None) -> EpisodeTotals:
        """Evaluates, with these attributes set on the envs. Returns this replica's totals."""
        if self._settings.steps:
            self.begin(attributes)
            return EpisodeTotals.of(self._info_keys, self._steps, self._run_steps())
        return self.totals_of(self.episodes(attributes))

    def episodes(self, attributes: EncodedAttributes | None = None) -> list[Episode]:
        """Plays `Evaluation.episodes`, and returns them in the order of their seeds."""
        try:
            return self._play_episodes(attributes)
        except _EndlessEpisodeError:
            if not self._owns_env:
                raise
        self._impose_time_limit()
        return self._play_episodes(attributes)

    def _impose_time_limit(self) -> None:
        """Has the envs opened anew with one. A policy that is stuck short of a goal needs that."""
        limit = self._settings.max_episode_steps
        _log.warning(
            "An evaluation episode went on for %d steps, so evaluations cut their episodes there "
            "(Evaluation.max_episode_steps). Env.max_episode_steps sets a limit for training too.",
            limit,
        )
        self.close()
        self._is_open = False
        self.described = dataclasses.replace(self.described, max_episode_steps=limit)

    def _play_episodes(self, attributes: EncodedAttributes | None) -> list[Episode]:
        self.begin(attributes)
        episodes = []
        for quotas in self.rounds():
            ended = [each for _, counted in self.play(self.driver, quotas) for each in counted]
            episodes += sorted(ended, key=lambda episode: episode.env)
        return episodes

    def totals_of(self, episodes: list[Episode]) -> EpisodeTotals:
        return EpisodeTotals.of(self._info_keys, sum(each.length for each in episodes), episodes)

    def begin(self, attributes: EncodedAttributes | None = None) -> None:
        """Sets `attributes` on the envs, and has their next step begin the first episodes."""
        if not self._is_open:
            self.open()
            if not self._is_sequential:
                # A PyBullet robot's first reset differs from later ones. With that one spent here,
                # an evaluation is the same before and after a resume.
                self.env.start()
        if self._is_sequential and self._has_played:
            self.env.remake()
        self._has_played = True
        if self._seated is not self.env.simulation.batch:
            self._seated = self.env.simulation.batch
            self.env.seat(self._others)
        self.env.simulation.set_attributes(attributes or {})
        self.player.rewind()
        self.env.seed(self._seed)
        self.env.simulation.restart_every(None)
        self.env.episodes.take_finished()
        self._episodes_ended = 0

    def rounds(self) -> Iterator[np.ndarray]:
        """Resets the envs for each round, and yields how many episodes each row is to play in it.

        With a round for each seed, the episodes do not depend on the number of copies. Each env
        has a quota, as taking the first to finish would favour short episodes.
        """
        rows_per_env = self.env.task.rows_per_env
        copies = self.env.batch_size // rows_per_env
        # Whoever sets `Evaluation.sequential`, even to False, may have an env that walks through
        # data. A new seed could send that back to its first row.
        seeds_only_once = self._is_sequential or self._settings.sequential is not None
        round_size = max(self._episodes, 1) if seeds_only_once else copies
        for first in range(0, self._episodes, round_size):
            self.env.simulation.reset()
            self.env.episodes.take_finished()
            per_env, remainder = divmod(min(round_size, self._episodes - first), copies)
            quotas = np.zeros(self.env.batch_size, int)
            quotas[::rows_per_env] = per_env + (np.arange(copies) < remainder)
            yield quotas

    def play(
        self, driver: Drives, quotas: np.ndarray
    ) -> Iterator[tuple[Trajectory | None, list[Episode]]]:
        """Runs the driver until the episodes of a round have ended.

        Yields what each call of it returns, with the episodes that have ended in it and count.
        """
        left = quotas.copy()
        seeds = dict(self.env.simulation.first_seeds)

        def status() -> str:
            return f"{self._episodes_ended} of {self._episodes} episodes have ended"

        with self._showing_progress(status):
            while left.any():
                stretch = driver.run(max_episodes=int(left.sum()))
                counted = []
                for episode in self.env.episodes.take_finished():
                    if left[episode.env]:
                        left[episode.env] -= 1
                        counted.append(episode._replace(seed=seeds.pop(episode.env, None)))
                self._episodes_ended += len(counted)
                yield stretch, counted
                self._check_episodes_can_end()

    def _check_episodes_can_end(self) -> None:
        cap = self._settings.max_episode_steps
        if not self.env.task.max_episode_steps and self.env.episodes.lengths.max() >= cap:
            raise _EndlessEpisodeError(
                f"An evaluation episode went on for {cap} steps. Give the env a time limit "
                "with Env.max_episode_steps, or raise Evaluation.max_episode_steps."
            )

    def _run_steps(self) -> list[Episode]:
        """Plays for `Evaluation.steps`, and returns the episodes that end in them."""
        end = self.env.episodes.steps + self._steps
        with self._showing_progress(lambda: f"{end - self.env.episodes.steps} steps are left"):
            while self.env.episodes.steps < end:
                self.driver.run(max_steps=end - self.env.episodes.steps)
        episodes = self.env.episodes.take_finished()
        if self._steps and not episodes:
            raise ConfigError(
                f"No episode ended within Evaluation.steps = {self._settings.steps}. "
                "Raise it, or give the env a time limit with Env.max_episode_steps."
            )
        return episodes

    def _showing_progress(self, status: Callable[[], str]) -> AbstractContextManager[None]:
        limit = self.env.task.max_episode_steps or self._settings.max_episode_steps

        def log() -> None:
            longest = self.env.episodes.lengths.max()
            _log.info(
                "Evaluating: %s. The longest episode under way is at step %d of at most %d.",
                status(),
                longest,
                limit,
            )

        return console.periodically(log)

    def close(self) -> None:
        if self._owns_env:
            self._owns_env = False
            self.env.close()
