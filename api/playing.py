"""The public functions that play a stored policy, or a plain function in its place."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..base.errors import AnticsError, ConfigError, Interrupted, first_message
from ..base.startup import load_tf_agents
from .arguments import GinParams, PathLike, as_lines

if TYPE_CHECKING:
    from ..runs.archives import Record
    from ..training.playing.scoring import Opened

RunOrFunction = PathLike | Callable[[Any], Any]


def evaluate(
    root_dir: RunOrFunction,
    *,
    episodes: int = 10,
    checkpoint: str | int = "latest",
    env: str | Callable[..., object] | None = None,
    gin_params: GinParams = (),
    seed: int = 0,
    video: PathLike | None = None,
    trust: bool = False,
    per_episode: bool = False,
    opponent: RunOrFunction | None = None,
) -> "Record":
    """Scores a stored policy or a function, and writes nothing to the run's folder.

    Args:
        root_dir: The run, or a folder above several, or a function from one observation to one
            action. If that function has a method `reset`, it is called before each episode.
        episodes: How many to score.
        checkpoint: "latest", "best" or a step.
        env: Another environment than the run's, or the one in which the function plays.
        gin_params: Bindings, such as other `Env.kwargs`.
        seed: Of the environments. Policies and functions get the same episodes from it.
        video: An .mp4 or .gif file in which to film one episode.
        trust: Whether to run code that only the run's config names.
        per_episode: Whether to list each episode's seed, return, length and info.
        opponent: Who plays the other seats of a game: "random", "self", a run or a function.

    Returns:
        The fields of `antics eval --json`. For several runs, those of each by its folder. One that
        could not be scored has `error` and `exit_status` instead.
    """
    from ..runs.folder import runs_below

    film = None if video is None else os.fspath(video)
    if film is not None and not film.lower().endswith((".mp4", ".gif")):
        raise ConfigError(f"A video's name must end in .mp4 or .gif, not '{film}'.")

    def score(player: RunOrFunction) -> "Record":
        with _opened(
            player, episodes, checkpoint, env, gin_params, seed, trust, opponent
        ) as opened:
            from ..training.playing import scoring

            return scoring.evaluate(opened, seed, film, per_episode)

    runs = {} if callable(root_dir) else runs_below(root_dir)
    if not runs:
        return score(root_dir)
    if film:
        raise ConfigError(f"A video is of one run, such as {next(iter(runs.values()))}.")
    reports = {}
    for name, root in runs.items():
        try:
            reports[name] = score(root)
        except Interrupted:
            raise
        except AnticsError as error:
            reports[name] = {"error": first_message(error), "exit_status": error.exit_status}
    return reports


def record(
    root_dir: RunOrFunction,
    *,
    output: PathLike,
    episodes: int = 10,
    checkpoint: str | int = "latest",
    env: str | Callable[..., object] | None = None,
    gin_params: GinParams = (),
    seed: int = 0,
    trust: bool = False,
    opponent: RunOrFunction | None = None,
) -> "Record":
    """Writes episodes of a stored policy or a function to the new folder `output`, for Minari.

    The other arguments are as for `evaluate`.

    Returns:
        The episodes' scores as `evaluate` gives them, their `steps` and the `dataset_id`.
    """
    from ..runs.folder import RunFolder

    if not callable(root_dir):
        RunFolder.existing(root_dir)  # A mistake here need not wait for TensorFlow.
    load_tf_agents()
    from ..training.playing import recording

    opening = _opened(root_dir, episodes, checkpoint, env, gin_params, seed, trust, opponent)
    return recording.record(opening, os.fspath(output))


def play(
    root_dir: PathLike,
    *,
    episodes: int = 10,
    checkpoint: str | int = "latest",
    env: str | Callable[..., object] | None = None,
    gin_params: GinParams = (),
    seed: int = 0,
    port: int = 0,
    trust: bool = False,
    opponent: RunOrFunction | None = None,
) -> None:
    """Shows a run's policy live. The arguments are those of `evaluate`.

    A robot is driven from a page on loopback, at `port` or at any that is free, until the process
    is interrupted. Any other env plays its `episodes` in its own window.
    """
    with _opened(root_dir, episodes, checkpoint, env, gin_params, seed, trust, opponent) as opened:
        from ..training.playing import live

        live.play(opened, episodes, seed, port, announce=lambda line: print(line, flush=True))


@contextlib.contextmanager
def _opened(
    player: RunOrFunction,
    episodes: int,
    checkpoint: str | int,
    env: str | Callable[..., object] | None,
    gin_params: GinParams,
    seed: int,
    trust: bool,
    opponent: RunOrFunction | None,
) -> "Iterator[Opened]":
    from ..config import importing
    from ..runs.folder import RunFolder

    with importing.working_folder_importable():
        run_or_function = player if callable(player) else RunFolder.existing(player)
        load_tf_agents()
        from ..training.playing import scoring
        from ..training.starting.identity import identity

        params = as_lines(gin_params)
        other = opponent if opponent is None or callable(opponent) else os.fspath(opponent)
        if isinstance(other, str) and re.fullmatch(r"@[\w.]+(\(\))?", other):
            params = [*params, f"Evaluation.opponent = {other}"]
            other = None
        if callable(run_or_function):
            opening = scoring.open_rule(run_or_function, env, episodes, params, seed, other, trust)
        else:
            env_function = identity(env) if callable(env) else None
            playing = scoring.Playing(
                run_or_function, checkpoint, episodes, env, params, seed, trust, env_function, other
            )
            opening = scoring.open_run(playing)
        with opening as opened:
            yield opened
