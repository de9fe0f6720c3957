"""Tells of a run's progress: in the log, on the console and in summaries."""

import logging
import math
import time
from collections.abc import Mapping

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from ...agents import Agent, state
from ...base import gin_text
from ...base.state import Arrays
from ...runs.archives import Record
from ..callbacks import Callback, Run
from ..request import Plan
from .console import Console, details
from .diagnosis import Diagnosis
from .totals import EpisodeTotals, episode_tags

_log = logging.getLogger(__name__)
_PHASE_SECONDS = 20.0  # The least between two lines for a phase on the console.
_SPEED_WORDS = {"collection": "with inference"}
_PENALTY_LINES = "kl cutoff!", "current penalty", "kl change"


class Reporter(Callback):
    def __init__(self, plan: Plan, console: Console):
        self._log_every, self._evaluate_every = plan.experiment.log_every, plan.evaluation.every
        self._console, self._nothing = console, EpisodeTotals.of(plan.env.info_keys)
        self.experience: Trajectory | None = None  # Of the latest update.
        self._score: float | None = None
        self._phase_shown_at = dict.fromkeys(("train", "eval"), -math.inf)
        console.is_verbose = plan.machine.verbose
        self._diagnosis = Diagnosis(plan.evaluation.deterministic and not plan.evaluation.env)
        # These three cover the time since the last summary.
        self._totals = self._nothing
        self._metrics: dict[str, float] = {}
        self._seconds = {"environment": 0.0, "collection": 0.0, "total": 0.0}

    def snapshot(self) -> Arrays:
        """So that a resume leaves the curves as they would have been."""
        return {"totals": self._totals.sums, "seconds": np.array(list(self._seconds.values()))}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        if arrays["totals"].shape == self._nothing.sums.shape:  # Unless `log_info` has changed.
            self._totals = EpisodeTotals(self._nothing.info_keys, arrays["totals"])
            self._seconds = dict(zip(self._seconds, arrays["seconds"].tolist(), strict=True))

    def announce(self, run: Run, config: str, resumes: bool, old_budget: int | None) -> None:
        if resumes:
            _log.info("Resume the run in %s from step %d.", run.root, run.steps)
        else:
            _log.info("Start a new run and write summaries and checkpoints to %s.", run.root)
        settings = gin_text.bindings(config)
        width = max(map(len, settings))
        details.info("Settings:\n%s", "\n".join(f"  {k:{width}}  {v}" for k, v in settings.items()))
        count = sum(each.shape.num_elements() for each in _weights(run.agent).values())
        _log.info("Graph contains %d trainable variables.", count)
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
        step = run.steps if name == "train" else run.progress.eval_steps
        total = run.steps + run.progress.eval_steps
        now, line = time.monotonic(), f"Phase {name} (phase step {step}, global step {total})."
        is_due = (
            not self._console.is_terminal and now - self._phase_shown_at[name] >= _PHASE_SECONDS
        )
        self._phase_shown_at[name] = now if is_due else self._phase_shown_at[name]
        (_log if is_due else details).info(line)

    def collected(self, totals: EpisodeTotals, **seconds: float) -> None:
        self._totals += totals
        for name, value in seconds.items():
            self._seconds[name] += value

    def on_update(self, run: Run, metrics: Mapping[str, float]) -> None:
        self._metrics |= {
            k: v for k, v in metrics.items() if not k.startswith(("episode/", "info/"))
        }
        self._diagnosis.note(metrics)
        totals = self._totals
        if totals.steps < self._log_every and not run.is_finished:
            return
        for line in (lines := update_lines(self._metrics)):
            details.info(line)
        speeds = {name: totals.steps / max(spent, 1e-9) for name, spent in self._seconds.items()}
        if not self._seconds["environment"]:  # An offline run steps none.
            speeds = {"total": speeds["total"]}
        episodes = totals.summaries()
        self._score = episodes.get("episode/mean_score", self._score)
        details.info(
            "Step %d: return %s; steps/s: %s.",
            run.steps,
            "unknown" if self._score is None else f"{self._score:.5g}",
            ", ".join(f"{_SPEED_WORDS.get(k, k)} {speed:.0f}" for k, speed in speeds.items()),
        )
        notes = [line for line in lines if line.startswith(_PENALTY_LINES)]
        self._console.show(run.steps, run.budget, self._score, notes)
        times = {f"speed/{name}": speed for name, speed in speeds.items()}
        attributes = run.progress.env_attributes.items()
        numbers = {f"env/{k}": float(v) for k, v in attributes if isinstance(v, int | float)}
        run.summarize(self._metrics | episodes | numbers | times | {"time/seconds": run.seconds})
        self._totals, self._metrics = self._nothing, {}
        self._seconds = dict.fromkeys(self._seconds, 0.0)

    def on_evaluation(self, run: Run, report: Mapping[str, float]) -> None:
        success = f", success {report['success_rate']:.0%}" if "success_rate" in report else ""
        _log.info(
            "Evaluation at step %d: return %.5g ± %.4g over %d episodes%s.%s",
            run.steps,
            report["return_mean"],
            report["return_std"],
            report["episodes"],
            success,
            " A new best." if run.progress.best_step == run.steps else "",
        )
        if self.experience is None:  # Offline, this is the only score that there is.
            self._score = report["return_mean"]
        run.summarize(episode_tags(report) | {"time/seconds": run.seconds})
        has_learnt_since = run.progress.updated_at > run.steps - self._evaluate_every
        if self.experience is not None and has_learnt_since:
            run.summarize(_histograms(run.agent, self.experience), "train")
            self._diagnosis.warn(run, report, self.experience)

    def finish(self, run: Run) -> Record:
        """Returns the contents of `result.json`."""
        progress, timed = run.progress, run.progress.timed_seconds
        self._console.hide_bar()
        reason = progress.stop_reason or f"The budget of {run.budget} steps is spent."
        _log.info("Finished at step %d, after %.0f s. %s", progress.steps, progress.seconds, reason)
        return {
            "env_steps": progress.steps,
            "seconds": progress.seconds,
            "steps_per_second": progress.timed_steps / timed if timed else None,
            "evaluation": progress.evaluation,
            "stop_reason": reason,
        }


def update_lines(metrics: Mapping[str, float]) -> list[str]:
    """PPO's are those of the reference system, batch-ppo. Other agents get one line."""
    if not {"loss/policy", "policy/kl_change", "value/return", "loss/value"} <= metrics.keys():
        return [", ".join(f"{tag}: {value:.4g}" for tag, value in sorted(metrics.items()))]
    lines = [
        f"return and value: [{metrics['value/return']:.6g}][{metrics['value/value']:.6g}]",
        f"normalized advantage: [{metrics['value/advantage']:.6g}]",
        f"policy loss: [{metrics['loss/policy']:.6g}]",
        f"value loss: [{metrics['loss/value']:.6g}]",
    ]
    if cut_off := int(metrics.get("policy/kl_cutoff", 0)):
        lines.append(f"kl cutoff! [{cut_off}]")
    if "policy/penalty" in metrics:
        lines.append(f"current penalty: [{metrics['policy/penalty']:.6g}]")
    lines.append(f"kl change: [{metrics['policy/kl_change']:.6f}]")
    if direction := metrics.get("policy/penalty_direction"):
        lines.append("increase penalty" if direction > 0 else "decrease penalty")
    return lines


def _weights(agent: Agent) -> state.Variables:
    variables = state.named_variables(agent.model_state())
    return {name: variable for name, variable in variables.items() if variable.trainable}


def _histograms(agent: Agent, experience: Trajectory) -> dict[str, np.ndarray]:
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
