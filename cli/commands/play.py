"""Usage: antics play --root_dir=DIR [flags]

Shows a trained policy live. A robot is driven by the keyboard, from a page that only this machine
can open. Any other env opens its own window.
"""

import contextlib

from absl import flags

from ... import api
from ...base.signals import sigterm_as_ctrl_c
from .. import common_flags


def define_flags(values: flags.FlagValues) -> None:
    common_flags.define_playing(values)
    port = "Of a robot's page. 0 takes any that is free."
    flags.DEFINE_integer("port", 0, port, lower_bound=0, upper_bound=65535, flag_values=values)


def run(values: flags.FlagValues) -> str:
    # An interruption is how it is meant to end.
    with sigterm_as_ctrl_c(), contextlib.suppress(KeyboardInterrupt):
        api.play(**common_flags.playing(values), port=values.port)
    return ""
