"""Runs one client against the stub, each on a core of its own, and measures it from outside."""

import json
import os
import random
import shlex
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def read_lines(path: Path) -> Iterator[Json]:
    with path.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def write_lines(path: Path, rows: Sequence[Json]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def percentile(values: Sequence[float], rank: float) -> float:
    return sorted(values)[round(rank / 100 * (len(values) - 1))]


def tree_memory_mb(pid: int) -> float:
    """The proportional memory of a process and all its descendants."""
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parent = int(stat.read_text().rsplit(")", 1)[1].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    total, family = 0, [pid]
    for member in family:
        family += children.get(member, [])
        with suppress(OSError, IndexError):
            total += int(
                Path(f"/proc/{member}/smaps_rollup").read_text().split("Pss:")[1].split()[0]
            )
    return total * 1024 / 1e6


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

    @property
    def seconds(self) -> float:
        return (self.exited_ns - self.launched_ns) / 1e9


@dataclass
class Run:
    """A client's run, with each of its successful requests as the server saw it."""

    cost: Cost
    folder: Path
    rows: int
    succeeded: int
    tokens: int
    first_arrival_ns: int
    lateness_ms: list[float]
    ttft_error_ms: list[float]


class Rig:
    def __init__(self, binary: Path, scratch: Path) -> None:
        self.binary, self.scratch, self.numbers = binary, scratch, count()
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise SystemExit("the benchmark needs two cores")
        self.client_core, self.server_core = cores[-1], cores[-2]
        # The stub inherits it, and this script mostly waits.
        os.sched_setaffinity(0, {self.server_core})

    def new_path(self, suffix: str = "") -> Path:
        return self.scratch / f"{next(self.numbers)}{suffix}"

    def poisson_trace(self, rate: float, seconds: float, prompt: int, output: int) -> Path:
        rng, rows, now = random.Random(1), [], 0.0
        while now < seconds:
            rows.append({"timestamp": now * 1000, "input_length": prompt, "output_length": output})
            now += rng.expovariate(rate)
        return write_lines(self.new_path(".jsonl"), rows)

    @contextmanager
    def stub(self, ttft_ms: float, itl_ms: float) -> Iterator[tuple[str, Path]]:
        """Gives the URL, and the log that is complete once the block has ended."""
        log = self.new_path(".log")
        flags = ["--port=0", f"--ttft={ttft_ms}", f"--itl={itl_ms}", f"--log={log}"]
        command = [str(self.binary), "stub", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout
                yield process.stdout.readline().strip(), log
            finally:
                process.terminate()

    def measure(
        self, command: Sequence[object], whole_tree: bool = False, both_cores: bool = False
    ) -> Cost:
        """GNU time gives the largest process's peak; `whole_tree` also samples the sum of all."""
        usage, output = self.new_path(".time"), self.new_path(".out")
        cores = f"{self.client_core},{self.server_core}" if both_cores else self.client_core
        timed = ["taskset", "-c", cores, "time", "-q", "-f", "%U %S %M", "-o", usage]
        stolen_before = stolen_seconds(self.client_core)
        launched, tree_mb = time.time_ns(), 0.0
        with (
            output.open("w") as sink,
            subprocess.Popen([*map(str, [*timed, *command])], stdout=sink, stderr=sink) as process,
        ):
            while whole_tree and process.poll() is None:
                tree_mb = max(tree_mb, tree_memory_mb(process.pid))
                time.sleep(1)
        exited = time.time_ns()
        if process.returncode not in (0, 1):  # 1 is a run whose verdict is that it does not count.
            raise SystemExit(f"{command[0]} failed:\n{output.read_text()[-2000:]}")
        user, system, peak_kb = map(float, usage.read_text().split())
        stolen = stolen_seconds(self.client_core) - stolen_before
        return Cost(launched, exited, user + system, max(tree_mb, peak_kb * 1024 / 1e6), stolen)

    def run(
        self, template: str, trace: Path, ttft_ms: float, itl_ms: float, whole_tree: bool = False
    ) -> Run:
        folder = self.new_path()
        with self.stub(ttft_ms, itl_ms) as (url, log):
            command = template
            for name, value in {"trace": trace, "url": url, "out": folder}.items():
                command = command.replace(f"{{{name}}}", shlex.quote(str(value)))
            cost = self.measure(shlex.split(command), whole_tree)
        return compare_with_server(cost, folder, trace, log)

    def wrk_cpu_per_token(self, streams: int, seconds: int, ttft_ms: float, itl_ms: float) -> float:
        """Its requests pause a little at random, so that its streams do not move in step."""
        prompt = {"role": "user", "content": "word " * 1024}
        body = {"messages": [prompt], "stream": True, "max_tokens": 100}
        script = self.new_path(".lua")
        script.write_text(
            f"wrk.method = 'POST'\nwrk.body = [==[{json.dumps(body)}]==]\n"
            "function delay() return math.random(0, 19) end\n"
        )
        with self.stub(ttft_ms, itl_ms) as (url, log):
            flags = ["-t1", f"-c{streams}", f"-d{seconds}", "--timeout=60", f"-s{script}"]
            cost = self.measure(["wrk", *flags, url + "/v1/chat/completions"])
        streamed_ms = [
            (cost.exited_ns - entry["first_token_ns"]) / 1e6 for entry in read_lines(log)
        ]
        tokens: float = sum(min(100, max(0, 1 + ms // itl_ms)) for ms in streamed_ms)
        return cost.cpu_s / tokens


def compare_with_server(cost: Cost, folder: Path, trace: Path, log: Path) -> Run:
    """Joins the client's records to the server's log by X-Request-ID."""
    served = {entry["request_id"]: entry for entry in read_lines(log)}
    timestamps = [row["timestamp"] for row in read_lines(trace)]
    offsets_ns, ttft_errors, tokens = [], [], 0
    for record in read_lines(folder / "profile_export.jsonl"):
        if record.get("error"):
            continue
        entry, metrics = served[record["metadata"]["x_request_id"]], record["metrics"]
        due_ms = timestamps[record["metadata"]["session_num"]] - timestamps[0]
        offsets_ns.append(entry["arrived_ns"] - round(due_ms * 1e6))
        true_ttft_ms = (entry["first_token_ns"] - entry["arrived_ns"]) / 1e6
        ttft_errors.append(abs(metrics["time_to_first_token"]["value"] - true_ttft_ms))
        tokens += metrics["output_sequence_length"]["value"]
    if not offsets_ns:
        raise SystemExit(f"no request of {folder} succeeded")
    # A client that does not say when its schedule began gets the start that suits it best.
    info = folder / "run.json"
    start_ns = json.loads(info.read_text())["start_ns"] if info.exists() else min(offsets_ns)
    lateness = [(offset - start_ns) / 1e6 for offset in offsets_ns]
    first_arrival = min(entry["arrived_ns"] for entry in served.values())
    return Run(
        cost, folder, len(timestamps), len(lateness), tokens, first_arrival, lateness, ttft_errors
    )
