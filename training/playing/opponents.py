"""From the setting `opponent` to those who play the other seats."""

import functools
from collections.abc import Callable

from ...agents.policies.policy import Policy
from ...base.errors import ConfigError, first_message
from ...envs import Env
from ...envs.backends.pettingzoo.game import Game
from ...envs.env import RANDOM, SELF
from ...envs.games.others import FunctionOthers, Others
from ...envs.tf_environment import MakeOthers
from ...runs.folder import RunFolder
from ..games.policies import PolicyOthers
from .loading import StoredAgent, load_checkpoint


def for_env(env: Env, policy: Policy | None, deterministic: bool, trust: bool) -> MakeOthers:
    """`policy` is the one that plays. Its team-mates act as it does, and an opponent samples.

    Between two players that always take their best action, most games would all be the same.
    """
    opponent = env.opponent
    if opponent is None:
        assert policy
        return functools.partial(PolicyOthers, policy=policy, deterministic=deterministic)
    if callable(opponent):
        return as_others(opponent)
    if opponent == RANDOM:
        return _at_random
    if opponent != SELF:
        policy = _policy_of(opponent, trust)
    if policy is None:
        raise ConfigError("To have a function play itself, give it as the opponent too.")
    return functools.partial(PolicyOthers, policy=policy)


def as_others(function: Callable) -> MakeOthers:
    return lambda game, count: FunctionOthers(game, function)


def _at_random(game: Game, count: int) -> Others:
    return Others(game)


def _policy_of(root: str, trust: bool) -> Policy:
    try:
        run = RunFolder.existing(root)
    except ConfigError as error:
        raise ConfigError(
            f"An opponent is '{RANDOM}', '{SELF}', a run, or a function as @module.function. "
            + first_message(error)
        ) from None
    return StoredAgent.of(run, load_checkpoint(run, "latest"), trust).policy()
