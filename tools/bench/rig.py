"""Runs commands and the timing server, each on a core of its own, and measures from outside."""

import json
import os
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def read_lines(path: Path) -> Iterator[Json]:
    with path.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def write_lines(path: Path, rows: Iterable[Json]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def percentile(values: Sequence[float], rank: float) -> float:
    return sorted(values)[round(rank / 100 * (len(values) - 1))]


@dataclass
class Usage:
    """Of a process and all its descendants, at one moment."""

    time_ns: int
    cpu_s: float = 0
    memory_mb: float = 0  # Shared pages count in proportion.


def usage_of_tree(pid: int) -> Usage:
    children: dict[int, list[int]] = {}
    ticks = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = stat.read_text().rsplit(")", 1)[1].split()
            children.setdefault(int(fields[1]), []).append(int(stat.parent.name))
            ticks[int(stat.parent.name)] = int(fields[11]) + int(fields[12])
    usage, family = Usage(time.time_ns()), [pid]
    for member in family:
        family += children.get(member, [])
        usage.cpu_s += ticks.get(member, 0) / os.sysconf("SC_CLK_TCK")
        with suppress(OSError, IndexError):
            rollup = Path(f"/proc/{member}/smaps_rollup").read_text()
            usage.memory_mb += int(rollup.split("Pss:")[1].split()[0]) * 1024 / 1e6
    return usage


def stolen_seconds(core: int) -> float:
    """For how long a virtual machine's host has kept this core from running, since boot."""
    lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    ticks = next(fields[8] for fields in lines if fields[0] == f"cpu{core}")
    return int(ticks) / os.sysconf("SC_CLK_TCK")


@dataclass
class Cost:
    """What one command took, from its launch to its exit."""

    launched_ns: int
    exited_ns: int
    cpu_s: float
    memory_mb: float
    stolen_s: float
    samples: list[Usage]  # If it was watched.

    @property
    def seconds(self) -> float:
        return (self.exited_ns - self.launched_ns) / 1e9


class Rig:
    def __init__(self, binary: Path, scratch: Path) -> None:
        self.binary, self.scratch, self.numbers = binary, scratch, count()
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise SystemExit("the benchmark needs two cores")
        self.client_core, self.server_core = cores[-1], cores[-2]
        # The server inherits it, and this script mostly waits.
        os.sched_setaffinity(0, {self.server_core})

    def new_path(self, suffix: str = "") -> Path:
        return self.scratch / f"{next(self.numbers)}{suffix}"

    @contextmanager
    def server(self, ttft_ms: float, itl_ms: float) -> Iterator[tuple[str, Path]]:
        """Gives the URL, and the log that is there once the block has ended."""
        log = self.new_path(".log")
        command = map(str, [self.binary.with_name("timing_server"), ttft_ms, itl_ms, log])
        with subprocess.Popen([*command], stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout
                yield process.stdout.readline().strip(), log
            finally:
                process.terminate()

    def measure(
        self, command: Sequence[object], watched: bool = False, both_cores: bool = False
    ) -> Cost:
        """GNU time gives the largest process's peak; if `watched`, all of them are sampled too."""
        usage, output = self.new_path(".time"), self.new_path(".out")
        cores = f"{self.client_core},{self.server_core}" if both_cores else self.client_core
        timed = ["taskset", "-c", cores, "time", "-q", "-f", "%U %S %M", "-o", usage]
        stolen_before = stolen_seconds(self.client_core)
        launched, samples = time.time_ns(), []
        with (
            output.open("w") as sink,
            subprocess.Popen([*map(str, [*timed, *command])], stdout=sink, stderr=sink) as process,
        ):
            while watched and process.poll() is None:
                samples.append(usage_of_tree(process.pid))
                time.sleep(1)
        exited = time.time_ns()
        if process.returncode not in (0, 1):  # 1 is a run whose verdict is that it does not count.
            raise SystemExit(f"{command[0]} failed:\n{output.read_text()[-2000:]}")
        user, system, peak_kb = map(float, usage.read_text().split())
        stolen = stolen_seconds(self.client_core) - stolen_before
        memory_mb = max([peak_kb * 1024 / 1e6, *(sample.memory_mb for sample in samples)])
        return Cost(launched, exited, user + system, memory_mb, stolen, samples)
