"""Plays the policy of a stored run, or a plain function."""

import contextlib
import dataclasses
import logging
import math
import reprlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import gin
from gin.config_parser import BindingStatement

from ...agents.optimizing.replicas import Replicas
from ...base import gin_text, typed_json
from ...base.errors import AnticsError, ConfigError, VideoError, first_message
from ...base.gin_text import GinText
from ...base.typed_json import EncodedAttributes
from ...config import gin_files
from ...config.bindings import Config
from ...envs import Env
from ...envs.batch import GAME_LENGTH, GAME_SCORE, NOT_SCORED
from ...envs.episodes import Episode
from ...runs.archives import Record
from ...runs.checkpoints import Progress
from ...runs.folder import RunFolder
from .. import robots
from ..descriptions import task_of
from ..evaluation import Evaluator
from ..experiment import Evaluation, Machine
from ..plan import Plan, require_env
from ..reporting import console
from ..sources.players import PolicyPlayer, Rule, RulePlayer
from . import opponents
from .loading import StoredAgent, load_checkpoint

_log = logging.getLogger(__name__)
# Their settings are never an env's attributes, even where the names are the same.
_OWN_SETTINGS = "Env", "Evaluation", "Experiment", "Machine"


@dataclasses.dataclass
class Playing:
    """Which policy of a run plays, and where."""

    run: RunFolder
    which: str | int
    episodes: int
    env: str | Callable | None
    gin_params: Sequence[str]
    seed: int
    trust: bool = False  # Whether to run code that only the run's config names.
    env_function: str | None = None  # The `identity` of an `env` that is a function.
    opponent: str | Callable | None = None


class Opened(NamedTuple):
    """A policy or a function, ready to play.

    Attributes:
        attributes: What the evaluator's envs are to get.
        name: Of what plays.
        facts: What a report says of it.
    """

    evaluator: Evaluator
    attributes: EncodedAttributes
    name: str
    facts: Record


@contextlib.contextmanager
def open_run(playing: Playing) -> Iterator[Opened]:
    run = playing.run
    checkpoint = load_checkpoint(run, playing.which)
    stored_config = run.config_text_at(checkpoint.progress.steps)
    require_env(run, playing.env)
    with console.shown(), Config() as config, contextlib.ExitStack() as cleanup:
        _configure(config, playing, stored_config)
        plan = Plan.from_gin()
        cleanup.enter_context(plan.machine.computing())
        robots.use_stored(plan.envs, run)
        command = gin_files.from_params(playing.gin_params)
        stored = StoredAgent.of(run, checkpoint, playing.trust, command)
        policy = stored.policy()
        settings = dataclasses.replace(plan.evaluation, episodes=playing.episodes, steps=None)
        opponent = playing.opponent or plan.eval_env.opponent
        eval_env = dataclasses.replace(plan.separate_eval_env or plan.env, opponent=opponent)
        player = PolicyPlayer(policy, settings.deterministic, playing.seed)
        others = opponents.for_env(eval_env, policy, settings.deterministic, playing.trust)
        task = task_of(policy.spec)
        evaluator = Evaluator(
            player, eval_env, task, settings, plan.machine, playing.seed, Replicas(), others
        )
        cleanup.callback(evaluator.close)
        evaluator.open()
        config.check_all_used()
        attributes = _env_attributes(playing, checkpoint.progress, eval_env, stored_config)
        name = f"Antics {stored.description['agent']}"
        yield Opened(evaluator, attributes, name, {"env_steps": checkpoint.progress.steps})


@contextlib.contextmanager
def open_rule(
    rule: Rule,
    env: str | Callable | None,
    episodes: int,
    gin_params: Sequence[str],
    seed: int,
    opponent: str | Callable | None,
    trust: bool,
) -> Iterator[Opened]:
    with console.shown(), Config() as config, contextlib.ExitStack() as cleanup:
        # The function gets the env's own observation, to which a mask would be added.
        config.apply([GinText("Env.action_mask = False", "the default for a function")])
        config.override(gin_params, env=env)
        if "id" not in gin.get_bindings("antics.Env", resolve_references=False):
            raise ConfigError("A function has no env of its own. Give one as env=.")
        single = dataclasses.replace(Env(), count=1)
        settings = dataclasses.replace(Evaluation(), episodes=episodes, steps=None)
        single.opponent = opponent or settings.opponent or single.opponent
        if single.opponent:
            others = opponents.for_env(single, None, settings.deterministic, trust)
        else:
            others = opponents.as_others(rule)
        machine = Machine()
        machine.workers = machine.workers or 0
        evaluator = Evaluator(
            RulePlayer(rule), single, None, settings, machine, seed, Replicas(), others
        )
        cleanup.callback(evaluator.close)
        evaluator.open()
        config.check_all_used()
        yield Opened(evaluator, {}, getattr(rule, "__name__", type(rule).__name__), {})


def evaluate(opened: Opened, seed: int, video: str | None, per_episode: bool) -> Record:
    """Returns the fields of `antics eval --json`. `video` is a file to film an episode in."""
    evaluator = opened.evaluator
    episodes = evaluator.episodes(opened.attributes)
    report: Record = evaluator.totals_of(episodes).report() | opened.facts
    if per_episode:
        report["per_episode"] = [_describe(episode) for episode in episodes]
    evaluator.close()
    if video:
        from ...formats.video import film

        try:
            film(evaluator.stepper, evaluator.described, seed, video, opened.attributes)
        except AnticsError as error:
            raise VideoError(f"--video failed: {first_message(error)}", report) from None
    return report


def _describe(episode: Episode) -> Record:
    info = {
        key: value if math.isfinite(value) else None  # JSON has no such numbers.
        for key, value in episode.info.items()
        if key not in (GAME_SCORE, GAME_LENGTH, NOT_SCORED)
    }
    return {"seed": episode.seed, "return": episode.score, "length": episode.length, "info": info}


def _configure(config: Config, playing: Playing, stored_config: GinText) -> None:
    """Puts the run's config into force, and the user's bindings over it."""
    config.apply_stored(
        stored_config,
        trusted=playing.trust,
        gin_params=playing.gin_params,
        env=playing.env,
    )
    for name in ("workers", "device"):  # They were meant for the machine that trained.
        gin.bind_parameter(f"Machine.{name}", None)
    gin.bind_parameter("Experiment.callbacks", ())

    bindings = _users_bindings(playing)
    scope = _scope_of_eval_env()
    names_scope = any(binding.scope == scope for binding in bindings)
    if playing.env is not None and not (scope and names_scope):
        gin.bind_parameter("Evaluation.env", None)
        scope = ""
    # In the scope, so that new `Env.kwargs` are compared with those of the env that will play.
    with gin.config_scope(scope or None):
        config.override(playing.gin_params, env=playing.env, seed=playing.seed)
    if scope:
        _repeat_in_scope(bindings, scope)
        if playing.env is not None:
            gin.bind_parameter(f"{scope}/Env.id", playing.env)


def _users_bindings(playing: Playing) -> list[BindingStatement]:
    """Returns the bindings of settings among the `gin_params`, and so no macros."""
    sources = gin_files.from_params(playing.gin_params)
    bindings = [each for source in sources for each in gin_text.binding_statements(source)]
    return [each for each in bindings if each.arg_name]


def _scope_of_eval_env() -> str:
    """Returns "eval" for `Evaluation.env = @eval/Env()`, and "" if there is no such env."""
    reference = gin.get_bindings("Evaluation", resolve_references=False).get("env")
    return "/".join(getattr(reference, "scopes", ()))


def _repeat_in_scope(bindings: Sequence[BindingStatement], scope: str) -> None:
    """Makes a user's `Env.kwargs` count as `eval/Env.kwargs`, or the stored one would beat it."""
    scoped = {(each.selector, each.arg_name) for each in bindings if each.scope == scope}
    for binding in bindings:
        if not binding.scope and (binding.selector, binding.arg_name) not in scoped:
            name = f"{binding.selector}.{binding.arg_name}"
            gin.bind_parameter(f"{scope}/{name}", gin.query_parameter(name))


def _env_attributes(
    playing: Playing, progress: Progress, env: Env, stored_config: GinText
) -> EncodedAttributes:
    """Returns what callbacks had set on the envs of evaluation, but for what the user has bound."""
    stored = progress.eval_env_attributes
    if progress.evaluated_at == progress.steps and progress.evaluation_stage is not None:
        stored = progress.evaluation_stage  # A callback may have moved on since the score.

    bindings = _users_bindings(playing)
    settings = {f"{each.selector.rpartition('.')[2]}.{each.arg_name}" for each in bindings}
    if not stored or "Experiment.callbacks" in settings:
        return {}
    names_env = playing.env is not None or "Env.id" in settings
    is_other_env = names_env and not _is_runs_own_env(playing, env, stored_config)
    if is_other_env or "Evaluation.env" in settings:
        _log.info(
            "This is another env than the run's, so it does not get the %s of the run's own "
            "evaluation.",
            ", ".join(stored),
        )
        return {}
    bound_names = {each.arg_name for each in bindings if each.selector not in _OWN_SETTINGS}
    bound_names |= _names_bound_by_macros(playing)
    if "Env.kwargs" in settings:
        bound_names |= _keys_meant(env, bindings, stored_config)

    for name in sorted(bound_names & stored.keys()):
        _log.info("Your binding of %s replaces the value of the run's own evaluation.", name)
    attributes = {name: value for name, value in stored.items() if name not in bound_names}
    for name, value in typed_json.decode_all(attributes).items():
        _log.info(
            "The envs get %s = %s, as in the run's own evaluation. To leave it as the config "
            "makes it, bind Experiment.callbacks = [].",
            name,
            reprlib.repr(value),
        )
    return attributes


def _stored_env_setting(stored_config: GinText, setting: str) -> object:
    """Returns a setting of the env on which the run evaluated, or None if it has none."""
    values = gin_text.values(stored_config.text)
    owner = repr(values.get("Evaluation.env") or "Env").strip("'@()")
    return values.get(f"{owner}.{setting}", values.get(f"Env.{setting}"))


def _is_runs_own_env(playing: Playing, env: Env, stored_config: GinText) -> bool:
    info = playing.run.info
    if playing.env_function and info.get("env_function"):
        return playing.env_function == info["env_function"]
    stored_id = _stored_env_setting(stored_config, "id")
    stored_name = stored_id if type(stored_id) is str else info["env_id"]
    # What stands before a colon is only a module to import.
    return env.name.rpartition(":")[2] == stored_name.rpartition(":")[2]


def _keys_meant(env: Env, bindings: Sequence[BindingStatement], stored_config: GinText) -> set[str]:
    """Returns the keys of a user's `Env.kwargs` that are not merely repeated.

    Whoever changes one key has to repeat the others. A binding that changes none is there for
    the sake of them all.
    """
    old = _stored_env_setting(stored_config, "kwargs")
    new = [each.value for each in bindings if each.arg_name == "kwargs"][-1]
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return set(env.kwargs)
    repeated = {key for key in new if key in old and new[key] == old[key]}
    return set(env.kwargs) - repeated or set(env.kwargs)


def _names_bound_by_macros(playing: Playing) -> set[str]:
    """Returns the settings and keys of `Env.kwargs` whose stored value is a macro of the user's."""
    users_names = gin_text.values("\n".join(playing.gin_params))
    macros = [gin_text.Reference(f"%{name}") for name in users_names]
    names: set[str] = set()
    for binding in gin_text.binding_statements(playing.run.config_text):
        if binding.arg_name == "kwargs" and isinstance(binding.value, dict):
            names.update(key for key, value in binding.value.items() if value in macros)
        elif binding.value in macros:
            names.add(binding.arg_name)
    return names
