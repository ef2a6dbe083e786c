"""How many threads this process can keep busy."""

import os
from pathlib import Path


def usable_cpus(
    cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """The CPUs allowed by affinity and quota. Runtimes count the host's, and get throttled."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [_quota(folder) for folder in _own_cgroups(cgroups, membership)]
    return max(1, int(min([cpus, *filter(None, quotas)])))


def _own_cgroups(root: Path, membership: Path) -> list[Path]:
    """This process's CPU cgroups and their ancestors, any of which can set the limit."""
    folders = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            mount, own = root / "cpu" if controllers else root, Path(path.lstrip("/"))
            folders += [mount / level for level in (own, *own.parents)]
    return folders


def _quota(folder: Path) -> float | None:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        if (folder / names[0]).exists():
            quota, period = " ".join((folder / name).read_text() for name in names).split()
            return None if quota in ("max", "-1") else int(quota) / int(period)
    return None
