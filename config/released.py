"""Keeps the command that began a run good for it, after its experiment has been retuned.

`gin/earlier/NAME.gin` lists the values that releases have shipped in NAME, and that have changed
since. Those that a stored run has are bound again, right after today's file.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ..base import gin_text
from ..base.gin_text import GinText
from .gin_files import SHIPPED


def earlier_values(experiment: str) -> list[tuple[str, str]]:
    """Returns (setting, value). A setting that was retuned twice comes twice."""
    path = SHIPPED / "earlier" / f"{experiment}.gin"
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return [binding for line in lines for binding in gin_text.bindings(line).items()]


def with_earlier_values(
    sources: Iterable[GinText], stored: Mapping[str, str], resumes: bool
) -> Iterator[GinText]:
    """`stored` is the config of the run to resume, or else of the run to start from."""
    for source in sources:
        yield source
        earlier = [] if source.is_users else earlier_values(Path(source.origin).stem)
        kept = [(name, value) for name, value in earlier if stored.get(name) == value]
        # A run of another experiment may share a few of the values by chance.
        if resumes or 2 * len(kept) > len(earlier):
            yield source._replace(text="\n".join(f"{name} = {value}" for name, value in kept))
