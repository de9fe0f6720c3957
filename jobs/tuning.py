"""A search for good settings, with Optuna. Each trial is an ordinary run."""

import contextlib
import dataclasses
import functools
import logging
import statistics
import time
from collections.abc import Sequence

import optuna
from optuna.trial import FrozenTrial, TrialState

from ..base.errors import AnticsError, ConfigError, Interrupted
from ..runs.archives import Record
from ..runs.folder import RunFolder
from ..runs.storage import write_file
from .children import Children, Training
from .search_space import Dimension
from .studies import Store
from .sweeps import Variant

_log = logging.getLogger(__name__)
_PRUNED = "The search pruned it, as its evaluation was behind those of earlier trials."
_FIRST_FRESH_SEED = 1_000_000  # Added to the search's seed. A trial's is its number.
_POLL_SECONDS = 1.0


@dataclasses.dataclass
class Search:
    training: Training
    dimensions: Sequence[Dimension]
    trials: int
    finalists: int
    fresh_seeds: int
    prunes: bool
    store: Store
    children: Children

    def run(self) -> Record:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._seed = self.training.seed or 0
        with self.store.lock("study"):
            self._open()
        self.children.each([self._work] * self.children.count)
        trials = self._study.trials
        complete = [each for each in trials if each.state == TrialState.COMPLETE]
        if not complete:
            raise AnticsError(
                f"All {len(trials)} trials failed. Each folder's failure.json says why."
            )
        finalists = sorted(complete, key=lambda each: -(each.value or 0))[: self.finalists]
        scores = self._run_again(finalists)
        best = max(finalists, key=lambda each: scores[each.number])
        self._write_best(best, scores[best.number])
        return {
            "best_trial": best.number,
            "settings": best.params,
            "return_mean": scores[best.number],
            "finalists": [
                {
                    "trial": each.number,
                    "in_search": each.value,
                    "on_fresh_seeds": scores[each.number],
                }
                for each in finalists
            ],
            "trials": len(trials),
            "pruned": sum(each.state == TrialState.PRUNED for each in trials),
            "failed": sum(each.state == TrialState.FAIL for each in trials),
            "env_steps": sum(each.user_attrs.get("env_steps", 0) for each in trials),
        }

    def _open(self) -> None:
        storage, name = self.store.storage, self.store.study_name
        training = dataclasses.replace(self.training, root_dir="", allow_config_change=False)
        bindings = [each for each in training.gin_params if not each.startswith("Machine.")]
        # A Job's pods have the gin files under other paths, so only their names count.
        files = [each.rpartition("/")[2] for each in training.gin_files]
        asked = {
            "--search": repr(list(self.dimensions)),
            "the other flags": repr(
                dataclasses.replace(training, gin_files=files, gin_params=bindings)
            ),
        }
        study = optuna.create_study(
            storage=storage, study_name=name, direction="maximize", load_if_exists=True
        )
        if changed := [key for key in asked if study.user_attrs.get(key, asked[key]) != asked[key]]:
            if any(each.state.is_finished() or each.intermediate_values for each in study.trials):
                raise ConfigError(
                    f"{self.training.root_dir} holds a search that differs in {changed[0]}. "
                    "Use another --root_dir."
                )
            optuna.delete_study(study_name=name, storage=storage)  # It had not begun.
            return self._open()
        for key, text in asked.items():
            study.set_user_attr(key, text)
        self._study = study

    def _view(self, number: int) -> optuna.Study:
        """Returns the study with that trial's sampler, so that a restart draws nothing twice."""
        startup = min(10, max(self.trials // 4, 2))
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=startup, seed=(self._seed + number) % 2**32
        )
        pruner = optuna.pruners.PercentilePruner(30, n_startup_trials=2)
        return optuna.load_study(
            study_name=self.store.study_name,
            storage=self.store.storage,
            sampler=sampler,
            pruner=pruner,
        )

    def _work(self) -> None:
        """Takes trials until all are finished, also those of a worker that has died."""
        while not self._is_over():
            self._check_for_stop()
            with contextlib.ExitStack() as claim:
                if trial := self._claim(claim):
                    self._try(trial)
                    continue
            time.sleep(_POLL_SECONDS)

    def _is_over(self) -> bool:
        trials = self._study.trials
        return len(trials) >= self.trials and all(each.state.is_finished() for each in trials)

    def _check_for_stop(self) -> None:
        if self.children.is_stopping:
            raise Interrupted("Stopped by a signal. The same command resumes the search.")

    def _claim(self, claim: contextlib.ExitStack) -> optuna.Trial | None:
        storage = self.store.storage
        with self.store.lock("study"):
            trials = self._study.trials
            unfinished = [each.number for each in trials if not each.state.is_finished()]
            for number in unfinished + [len(trials)] * (len(trials) < self.trials):
                if not claim.enter_context(self.store.lock(f"trial_{number}", waits=False)):
                    continue
                study = self._view(number)
                if number == len(trials):
                    return study.ask()
                study_id = storage.get_study_id_from_name(self.store.study_name)
                trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, number)
                if not storage.get_trial(trial_id).state.is_finished():  # It may have, just now.
                    return optuna.Trial(study, trial_id)
        return None

    def _try(self, trial: optuna.Trial) -> None:
        def judge(evaluation: int, score: float) -> str | None:
            if evaluation not in self._study.trials[trial.number].intermediate_values:
                trial.report(score, evaluation)
            return _PRUNED if self.prunes and trial.should_prune() else None

        name, bindings = _name(trial.number), [each.binding(trial) for each in self.dimensions]
        variant = Variant((name,), (), tuple(bindings), self._seed + trial.number)
        status, result, error = self.children.train(name, self.training.of(variant), judge)
        settings = ", ".join(
            f"{k} = {v:.3g}" if isinstance(v, float) else f"{k} = {v}"
            for k, v in trial.params.items()
        )
        if result is None:
            if status == ConfigError.exit_status and not self._has_trained():
                raise ConfigError(f"{name}, with {settings}, was refused: {error}")
            _log.error("%s failed with %s: %s", name, settings, error)
            self._study.tell(trial.number, state=TrialState.FAIL)
            return
        score, was_pruned = result["evaluation"]["return_mean"], result["stop_reason"] == _PRUNED
        trial.set_user_attr("env_steps", result["env_steps"])
        if was_pruned:
            self._study.tell(trial.number, state=TrialState.PRUNED)
        else:
            self._study.tell(trial.number, score)
        _log.info(
            "%s %s at a return of %.5g, with %s.",
            name,
            "was pruned" if was_pruned else "ended",
            score,
            settings,
        )

    def _has_trained(self) -> bool:
        return any(
            each.value is not None or each.intermediate_values for each in self._study.trials
        )

    def _run_again(self, finalists: Sequence[FrozenTrial]) -> dict[int, float]:
        """Returns each one's mean on fresh seeds, as a noisy search flatters its winners."""
        seeds = [self._seed + _FIRST_FRESH_SEED + index for index in range(self.fresh_seeds)]
        if not seeds:
            return {each.number: each.value or 0 for each in finalists}
        _log.info(
            "Run the best %d trials again, on %d fresh seeds each.", len(finalists), len(seeds)
        )
        variants = [
            Variant(("finals", _name(each.number), f"seed_{seed}"), (), _bindings(each), seed)
            for each in finalists
            for seed in seeds
        ]
        # At first it passes over those that other workers have, and then it waits for them.
        for waits in (False, True):
            scores = self.children.each(
                [functools.partial(self._final, each, waits) for each in variants]
            )
        means = (
            statistics.fmean(scores[at : at + len(seeds)])
            for at in range(0, len(scores), len(seeds))
        )
        return dict(zip((each.number for each in finalists), means, strict=True))

    def _final(self, variant: Variant, waits: bool) -> float:
        """A run that fails counts as the lowest score of the search."""
        name = "/".join(variant.folders)
        while (score := self._study.user_attrs.get(name)) is None:
            self._check_for_stop()
            with self.store.lock(name, waits=False) as is_held:
                if is_held and name not in self._study.user_attrs:
                    _, result, error = self.children.train(name, self.training.of(variant))
                    if result is None:
                        _log.error("%s failed: %s", name, error)
                    lowest = min(
                        each.value for each in self._study.trials if each.value is not None
                    )
                    self._study.set_user_attr(
                        name, result["evaluation"]["return_mean"] if result else lowest
                    )
                    continue
            if not waits:
                return 0.0
            time.sleep(_POLL_SECONDS)
        return float(score)

    def _write_best(self, best: FrozenTrial, score: float) -> None:
        root = self.training.root_dir.rstrip("/")
        config = RunFolder.existing(f"{root}/{_name(best.number)}").config
        lines = [
            line
            for line in config.splitlines()
            if not line.startswith(("#", "Machine.", "Experiment.seed"))
        ]
        header = [
            f"The best of a search, with a return of {score:.5g}. It chose:",
            *_bindings(best),
        ]
        text = "\n".join([*(f"# {line}" for line in header), *lines])
        with self.store.lock("study"):
            write_file(f"{root}/best.gin", f"{text.rstrip()}\n".encode())
        _log.info(
            "%s is the best, at %.5g. Train it with --gin_file=%s/best.gin",
            _name(best.number),
            score,
            root,
        )


def _name(number: int) -> str:
    return f"trial_{number}"


def _bindings(trial: FrozenTrial) -> tuple[str, ...]:
    return tuple(f"{name} = {value}" for name, value in sorted(trial.params.items()))
