"""Makes the learner's seats in a batch of games the rows of an ordinary batch of envs."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from ...base import typed_json
from ...base.errors import ConfigError
from ...base.state import Arrays, json_array, under, with_prefix
from .. import journal, outcomes, spaces
from ..backends.pettingzoo.game import GameTask, SeatView, Status
from ..batch import (
    GAME_LENGTH,
    GAME_SCORE,
    LAST,
    NOT_SCORED,
    CannotReplay,
    EnvBatch,
    OpenEpisode,
    Steps,
    Task,
)
from ..env import Env
from ..journal import Journal
from .others import Others, Turns

# The most moves that the others make between two of the learner's, or after its last.
_LONGEST_WAIT = 10_000
_STREAM = 1  # The env may well seed a generator with the game's seed alone.


class SeatedBatch(EnvBatch):
    """If a team acts at once, each agent is a row. Otherwise each game has one, in a seat that its
    seed picks, and a step lasts until it is that seat's turn again.

    A row's reward is all that its agent has been paid since its last action. The rows of an agent
    that has left, or has not come yet, are FIRST. So nothing is learnt from them.

    Attributes:
        others: Who plays the other seats. They play at random until they are replaced.
    """

    def __init__(self, games: EnvBatch, settings: Env):
        assert isinstance(games.task, GameTask)
        game = games.task.game
        self.game = game
        self.others = Others(game)
        self._games = games
        self._is_versus = settings.opponent is not None
        if self._is_versus and game.seats < 2:
            raise ConfigError(f"{settings.name} has only one agent, and so no opponent.")
        rows_per_game = 1 if self._is_versus or game.is_turn_based else game.seats
        self.size = games.size * rows_per_game
        has_mask = bool(game.mask_size)  # Always, as most games fail at an invalid move.
        self._view = SeatView(game, has_mask, settings.agent_index, game.state_space is not None)
        self.task = Task(
            self._view.space,
            game.action_space,
            games.task.max_episode_steps,
            frames_per_second=games.task.frames_per_second,
            rows_per_env=rows_per_game,
            agents=game.agents,
        )
        self._journal = Journal(games.size)
        self._attributes: typed_json.EncodedAttributes = {}

        # For each game.
        self._records = np.zeros((games.size, game.seats), game.record_dtype)
        self._is_learners = np.ones((games.size, game.seats), bool)
        self._generators = [np.random.default_rng(0) for _ in range(games.size)]
        self._lengths = np.zeros(games.size, int)  # In the learner's steps.
        self._opening_moves = np.zeros(games.size, int)  # Those that are left to play.
        self._has_ended = np.zeros(games.size, bool)
        self._last_infos: dict[int, dict[str, float]] = {}
        self._seeds = np.zeros(games.size, int)
        self._is_new = np.zeros(games.size, bool)  # Whether it has started during this step.
        # For each row.
        self._paid = np.zeros(self.size)
        self._is_playing = np.zeros(self.size, bool)  # Whether its next row is a transition.
        self._latest = self._blank_steps()

    def reset(self, seeds: Sequence[int], seed_every_episode: bool = False) -> Steps:
        self._note(None, self._games.reset(seeds[:: self.task.rows_per_env]))
        return self._finish_step()

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        restarts = self._has_ended.copy()
        restarts[np.asarray(restart, int) // self.task.rows_per_env] = True
        moves = self._no_moves()
        moves[self._is_learners] = actions.reshape(self.size, -1)
        moves[self._records["status"] != Status.TO_ACT] = np.nan
        self._add_others_moves(moves, in_games=~restarts)
        self._lengths += 1
        self._note(moves, self._games.step(moves, np.flatnonzero(restarts).tolist()))
        return self._finish_step()

    def _no_moves(self) -> np.ndarray:
        return np.full((*self._records.shape, self.game.action_size), np.nan, np.float32)

    def _note(self, moves: np.ndarray | None, steps: Steps) -> None:
        """Takes in what the games have returned. A failed worker's have started again unasked."""
        self._journal.add_step(moves, steps)
        self._records = self._as_records(steps)
        self._last_infos |= steps.infos
        for index, seed in steps.starts.items():
            assert isinstance(seed, int)
            self._seeds[index] = seed
            self._is_new[index] = True
            self._generators[index] = np.random.default_rng([seed, _STREAM])
            self._lengths[index] = 0
            self._last_infos.pop(index, None)
            if self.task.rows_per_env == 1:
                self._is_learners[index] = np.arange(self.game.seats) == seed % self.game.seats
            self.others.begin(index)
            self._opening_moves[index] = self.others.opening_moves(self._generators[index])

    def _as_records(self, steps: Steps) -> np.ndarray:
        return np.ascontiguousarray(steps.rows["observation"]).view(self.game.record_dtype)

    def _finish_step(self) -> Steps:
        self._let_others_play()
        self._latest = self._as_steps()
        self._is_new[:] = False
        return self._latest

    def _let_others_play(self) -> None:
        """Goes on until the learner is to act in each game that is not over."""
        for _ in range(_LONGEST_WAIT):
            acts = self._records["status"] == Status.TO_ACT
            is_opening = acts.any(axis=1) & (self._opening_moves > 0)
            is_waited_for = acts.any(axis=1) & ~(acts & self._is_learners).any(axis=1)
            if not (is_opening | is_waited_for).any():
                return
            moves = self._no_moves()
            self._add_others_moves(moves, is_waited_for & ~is_opening)
            opens = acts & is_opening[:, None]
            moves[opens] = self.others.act_at_random(self._turns(opens))
            self._opening_moves -= is_opening
            self._note(moves, self._games.step(moves))

    def _add_others_moves(self, moves: np.ndarray, in_games: np.ndarray) -> None:
        acts = (self._records["status"] == Status.TO_ACT) & ~self._is_learners & in_games[:, None]
        if acts.any():
            moves[acts] = self.others.act(self._turns(acts))

    def _turns(self, acts: np.ndarray) -> Turns:
        games, seats = acts.nonzero()
        return Turns(games, seats, self._records[acts], self._generators)

    def _as_steps(self) -> Steps:
        per_game = self.task.rows_per_env
        records = self._records[self._is_learners]
        status = records["status"]
        is_new = self._is_new
        acts = (self._records["status"] == Status.TO_ACT) & self._is_learners
        is_out_of_time = self._lengths >= (self.task.max_episode_steps or np.inf)
        # A game that was over before the learner's first turn takes one step, to hand out its pay.
        self._has_ended = (~acts.any(axis=1) | is_out_of_time) & ~is_new

        self._paid[is_new.repeat(per_game)] = 0
        is_first = ~self._is_playing | is_new.repeat(per_game)
        is_cut = (status == Status.TRUNCATED) | self._has_ended.repeat(per_game)
        rewards = records["total"] - self._paid
        rows = self._rows(is_first, status == Status.TERMINATED, is_cut, rewards)
        self._paid = np.where(is_first, self._paid, records["total"])
        goes_on = (status == Status.TO_ACT) | (per_game == 1)
        self._is_playing = goes_on & (rows["step_type"] != LAST)

        observations = self._view.observe(records, self._is_learners.nonzero()[1])
        for name, leaf in spaces.leaves(self._view.space, observations):
            rows[name] = leaf

        infos = {row: {NOT_SCORED: 1.0} for row in np.flatnonzero(~self._is_playing).tolist()}
        for index in np.flatnonzero(self._has_ended).tolist():
            infos[index * per_game] = self._outcome(index)
        first_rows = np.flatnonzero(is_first).tolist()
        return Steps(rows, infos, {row: int(self._seeds[row // per_game]) for row in first_rows})

    def _outcome(self, index: int) -> dict[str, float]:
        """A team's score is the mean of its agents' returns."""
        records = self._records[index]
        totals = records["total"]
        info = {
            f"return/{agent}": float(total)
            for agent, total in zip(self.game.agents, totals, strict=True)
        }
        if self._is_versus:
            scored = np.flatnonzero(self._is_learners[index])
            info |= outcomes.of_seat(totals, int(scored[0]))
        else:
            scored = np.flatnonzero(records["status"] != Status.ABSENT)
        info |= outcomes.mean_info(self._last_infos.get(index, {}), scored.tolist())
        info[GAME_SCORE] = float(totals[scored].mean())
        info[GAME_LENGTH] = float(self._lengths[index])
        return info

    # Resuming. The others' policies change, so their moves are stored with the learner's.

    def snapshot(self) -> Arrays:
        arrays = {
            "records": self._records.view(np.uint8),
            "is_learners": self._is_learners.copy(),
            "generators": json_array([each.bit_generator.state for each in self._generators]),
            "seeds": self._seeds.copy(),
            "lengths": self._lengths.copy(),
            "has_ended": self._has_ended,
            "paid": self._paid.copy(),
            "is_playing": self._is_playing,
            "rows": self._latest.rows.view(np.uint8),
        }
        arrays |= with_prefix("journal/", self._journal.snapshot())
        return arrays | with_prefix("others/", self.others.snapshot())

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        history = under("journal/", arrays)
        if not history:
            raise CannotReplay("the checkpoint does not hold them")
        replayed = self._games.replay(journal.open_episodes(history))
        records = self._as_records(replayed)
        if not np.array_equal(records.view(np.uint8), arrays["records"]):
            raise CannotReplay("the same seeds and actions led the games elsewhere")
        self._journal.restore(history)
        self._records = records
        self._is_learners = arrays["is_learners"].copy()
        states = json.loads(arrays["generators"].item())
        for generator, state in zip(self._generators, states, strict=True):
            generator.bit_generator.state = state
        self._seeds = arrays["seeds"].copy()
        self._lengths = arrays["lengths"].copy()
        self._has_ended = arrays["has_ended"]
        self._paid = arrays["paid"].copy()
        self._is_playing = arrays["is_playing"]
        self._latest = Steps(arrays["rows"].view(self.task.row_dtype), {}, {})
        self.others.restore(under("others/", arrays))

    def replay(self, episodes: Sequence[OpenEpisode]) -> Steps:
        """`restore` has played them already."""
        return self._latest

    def set_attribute(self, name: str, value: object) -> None:
        self._games.set_attribute(name, value)
        self._attributes[name] = typed_json.encode(value)
        self._journal.add_attributes(self._attributes)

    def attribute_is_float(self, name: str) -> bool:
        return self._games.attribute_is_float(name)

    def render(self) -> np.ndarray:
        return self._games.render()

    def close(self) -> None:
        self._games.close()


def seated(batch: EnvBatch, settings: Env) -> EnvBatch:
    """Returns the learner's rows of a batch of games, and any other batch as it is."""
    try:
        if isinstance(batch.task, GameTask):
            return SeatedBatch(batch, settings)
        settings.check_has_one_agent()
    except ConfigError:
        batch.close()
        raise
    return batch
