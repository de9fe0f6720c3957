"""Usage: antics eval --root_dir=DIR [flags]

Scores a trained policy, with its most likely actions, or those of all the runs below DIR. If
another user's run names code of theirs, such as an env, that code runs only with --trust.
"""

import json

from absl import flags

from ... import api
from ...base.errors import VideoError
from ...runs.archives import Record
from ...runs.outcomes import rates_text
from .. import common_flags


def define_flags(values: flags.FlagValues) -> None:
    common_flags.define_playing(values)
    flags.DEFINE_string("video", None, "An .mp4 or .gif file in which to film an episode.", values)
    flags.DEFINE_bool("per_episode", False, "List each episode's seed, return and info.", values)
    flags.DEFINE_bool("json", False, "Print one JSON object.", values)


def run(values: flags.FlagValues) -> str:
    arguments = common_flags.playing(values)
    try:
        report = api.evaluate(**arguments, video=values.video, per_episode=values.per_episode)
    except VideoError as error:
        error.output = _format(dict(error.report), values.json)
        raise
    output = _format(report, values.json)
    if _is_of_several_runs(report):
        common_flags.raise_if_any_failed(report, output)
    return output


def _is_of_several_runs(report: Record) -> bool:
    return all(isinstance(value, dict) for value in report.values())


def _format(report: Record, as_json: bool) -> str:
    if as_json:
        return json.dumps(report)
    if _is_of_several_runs(report):
        return "\n".join(f"{name}: {_as_text(each)}" for name, each in report.items())
    return _as_text(report)


def _as_text(report: Record) -> str:
    if "error" in report:
        return report["error"]
    summary = (
        f"Return {report['return_mean']:.5g} ± {report['return_std']:.4g} over "
        f"{report['episodes']} episodes of mean length {report['length_mean']:.4g}"
        f"{rates_text(report)}, at step {report['env_steps']}."
    )
    seats = [key.rpartition("_")[2] for key in report if key.startswith("win_rate/")]
    by_seat = [
        f"  From seat {seat}, it won {report[f'win_rate/seat_{seat}']:.1%} "
        f"and lost {report[f'loss_rate/seat_{seat}']:.1%}."
        for seat in seats
    ]
    return "\n".join([summary, *by_seat, *map(_episode_line, report.get("per_episode", ()))])


def _episode_line(episode: Record) -> str:
    fields = [(key, episode[key]) for key in ("return", "length")] + list(episode["info"].items())
    numbers = [f"{key} {value:.6g}" for key, value in fields if value is not None]
    seed = "no seed of its own" if episode["seed"] is None else f"seed {episode['seed']}"
    return f"  {seed}: {', '.join(numbers)}"
