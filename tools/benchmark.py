#!/usr/bin/env python3
"""Measure how much a replay client shows in its own numbers. docs/performance.md has the method.

Needs two quiet cores, GNU time and wrk. A peer is a command line with {trace}, {url} and {out}
that replays a Mooncake trace on its fixed schedule and writes AIPerf's profile_export.jsonl.
"""

import argparse
import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from agent_corpus import write_corpus
from benchmark_rig import Cost, Rig, Run, percentile, read_lines, write_lines
from gateway_log import write_log

TTFT_MS, ITL_MS, PROMPT, OUTPUT = 50, 10, 1024, 100
ROUNDS = 3
Figures = Iterator[tuple[str, str]]


@dataclass
class Bench:
    rig: Rig
    command: str
    is_replay: bool
    seconds: int
    conversation: Path

    def poisson(self, rate: float, share: float = 1, itl_ms: float = ITL_MS) -> Run:
        trace = self.rig.poisson_trace(rate, self.seconds * share, PROMPT, OUTPUT)
        return self.rig.run(self.command, trace, TTFT_MS, itl_ms)


def ms(*values: float) -> str:
    return " / ".join(f"{v:.2g}" if v < 10 else f"{v:,.0f}" for v in values) + " ms"


def stolen(*runs: Run) -> str:
    return f"{sum(run.cost.stolen_s for run in runs) / sum(run.cost.seconds for run in runs):.1%}"


def conversation(bench: Bench) -> Figures:
    """replay loads the whole trace and cuts it; a peer is spared that, and gets only the start."""
    if bench.is_replay:
        run = bench.rig.run(bench.command + " --duration 28", bench.conversation, TTFT_MS, ITL_MS)
    else:
        start = [row for row in read_lines(bench.conversation) if row["timestamp"] < 28_000]
        trace = write_lines(bench.rig.new_path(".jsonl"), start)
        run = bench.rig.run(bench.command, trace, TTFT_MS, ITL_MS, whole_tree=True)
    launch_s = (run.first_arrival_ns - run.cost.launched_ns) / 1e9
    yield "Launch to first request, conversation trace", f"{launch_s:.2g} s"
    yield "Peak memory, first 28 s of it", f"{run.cost.memory_mb:,.0f} MB"
    yield "Lateness p99 on its bursts", ms(percentile(run.lateness_ms, 99))


def moderate(bench: Bench) -> Figures:
    run = bench.poisson(50)
    lateness = (percentile(run.lateness_ms, rank) for rank in (50, 99))
    yield "Lateness p50 / p99 at 50 req/s", ms(*lateness)
    yield "TTFT error p99 at 50 req/s", ms(percentile(run.ttft_error_ms, 99))
    yield "Time stolen by the host at 50 req/s", stolen(run)


def heavy(bench: Bench) -> Figures:
    """What a token costs drifts with the machine, so the client and wrk take turns."""
    streams = round(500 * (TTFT_MS + (OUTPUT - 1) * ITL_MS) / 1000)
    runs, floors = [], []
    for _ in range(ROUNDS if bench.is_replay else 1):
        runs.append(bench.poisson(500, share=1 / 3))
        floors.append(bench.rig.wrk_cpu_per_token(streams, bench.seconds // 3, TTFT_MS, ITL_MS))
    lateness = percentile([value for run in runs for value in run.lateness_ms], 99)
    error = percentile([value for run in runs for value in run.ttft_error_ms], 99)
    yield "Lateness / TTFT error p99 at 500 req/s", ms(lateness, error)
    yield "Time stolen by the host at 500 req/s", stolen(*runs)
    cpu, floor = median(run.cost.cpu_s / run.tokens for run in runs), median(floors)
    yield (
        f"CPU a token at 500 req/s ({streams} streams)",
        f"{cpu * 1e6:.1f} µs, {cpu / floor:.2f} × wrk's {floor * 1e6:.1f}",
    )


def events(bench: Bench) -> Figures:
    runs = (bench.poisson(6000, share=1 / 6, itl_ms=0) for _ in range(ROUNDS))
    rate = median(run.tokens / run.cost.cpu_s for run in runs)
    yield "SSE events a CPU-second, 100 at once", f"{rate / 1e6:.2f} M"


def flood(bench: Bench) -> Figures:
    trace = bench.rig.poisson_trace(20_000, bench.seconds / 3, 128, 1)
    run = bench.rig.run(bench.command, trace, 0, 0)
    verdict = json.loads((run.folder / "profile_export_aiperf.json").read_text())["verdict"]
    said = "says so" if any("was late" in text for text in verdict["warnings"]) else "no warning"
    late = ms(percentile(run.lateness_ms, 99))
    yield "20,000 req/s offered", f"{run.rows - run.succeeded} failed; p99 {late} late; {said}"


def idle(bench: Bench) -> Figures:
    run = bench.poisson(4)
    yield "Share of a core at 4 req/s", f"{run.cost.cpu_s / run.cost.seconds:.1%}"


def ten_times(bench: Bench) -> Path:
    """The conversation trace ten times over, each copy later and with ids of its own."""
    rows = list(read_lines(bench.conversation))
    span, ids = rows[-1]["timestamp"] + 1, 1 + max(max(row["hash_ids"]) for row in rows)
    copies = [
        row
        | {
            "timestamp": row["timestamp"] + copy * span,
            "hash_ids": [block + copy * ids for block in row["hash_ids"]],
        }
        for copy in range(10)
        for row in rows
    ]
    return write_lines(bench.rig.new_path(".jsonl"), copies)


def growth(one: Cost, ten: Cost) -> str:
    time, memory = ten.seconds / one.seconds, ten.memory_mb / one.memory_mb
    return f"{time:.1f} × the time, {memory:.1f} × the memory"


def scale(bench: Bench) -> Figures:
    rig = bench.rig
    traces = bench.conversation, ten_times(bench)
    for command in ("validate", "analyze"):
        one, ten = (
            min(
                (rig.measure([rig.binary, command, trace]) for _ in range(5)),
                key=lambda c: c.seconds,
            )
            for trace in traces
        )
        yield (
            f"`{command}` on the conversation trace",
            f"{one.seconds:.2g} s, {one.memory_mb:.0f} MB",
        )
        yield f"`{command}` on ten times as much", growth(one, ten)
    run = rig.run(bench.command + " --speed 200 --slice-duration 5ms", bench.conversation, 0, 0)
    failed = run.rows - run.succeeded
    writing_s = (
        run.cost.exited_ns - json.loads((run.folder / "end.json").read_text())["end_ns"]
    ) / 1e9
    yield (
        "All of it replayed and summed up",
        f"{failed} failed; {run.cost.memory_mb:.0f} MB; results in {writing_s:.2g} s",
    )


def scrapes(bench: Bench) -> Figures:
    rig, folder = bench.rig, bench.rig.new_path()
    folder.mkdir()
    rig.measure([rig.binary.with_name("scrape_hour"), folder])
    cost = rig.measure([rig.binary, "report", folder])
    size_mb = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    yield (
        "An hour of scrapes, 5 × 5,000 series",
        f"{size_mb:.0f} MB on disk; results in {cost.seconds:.2g} s",
    )


def agents(bench: Bench) -> Figures:
    """Five times the recorded pace, so that long bodies often meet other lanes' turns."""
    rig, folder = bench.rig, bench.rig.new_path()
    corpus = write_corpus(rig.new_path(".jsonl"))
    flags = ["--lanes=256", "--lane-warmup-requests=0", "--speed=5", "--grace-period=5"]
    with rig.stub(TTFT_MS, 1) as (url, log):
        run = [rig.binary, "run", corpus, f"--url={url}", f"--out={folder}", "--no-probe"]
        cost = rig.measure([*run, *flags, f"--duration={4 * bench.seconds}"])
    launch_s = (min(entry["arrived_ns"] for entry in read_lines(log)) - cost.launched_ns) / 1e9
    hashing = rig.measure(["openssl", "sha256", corpus])
    yield (
        f"Launch to first request, {corpus.stat().st_size / 1e9:.2f} GB of agent trees",
        f"{launch_s:.2g} s, {launch_s / hashing.seconds:.1f} × its sha256 alone",
    )
    records = [
        (record["metadata"]["input_length"], record["metrics"]["schedule_lateness"]["value"])
        for record in read_lines(folder / "profile_export.jsonl")
        if record["metadata"]["benchmark_phase"] == "profiling"
    ]
    huge = sum(tokens >= 850_000 for tokens, _ in records)
    late = ms(*(percentile([lateness for _, lateness in records], rank) for rank in (50, 99)))
    yield "Peak memory with 256 lanes", f"{cost.memory_mb:,.0f} MB"
    yield "Lateness p50 / p99 in them", f"{late}, of {len(records):,} requests, {huge} of 4 MB"


MODEL = """{kv_tokens: 1M, page_size: 16, step_time:
  {floor_ms: 6, token_us: 25, context_ns: 30, attention_ns: 0.8, delay_ms: 3}}"""


def simulator(bench: Bench) -> Figures:
    rig, model = bench.rig, bench.rig.new_path(".yaml")
    model.write_text(MODEL)

    def simulate(trace: object, *flags: str) -> tuple[Cost, str, Path]:
        """The median round: its cost, its figures and its folder."""
        command, rounds = [rig.binary, "simulate", trace, "--like", model, *flags], []
        for folder in (rig.new_path() for _ in range(ROUNDS)):
            cost = rig.measure([*command, "--out", folder], both_cores=True)
            last_step_ns = (folder / "server_metrics.jsonl").stat().st_mtime_ns
            until, rest = last_step_ns - cost.launched_ns, cost.exited_ns - last_step_ns
            text = f"{until / 1e9:.2g} s, and {rest / 1e9:.2g} s for the results"
            rounds.append((cost, f"{text}; {cost.memory_mb:.0f} MB", folder))
        return sorted(rounds, key=lambda one: one[0].seconds)[ROUNDS // 2]

    shipped = "synthetic-enterprise-1h"
    _, figures, hour = simulate(shipped)
    yield "`simulate` on the shipped hour, one worker", figures
    reading = median(rig.measure([rig.binary, "validate", shipped]).seconds for _ in range(ROUNDS))
    yield "`validate` on it, for the share of reading the trace", f"{reading:.2g} s"
    yield "`calibrate` on that run", f"{rig.measure([rig.binary, 'calibrate', hour]).seconds:.2g} s"
    fleet = ("--workers=8", "--router=kv")
    one, figures, _ = simulate(bench.conversation, *fleet)
    yield "`simulate` on the conversation trace, 8 workers, `kv` router", figures
    yield "`simulate` on ten times as much", growth(one, simulate(ten_times(bench), *fleet)[0])


def convert(bench: Bench) -> Figures:
    rig = bench.rig
    for turns, name in ((8, "conversations"), (1, "single requests")):
        log = write_log(rig.new_path(".jsonl"), turns)
        command = [rig.binary, "convert", log, "--turns=prefix", "-o", rig.new_path(".jsonl")]
        costs = sorted((rig.measure(command) for _ in range(ROUNDS)), key=lambda c: c.seconds)
        cost, hashing = costs[ROUNDS // 2], rig.measure(["openssl", "sha256", log])
        log.unlink()
        yield (
            f"`convert` on 1 GB of {name}",
            f"{cost.seconds:.2g} s, {cost.seconds / hashing.seconds:.1f} × its sha256 alone; "
            f"{cost.memory_mb:.0f} MB",
        )


PARTS: list[Callable[[Bench], Figures]] = [
    conversation,
    moderate,
    heavy,
    events,
    flood,
    idle,
    scale,
    scrapes,
    agents,
    simulator,
    convert,
]
NEED_CONVERSATION = {conversation, scale, simulator}
FOR_PEERS = {conversation, moderate, heavy}


def parse_arguments() -> argparse.Namespace:
    data = os.environ.get("REPLAY_TEST_DATA", ".")
    names = [part.__name__ for part in PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "build/replay")
    parser.add_argument(
        "--conversation",
        type=Path,
        default=Path(data, "mooncake/conversation_trace.jsonl"),
        help="Mooncake's conversation_trace.jsonl",
    )
    parser.add_argument("--seconds", type=int, default=30, help="of each Poisson load")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--peer", nargs=2, action="append", default=[], metavar=("NAME", "COMMAND"))
    args = parser.parse_args()
    for program in ("time", "wrk", args.binary, args.binary.with_name("scrape_hour")):
        if not shutil.which(program):
            remedy = "run `apt-get install time wrk` and `tools/build.sh replay scrape_hour`"
            parser.error(f"{program} is missing: {remedy}")
    return args


def main() -> None:
    args = parse_arguments()
    ours = shlex.quote(str(args.binary)) + " run {trace} --url {url} --out {out} --no-probe"
    clients: dict[str, str] = {"replay": ours} | dict(args.peer)
    table: dict[str, dict[str, str]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        rig = Rig(args.binary, Path(scratch))
        for part in (part for part in PARTS if part.__name__ in args.only):
            if part in NEED_CONVERSATION and not args.conversation.exists():
                print(f"skipped {part.__name__}: it needs --conversation", file=sys.stderr)
                continue
            for name, command in clients.items():
                if command != ours and part not in FOR_PEERS:
                    continue
                for label, figure in part(
                    Bench(rig, command, command == ours, args.seconds, args.conversation)
                ):
                    print(f"{name}: {label}: {figure}", file=sys.stderr)
                    table.setdefault(label, {})[name] = figure
    print(f"| | {' | '.join(clients)} |\n|---|{'---|' * len(clients)}")
    for label, figures in table.items():
        print(f"| {label} | {' | '.join(figures.get(name, 'not run') for name in clients)} |")


if __name__ == "__main__":
    main()
