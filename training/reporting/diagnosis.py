"""Warnings that name why a run does not learn. Each comes at an evaluation, and only once."""

import collections
import logging
import math
from collections.abc import Mapping

import numpy as np
from tf_agents.trajectories import StepType, Trajectory

from ...runs.archives import Record
from ...runs.checkpoints import Progress
from ..callbacks import Run

_log = logging.getLogger(__name__)
# How many of the latest episodes and updates a judgement rests on.
_EPISODES = 20
_UPDATES = 20
_GAUSSIAN_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)  # At a standard deviation of 1.
_COLLAPSED_STD = 0.01


class Diagnosis:
    """Watches the updates' metrics. Each check returns its warning, or None if all is well."""

    def __init__(self, evaluates_alike: bool):
        """`evaluates_alike` says that evaluation is deterministic, on the env that trains."""
        self._evaluates_alike = evaluates_alike
        self._warned_causes: set[str] = set()
        self._first_score: float | None = None
        self._recent_scores = collections.deque[float](maxlen=_EPISODES)
        self._score_std = 0.0
        self._scores_differ = False
        self._recent_explained_variances = collections.deque[float](maxlen=_UPDATES)
        self._best_explained_variance: float | None = None  # The highest median of those so far.
        self._entropy: float | None = None

    def note(self, metrics: Mapping[str, float]) -> None:
        """Takes the metrics of an update."""
        self._entropy = metrics.get("policy/entropy")
        if metrics.get("episode/count"):
            self._note_episodes(metrics)
        if "value/explained_variance" in metrics:
            self._note_explained_variance(metrics["value/explained_variance"])

    def _note_episodes(self, metrics: Mapping[str, float]) -> None:
        score = metrics["episode/mean_score"]
        if self._first_score is None:
            self._first_score = score
        count = min(int(metrics["episode/count"]), _EPISODES)
        self._recent_scores.extend([score] * count)
        self._score_std = metrics["episode/std_score"]
        spread = abs(score - self._first_score) + self._score_std
        if spread > 1e-6 * abs(score):
            self._scores_differ = True

    def _note_explained_variance(self, value: float) -> None:
        self._recent_explained_variances.append(value)
        if len(self._recent_explained_variances) < _UPDATES:
            return
        median = float(np.median(self._recent_explained_variances))
        if self._best_explained_variance is None or median > self._best_explained_variance:
            self._best_explained_variance = median

    def warn(self, run: Run, report: Mapping[str, float], experience: Trajectory) -> None:
        """`report` is an evaluation's, and `experience` that of the latest update."""
        is_transition = np.asarray(experience.next_step_type != StepType.FIRST)
        rewards = np.asarray(experience.reward)[is_transition]
        samples = np.asarray(experience.policy_info["sample"])[is_transition]
        findings = {"rewards": self._constant_rewards(rewards)}
        if not findings["rewards"]:  # All else would follow from those.
            findings = {
                "deterministic": self._reliance_on_noise(run, report),
                "bounds": _saturated_actions(run.agent.actions.closed, samples),
                "noise": self._collapsed_noise(run),
                "critic": self._useless_critic(),
            }
        for cause, message in findings.items():
            if message and cause not in self._warned_causes:
                self._warned_causes.add(cause)
                _log.warning("%s", message)

    def _score_gain(self) -> float:
        """Returns how far the training score has risen, or 0 if that is little or luck."""
        if self._first_score is None:
            return 0.0
        score = float(np.mean(self._recent_scores))
        gain = score - self._first_score
        is_clear = gain > 0.3 * abs(score) and gain > self._score_std
        return gain if is_clear else 0.0

    def _constant_rewards(self, rewards: np.ndarray) -> str | None:
        has_episodes = len(self._recent_scores) == _EPISODES
        if not has_episodes or self._scores_differ or len(np.unique(rewards)) != 1:
            return None
        return (
            f"The rewards are constant, at {rewards[0]:g}, and all episodes score alike, so there "
            "is nothing to learn from. Check the reward, make it denser, or start easier."
        )

    def _reliance_on_noise(self, run: Run, report: Mapping[str, float]) -> str | None:
        is_same_stage = run.progress.env_attributes == run.progress.eval_env_attributes
        is_same_task = self._evaluates_alike and is_same_stage
        gain = self._score_gain()
        if not is_same_task or not gain or len(self._recent_scores) < _EPISODES:
            return None
        training_score = float(np.mean(self._recent_scores))
        evaluation_score = report["return_mean"]
        standard_error = report["return_std"] / math.sqrt(report["episodes"])
        if training_score - evaluation_score <= max(0.6 * gain, 3 * standard_error):
            return None
        return (
            f"The deterministic policy scores {evaluation_score:.4g}, far below the "
            f"{training_score:.4g} of training, so it relies on its noise. Let the entropy bonus "
            "fall to 0, or set Rollouts.restart_every if it stalls at the start."
        )

    def _collapsed_noise(self, run: Run) -> str | None:
        # The entropy of Gaussians of that deviation, and of discrete choices that are all but sure.
        continuous_actions = len(run.agent.actions.closed)
        lowest = continuous_actions * (_GAUSSIAN_ENTROPY + math.log(_COLLAPSED_STD)) + 1e-3
        # A discrete policy that has found the right choices is as certain as one that is stuck.
        if run.agent.actions.is_discrete and self._score_gain():
            return None
        is_early = run.steps <= run.budget / 2
        if self._entropy is None or self._entropy >= lowest or not is_early:
            return None
        return (
            f"The noise has collapsed (policy/entropy is {self._entropy:.3g}), so the policy no "
            "longer explores. Unless the task is solved, raise the entropy's weight or target, or "
            "lower the learning rate."
        )

    def _useless_critic(self) -> str | None:
        best = self._best_explained_variance
        if best is None or best >= 0.02 or self._score_gain():
            return None
        return (
            "The critic explains nothing of the returns (value/explained_variance stays near 0). "
            "Give it the observations that the reward depends on, and keep normalize_values on."
        )


def better_checkpoint(progress: Progress) -> Record | None:
    """Returns the best evaluation, if the last is worse by over a tenth and by more than luck."""
    last = progress.evaluation
    if not last or progress.best_score is None:
        return None
    loss = progress.best_score - last["return_mean"]
    standard_error = last["return_std"] / math.sqrt(last["episodes"])
    if loss <= max(0.1 * abs(progress.best_score), 2 * standard_error):
        return None
    return {"step": progress.best_step, "return_mean": progress.best_score}


def _saturated_actions(is_bounded: np.ndarray, samples: np.ndarray) -> str | None:
    """`samples` begin with the continuous actions, scaled so that their bounds are -1 and 1."""
    continuous = samples[:, : len(is_bounded)]
    bounded = continuous[:, is_bounded]
    if not bounded.size:
        return None
    share = np.mean(np.abs(bounded) > 0.99)
    if share <= 0.9:
        return None
    return (
        f"{share:.0%} of the actions sit at their bounds, where the policy gets no gradient. Widen "
        "the action space, lower the learning rate or the noise, or set PPO.bounds_weight."
    )
