"""Puts gin text into force, and catches what gin would let pass in silence."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Sequence

import gin
from gin.config_parser import BindingStatement, IncludeStatement

from ..base import gin_text
from ..base.errors import ConfigError, suggestion
from ..base.gin_text import GinText, Statement
from . import (
    comparing,
    env_kwargs,
    gin_files,
    gin_state,
    gin_statements,
    hints,
    importing,
    stored,
    trust,
)
from .gin_state import MACRO, Key
from .names import Names, users_modules
from .request import is_about_the_machine

_SHORTHANDS = {
    "env": "antics.Env.id",
    "steps": "antics.Experiment.steps",
    "seed": "antics.Experiment.seed",
}

KeyFilter = Callable[[str], bool]  # Says, for the left side of a binding, whether to apply it.


def _every_key(key: str) -> bool:
    return True


class Config:
    """The bindings of one call of the API. Use it in `with`, which restores gin afterwards.

    Attributes:
        inherit: Adds what the calling program had bound before the block.
        unknown: The references that `skip_unknown` has let pass.
    """

    def __enter__(self) -> "Config":
        self._restore = contextlib.ExitStack()
        self._restore.enter_context(importing.working_folder_importable())
        self.inherit = self._restore.enter_context(gin_state.isolated())
        self._restore.enter_context(importing.registering_for_now())
        self._callers_modules = set(sys.modules)
        self.unknown: list[str] = []
        self._users_bindings: dict[Key, str] = {}  # Each with how and where the user wrote it.
        return self

    def __exit__(self, *_: object) -> None:
        self._restore.close()

    def import_code(self, sources: Iterable[GinText]) -> None:
        """Imports what the sources name, so that a name may come before what defines it."""
        parsed = [(source, list(gin_text.statements(source))) for source in sources]
        for source, statements in parsed:
            gin_statements.import_modules(source, statements)
        for source, statements in parsed:
            gin_statements.register_references(source, statements)
        for source, statements in parsed:
            gin_statements.register_owners(source, statements)
        gin_state.lengthen_ambiguous_references()

    def apply(self, sources: Iterable[GinText], only: KeyFilter = _every_key) -> None:
        """Binds text that the user or Antics has written. A run's config takes `apply_stored`."""
        sources = list(sources)
        self.import_code(sources)
        for source in sources:
            names = Names(source, ours_first=not source.is_users)
            for binding in gin_text.binding_statements(source):
                written = gin_text.key_of(binding)
                if only(written):
                    place = source.place_of(binding)
                    key = gin_statements.bind(binding, names, place)
                    if source.is_users:
                        self._users_bindings[key] = f"{written} ({place})"

    def apply_stored(
        self,
        source: GinText,
        skip_unknown: bool = False,
        *,
        trusted: bool = False,
        gin_params: Sequence[str] = (),
        env: object = None,
        command: Sequence[GinText] = (),
        only: KeyFilter = _every_key,
    ) -> None:
        """Binds a run's config, if the code that it names may run. Otherwise it binds nothing.

        Args:
            source: `RunFolder.config_text`.
            skip_unknown: Binds only what builds the agent, and lets pass what cannot be imported.
            trusted: Whether the user has said `--trust`.
            gin_params: Those of the present command. Code that they name needs no trust.
            env: The present command's `--env`. It needs no trust, nor does the id it replaces.
            command: More gin of the present command.
            only: Which of the stored settings to bind.

        Raises:
            UntrustedError: If only the run names some code.
        """
        command = [*command, *gin_files.from_params(gin_params)]
        self.import_code(command)
        names = Names(source)
        statements = [
            statement
            for statement in gin_text.statements(source)
            if not isinstance(statement, BindingStatement) or only(gin_text.key_of(statement))
        ]
        if env is not None:
            statements = [each for each in statements if not _binds(each, "Env.id")]
        if skip_unknown:
            statements = stored.agent_side(statements, names)
        foreign = stored.foreign_code(statements, names, _code_named_by(command, env))
        trust.require(source.origin, foreign, source.as_written or source.text, trusted)

        for statement in statements:
            if isinstance(statement, IncludeStatement):
                raise ConfigError(
                    f"A run's config cannot include other files ({source.place_of(statement)}). "
                    "Remove that line, and give the file with --gin_file."
                )
        gin_statements.import_modules(source, statements, optional=skip_unknown)
        gin_statements.register_references(source, statements)
        for binding in statements:
            if not isinstance(binding, BindingStatement):
                continue
            if skip_unknown:
                self._bind_if_known(binding, names, source.place_of(binding))
            else:
                gin_statements.bind(binding, names, source.place_of(binding))
        gin_state.lengthen_ambiguous_references()

    def _bind_if_known(self, binding: BindingStatement, names: Names, place: str) -> None:
        if binding.arg_name and not names.find(binding.selector):
            return
        unknown = [
            each for each in gin_text.referenced_names(binding.value) if not names.find(each)
        ]
        if not unknown:
            gin_statements.bind(binding, names, place)
            return
        self.unknown += unknown
        # Gin binds a stand-in, which raises ValueError only if the setting is used.
        gin.parse_config(f"{gin_text.key_of(binding)} = {binding.value!r}", skip_unknown=True)

    def override(
        self,
        gin_params: Sequence[str],
        env: object = None,
        steps: int | None = None,
        seed: int | None = None,
    ) -> None:
        """Binds a command's `--gin_param`s and then its shorthands, over what is bound so far."""
        params = gin_files.from_params(gin_params)
        if env is None:
            env_kwargs.refuse_dropped_keys(params)
        self.apply(params)
        self.bind(env=env, steps=steps, seed=seed)
        self.check_macros()

    def bind(self, **values: object) -> None:
        """Binds the shorthands `env`, `steps` and `seed`, unless they are None."""
        for shorthand, value in values.items():
            if value is not None:
                gin.bind_parameter(_SHORTHANDS[shorthand], value)

    def check_macros(self) -> None:
        defined = gin_state.defined_macros()
        for name in gin_state.referenced_macros():
            if name not in defined:
                raise ConfigError(f"The macro %{name} has no value.{suggestion(name, defined)}")

    def check_all_used(self) -> None:
        """Refuses a binding of the user's that nothing has read. Call it once all is built."""
        used = gin_state.used() + gin_state.copied()
        for (scope, name), written in self._users_bindings.items():
            used_scopes = [used_scope for used_scope, used_name in used if used_name == name]
            if any(_encloses(scope, used_scope) for used_scope in used_scopes):
                continue
            if name == MACRO:
                if scope in gin_state.referenced_macros():
                    continue
                raise ConfigError(f"{written} defines a macro that nothing uses.")
            short = name.rpartition(".")[2]
            if used_scopes:
                hint = suggestion(scope, filter(None, used_scopes))
                raise ConfigError(
                    f"{written} has no effect: no {short} has the scope '{scope}'.{hint}"
                )
            raise ConfigError(
                f"{written} has no effect: this run uses no {short}.{hints.for_agent(short)}"
            )

    def text(self) -> str:
        """Returns every value that has been used so far.

        It also imports the modules that the calling script had imported for it, as another process
        would not know their classes.
        """
        used = users_modules(name for _, name in gin_state.used())
        missing = (used & self._callers_modules) - set(gin_state.imported_modules())
        imports = "".join(f"import {module}\n" for module in sorted(missing))
        return imports + gin_state.operative_text()

    def differences(self, stored_config: str) -> dict[str, tuple[str, str]]:
        """Returns the stored and the present value of each setting that has changed."""
        before = comparing.settings_of(stored_config)
        now = comparing.settings_of(self.text())
        # A setting that the stored run does not list, and that nobody has bound, is a new default.
        bound_now = now.keys() & comparing.settings_of(gin_state.bound_text()).keys()
        keys = before.keys() | bound_now
        before = comparing.defaults_of_classes_in(before) | before
        changes = {}
        for key in sorted(keys):
            old = before.get(key, "unset")
            new = now.get(key, "unset")
            if old != new and not is_about_the_machine(key):
                changes[key] = (old, new)
        return changes


def _binds(statement: Statement, key: str) -> bool:
    return isinstance(statement, BindingStatement) and gin_text.key_of(statement) == key


def _encloses(outer: str, inner: str) -> bool:
    """Whether a binding in the scope `outer` holds for a call in the scope `inner`."""
    return not outer or f"{inner}/".startswith(f"{outer}/")


def _code_named_by(command: Sequence[GinText], env: object) -> list[str]:
    named = [name for each in command for name in trust.code_named_by(gin_text.statements(each))]
    if isinstance(env, str) and ":" in env:
        named.append(env)
    return named
