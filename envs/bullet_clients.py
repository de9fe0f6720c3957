"""Speeds up envs that are built on pybullet's `BulletClient`, with no change to what they do.

That class binds a function to its connection anew for each call: a tenth of an ant's step.
"""

import functools
import sys
from typing import Any


def keep_bound_functions() -> None:
    """Changes the class, if it is imported. So this is for a worker, not for the user's process."""
    module = sys.modules.get("pybullet_utils.bullet_client")
    if module is None:
        return
    client_class, bind = module.BulletClient, module.BulletClient.__getattr__

    def bind_once(client: Any, name: str) -> Any:
        found = bind(client, name)
        # A subclass may want to see each look-up, and that of `disconnect` has an effect.
        is_plain = type(client) is client_class and name != "disconnect"
        if is_plain and isinstance(found, functools.partial):
            vars(client)[name] = vars(client).setdefault("_bound", {})[name] = found
        return found

    def assign(client: Any, name: str, value: Any) -> None:
        if name == "_client":  # Another world may get the old id.
            for key, function in vars(client).pop("_bound", {}).items():
                if vars(client).get(key) is function:
                    del vars(client)[key]
        object.__setattr__(client, name, value)

    client_class.__getattr__, client_class.__setattr__ = bind_once, assign
