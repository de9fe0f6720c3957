"""Tries an env as training would, and then for longer, to see what would hinder learning."""

import contextlib
import math
import time

import numpy as np

from ...base.errors import ConfigError
from .. import symmetry
from ..backends.registry import backend_for, make_batch
from ..batch import FIRST
from ..env import Env
from ..episodes import Episode
from ..games.seats import seated
from ..simulation import Simulation
from . import data_order, gymnasium_checker, random_play, trial
from .report import Report
from .symmetry import check_symmetries

_COPIES = 2  # Enough to show whether copies get in each other's way.
_NEIGHBOURS_SEEDS = 10


def check(env: Env, steps: int) -> Report:
    """Takes about that many random steps. The envs run in this process, so a debugger works."""
    report = Report()
    with report.collecting():
        with contextlib.closing(seated(make_batch(env, min(env.count, _COPIES)), env)) as batch:
            _try_batch(env, Simulation(batch, check_for_stop=lambda: None), steps, report)
        # Only now, as the env may allow no further copy while the batch is open.
        if backend_for(env).runs_user_code and not batch.task.agents:
            gymnasium_checker.run(env, report)
    return report


def _try_batch(env: Env, simulation: Simulation, steps: int, report: Report) -> None:
    task = simulation.task
    report.facts["Observations"] = str(task.observation_space)
    report.facts["Actions"] = str(task.action_space)
    if task.agents:
        report.facts["Agents"] = ", ".join(task.agents)
    limit = task.max_episode_steps
    report.facts["Time limit"] = f"{limit} steps" if limit else "none"

    trial.try_out(simulation)
    _check_seeds(simulation, report)
    if backend_for(env).runs_user_code:
        _check_copies_are_apart(simulation, report)

    started = time.perf_counter()
    rows, episodes = random_play.play(simulation, math.ceil(steps / simulation.batch.size))
    report.facts["Speed"] = f"{rows.size / (time.perf_counter() - started):.0f} steps/s on one core"
    _check_episodes(simulation, episodes, len(rows) - 1, report)
    _check_signal(simulation, rows, report)
    if task.has_goals:
        _check_goals(simulation, rows, report)
    _check_symmetries(env, simulation, report)


def _check_seeds(simulation: Simulation, report: Report) -> None:
    if data_order.walks_through_data(simulation.batch):
        report.warn(
            "Its episodes follow one another whatever their seeds. Evaluation allows for that, but "
            "in training all copies play the same ones, and a resume is not exact. To train, pick "
            "each episode's data with self.np_random."
        )
    elif not simulation.is_deterministic:
        report.warn(
            "The same seeds and actions gave other results, so runs will not repeat, and a resume "
            "is not exact. Call super().reset(seed=seed), and draw from self.np_random."
        )
    elif simulation.seed_every_episode:
        report.facts["Seeds"] = "it repeats only with a seed at every reset, which Antics gives it"
    else:
        report.facts["Seeds"] = "the same seeds and actions give the same results"


def _check_copies_are_apart(simulation: Simulation, report: Report) -> None:
    """The first copy must play the same episode whatever seed its neighbour has."""
    batch = simulation.batch
    if batch.size < 2 or simulation.task.needs_one_process or batch.task.rows_per_env > 1:
        return

    def first_copy(neighbours_seed: int) -> bytes:
        return random_play.first_episode(batch, [0, neighbours_seed]).tobytes()

    usual = first_copy(1)
    is_disturbed = False
    for seed in range(2, _NEIGHBOURS_SEEDS):
        is_disturbed |= first_copy(seed) != usual
        if first_copy(1) != usual:
            return  # It does not repeat in any case, so a difference shows nothing.
    if is_disturbed:
        report.warn(
            "Its copies disturb each other: one played another episode when only its neighbour's "
            "seed and actions changed. Keep all state on self, made in __init__ or reset, and none "
            "on the class or in a global, such as the generator of np.random."
        )


def _check_episodes(
    simulation: Simulation, episodes: list[Episode], steps: int, report: Report
) -> None:
    returns = [episode.score for episode in episodes]
    if returns:
        score = f"{np.mean(returns):.4g} ± {np.std(returns):.4g}"
        report.facts["Random play"] = f"return {score} over {len(returns)} episodes"
    elif not simulation.task.max_episode_steps:
        report.warn(
            f"No episode ended in {steps} steps, and there is no time limit, so "
            "evaluations may be very long. Set Env.max_episode_steps."
        )


def _check_signal(simulation: Simulation, rows: np.ndarray, report: Report) -> None:
    """Warns if the rows hold nothing to learn from, or nothing to act on."""
    transitions = rows[rows["step_type"] != FIRST]
    rewards = np.unique(transitions["reward"])
    # Where episodes can end early, even a constant reward tells long ones from short ones.
    has_terminations = (transitions["discount"] == 0).any()
    if len(rewards) == 1 and not (has_terminations and rewards[0] != 0):
        report.warn(
            f"Every reward of random play was {rewards[0]:g}, so an agent may find nothing to "
            "learn from. Make the reward denser, start easier, or use hindsight replay."
        )
    observations = random_play.flat_observations(simulation.batch, rows.ravel())
    if (observations == observations[0]).all():
        report.warn("The observation never changed, so a policy can only ever do one thing.")


def _check_goals(simulation: Simulation, rows: np.ndarray, report: Report) -> None:
    goals = {"observation['achieved_goal']", "observation['desired_goal']"}
    if not goals <= simulation.task.observation_leaves.keys():
        return
    try:
        trial.check_goal_functions(simulation, rows)
    except ConfigError as error:
        report.warn(f"Hindsight replay would refuse it: {error}")
    else:
        report.facts["Goals"] = "hindsight replay can use them"


def _check_symmetries(env: Env, simulation: Simulation, report: Report) -> None:
    task = simulation.task
    if env.symmetry is False:
        if task.symmetries:
            report.warn("The env declares a symmetry, which is not used. Set Env.symmetry = True.")
        return
    used = symmetry.selected(env.symmetry, task.symmetries)
    described = [each.describe(task.observation_space, task.action_space) for each in used]
    checked = check_symmetries(simulation, described)
    report.facts["Symmetries"] = f"{len(used)}, of which {checked} could be checked, and hold"
