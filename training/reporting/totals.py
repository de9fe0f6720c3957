"""Sums over steps and episodes. They are one vector, so that replicas can add theirs up."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...envs import outcomes
from ...envs.episodes import Episode

# The places in the vector. From `_INFO` on, each key of `info` has two: the number of episodes
# that had it, and the sum of its values.
_STEPS, _EPISODES, _SCORE, _SQUARED_SCORE, _LENGTH, _INFO = range(6)


@dataclasses.dataclass(frozen=True)
class EpisodeTotals:
    info_keys: Sequence[str]
    sums: np.ndarray

    @classmethod
    def of(
        cls, info_keys: Sequence[str], steps: int = 0, episodes: Iterable[Episode] = ()
    ) -> "EpisodeTotals":
        sums = np.zeros(_INFO + 2 * len(info_keys))
        sums[_STEPS] = steps
        for episode in episodes:
            sums[_EPISODES] += 1
            sums[_SCORE] += episode.score
            sums[_SQUARED_SCORE] += episode.score**2
            sums[_LENGTH] += episode.length
            for index, key in enumerate(info_keys):
                if key in episode.info:
                    sums[_INFO + 2 * index] += 1
                    sums[_INFO + 2 * index + 1] += episode.info[key]
        return cls(info_keys, sums)

    def __add__(self, other: "EpisodeTotals") -> "EpisodeTotals":
        return EpisodeTotals(self.info_keys, self.sums + other.sums)

    @property
    def steps(self) -> int:
        return int(self.sums[_STEPS])

    @property
    def episodes(self) -> int:
        return int(self.sums[_EPISODES])

    def report(self) -> dict[str, float]:
        """Returns the fields of `eval --json`."""
        means = (self.sums / self.episodes).tolist()
        variance = means[_SQUARED_SCORE] - means[_SCORE] ** 2
        report: dict[str, float] = {
            "episodes": self.episodes,
            "return_mean": means[_SCORE],
            "return_std": max(variance, 0.0) ** 0.5,
            "length_mean": means[_LENGTH],
        }
        info_sums = self.sums[_INFO:].reshape(-1, 2)
        for key, (count, total) in zip(self.info_keys, info_sums, strict=True):
            if count:
                report[_name_in_report(key)] = float(total / count)
        return report

    def summaries(self) -> dict[str, float]:
        """Returns the report by the tags of the summaries, or nothing if no episode has ended."""
        return episode_tags(self.report()) if self.episodes else {}


def _name_in_report(info_key: str) -> str:
    if info_key == "is_success":
        return "success_rate"
    return info_key if info_key in outcomes.KEYS else f"info/{info_key}"


def episode_tags(report: Mapping[str, float]) -> dict[str, float]:
    """Returns a report by the tags of the summaries."""
    tags = {
        "episodes": "episode/count",
        "return_mean": "episode/mean_score",
        "return_std": "episode/std_score",
        "length_mean": "episode/mean_length",
        "success_rate": "episode/success_rate",
    }
    tags |= {key: f"episode/{key}" for key in outcomes.KEYS}
    return {tags.get(key, key): value for key, value in report.items()}
