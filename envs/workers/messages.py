"""What a worker sends back. Plain tuples, as they are pickled at every step."""

from typing import Any

from ...base.errors import AnticsError
from ..batch import EpisodeStart

# The fields of `Steps`, with the rows as bytes.
PackedSteps = tuple[bytes, dict[int, dict[str, float]], dict[int, EpisodeStart]]
Answer = Any  # What the method of `Server` that was asked for has returned.
# The answer; a refusal or a traceback; and warnings.
Reply = tuple[Answer, AnticsError | str | None, list[str]]
