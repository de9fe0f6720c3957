"""Makes a run folder from a Stable-Baselines3 model."""

import contextlib
import logging
from collections.abc import Callable, Sequence

import gin

from ..agents.networks.inputs import leaves_of
from ..agents.optimizing.replicas import Replicas
from ..base.errors import ConfigError
from ..base.gin_text import GinText
from ..config import gin_files
from ..config.bindings import Config
from ..envs import Env
from ..envs.backends.registry import make_batch
from ..envs.specs import task_specs
from ..formats.sb3 import spaces, weights
from ..formats.sb3.files import Model, VecNormalize, refusing
from ..formats.sb3.settings import Translation
from ..runs.checkpoints import Progress
from ..runs.folder import RunFolder
from ..runs.writer import RunWriter
from .assembly import Components
from .request import Plan, bind_seed

_log = logging.getLogger(__name__)


def import_sb3(
    run: RunFolder,
    model: Model,
    origin: str,
    normalizer: VecNormalize | None,
    env: str | Callable,
    gin_params: Sequence[str],
) -> None:
    """Writes nothing unless all of it fits."""
    with Config() as config, contextlib.ExitStack() as cleanup:
        with refusing(origin, "a Stable-Baselines3 model"):
            settings = Translation(model, normalizer)
            _warn(model, normalizer, settings)
            inputs = weights.input_size(model) if model.tensors else None
        lines = [f"{name} = {value}" for name, value in settings.bindings.items()]
        config.apply([GinText("\n".join(lines), origin, is_users=False)])
        config.apply(gin_files.from_params(gin_params))
        config.bind(env=env)
        bind_seed(config, None, Replicas())
        size = _observation_size()
        image = spaces.observed(model).get("observation")
        if image and image.is_image:
            if (frames := image.low.size // size) > 1:
                _log.warning(
                    "The model takes %d frames at once, so the policy stacks them.", frames
                )
                gin.bind_parameter(f"antics.{settings.agent}.frame_stack", frames)
        elif inputs == size + 1:
            _log.warning("The model takes one more input, so RemainingTime wraps the env.")
            wrappers = gin.get_bindings("Env", resolve_references=False).get("wrappers", ())
            gin.parse_config(
                f"Env.wrappers = [{', '.join([*map(repr, wrappers), '@RemainingTime'])}]"
            )
        plan = Plan.from_gin()
        cleanup.enter_context(plan.machine.computing())
        components = Components.build(plan, config, Replicas(), cleanup)
        agent, progress = components.agent, Progress(is_warm_start=True)
        with refusing(origin, "a Stable-Baselines3 model"):
            arrays = weights.model_arrays(model, normalizer, agent) if model.tensors else {}
            spaces.check_same(model, components.env.task, agent.frame_stack)
        agent.restore(agent.snapshot() | arrays)
        agent.after_warm_start()
        writer = cleanup.enter_context(contextlib.closing(RunWriter(run, 1)))
        writer.begin(components.info(plan, config), config.text(), progress)
        if arrays:
            writer.save(agent.snapshot(), progress)
        writer.wait_until_stored()


def _observation_size() -> int:
    with contextlib.closing(make_batch(Env(), 1)) as batch:
        observation = task_specs(batch.task.describe())[0].observation
    if isinstance(observation, tuple):
        raise ConfigError("The env has Tuple observations, which no such model takes.")
    return sum(leaf.width for leaf in leaves_of(observation) if not leaf.is_mask)


def _warn(model: Model, normalizer: VecNormalize | None, settings: Translation) -> None:
    if settings.unmatched:
        _log.warning("These settings have no counterpart: %s.", "; ".join(settings.unmatched))
    if model.data.get("use_sde"):
        _log.warning("The model used gSDE. It acts as saved, but trains on with plain noise.")
    if normalizer is None and model.saw_normalized_observations:
        _log.warning(
            "The model %s trained on normalized observations, and will do badly without their "
            "statistics. Pass its vecnormalize.pkl with --vec_normalize.",
            "was" if model.is_on_policy else "seems to have been",
        )
