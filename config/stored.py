"""Which statements of a stored config apply, and which of them name code that needs trust."""

from collections.abc import Collection, Sequence

from gin.config_parser import BindingStatement

from ..base import gin_text
from ..base.gin_text import Reference, Statement
from . import gin_state, names, trust
from .names import Names

# What says where and for how long an agent acts, and has no part in building it.
NOT_OF_THE_AGENT = {
    *("Env", "Evaluation", "Curriculum", "Symmetry", "SelfPlay"),
    *("Locomotion", "Commands", "Randomization", "Rewards", "Terrain"),
}


def agent_side(statements: Sequence[Statement], resolver: Names) -> list[Statement]:
    """Leaves out the envs and the callbacks, and the imports too if the rest can do without."""
    bindings = [each for each in statements if isinstance(each, BindingStatement)]
    settings = [each for each in bindings if each.arg_name and _may_build_the_agent(each)]
    macros = {gin_text.key_of(each): each for each in bindings if not each.arg_name}
    kept = _with_macros(settings, macros)
    referenced = [name for each in kept for name in gin_text.referenced_names(each.value)]
    if all(_was_ours(name, resolver) for name in referenced):
        return [each for each in kept if not each.arg_name or _configures_ours(each, resolver)]
    return [each for each in statements if not isinstance(each, BindingStatement)] + kept


def _may_build_the_agent(binding: BindingStatement) -> bool:
    owner = binding.selector.removeprefix("antics.")
    if owner == "Experiment":
        return binding.arg_name not in ("callbacks", "collector")
    return owner not in NOT_OF_THE_AGENT


def _with_macros(
    bindings: list[BindingStatement], macros: dict[str, BindingStatement]
) -> list[BindingStatement]:
    """Adds the macros that the bindings use, and those that these use in turn."""
    unused = dict(macros)
    kept = list(bindings)
    for binding in kept:  # It grows as macros are found.
        for leaf in gin_text.leaves(binding.value):
            if isinstance(leaf, Reference) and leaf.is_macro and leaf.text[1:] in unused:
                kept.append(unused.pop(leaf.text[1:]))
    return kept


def _configures_ours(binding: BindingStatement, resolver: Names) -> bool:
    found = resolver.find(binding.selector)
    if not (found and names.is_ours(found)):
        return False
    return any(map(found.takes, resolver.settings_of(binding.selector)))


def _was_ours(name: str, resolver: Names) -> bool:
    """Whether the name meant a class of Antics when the config was written.

    It could also be that of a user's class which is not imported yet. A config lists the settings
    of each class that it used, and these tell the two apart.
    """
    found = resolver.find(name)
    if not (found and names.is_ours(found)):
        return False
    listed = resolver.settings_of(name)
    if not listed:
        return not gin_state.defaults_of(found.name)
    return all(map(found.takes, listed))


def foreign_code(
    statements: Sequence[Statement], resolver: Names, named_by_command: Collection[str]
) -> list[str]:
    """Lists the code that the statements name, less Antics' own and the present command's.

    The modules that the command imports must have been imported.
    """
    # With a module come its env ids, and its configurables, which one another's defaults name.
    modules = {name.rpartition(":")[0] or name for name in named_by_command}

    def is_foreign(name: str) -> bool:
        if name in named_by_command:
            return False
        if ":" in name:
            return name.rpartition(":")[0] not in modules
        if not name.startswith("@"):
            return name not in modules
        found = resolver.find(name[1:], is_reference=True)
        return not found or not (names.is_ours(found) or names.module_of(found) in modules)

    return list(filter(is_foreign, trust.code_named_by(statements)))
