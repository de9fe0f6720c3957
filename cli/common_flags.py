"""Flags that several commands have."""

from absl import flags

from ..base.errors import ConfigError


class _WholeNumber(flags.ArgumentParser):
    def parse(self, argument: str) -> int:
        try:
            if (number := float(argument)).is_integer():
                return int(argument) if argument.isdecimal() else int(number)
        except ValueError:
            pass
        raise ValueError("it must be a whole number, such as 50000, 1e6 or 1_000_000.")


def required(values: flags.FlagValues, name: str) -> str:
    if not values[name].value:
        raise ConfigError(f"--{name} is required. {values[name].help}")
    return str(values[name].value)


def define_root_dir(values: flags.FlagValues) -> None:
    flags.DEFINE_string("root_dir", None, "The run's folder: a path, or gs://bucket/path.", values)


def define_checkpoint(values: flags.FlagValues) -> None:
    flags.DEFINE_string("checkpoint", "latest", "latest, best or a step.", values)


def define_env(values: flags.FlagValues) -> None:
    flags.DEFINE_string("env", None, "A Gymnasium id, module:Id or envpool/Id.", values)


def define_gin_param(values: flags.FlagValues) -> None:
    flags.DEFINE_multi_string(
        "gin_param", [], "A binding, such as Env.count=8. Repeatable.", values
    )
    flags.DEFINE_alias("gin_bindings", "gin_param", values)
    values["gin_bindings"].help = "The same as --gin_param."


def define_training(values: flags.FlagValues) -> None:
    define_root_dir(values)
    flags.DEFINE_multi_string(
        "gin_file",
        [],
        "An experiment (see `antics list`) or a path. Repeatable. By default ppo_kl_ant in a new "
        "folder, and the stored config in an existing one.",
        values,
    )
    define_gin_param(values)
    define_env(values)
    flags.DEFINE(_WholeNumber(), "steps", None, "The budget. A larger one extends a run.", values)
    flags.DEFINE_integer("seed", None, "By default one is chosen, and stored.", flag_values=values)
    flags.DEFINE_string("init_from", None, "A run whose weights a new run starts from.", values)
    flags.DEFINE_bool("allow_config_change", False, "Resume with other settings.", values)
