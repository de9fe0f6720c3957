"""Usage: antics play --root_dir=DIR [flags]

Shows a trained policy live. A robot is driven by the keyboard, from a page that only this machine
can open. Any other env opens its own window.
"""

import contextlib
import signal

from absl import flags

from ... import api
from .. import common_flags


def define_flags(values: flags.FlagValues) -> None:
    common_flags.define_playing(values)
    port = "Of a robot's page. 0 takes any that is free."
    flags.DEFINE_integer("port", 0, port, lower_bound=0, upper_bound=65535, flag_values=values)


def run(values: flags.FlagValues) -> str:
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):  # That is how it is meant to end.
            api.play(**common_flags.playing(values), port=values.port)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return ""
