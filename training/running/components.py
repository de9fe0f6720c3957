"""The parts of a run that the train loop drives."""

import dataclasses
from collections.abc import Sequence

from ...agents import Agent
from ...envs.spaces import Description
from ...envs.tf_environment import BatchedEnvironment
from ..evaluation import Evaluator
from ..sources.source import Source


@dataclasses.dataclass(frozen=True)
class Components:
    env: BatchedEnvironment
    agent: Agent
    source: Source
    evaluator: Evaluator
    specs: Description  # The spaces, the symmetries and the robot, as `run.json` holds them.
    callbacks: Sequence[object] = ()  # That these parts need.
