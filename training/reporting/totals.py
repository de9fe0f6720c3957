"""Sums over steps and episodes. They are one vector, so that replicas can add theirs up."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...envs.episodes import Episode


@dataclasses.dataclass(frozen=True)
class EpisodeTotals:
    info_keys: Sequence[str]
    sums: np.ndarray  # Steps, episodes, score, squared score, length; a count and sum per key.

    @classmethod
    def of(
        cls, info_keys: Sequence[str], steps: int = 0, episodes: Iterable[Episode] = ()
    ) -> "EpisodeTotals":
        sums = np.zeros(5 + 2 * len(info_keys))
        sums[0] = steps
        for _, score, length, info in episodes:
            sums[1:5] += 1, score, score**2, length
            sums[5::2] += [key in info for key in info_keys]
            sums[6::2] += [info.get(key, 0) for key in info_keys]
        return cls(info_keys, sums)

    def __add__(self, other: "EpisodeTotals") -> "EpisodeTotals":
        return EpisodeTotals(self.info_keys, self.sums + other.sums)

    @property
    def steps(self) -> int:
        return int(self.sums[0])

    @property
    def episodes(self) -> int:
        return int(self.sums[1])

    def report(self) -> dict[str, float]:
        """Returns the fields of `eval --json`."""
        score, squared, length = (self.sums[2:5] / self.episodes).tolist()
        report: dict[str, float] = {
            "episodes": self.episodes,
            "return_mean": score,
            "return_std": max(squared - score**2, 0.0) ** 0.5,
            "length_mean": length,
        }
        for key, (count, total) in zip(self.info_keys, self.sums[5:].reshape(-1, 2), strict=True):
            if count:
                name = "success_rate" if key == "is_success" else f"info/{key}"
                report[name] = float(total / count)
        return report

    def summaries(self) -> dict[str, float]:
        return episode_tags(self.report()) if self.episodes else {}


def episode_tags(report: Mapping[str, float]) -> dict[str, float]:
    """Returns a report by the tags of the summaries."""
    tags = {
        "episodes": "episode/count",
        "return_mean": "episode/mean_score",
        "return_std": "episode/std_score",
        "length_mean": "episode/mean_length",
        "success_rate": "episode/success_rate",
    }
    return {tags.get(key, key): value for key, value in report.items()}
