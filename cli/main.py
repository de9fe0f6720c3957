"""Picks the command, parses its flags, and turns errors into exit statuses."""

import contextlib
import importlib
import os
import sys
import textwrap
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NoReturn

from absl import flags

from ..base.errors import AnticsError, ConfigError, Interrupted, first_message, suggestion
from ..base.signals import StopSignal

COMMANDS = {
    "list": "Show the shipped experiments.",
    "train": "Train a policy. The same command again resumes.",
    "robot": "Write a locomotion experiment for a URDF.",
    "tune": "Search for good settings.",
    "settings": "Show what can be set, with defaults and meanings.",
    "eval": "Score a trained policy, or film it.",
    "record": "Write episodes of a trained policy as a Minari dataset.",
    "compare": "Compare runs, over seeds.",
    "export": "Write a policy as a SavedModel, LiteRT or ONNX file.",
    "import_sb3": "Turn a Stable-Baselines3 model into a run.",
    "job": "Print a Kubernetes manifest.",
}


def main() -> NoReturn:
    exit_after(lambda: run(sys.argv[1:]))


def exit_after(command: Callable[[], int]) -> NoReturn:
    StopSignal.owns_process = True
    # Only results go to standard output, whatever an env's C code prints there.
    sys.stdout = open(os.dup(1), "w", encoding=sys.stdout.encoding)  # noqa: SIM115
    os.dup2(2, 1)
    status = command()
    if "tensorflow" not in sys.modules:
        sys.exit(status)
    # All is saved and closed. TensorFlow's teardown takes seconds, and hangs on a lost replica.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)


def run(arguments: Sequence[str]) -> int:
    return reported(lambda: _dispatch(*arguments))


def reported(command: Callable[[], str | None]) -> int:
    """Prints what the command returns, or its error. Returns the exit status."""
    results = sys.stdout
    try:
        with contextlib.redirect_stdout(sys.stderr):  # What a user's env prints is no result.
            output = command()
        if output:
            print(output, file=results)
        return 0
    except AnticsError as error:
        if error.output:
            print(error.output, file=results)
        print(f"antics: {first_message(error)}", file=sys.stderr)
        return error.exit_status
    except MemoryError as error:
        print(f"antics: Out of memory. {error}", file=sys.stderr)
        return AnticsError.exit_status
    except KeyboardInterrupt:
        return Interrupted.exit_status


def _dispatch(name: str = "--help", *arguments: str) -> str | None:
    if name in ("-h", "--help", "help"):
        lines = [f"  {command:12}{summary}" for command, summary in COMMANDS.items()]
        return "\n".join(["Usage: antics COMMAND [--help]", "", *lines])
    if name not in COMMANDS:
        hint = suggestion(name, COMMANDS) or " `antics --help` lists them."
        raise ConfigError(f"Unknown command '{name}'.{hint}")
    command = importlib.import_module(f"{__package__}.{name}_command")
    values = flags.FlagValues()
    command.define_flags(values)
    if {"-h", "--help"} & set(arguments):
        return _help(command, values)
    try:
        positional = values([name, *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggestion(f"--{error.flagname}", [f"--{flag}" for flag in values])
        raise ConfigError(f"`antics {name}` has no flag --{error.flagname}.{hint}") from None
    except flags.Error as error:
        raise ConfigError(str(error)) from None
    if positional and not getattr(command, "TAKES_ARGUMENTS", False):
        raise ConfigError(f"Unexpected argument '{positional[0]}'. Flags look like --name=value.")
    flags.FLAGS.mark_as_parsed()  # For libraries that read absl's own.
    return command.run(values, *positional)


def _help(command: ModuleType, values: flags.FlagValues) -> str:
    lines = [(command.__doc__ or "").strip(), ""]
    for name in values:
        flag = values[name]
        default = "" if flag.default in (None, False, []) else f" Default: {flag.default}."
        text = f"{'--' + name:22}{flag.help.partition(';' + chr(10))[0]}{default}"
        lines.append(textwrap.fill(text, 100, initial_indent="  ", subsequent_indent=" " * 24))
    return "\n".join(lines).rstrip()
