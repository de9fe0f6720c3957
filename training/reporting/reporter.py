"""Tells of a run's progress: in the log, on the console and in summaries."""

import logging
import math
import numbers
import time
from collections.abc import Mapping

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from ...agents import Agent, state
from ...base import gin_text, typed_json
from ...base.state import Arrays
from ...envs.env import SELF
from ...runs.archives import Record
from ...runs.outcomes import rates_text
from .. import devices
from ..callbacks import Callback, Run
from ..plan import Plan
from .console import SECONDS_BETWEEN_LINES, Console, details, score_text
from .diagnosis import Diagnosis, better_checkpoint
from .totals import EpisodeTotals, episode_tags

_log = logging.getLogger(__name__)
# The parts of the time that have a speed each, and what the log calls them.
_SPEED_LABELS = {"environment": "environment", "collection": "with inference", "total": "total"}
_LINES_FOR_THE_CONSOLE = "kl cutoff!", "current penalty", "kl change"


class Reporter(Callback):
    """The callback that writes the log and the summaries.

    Attributes:
        experience: That of the latest update, which the train loop sets. Offline it is None.
    """

    def __init__(self, plan: Plan, console: Console):
        self._plan = plan
        self._console = console
        console.is_verbose = plan.machine.verbose
        self.experience: Trajectory | None = None
        self._score: float | None = None
        self._phase_shown_at = {"train": -math.inf, "eval": -math.inf}
        has_same_task = not plan.evaluation.env and plan.env.opponent == plan.eval_env.opponent
        self._diagnosis = Diagnosis(plan.evaluation.deterministic and has_same_task)
        # Against itself, a learner scores the same however good it is.
        self._training_shows_progress = plan.env.opponent != SELF
        self._begin_interval()

    def _begin_interval(self) -> None:
        """Clears what is gathered between one summary and the next."""
        self._totals = EpisodeTotals.of(self._plan.env.info_keys)
        self._metrics: dict[str, float] = {}
        self._seconds = dict.fromkeys(_SPEED_LABELS, 0.0)

    def snapshot(self) -> Arrays:
        """Stores the interval under way, so that a resume leaves the curves as they would be."""
        return {"totals": self._totals.sums, "seconds": np.array(list(self._seconds.values()))}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        if arrays["totals"].shape == self._totals.sums.shape:  # Unless `log_info` has changed.
            self._totals = EpisodeTotals(self._totals.info_keys, arrays["totals"])
            self._seconds = dict(zip(self._seconds, arrays["seconds"].tolist(), strict=True))

    def announce(self, run: Run, config: str, resumes: bool, old_budget: int | None) -> None:
        """Writes the first lines of a start. `old_budget` is given if the budget has grown."""
        if resumes:
            _log.info("Resume the run in %s from step %d.", run.root, run.steps)
        else:
            _log.info("Start a new run and write summaries and checkpoints to %s.", run.root)
        settings = gin_text.bindings(config)
        width = max(map(len, settings))
        lines = [f"  {name:{width}}  {value}" for name, value in settings.items()]
        details.info("Settings:\n%s", "\n".join(lines))
        count = sum(each.shape.num_elements() for each in _weights(run.agent).values())
        _log.info("Graph contains %d trainable variables.", count)
        _log.info("%s", devices.explain(self._plan.machine.device))
        if old_budget:
            _log.warning(
                "The budget grows from %d to %d steps. Schedules stretch with it, so they go "
                "back from %.0f%% to %.0f%% of their course: a rate that had fallen rises again.",
                old_budget,
                run.budget,
                100 * min(run.steps / old_budget, 1),
                100 * min(run.steps / run.budget, 1),
            )

    def phase(self, run: Run, name: str) -> None:
        """Logs the start of the phase "train" or "eval". The console shows only a few of these."""
        phase_step = run.steps if name == "train" else run.progress.eval_steps
        global_step = run.steps + run.progress.eval_steps
        line = f"Phase {name} (phase step {phase_step}, global step {global_step})."
        now = time.monotonic()
        is_due = now - self._phase_shown_at[name] >= SECONDS_BETWEEN_LINES
        if is_due and not self._console.is_terminal:
            self._phase_shown_at[name] = now
            _log.info(line)
        else:
            details.info(line)

    def collected(self, totals: EpisodeTotals, **seconds: float) -> None:
        """Adds steps and episodes, and the seconds of each part in `_SPEED_LABELS`."""
        self._totals += totals
        for name, value in seconds.items():
            self._seconds[name] += value

    def on_update(self, run: Run, metrics: Mapping[str, float]) -> None:
        for tag, value in metrics.items():
            # Those of episodes come from the totals, which cover the whole interval.
            if not tag.startswith(("episode/", "info/")):
                self._metrics[tag] = value
        self._diagnosis.note(metrics)
        if self._totals.steps >= self._plan.experiment.log_every or run.is_finished:
            self._report_interval(run)
            self._begin_interval()

    def _report_interval(self, run: Run) -> None:
        episodes = self._totals.summaries()
        if self._training_shows_progress:
            self._score = episodes.get("episode/mean_score", self._score)
        speeds = self._speeds()

        lines = update_lines(self._metrics)
        for line in lines:
            details.info(line)
        details.info(
            "Step %d: return %s; steps/s: %s.",
            run.steps,
            score_text(self._score),
            ", ".join(f"{_SPEED_LABELS[name]} {speed:.0f}" for name, speed in speeds.items()),
        )
        notes = [line for line in lines if line.startswith(_LINES_FOR_THE_CONSOLE)]
        self._console.show(run.steps, run.budget, self._score, notes)

        summaries = self._metrics | episodes
        for name, value in typed_json.decode_all(run.progress.env_attributes).items():
            if isinstance(value, numbers.Real):
                summaries[f"env/{name}"] = float(value)
        for name, speed in speeds.items():
            summaries[f"speed/{name}"] = speed
        summaries["time/seconds"] = run.seconds
        run.summarize(summaries)

    def _speeds(self) -> dict[str, float]:
        """Returns steps per second, by the part of the time."""
        is_offline = not self._seconds["environment"]
        names = ["total"] if is_offline else list(self._seconds)
        return {name: self._totals.steps / max(self._seconds[name], 1e-9) for name in names}

    def on_evaluation(self, run: Run, report: Mapping[str, float]) -> None:
        _log.info(
            "Evaluation at step %d: return %.5g ± %.4g over %d episodes%s.%s",
            run.steps,
            report["return_mean"],
            report["return_std"],
            report["episodes"],
            rates_text(report),
            " The best so far." if run.progress.best_step == run.steps else "",
        )
        run.summarize(episode_tags(report) | {"time/seconds": run.seconds})
        is_offline = self.experience is None
        if is_offline or not self._training_shows_progress:
            self._score = report["return_mean"]
        if self.experience is None:
            return
        has_recent_update = run.steps - run.progress.updated_at < self._plan.evaluation.every
        if has_recent_update:
            run.summarize(_histograms(run.agent, self.experience), "train")
            self._diagnosis.warn(run, report, self.experience)

    def finish(self, run: Run) -> Record:
        """Writes the last line, and returns the contents of `result.json`."""
        progress = run.progress
        self._console.hide_bar()
        reason = progress.stop_reason or f"The budget of {run.budget} steps is spent."
        _log.info("Finished at step %d, after %.0f s. %s", progress.steps, progress.seconds, reason)
        speed = progress.timed_steps / progress.timed_seconds if progress.timed_seconds else None
        better = better_checkpoint(progress)
        if better:
            _log.warning(
                "The policy of step %d scored %.5g, clearly more than the last. Take it with "
                "--checkpoint=best.",
                better["step"],
                better["return_mean"],
            )
        return {
            "env_steps": progress.steps,
            "seconds": progress.seconds,
            "steps_per_second": speed,
            "evaluation": progress.evaluation,
            "stop_reason": reason,
            "better_checkpoint": better,
        }


def update_lines(metrics: Mapping[str, float]) -> list[str]:
    """Returns the log's lines for an update. PPO's are worded as batch-ppo's, so logs compare."""
    on_policy_tags = {"loss/policy", "policy/kl_change", "value/return", "loss/value"}
    if not on_policy_tags <= metrics.keys():
        return [", ".join(f"{tag}: {value:.4g}" for tag, value in sorted(metrics.items()))]
    lines = [
        f"return and value: [{metrics['value/return']:.6g}][{metrics['value/value']:.6g}]",
        f"normalized advantage: [{metrics['value/advantage']:.6g}]",
        f"policy loss: [{metrics['loss/policy']:.6g}]",
        f"value loss: [{metrics['loss/value']:.6g}]",
    ]
    cut_off = int(metrics.get("policy/kl_cutoff", 0))
    if cut_off:
        lines.append(f"kl cutoff! [{cut_off}]")
    if "policy/penalty" in metrics:
        lines.append(f"current penalty: [{metrics['policy/penalty']:.6g}]")
    lines.append(f"kl change: [{metrics['policy/kl_change']:.6f}]")
    direction = metrics.get("policy/penalty_direction")
    if direction:
        lines.append("increase penalty" if direction > 0 else "decrease penalty")
    return lines


def _weights(agent: Agent) -> state.Variables:
    variables = state.named_variables(agent.model_state())
    return {name: variable for name, variable in variables.items() if variable.trainable}


def _histograms(agent: Agent, experience: Trajectory) -> dict[str, np.ndarray]:
    """Returns the latest actions and observations, and the weights, by their summaries' tags."""
    valid = np.ravel(experience.next_step_type != StepType.FIRST)
    if not valid.any():
        return {}
    actions = [np.reshape(each, (len(valid), -1)) for each in tf.nest.flatten(experience.action)]
    values = {"rollout/actions": np.hstack(actions)[valid]}
    if agent.encoder.size:
        normalized = agent.encoder(experience.observation).numpy()
        values["rollout/normalized_observations"] = normalized[valid]
    return values | {
        f"weights/{name}": np.asarray(each.numpy()) for name, each in _weights(agent).items()
    }
