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

from ..base import compile_cache
from ..base.errors import AnticsError, ConfigError, Interrupted, first_message, suggestion
from ..base.signals import StopSignal

COMMANDS = {
    "list": "Show the shipped experiments.",
    "train": "Train a policy. The same command again resumes.",
    "check_env": "Try an env, and say what would hinder training on it.",
    "robot": "Write a locomotion experiment for a robot's file.",
    "tune": "Search for good settings.",
    "settings": "Show what can be set, with defaults and meanings.",
    "eval": "Score a trained policy, or film it.",
    "play": "Show a trained policy live, and drive a robot.",
    "record": "Write episodes of a trained policy as a Minari dataset.",
    "compare": "Compare runs, over seeds.",
    "export": "Write a policy as a SavedModel, LiteRT, ONNX or C.",
    "import_sb3": "Turn a Stable-Baselines3 model into a run.",
    "job": "Print a Kubernetes manifest.",
}
_FLAG_FORM = "Flags look like --name=value, with no space."


def main() -> NoReturn:
    exit_after(lambda: run(sys.argv[1:]))


def exit_after(command: Callable[[], int]) -> NoReturn:
    """Gives this process over to the command, and exits with the status that it returns."""
    StopSignal.owns_process = True
    # Only results go to standard output, whatever an env's C code prints there.
    sys.stdout = open(os.dup(1), "w", encoding=sys.stdout.encoding)  # noqa: SIM115
    os.dup2(2, 1)
    status = command()
    if "tensorflow" not in sys.modules:
        sys.exit(status)
    compile_cache.close()
    # All is saved and closed. TensorFlow's teardown takes seconds, and hangs on a lost replica.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)


def run(arguments: Sequence[str]) -> int:
    """Runs a command line in this process, and returns its exit status."""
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
    """Runs the command of that name, which the module `commands.NAME` defines."""
    if name in ("-h", "--help", "help"):
        lines = [f"  {command:12}{summary}" for command, summary in COMMANDS.items()]
        return "\n".join(["Usage: antics COMMAND [--help]", "", *lines])
    if name not in COMMANDS:
        shown = "" if _may_hold_secret(name) else f" '{name}'"
        hint = suggestion(name, COMMANDS) or " `antics --help` lists them."
        raise ConfigError(f"Unknown command{shown}.{hint}")
    command = importlib.import_module(f"{__package__}.commands.{name}")
    values = flags.FlagValues()
    command.define_flags(values)
    if "-h" in arguments or "--help" in arguments:
        return _help(command, values)
    positional = _parse_flags(name, arguments, values)
    if positional and not getattr(command, "TAKES_ARGUMENTS", False):
        raise _unexpected_argument(positional[0], arguments)
    flags.FLAGS.mark_as_parsed()  # For libraries that read absl's own.
    return command.run(values, *positional)


def _parse_flags(name: str, arguments: Sequence[str], values: flags.FlagValues) -> list[str]:
    """Sets the `values`, and returns the arguments that are no flags."""
    try:
        return values([name, *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        if _may_hold_secret(error.flagname):
            raise ConfigError(f"`antics {name}` got a flag that it lacks. {_FLAG_FORM}") from None
        hint = suggestion(f"--{error.flagname}", [f"--{flag}" for flag in values])
        raise ConfigError(f"`antics {name}` has no flag --{error.flagname}.{hint}") from None
    except flags.Error as error:
        raise ConfigError(str(error)) from None


def _unexpected_argument(word: str, arguments: Sequence[str]) -> ConfigError:
    """A stray space may have split a database's URL, whose password must not be printed."""
    has_database = any(argument.startswith("--storage") for argument in arguments)
    if not has_database and not _may_hold_secret(word):
        return ConfigError(f"Unexpected argument '{word}'. {_FLAG_FORM}")
    earlier_flags = [each for each in arguments[: arguments.index(word)] if each.startswith("--")]
    place = f" after {earlier_flags[-1].partition('=')[0]}" if earlier_flags else ""
    return ConfigError(f"Unexpected argument{place}. {_FLAG_FORM}")


def _may_hold_secret(word: str) -> bool:
    return "://" in word or "@" in word


def _help(command: ModuleType, values: flags.FlagValues) -> str:
    lines = [(command.__doc__ or "").strip(), ""]
    for name in values:
        flag = values[name]
        meaning = flag.help.partition(";\n")[0]  # absl adds a line to that of a repeatable flag.
        default = "" if flag.default in (None, False, []) else f" Default: {flag.default}."
        text = f"{'--' + name:22}{meaning}{default}"
        lines.append(textwrap.fill(text, 100, initial_indent="  ", subsequent_indent=" " * 24))
    return "\n".join(lines).rstrip()
