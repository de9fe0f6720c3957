"""Gives a run's agent the policy and the weights of a checkpoint: its own, or another run's."""

import dataclasses
import logging

from ...agents import Agent, state
from ...agents.agent import MAIN_POLICY
from ...agents.policies import inheritance
from ...agents.policies.policy import Policy
from ...agents.policies.spec import PolicySpec
from ...base.errors import ConfigError
from ...base.specs import Description
from ...base.state import under
from ...config import gin_state
from ...config.request import Request
from ...runs import checkpoints
from ...runs.folder import RunFolder
from .. import descriptions
from ..descriptions import check_same_spaces
from ..plan import Plan
from ..playing.loading import StoredAgent

_log = logging.getLogger(__name__)
_MODEL = "model/"
_TEACHER = "teacher"  # The attribute of `Distill`.


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where the first weights of this start come from.

    Attributes:
        root: The run that has the checkpoint.
        resumes: Whether that is the run itself. Otherwise this is a warm start.
    """

    root: str
    stored: StoredAgent
    resumes: bool

    def choose_policy(self, configured: PolicySpec) -> PolicySpec:
        """Returns the policy to build, given the one that the run's settings describe."""
        stored = self.stored.spec()
        if self.resumes:
            before = self.stored.description["configured"]
            with gin_state.isolated():  # The merged settings are no part of the config.
                return inheritance.for_resume(stored, before, configured)
        inherited = inheritance.for_warm_start(stored, configured)
        if kept := inheritance.kept_settings(inherited, configured):
            _log.warning(
                "The policy stays the one of %s, whatever the settings say. It keeps %s.",
                self.root,
                ", ".join(kept),
            )
        return inherited

    def warm_start(self, agent: Agent) -> None:
        """Takes the policy, and the critics and a subclass's own parts if they mean the same."""
        arrays = under(_MODEL, self.stored.arrays(agent.snapshot()))
        arrays = inheritance.converted_weights(arrays, self.stored.spec(), agent.policy.spec)
        policy = agent.policy.state()
        if misfits := state.misfits(policy, state.arrays_of(policy, arrays)):
            raise ConfigError(
                f"The policy of --init_from is for other observations or actions: {misfits[0]}."
            )
        state.restore(policy, state.arrays_of(policy, arrays))
        _log.info("Weights and normalizers come from %s.", self.root)

        has_same_critic = self.stored.description["critic"] == agent.describe_critic()
        optional_parts = [
            ("The critic", agent.critic_state(), has_same_critic),
            ("What the agent's build() makes", {"owned": agent.owned}, True),
        ]
        if agent.needs_teacher:  # Its own part is the teacher that this run names.
            optional_parts.pop()
        for words, part, means_the_same in optional_parts:
            own = state.arrays_of(part, arrays)
            if means_the_same and not state.misfits(part, own):
                state.restore(part, own)
            elif state.named_variables(part):
                _log.warning("%s starts afresh, as that run has none with these settings.", words)
        agent.after_warm_start()


@dataclasses.dataclass(frozen=True)
class StoredTeacher:
    """Where a student's teacher is.

    Attributes:
        run: The teacher's own run, or None if the student's checkpoint has the teacher.
        name: Of the policy in that checkpoint.
    """

    run: RunFolder | None
    stored: StoredAgent
    name: str

    @classmethod
    def of(cls, plan: Plan, origin: Origin | None, request: Request) -> "StoredTeacher | None":
        if not plan.experiment.teacher:
            return None
        if origin and origin.resumes and _TEACHER in origin.stored.description["policies"]:
            return cls(None, origin.stored, _TEACHER)
        run = RunFolder.existing(plan.experiment.teacher)
        stored = StoredAgent.of(run, checkpoints.load(run.storage, "latest"), request.trust)
        return cls(run, stored, MAIN_POLICY)

    def policy(self, specs: Description, env_name: str) -> Policy:
        policy = self.stored.policy(self.name)
        check_same_spaces(descriptions.task_of(policy.spec), specs, env_name)
        return policy
