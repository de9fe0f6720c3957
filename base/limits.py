"""How much of the machine this process may really use. In a container, less than it sees."""

import math
import os
from pathlib import Path

from .errors import ConfigError

# Defaults of `Machine` that are needed before it can be imported, as that loads TensorFlow.
OUTAGE_SECONDS, WORKER_TIMEOUT = 900.0, 120.0
_CGROUP = Path("/sys/fs/cgroup")


def available_cpus(cgroup: Path = _CGROUP) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _words(cgroup / "cpu.max") or [
        *_words(cgroup / "cpu/cpu.cfs_quota_us"),
        *_words(cgroup / "cpu/cpu.cfs_period_us"),
    ]
    if len(quota) == 2 and quota[0].isdigit():
        return min(cores or 1, math.ceil(int(quota[0]) / int(quota[1])))
    return cores or 1


def available_memory(cgroup: Path = _CGROUP) -> int:
    """Returns bytes."""
    limits = _words(cgroup / "memory.max") + _words(cgroup / "memory/memory.limit_in_bytes")
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *(int(limit) for limit in limits if limit.isdigit())])


def check_fits(size: float, what: str) -> None:
    """Refuses a setting that needs `size` bytes, if that is more than there is."""
    if size > (limit := available_memory()):
        raise ConfigError(
            f"{what} needs about {size / 2**30:,.1f} GiB of memory, "
            f"and the limit here is {limit / 2**30:,.1f} GiB."
        )


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
