"""Notices PyBullet envs that omit `physicsClientId`, and so all live in one physics world."""

import sys

from ...base.errors import ConfigError

_MAX_CLIENTS = 1024  # PyBullet's own limit.
_MESSAGE = (
    "Several copies of this env share one PyBullet world. Pass physicsClientId to every pybullet "
    "call, or give each env its own process by setting Machine.workers to Env.count."
)


class SharedWorldCheck:
    """Make this before the envs, to tell their physics clients from older ones."""

    def __init__(self) -> None:
        self._older_clients = _clients()

    def after_reset(self, env_count: int) -> None:
        """Refuses envs that connected, but did not each fill a world of their own."""
        clients = _clients() - self._older_clients
        filled = [c for c in clients if sys.modules["pybullet"].getNumBodies(physicsClientId=c)]
        shared = len(filled) < env_count if filled else 0 in self._older_clients
        if clients and shared:
            raise ConfigError(_MESSAGE)


def _clients() -> set[int]:
    pybullet = sys.modules.get("pybullet")
    return {c for c in range(_MAX_CLIENTS) if pybullet.isConnected(c)} if pybullet else set()
