"""The clients' command lines, and what the server's log shows of a client's run."""

import json
import shlex
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from bench.rig import Cost, Json, Rig, read_lines


@dataclass
class Client:
    """A command line for each kind of load that it can make."""

    name: str
    on_schedule: str = ""  # All have {trace}, {url} and {out}.
    start_of_trace: str | None = None  # These have {seconds} too,
    closed_loop: str | None = None  # and these {concurrency}.
    lanes: str | None = None
    binary: Path | None = None  # Of a build of replay.
    has_records: bool = True  # In {out}/profile_export.jsonl.
    is_slow: bool = False  # It needs both cores, and runs in fewer rounds.


def replay(binary: Path, name: str = "replay") -> Client:
    run = shlex.quote(str(binary)) + " run {trace} --url {url} --out {out} --model timed --no-probe"
    timed = run + " --duration {seconds}"
    return Client(
        name,
        on_schedule=run,
        start_of_trace=timed,
        closed_loop=timed + " --closed-loop --loop --concurrency {concurrency}",
        lanes=timed + " --lanes {concurrency} --grace-period 5 --lane-warmup-requests 0"
        " --start-range 0,1",
        binary=binary,
    )


def aiperf(command: str) -> Client:
    """It takes its token counts from the server, as replay does, which spares it a tokenizer."""
    profile = (
        f"env AIPERF_DATASET_MMAP_CACHE_ENABLED=false {command} --input-file {{trace}}"
        " --url {url} --artifact-dir {out} --model timed --streaming --use-server-token-count"
        " --no-gpu-telemetry --no-server-metrics --ui none --random-seed 42"
    )
    mooncake = profile + " --custom-dataset-type mooncake_trace"
    timed = " --benchmark-duration {seconds} --concurrency {concurrency}"
    return Client(
        "AIPerf",
        on_schedule=mooncake + " --fixed-schedule",
        start_of_trace=mooncake + " --fixed-schedule --fixed-schedule-end-offset {seconds}000",
        closed_loop=mooncake + timed + " --no-fixed-schedule",
        lanes=profile + timed + " --benchmark-grace-period 5 --custom-dataset-type weka_trace"
        " --scenario inferencex-agentx-mvp --unsafe-override --allow-dataset-wrap",
        is_slow=True,
    )


def endpoints(command: str) -> Client:
    """MLPerf's HTTP client, with one worker. It asks for 100 tokens, and takes no trace."""
    flags = (
        " --endpoint {url}/v1/chat/completions --stream --no-pin --num-workers 1"
        " --prompt-length 5120 --duration {seconds} --max-concurrency {concurrency}"
    )
    return Client("MLPerf endpoints", closed_loop=command + flags, has_records=False)


WRK = Client(
    "wrk",
    closed_loop="wrk -t1 -c{concurrency} -d{seconds} --timeout=60"
    f" -s{shlex.quote(str(Path(__file__).with_name('streams.lua')))}"
    " {url}/v1/chat/completions -- {pause_ms}",
    has_records=False,
)


@dataclass
class Served:
    """A successful request: the server's times of it, and what the client recorded."""

    server: Json
    metadata: Json
    ttft_ms: float


@dataclass
class Run:
    cost: Cost
    start_ns: int | None  # When its schedule began, if the client says.
    end_ns: int | None
    first_arrival_ns: int
    tokens: int
    served: list[Served]  # In the order of their arrival.

    @property
    def launch_s(self) -> float:
        return (self.first_arrival_ns - self.cost.launched_ns) / 1e9

    def lateness_ms(self, trace: Path) -> list[float]:
        """Where the start of the schedule is unknown, the most punctual request was on time."""
        due_ms = [row["timestamp"] for row in read_lines(trace)]
        starts_ns = [
            one.server["arrived_ns"]
            - round((due_ms[one.metadata["session_num"]] - due_ms[0]) * 1e6)
            for one in self.served
        ]
        start_ns = self.start_ns or min(starts_ns)
        return [(start - start_ns) / 1e6 for start in starts_ns]

    def ttft_errors_ms(self) -> list[float]:
        return [
            abs(one.ttft_ms - (one.server["first_token_ns"] - one.server["arrived_ns"]) / 1e6)
            for one in self.served
        ]

    def server_delays_ms(self) -> list[float]:
        """How long each request lay unread. No other figure includes that."""
        return [(one.server["read_ns"] - one.server["arrived_ns"]) / 1e6 for one in self.served]

    def next_turns(self) -> Iterator[tuple[Served, Served]]:
        conversations = defaultdict(list)
        for one in self.served:
            conversations[one.server["conversation"]].append(one)
        for turns in conversations.values():
            for before, after in pairwise(turns):
                if after.metadata["turn_index"] == before.metadata["turn_index"] + 1:
                    yield before, after


def pause_ms(ended: Served, began: Served) -> float:
    """From the last token of one request to the arrival of another."""
    return float(began.server["arrived_ns"] - ended.server["last_token_ns"]) / 1e6


def play(
    rig: Rig,
    client: Client,
    template: str,
    pace_ms: tuple[float, float],
    watched: bool,
    values: dict[str, object],
) -> tuple[Cost, list[Json], Path]:
    """Gives the server's log and the client's folder. `pace_ms` is the server's TTFT and ITL."""
    folder = rig.new_path()
    with rig.server(*pace_ms) as (url, log):
        for name, value in (values | {"url": url, "out": folder}).items():
            template = template.replace(f"{{{name}}}", shlex.quote(str(value)))
        cost = rig.measure(shlex.split(template), watched, both_cores=client.is_slow)
    entries = list(read_lines(log))
    if not entries:
        raise SystemExit(f"no request reached the server from: {template}")
    return cost, entries, folder


def run_client(
    rig: Rig,
    client: Client,
    template: str,
    pace_ms: tuple[float, float],
    needs_memory: bool = False,
    **values: object,
) -> Run:
    watched = needs_memory and not client.binary  # A peer may be many processes.
    cost, log, folder = play(rig, client, template, pace_ms, watched, values)
    logged = {entry["request_id"]: entry for entry in log}
    served, failed = [], 0
    for record in read_lines(folder / "profile_export.jsonl"):
        metadata, ttft = record["metadata"], record["metrics"].get("time_to_first_token")
        if metadata["benchmark_phase"] != "profiling" or metadata["was_cancelled"]:
            continue
        if ttft:
            served.append(Served(logged[metadata["x_request_id"]], metadata, ttft["value"]))
        else:
            failed += 1
    if failed:
        print(f"{client.name}: {failed} requests failed, and are in no figure", file=sys.stderr)
    if not served:
        raise SystemExit(f"no request succeeded in: {template}")
    start_ns, end_ns = (
        json.loads(file.read_text())[key] if file.exists() else None
        for file, key in ((folder / "run.json", "start_ns"), (folder / "end.json", "end_ns"))
    )
    shutil.rmtree(folder)
    return Run(
        cost,
        start_ns,
        end_ns,
        first_arrival_ns=min(entry["arrived_ns"] for entry in logged.values()),
        tokens=sum(entry["tokens"] for entry in logged.values()),
        served=sorted(served, key=lambda one: int(one.server["arrived_ns"])),
    )
