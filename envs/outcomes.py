"""The numbers that come with the end of a game."""

import collections
import statistics
from collections.abc import Collection, Mapping

import numpy as np

RATES = "win_rate", "loss_rate"
_SEATS_REPORTED = 16
# A report has the mean of each over the episodes that had it.
KEYS = (*RATES, *(f"{rate}/seat_{seat}" for seat in range(_SEATS_REPORTED) for rate in RATES))


def of_seat(returns: np.ndarray, seat: int) -> dict[str, float]:
    """A seat has lost if another has a higher return, and else won if another has a lower one."""
    has_lost = (returns > returns[seat]).any()
    has_won = not has_lost and (returns < returns[seat]).any()
    rates = dict(zip(RATES, (float(has_won), float(has_lost)), strict=True))
    return rates | {f"{rate}/seat_{seat}": value for rate, value in rates.items()} | {"seat": seat}


def mean_info(by_seat: Mapping[str, float], seats: Collection[int]) -> dict[str, float]:
    """Takes the numbers of the seats' last infos, as "0/key", and averages those of some seats."""
    values = collections.defaultdict[str, list[float]](list)
    for name, value in by_seat.items():
        seat, _, key = name.partition("/")
        if int(seat) in seats:
            values[key].append(value)
    return {key: statistics.fmean(each) for key, each in values.items()}
