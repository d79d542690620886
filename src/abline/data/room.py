"""Whether work that needs every row at once would fit in memory."""

import sys
from contextlib import suppress
from pathlib import Path

from abline.results.errors import AblineError

SURELY_FREE = 64 << 20
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(rows: int, cells_a_row: int, purpose: str) -> None:
    # Joining the chunks holds them twice for a moment.
    needed = 2 * 8 * rows * cells_a_row
    if needed > SURELY_FREE and needed > (free := free_memory()):
        raise AblineError(
            f"{purpose} needs all {rows:,} rows in memory at once, about {_gigabytes(needed)}, and only "
            f"{_gigabytes(free)} is free. Use fewer columns, a sample of up to {rows * free // needed:,} "
            "rows, or a larger machine. lm, with its tests and checks, streams a table of any length."
        )


def free_memory() -> int:
    """The least of what the machine has free, and what a container or `ulimit` leaves this process."""
    import psutil

    process = psutil.Process()
    used, free = process.memory_info(), [psutil.virtual_memory().available]
    if sys.platform == "linux":
        for path in CONTAINER_LIMITS:
            with suppress(OSError, ValueError):  # no such container, or no limit
                free.append(int(Path(path).read_text()) - used.rss)
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - used.vms)
    return max(min(free), 0)


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
