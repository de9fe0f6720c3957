"""Warnings that name why a run does not learn. Each comes at an evaluation, and only once."""

import collections
import logging
import math
from collections.abc import Mapping

import numpy as np
from tf_agents.trajectories import StepType, Trajectory

from ..callbacks import Run

_log = logging.getLogger(__name__)
_LEAST_EPISODES = 20
_LEAST_UPDATES = 20
_GAUSSIAN_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)  # At a deviation of 1.


class Diagnosis:
    def __init__(self, evaluates_alike: bool):
        """`evaluates_alike` says that evaluation is deterministic, on the env that trains."""
        self._evaluates_alike, self._warned = evaluates_alike, set[str]()
        self._first_score: float | None = None
        self._recent_scores = collections.deque[float](maxlen=_LEAST_EPISODES)
        self._scores_differ, self._score_std = False, 0.0
        self._explained = collections.deque[float](maxlen=_LEAST_UPDATES)
        self._best_explained = -math.inf
        self._entropy: float | None = None

    def note(self, metrics: Mapping[str, float]) -> None:
        self._entropy = metrics.get("policy/entropy")
        if count := int(metrics.get("episode/count", 0)):
            score = metrics["episode/mean_score"]
            self._first_score = score if self._first_score is None else self._first_score
            self._recent_scores.extend([score] * min(count, _LEAST_EPISODES))
            self._score_std = metrics["episode/std_score"]
            spread = abs(score - self._first_score) + self._score_std
            self._scores_differ |= spread > 1e-6 * abs(score)
        if "value/explained_variance" in metrics:
            self._explained.append(metrics["value/explained_variance"])
            if len(self._explained) == _LEAST_UPDATES:
                self._best_explained = max(self._best_explained, float(np.median(self._explained)))

    def warn(self, run: Run, report: Mapping[str, float], experience: Trajectory) -> None:
        valid = np.asarray(experience.next_step_type != StepType.FIRST)
        rewards, samples = (
            np.asarray(each)[valid]
            for each in (experience.reward, experience.policy_info["sample"])
        )
        findings = {"rewards": self._constant_rewards(rewards)}
        if not findings["rewards"]:  # All else would follow from those.
            findings = {
                "deterministic": self._reliance_on_noise(run, report),
                "bounds": _saturation(run.agent.actions.closed, samples),
                "noise": self._collapse(run),
                "critic": self._idle_critic(run),
            }
        for cause, message in findings.items():
            if message and cause not in self._warned:
                self._warned.add(cause)
                _log.warning("%s", message)

    def _gain(self) -> float:
        """Returns how far the training score has risen, or 0 if that is little or luck."""
        score = float(np.mean(self._recent_scores or [0]))
        gain = score - (self._first_score or 0)
        return gain if gain > max(0.3 * abs(score), self._score_std) else 0.0

    def _constant_rewards(self, rewards: np.ndarray) -> str | None:
        has_episodes = len(self._recent_scores) == _LEAST_EPISODES
        if not has_episodes or self._scores_differ or len(np.unique(rewards)) != 1:
            return None
        return (
            f"The rewards are constant, at {rewards[0]:g}, and all episodes score alike, so there "
            "is nothing to learn from. Check the reward, make it denser, or start easier."
        )

    def _reliance_on_noise(self, run: Run, report: Mapping[str, float]) -> str | None:
        follows = run.progress.env_attributes == run.progress.eval_env_attributes
        if len(self._recent_scores) < _LEAST_EPISODES or not (self._evaluates_alike and follows):
            return None
        sampled, score = float(np.mean(self._recent_scores)), report["return_mean"]
        doubt = report["return_std"] / math.sqrt(report["episodes"])
        if not (gained := self._gain()) or sampled - score <= max(0.6 * gained, 3 * doubt):
            return None
        return (
            f"The deterministic policy scores {score:.4g}, far below the {sampled:.4g} of "
            "training, so it relies on its noise. Let the entropy bonus fall to 0, or set "
            "Rollouts.restart_every if it stalls at the start."
        )

    def _collapse(self, run: Run) -> str | None:
        """That is a deviation of 0.01, or choices that are all but certain."""
        lowest = len(run.agent.actions.closed) * (_GAUSSIAN_ENTROPY + math.log(0.01)) + 1e-3
        # A discrete policy that has found the right choices is as certain as one that is stuck.
        if run.agent.actions.is_discrete and self._gain() > 0:
            return None
        if self._entropy is None or self._entropy >= lowest or run.steps > run.budget / 2:
            return None
        return (
            f"The noise has collapsed (policy/entropy is {self._entropy:.3g}), so the policy no "
            "longer explores. Unless the task is solved, raise the entropy's weight or target, or "
            "lower the learning rate."
        )

    def _idle_critic(self, run: Run) -> str | None:
        if self._gain() or not -math.inf < self._best_explained < 0.02:
            return None
        return (
            "The critic explains nothing of the returns (value/explained_variance stays near 0). "
            f"Set {type(run.agent).__name__}.normalize_values = True if rewards are large, or give "
            "it the observations that the reward depends on."
        )


def _saturation(is_bounded: np.ndarray, samples: np.ndarray) -> str | None:
    bounded = samples[:, : len(is_bounded)][:, is_bounded]
    if not bounded.size or (share := np.mean(np.abs(bounded) > 0.99)) <= 0.9:
        return None
    return (
        f"{share:.0%} of the actions sit at their bounds, where the policy gets no gradient. Widen "
        "the action space, lower the learning rate or the noise, or set PPO.bounds_weight."
    )
