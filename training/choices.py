"""Chooses the settings of the experiment `ppo` that depend on the env.

The rules see the env's spaces, its time limit and some random steps, and never its name.
"""

import dataclasses
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import gin
import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete

from ..agents import PPO
from ..base import gin_text
from ..base.gin_text import GinText
from ..base.limits import available_cpus
from ..config import gin_state
from ..config.bindings import Config
from ..envs import Env, spaces
from ..envs.batch import FIRST, Task
from ..envs.checking import random_play
from ..envs.episodes import Episode
from .experiment import Experiment, Machine
from .sources.rollouts import Rollouts

_log = logging.getLogger(__name__)
_SWITCH = "antics.Experiment.suit_env"
_TIMED_STEPS = 8
_STEPS_TO_AN_END = 300  # Enough for some games to end, or for a body to fall.
_LONG_EPISODE = 1000
# A worker's share of a step must take about this long, or talking to it costs more than it saves.
_LEAST_WORKER_SECONDS = 500e-6
# Along one axis, fresh noise at each step cancels out, and never gets far from the start.
_LASTING_NOISE = {"PPO.noise_correlation": "0.8"}


class Choice(NamedTuple):
    reason: str
    settings: Mapping[str, str]  # Values as gin text, by name.


class Findings(NamedTuple):
    """What one copy of the env shows."""

    task: Task
    step_seconds: float
    is_contest: bool = False
    falls: bool = False  # It is a body whose long episodes random actions end early.
    has_dense_rewards: bool = False  # It is a body, and most of its steps pay another amount.
    is_silent: bool = False  # It has a few options, and random ones never change what it pays.


def bind(config: Config, check_for_stop: Callable[[], None] = lambda: None) -> None:
    """If the experiment asks for that, binds what suits the env and is not bound yet."""
    if not gin.get_bindings("antics.Experiment", resolve_references=False).get("suit_env"):
        return
    env = Env()
    bound = {key.replace("antics.", "") for key in gin_text.values(gin_state.bound_text())}
    count = env.count if "Env.count" in bound else None
    unused = _unused_classes()
    if "PPO" in unused:
        _log.warning(
            "The agent is not PPO, so it has its own defaults. See `antics list` for more."
        )
    for reason, settings in choose(_look_at(env, check_for_stop), count):
        open_keys = [key for key in settings if not (key in bound or key.split(".")[0] in unused)]
        lines = [f"{key} = {settings[key]}" for key in open_keys]
        if lines:
            _log.info("%s: %s.", reason, ", ".join(lines))
            config.apply([GinText("\n".join(lines), "the choices of ppo", is_users=False)])
    _log.info("A --gin_param overrides any of these. A pair is a share of the run and a value.")
    # The stored config then holds ordinary settings, which a later release does not choose anew.
    gin.bind_parameter(_SWITCH, False)


def _unused_classes() -> set[str]:
    """Returns those that the user has replaced, whose settings would have no effect."""
    experiment = Experiment()
    wanted = (experiment.agent, PPO), (experiment.collector, Rollouts)
    return {
        ours.__name__
        for used, ours in wanted
        if not (isinstance(used, type) and issubclass(used, ours))
    }


def _look_at(env: Env, check_for_stop: Callable[[], None]) -> Findings:
    with Machine().open(dataclasses.replace(env, count=1), [0], check_for_stop) as copy:
        simulation = copy.simulation
        copy.start()  # The first reset may load what later ones reuse.
        task = copy.task
        is_game = len(task.agents) > 1
        is_body = not is_game and _is_body(task)
        has_few_options = not is_game and _has_few_options(task.action_space)
        steps = _STEPS_TO_AN_END if is_game or is_body or has_few_options else _TIMED_STEPS
        rows, episodes = random_play.play(simulation, steps)
        return Findings(
            task,
            step_seconds=simulation.seconds_stepping / steps,
            is_contest=is_game and _are_contests(episodes, task.agents),
            falls=is_body and bool(episodes),
            has_dense_rewards=is_body and len(np.unique(rows["reward"])) > steps / 2,
            is_silent=has_few_options and _is_silent(rows),
        )


def _is_body(task: Task) -> bool:
    """Whether it has several motors to drive through long episodes."""
    motors = int(np.count_nonzero(~spaces.discrete_entries(task.action_space)))
    return motors > 1 and (task.max_episode_steps or 0) >= _LONG_EPISODE


def _has_few_options(action_space: Space) -> bool:
    """Whether it could be a push along one axis, such as left, none and right."""
    return isinstance(action_space, Discrete) and int(action_space.n) <= 3


def _is_silent(rows: np.ndarray) -> bool:
    """Whether every step pays the same, and only time ends an episode."""
    steps = rows[rows["step_type"] != FIRST]
    return len(np.unique(steps["reward"])) == 1 and bool(steps["discount"].all())


def _are_contests(games: Sequence[Episode], agents: Sequence[str]) -> bool:
    """Whether their returns add up to 0, or to the same whoever gets the most."""
    returns = np.array([[game.info[f"return/{agent}"] for agent in agents] for game in games])
    if not returns.any():
        return False
    sums = returns.sum(axis=1)
    winners_vary = len(set(returns.argmax(axis=1))) > 1
    return np.allclose(sums, sums[0] if winners_vary else 0, atol=1e-6)


def choose(findings: Findings, count: int | None = None) -> Iterator[Choice]:
    """`count` is `Env.count`, if that is bound already."""
    task = findings.task
    leaves = task.observation_leaves.values()
    has_image = any(map(_is_image, leaves))
    yield _for_images() if has_image else _for_vectors()
    if any(isinstance(leaf, spaces.ActionMask) for leaf in leaves):
        yield Choice("It says which actions are valid", {"Env.action_mask": "True"})
    if task.symmetries and not has_image:
        yield Choice("It declares a symmetry", {"Env.symmetry": "True"})
    if findings.is_contest:
        settings = {"Env.opponent": "'self'", "Evaluation.episodes": "200"}
        yield Choice("What one of its agents wins, the others lose", settings)
    elif len(task.agents) > 1:
        settings = {"Env.agent_index": "True", "Env.central_critic": "None"}
        reason = f"Its {len(task.agents)} agents are a team, unless you set Env.opponent = 'self'"
        yield Choice(reason, settings)
    yield _exploration(task.action_space)
    if findings.is_silent:
        yield Choice("Random actions never changed its reward", _LASTING_NOISE)
    yield _discount(task.max_episode_steps)
    if findings.has_dense_rewards and task.resets_singly and task.max_episode_steps:
        yield _restarts(task.max_episode_steps, findings.falls)

    count = count or (16 if has_image else 32)
    yield _updates(count, task.max_episode_steps, findings.falls)
    workers = max(1, math.ceil(count * findings.step_seconds / _LEAST_WORKER_SECONDS))
    if workers < min(available_cpus(), count):
        yield Choice("Its steps are quick", {"Machine.workers": str(workers)})


def _is_image(leaf: Space) -> bool:
    """A small table, such as a board or some sensors' last readings, is better read as a vector."""
    if not isinstance(leaf, Box):
        return False
    if len(leaf.shape) == 2:
        return min(leaf.shape) >= 16 and not np.issubdtype(leaf.dtype, np.floating)
    return len(leaf.shape) in (3, 4) and sorted(leaf.shape[-3:])[1] >= 8


def _for_images() -> Choice:
    return Choice(
        "The env shows an image",
        {
            "PPO.policy_network": "@Cnn",
            "PPO.value_network": "None",  # The body is most of the cost, so the critic shares it.
            "Cnn.features": "256",
            "PPO.optimizer": "@Adam",
            "Machine.threads": "None",
        },
    )


def _for_vectors() -> Choice:
    return Choice(
        "The env shows no image",
        {"PPO.value_network": "@critic/Mlp", "PPO.optimizer": "@Muon"},
    )


def _exploration(action_space: Space) -> Choice:
    if spaces.discrete_entries(action_space).any():
        return Choice("It has discrete actions", {"PPO.entropy_weight": "[(0.4, 0.02), (0.8, 0)]"})
    settings = {"PPO.entropy_weight": "[(0.25, 0.01), (0.7, 0)]"}
    size = spaces.entry_count(action_space)
    if size > 1:
        return Choice(f"It has {size} continuous actions", settings)
    return Choice("It has one continuous action", settings | _LASTING_NOISE)


def _discount(limit: int | None) -> Choice:
    if limit is None:
        return Choice("It states no time limit", {"PPO.discount": "0.99"})
    reason = f"Its episodes last up to {limit} steps"
    if limit >= _LONG_EPISODE:
        # A short view learns the task sooner. With it alone, a policy trades a late fall for speed.
        return Choice(reason, {"PPO.discount": "[(0.1, 0.99), (0.6, 0.997)]"})
    steps_ahead = np.clip(limit, 10, 100)
    return Choice(reason, {"PPO.discount": f"{1 - 1 / steps_ahead:.3g}"})


def _restarts(limit: int, falls: bool) -> Choice:
    """A body that is stuck, on its back or standing still, would fill the data with that."""
    # One that can fall must soon see whole episodes, as only they show its late falls.
    until = 0.15 if falls else 0.5
    return Choice(
        f"It seems to be a body that is rewarded at every step, so for the first {until:.0%} of "
        "the run most episodes are cut short, unless you set Rollouts.restart_every = None",
        {"Rollouts.restart_every": str(limit // 5), "Rollouts.restart_until": str(until)},
    )


def _updates(count: int, limit: int | None, falls: bool) -> Choice:
    if falls:
        # Later, falls are rare and come long after their cause. Small updates would follow chance.
        reason = "It is a body that can fall, so its updates are large"
        steps, epochs, gae_lambda = 2048, 6, 0.95
    else:
        reason = "Its updates are of the usual size"
        steps, epochs = 1024, 4
        gae_lambda = 0.93 if (limit or 0) >= _LONG_EPISODE else 0.9
    return Choice(
        reason,
        {
            "Env.count": str(count),
            "Rollouts.horizon": str(max(steps // count, 16)),
            "PPO.epochs": str(epochs),
            "PPO.gae_lambda": str(gae_lambda),
        },
    )
