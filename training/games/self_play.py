"""Opponents that are the learner itself, as it is now and as it has been."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from ...agents import Agent, state
from ...agents.policies.policy import Policy
from ...agents.randomness import seeded_initializers
from ...base.settings import Count, Fraction, Natural, Settings, configurable
from ...base.state import Arrays, under, with_prefix
from ...envs.backends.pettingzoo.game import Game
from ...envs.games.others import Others, Turns
from ..callbacks import Callback, Run
from .policies import PolicyOthers


@configurable
@dataclasses.dataclass(frozen=True)
class SelfPlay(Settings):
    """Whom a learner meets with `Env.opponent = 'self'`.

    Attributes:
        past_share: The share of the games that are against an earlier version. The others are
            against the present one.
        pool_size: How many earlier versions are kept. One is drawn after each update.
        save_every: The training steps between two versions that join the pool.
        random_moves: The share of an opponent's moves that are random. They lead to positions that
            the learner would never reach by itself, and that other players do.
        random_opening: Each game begins with up to this many random moves, from all seats. Without
            them, the learner never finds out how to follow up an opening that it does not play,
            and so it never has to answer one well.
    """

    past_share: Fraction = 0.5
    pool_size: Count = 20
    save_every: Count = 50_000
    random_moves: Fraction = 0.05
    random_opening: Natural = 4


class OpponentPool(Callback):
    """Keeps the learner's earlier versions, and loads one of them into the policy `past`."""

    def __init__(self, settings: SelfPlay, agent: Agent):
        self.settings = settings
        self.present = agent.policy
        with seeded_initializers(agent.seed):
            self.past = Policy(agent.policy.spec)
        self._seed = agent.seed
        self._versions: dict[int, Arrays] = {}  # By their steps.

    def on_start(self, run: Run) -> None:
        if not self._versions:
            self._versions[run.steps] = state.snapshot(self.present.state())
        self._draw(run.progress.updated_at)

    def on_update(self, run: Run, metrics: Mapping[str, float]) -> None:
        if run.steps - max(self._versions) >= self.settings.save_every:
            self._versions[run.steps] = state.snapshot(self.present.state())
        for step in sorted(self._versions)[: -self.settings.pool_size]:
            del self._versions[step]
        self._draw(run.progress.updated_at)

    def _draw(self, step: int) -> None:
        """The draw follows from the step, so a resume makes the same."""
        version = np.random.default_rng([self._seed, step]).choice(sorted(self._versions))
        state.restore(self.past.state(), self._versions[version])

    def snapshot(self) -> Arrays:
        arrays: Arrays = {}
        for step, version in self._versions.items():
            arrays |= with_prefix(f"{step}/", version)
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        steps = {int(name.partition("/")[0]) for name in arrays}
        self._versions = {step: under(f"{step}/", arrays) for step in steps}


class SelfPlayOthers(Others):
    """The first games of the batch are against the pool, and the rest against the learner."""

    def __init__(self, game: Game, count: int, pool: OpponentPool):
        super().__init__(game)
        self._random_moves = pool.settings.random_moves
        self._random_opening = pool.settings.random_opening
        self._games_against_past = round(pool.settings.past_share * count)
        self._players = {
            "past": PolicyOthers(game, count, pool.past),
            "present": PolicyOthers(game, count, pool.present),
        }

    def begin(self, game: int) -> None:
        for player in self._players.values():
            player.begin(game)

    def opening_moves(self, random: np.random.Generator) -> int:
        return int(random.integers(self._random_opening + 1))

    def act(self, turns: Turns) -> np.ndarray:
        actions = np.zeros((len(turns.games), self._game.action_size))
        is_past = turns.games < self._games_against_past
        for name, is_own in (("past", is_past), ("present", ~is_past)):
            if is_own.any():
                actions[is_own] = self._players[name].act(turns.where(is_own))
        draws = np.array([turns.generators[game].random() for game in turns.games])
        is_random = draws < self._random_moves
        actions[is_random] = self.act_at_random(turns.where(is_random))
        return actions

    def snapshot(self) -> Arrays:
        arrays: Arrays = {}
        for name, player in self._players.items():
            arrays |= with_prefix(f"{name}/", player.snapshot())
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, player in self._players.items():
            player.restore(under(f"{name}/", arrays))
