"""Usage: antics compare DIR... [flags]

Compares the runs in or below the folders. Runs that differ only in their seed form a group.
"""

import json

from absl import flags

from ... import api
from ...base.errors import ConfigError
from ...runs import compare

TAKES_ARGUMENTS = True


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("output", None, "A .png, .svg or .pdf file for the curves.", values)
    references = "A JSON file with each task's returns that count as 0 and 1, for a sum over tasks."
    flags.DEFINE_string("references", None, references, values)
    flags.DEFINE_bool("json", False, "Print JSON, with one object for each group.", values)


def run(values: flags.FlagValues, *folders: str) -> str:
    if not folders:
        raise ConfigError("Name the runs, or a folder above them: antics compare DIR...")
    summaries = api.compare(folders, output=values.output, references=values.references)
    return json.dumps(summaries) if values.json else compare.table(summaries)
