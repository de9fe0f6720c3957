"""Lists what users may rely on. To pin a release: python tests/release/surface.py > FILE.json"""

import contextlib
import dataclasses
import importlib
import inspect
import json
import tempfile

import gin
from absl import flags

import antics
from antics.cli import main

MODULES = "antics", "antics.agents", "antics.envs"
METHODS = {  # Those that the manual names.
    "antics.agents.OnPolicyAgent": ["predict", "minibatch_loss"],
    "antics.agents.Agent": ["train", "initialize"],
    "antics.envs.BatchedEnvironment": ["reset", "step", "close"],
}


def _default(owner, parameter):
    value = parameter.default
    if value is parameter.empty or isinstance(value, property):  # `TFAgent` has the specs as such.
        return "required"
    field = getattr(owner, "__dataclass_fields__", {}).get(parameter.name)
    if field and field.default_factory is not dataclasses.MISSING:
        return f"{field.default_factory.__name__}()"
    return f"@{value.__name__}" if callable(value) else repr(value)


def _parameters(name, function):
    found = {name: "exists"}
    if isinstance(function, type) and issubclass(function, BaseException):
        return found | {f"{name}.exit_status": repr(function.exit_status)}
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = f" at {place}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
        found[f"{name}({parameter.name})"] = _default(function, parameter) + where
    return found


def python_names():
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, name = getattr(module, name), f"{module.__name__}.{name}"
            found |= _parameters(name, value)
            for method in METHODS.get(name, ()):
                found |= _parameters(f"{name}.{method}", getattr(value, method))
    return found


def command_flags():
    found = {}
    for command in main.COMMANDS:
        importlib.import_module(f"antics.cli.{command}_command").define_flags(
            values := flags.FlagValues()
        )
        found[f"antics {command}"] = "exists"
        found |= {f"antics {command} --{name}": repr(values[name].default) for name in values}
    return found


def gin_names():
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(antics.ConfigError):
        antics.train(folder, gin_params="Env.count = 0")  # A call of the API registers every name.
    found = {}
    for name, configurable in gin.config._REGISTRY.items():
        if name.startswith("antics."):
            found[f"gin {name}"] = "exists"
            for parameter in inspect.signature(configurable.wrapped).parameters.values():
                if parameter.name not in (configurable.denylist or ()):
                    found[f"gin {name}.{parameter.name}"] = _default(
                        configurable.wrapped, parameter
                    )
    return found


def experiments():
    from antics.cli import list_command

    return {
        f"experiment {line.split()[0]}": "exists" for line in list_command.run(None).split("\n")
    }


def everything():
    return python_names() | command_flags() | gin_names() | experiments()


if __name__ == "__main__":
    print(json.dumps(everything(), indent=0, sort_keys=True))
