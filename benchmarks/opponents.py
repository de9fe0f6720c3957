"""Scores a run of tic-tac-toe against a perfect player, or of Connect Four against a careful one.

A board has a plane for the player's own pieces, and then one for its opponent's.
"""

import argparse
import functools
import json

import numpy as np
from scipy.signal import convolve2d

import antics

Observation = dict[str, np.ndarray]
_random = np.random.default_rng(0)


def has_line(pieces: np.ndarray, length: int) -> bool:
    row = np.ones((1, length))
    lines = row, row.T, np.eye(length), np.eye(length)[::-1]
    return any((convolve2d(pieces, line, "valid") == length).any() for line in lines)


@functools.cache
def move_values(own: frozenset[int], other: frozenset[int]) -> dict[int, int]:
    """Returns 1, 0 or -1 for each free square of tic-tac-toe, if both play their best from then."""
    values = {}
    for square in set(range(9)) - own - other:
        taken = own | {square}
        if has_line(np.isin(np.arange(9), list(taken)).reshape(3, 3), 3):
            values[square] = 1
        else:
            values[square] = -max(move_values(other, taken).values(), default=0)
    return values


def perfect(observation: Observation) -> int:
    """Breaks ties at random."""
    planes = observation["observation"].reshape(9, 2).T
    own, other = (frozenset(np.flatnonzero(plane).tolist()) for plane in planes)
    values = move_values(own, other)
    best = max(values.values())
    return _random.choice([square for square, value in values.items() if value == best])


def careful(observation: Observation) -> int:
    """Takes any win, or else blocks any loss, or else drops its piece at random."""
    board = observation["observation"]
    columns = np.flatnonzero(observation["action_mask"])
    lowest_free_rows = (board.sum(axis=2) == 0).sum(axis=0) - 1
    for player in (0, 1):
        for column in columns:
            pieces = board[..., player].copy()
            pieces[lowest_free_rows[column], column] = 1
            if has_line(pieces, 4):
                return column
    return _random.choice(columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("opponent", choices=["perfect", "careful"])
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--episodes", type=int, default=1000)
    arguments = parser.parse_args()
    opponent = perfect if arguments.opponent == "perfect" else careful
    for run in arguments.runs:
        report = antics.evaluate(run, episodes=arguments.episodes, seed=100, opponent=opponent)
        print(run, json.dumps({key: value for key, value in report.items() if "_rate" in key}))


if __name__ == "__main__":
    main()
