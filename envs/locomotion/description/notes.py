"""Sentences for the report of `antics robot`, each about one or more parts of the robot."""

import collections


class Notes:
    """Gathers the parts that the same thing is to be said of."""

    def __init__(self) -> None:
        self._names = collections.defaultdict[str, dict[str, None]](dict)

    def add(self, opening: str, name: str) -> None:
        """The sentence will be the `opening`, and then all the names that it was given with."""
        self._names[opening][name] = None

    def sentences(self) -> list[str]:
        return [f"{opening} {', '.join(names)}." for opening, names in self._names.items()]
