"""Reads the memory and CPU usage of processes from /proc."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class MemoryUsage(NamedTuple):
    proportional_mb: float  # PSS: a shared page is divided among the processes that map it
    private_mb: float
    anonymous_mb: float  # the part of `proportional_mb` that no file backs
    copied_mb: float  # the part of `anonymous_mb` that is copy-on-write pages of the index


def read_process_memory(pid: int) -> MemoryUsage:
    mappings = Path(f"/proc/{pid}/smaps").read_text().split("VmFlags")
    totals = Path(f"/proc/{pid}/smaps_rollup").read_text()  # the only source of Pss_Anon
    index_mappings = "".join(mapping for mapping in mappings if ".npy" in mapping)
    return MemoryUsage(
        proportional_mb=_sum_megabytes("Pss", totals),
        private_mb=_sum_megabytes("Private_(?:Clean|Dirty)", totals),
        anonymous_mb=_sum_megabytes("Pss_Anon", totals),
        copied_mb=_sum_megabytes("Anonymous", index_mappings),
    )


def _sum_megabytes(field_pattern: str, text: str) -> float:
    kibibytes = re.findall(rf"\n{field_pattern}: +(\d+) kB", text)
    return sum(map(int, kibibytes)) * 1024 / 1e6


def read_tree_cpu_seconds(root_pid: int) -> float:
    """Return the user and system time of `root_pid` and its running descendants."""
    tick_count = 0
    for pid in list_process_tree(root_pid):
        with suppress(OSError):  # the process has exited
            tick_count += sum(map(int, _read_stat_fields(Path(f"/proc/{pid}/stat"))[11:13]))
    return tick_count / os.sysconf("SC_CLK_TCK")


def _read_stat_fields(stat_path: Path) -> list[bytes]:
    """Return the fields after the process's name."""
    return stat_path.read_bytes().rpartition(b")")[2].split()


def list_process_tree(root_pid: int) -> list[int]:
    """Return `root_pid` and its descendants, in breadth-first order."""
    children_by_pid: dict[int, list[int]] = {}
    for stat_path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # the process has exited
            parent_pid = int(_read_stat_fields(stat_path)[1])
            children_by_pid.setdefault(parent_pid, []).append(int(stat_path.parent.name))
    pids = [root_pid]
    for pid in pids:
        pids += children_by_pid.get(pid, [])
    return pids
