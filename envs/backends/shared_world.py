"""Notices PyBullet envs that omit `physicsClientId`, and so all live in one physics world."""

import copy
import logging
import pickle
import sys
from collections.abc import Sequence

import gymnasium

from ...base.errors import ConfigError
from . import results

_log = logging.getLogger(__name__)
_MAX_CLIENTS = 1024  # PyBullet's own limit.
_STEPS = 3
_REMEDY = (
    "Pass physicsClientId to every pybullet call, or give each env its own process by setting "
    "Machine.workers to Env.count."
)
_SHARED = f"Several copies of this env share one PyBullet world. {_REMEDY}"


class SharedWorldCheck:
    """Make this before the envs, to tell their physics clients from older ones."""

    def __init__(self) -> None:
        self._older_clients = _clients()

    def tries(self, envs: Sequence[gymnasium.Env], takes_any_action: bool) -> bool:
        """Call it after their first reset. Returns whether it had to step them to be sure."""
        pybullet = sys.modules.get("pybullet")
        if not pybullet or len(envs) < 2:
            return False
        if clients := _clients() - self._older_clients:
            filled = [each for each in clients if pybullet.getNumBodies(physicsClientId=each)]
            if len(filled) < len(envs) if filled else 0 in self._older_clients:
                raise ConfigError(_SHARED)
            return False
        # Such as one that the env's module made on import.
        if plays := bool(self._older_clients) and takes_any_action:
            self._check_independence(envs[0], envs[1])
        return plays

    def _check_independence(self, env: gymnasium.Env, neighbour: gymnasium.Env) -> None:
        worlds = set()

        def play(disturbed: bool) -> bytes:
            (actions := copy.deepcopy(env.action_space)).seed(0)
            results.reset(neighbour, 1)
            seen = [pickle.dumps(results.reset(env, 0)[0])]
            for action in (actions.sample() for _ in range(_STEPS)):
                worlds.add(_contents(self._older_clients))
                if disturbed and any(results.step(neighbour, action)[2:4]):
                    results.reset(neighbour, 1)
                seen.append(pickle.dumps((result := results.step(env, action))[:4]))
                worlds.add(_contents(self._older_clients))
                if any(result[2:4]):
                    break
            return b"".join(seen)

        alone, again, disturbed = play(False), play(False), play(True)
        if len(worlds) > 1 and alone != again:
            _log.warning("Several copies of this env may share one PyBullet world. %s", _REMEDY)
        elif len(worlds) > 1 and alone != disturbed:
            raise ConfigError(_SHARED)


def _clients() -> set[int]:
    pybullet = sys.modules.get("pybullet")
    return {c for c in range(_MAX_CLIENTS) if pybullet.isConnected(c)} if pybullet else set()


def _contents(clients: set[int]) -> str:
    """Returns where every body and joint is."""
    pybullet, found = sys.modules["pybullet"], []
    for client in sorted(clients):
        for body in (
            pybullet.getBodyUniqueId(n, client) for n in range(pybullet.getNumBodies(client))
        ):
            joints = range(pybullet.getNumJoints(body, client))
            found.append(pybullet.getBasePositionAndOrientation(body, client))
            found += [pybullet.getJointState(body, joint, client)[0] for joint in joints]
    return repr(found)
