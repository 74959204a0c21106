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
from functools import cache
from pathlib import Path
from statistics import median

from agent_corpus import write_corpus
from benchmark_rig import Cost, Rig, Run, percentile, read_lines, write_lines
from gateway_log import write_log

TTFT_MS, ITL_MS, PROMPT, OUTPUT = 50, 10, 1024, 100
GROWTH = "{} × the time, {} × the memory"


class Figure:
    """One round of a row of the table. Its text has a {} for each value."""

    def __init__(self, label: str, text: str, *values: float) -> None:
        self.label, self.text, self.values = label, text, values


Figures = Iterator[Figure]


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


def typical(rounds: list[Figure]) -> str:
    """The text, with the median of each value."""
    medians = (median(values) for values in zip(*(one.values for one in rounds), strict=True))
    return rounds[0].text.format(*(f"{v:.2g}" if v < 9.95 else f"{v:,.0f}" for v in medians))


def conversation(bench: Bench) -> Figures:
    """replay loads the whole trace and cuts it; a peer is spared that, and gets only the start."""
    if bench.is_replay:
        run = bench.rig.run(bench.command + " --duration 28", bench.conversation, TTFT_MS, ITL_MS)
    else:
        start = [row for row in read_lines(bench.conversation) if row["timestamp"] < 28_000]
        trace = write_lines(bench.rig.new_path(".jsonl"), start)
        run = bench.rig.run(bench.command, trace, TTFT_MS, ITL_MS, whole_tree=True)
    launch_s = (run.first_arrival_ns - run.cost.launched_ns) / 1e9
    yield Figure("Launch to first request, conversation trace", "{} s", launch_s)
    yield Figure("Peak memory, first 28 s of it", "{} MB", run.cost.memory_mb)
    yield Figure("Lateness p99 on its bursts", "{} ms", percentile(run.lateness_ms, 99))


def moderate(bench: Bench) -> Figures:
    run = bench.poisson(50)
    lateness = (percentile(run.lateness_ms, rank) for rank in (50, 99))
    yield Figure("Lateness p50 / p99 at 50 req/s", "{} / {} ms", *lateness)
    yield Figure("TTFT error p99 at 50 req/s", "{} ms", percentile(run.ttft_error_ms, 99))


def heavy(bench: Bench) -> Figures:
    """What a token costs drifts with the machine, so the client and wrk take turns."""
    streams = round(500 * (TTFT_MS + (OUTPUT - 1) * ITL_MS) / 1000)
    run = bench.poisson(500, share=1 / 3)
    floor = bench.rig.wrk_cpu_per_token(streams, bench.seconds // 3, TTFT_MS, ITL_MS)
    errors = (percentile(values, 99) for values in (run.lateness_ms, run.ttft_error_ms))
    yield Figure("Lateness / TTFT error p99 at 500 req/s", "{} / {} ms", *errors)
    stolen = 100 * run.cost.stolen_s / run.cost.seconds
    yield Figure("Time stolen by the host meanwhile", "{}%", stolen)
    cpu = run.cost.cpu_s / run.tokens
    label = f"CPU a token at 500 req/s ({streams} streams)"
    yield Figure(label, "{} µs, {} × wrk's", cpu * 1e6, cpu / floor)


def events(bench: Bench) -> Figures:
    run = bench.poisson(6000, share=1 / 6, itl_ms=0)
    yield Figure("SSE events a CPU-second, 100 at once", "{} M", run.tokens / run.cost.cpu_s / 1e6)


def flood(bench: Bench) -> Figures:
    trace = bench.rig.poisson_trace(20_000, bench.seconds / 3, 128, 1)
    run = bench.rig.run(bench.command, trace, 0, 0)
    failed, late = run.rows - run.succeeded, percentile(run.lateness_ms, 99)
    yield Figure("20,000 req/s offered", "{} failed; p99 {} ms late", failed, late)


def idle(bench: Bench) -> Figures:
    cost = bench.poisson(4).cost
    yield Figure("Share of a core at 4 req/s", "{}%", 100 * cost.cpu_s / cost.seconds)


@cache
def ten_times(rig: Rig, trace: Path) -> Path:
    """The trace ten times over, each copy later and with ids of its own."""
    rows = list(read_lines(trace))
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
    return write_lines(rig.new_path(".jsonl"), copies)


def growth(one: Cost, ten: Cost) -> tuple[float, float]:
    return ten.seconds / one.seconds, ten.memory_mb / one.memory_mb


def scale(bench: Bench) -> Figures:
    rig = bench.rig
    traces = bench.conversation, ten_times(rig, bench.conversation)
    for command in ("validate", "analyze"):
        one, ten = (rig.measure([rig.binary, command, trace]) for trace in traces)
        label = f"`{command}` on the conversation trace"
        yield Figure(label, "{} s, {} MB", one.seconds, one.memory_mb)
        yield Figure(f"`{command}` on ten times as much", GROWTH, *growth(one, ten))
    run = rig.run(bench.command + " --speed 200 --slice-duration 5ms", bench.conversation, 0, 0)
    end_ns = json.loads((run.folder / "end.json").read_text())["end_ns"]
    yield Figure(
        "All of it replayed and summed up",
        "{} failed; {} MB; results in {} s",
        run.rows - run.succeeded,
        run.cost.memory_mb,
        (run.cost.exited_ns - end_ns) / 1e9,
    )


def scrapes(bench: Bench) -> Figures:
    rig, folder = bench.rig, bench.rig.new_path()
    folder.mkdir()
    rig.measure([rig.binary.with_name("scrape_hour"), folder])
    cost = rig.measure([rig.binary, "report", folder])
    size_mb = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    label = "An hour of scrapes, 5 × 5,000 series"
    yield Figure(label, "{} MB on disk; results in {} s", size_mb, cost.seconds)


@cache
def agent_corpus(rig: Rig) -> Path:
    return write_corpus(rig.new_path(".jsonl"))


def agents(bench: Bench) -> Figures:
    """Five times the recorded pace, so that long bodies often meet other lanes' turns."""
    rig, folder, corpus = bench.rig, bench.rig.new_path(), agent_corpus(bench.rig)
    flags = ["--lanes=256", "--lane-warmup-requests=0", "--speed=5", "--grace-period=5"]
    with rig.stub(TTFT_MS, 1) as (url, log):
        run = [rig.binary, "run", corpus, f"--url={url}", f"--out={folder}", "--no-probe"]
        cost = rig.measure([*run, *flags, f"--duration={4 * bench.seconds}"])
    launch_s = (min(entry["arrived_ns"] for entry in read_lines(log)) - cost.launched_ns) / 1e9
    hashing = rig.measure(["openssl", "sha256", corpus])
    label = f"Launch to first request, {corpus.stat().st_size / 1e9:.1f} GB of agent trees"
    yield Figure(label, "{} s, {} × its sha256 alone", launch_s, launch_s / hashing.seconds)
    lateness = [
        record["metrics"]["schedule_lateness"]["value"]
        for record in read_lines(folder / "profile_export.jsonl")
        if record["metadata"]["benchmark_phase"] == "profiling"
    ]
    yield Figure("Peak memory with 256 lanes of them", "{} MB", cost.memory_mb)
    late = (percentile(lateness, rank) for rank in (50, 99))
    yield Figure("Lateness p50 / p99 in those lanes", "{} / {} ms", *late)


MODEL = """{kv_tokens: 1M, page_size: 16, step_time:
  {floor_ms: 6, token_us: 25, context_ns: 30, attention_ns: 0.8, delay_ms: 3}}"""


def simulator(bench: Bench) -> Figures:
    rig, model = bench.rig, bench.rig.new_path(".yaml")
    model.write_text(MODEL)

    def simulate(trace: object, *flags: str) -> tuple[Cost, Path]:
        folder = rig.new_path()
        command = [rig.binary, "simulate", trace, "--like", model, "--out", folder, *flags]
        return rig.measure(command, both_cores=True), folder

    def figure(label: str, cost: Cost, folder: Path) -> Figure:
        last_step_ns = (folder / "server_metrics.jsonl").stat().st_mtime_ns
        results_s = (cost.exited_ns - last_step_ns) / 1e9
        text = "{} s, {} s of it for the results; {} MB"
        return Figure(label, text, cost.seconds, results_s, cost.memory_mb)

    cost, hour = simulate("synthetic-enterprise-1h")
    yield figure("`simulate` on the shipped hour, one worker", cost, hour)
    fitting = rig.measure([rig.binary, "calibrate", hour])
    yield Figure("`calibrate` on that run", "{} s", fitting.seconds)
    fleet = ("--workers=8", "--router=kv")
    one, folder = simulate(bench.conversation, *fleet)
    yield figure("`simulate` on the conversation trace, 8 workers, `kv` router", one, folder)
    ten, _ = simulate(ten_times(rig, bench.conversation), *fleet)
    yield Figure("`simulate` on ten times as much", GROWTH, *growth(one, ten))


@cache
def gateway_log(rig: Rig, turns: int) -> Path:
    return write_log(rig.new_path(".jsonl"), turns)


def convert(bench: Bench) -> Figures:
    rig = bench.rig
    for turns, name in ((8, "conversations"), (1, "single requests")):
        log, trace = gateway_log(rig, turns), rig.new_path(".jsonl")
        cost = rig.measure([rig.binary, "convert", log, "--turns=prefix", "-o", trace])
        ratio = cost.seconds / rig.measure(["openssl", "sha256", log]).seconds
        text = "{} s, {} × its sha256 alone; {} MB"
        yield Figure(f"`convert` on 1 GB of {name}", text, cost.seconds, ratio, cost.memory_mb)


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
    parser.add_argument("--rounds", type=int, default=5, help="whose medians are shown")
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
    table: dict[str, dict[str, list[Figure]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        rig = Rig(args.binary, Path(scratch))
        for part in (part for part in PARTS if part.__name__ in args.only):
            if part in NEED_CONVERSATION and not args.conversation.exists():
                print(f"skipped {part.__name__}: it needs --conversation", file=sys.stderr)
                continue
            for name, command in clients.items():
                if command != ours and part not in FOR_PEERS:
                    continue
                bench = Bench(rig, command, command == ours, args.seconds, args.conversation)
                for figure in (figure for _ in range(args.rounds) for figure in part(bench)):
                    print(f"{name}: {figure.label}: {typical([figure])}", file=sys.stderr)
                    table.setdefault(figure.label, {}).setdefault(name, []).append(figure)
    print(f"| | {' | '.join(clients)} |\n|---|{'---|' * len(clients)}")
    for label, rounds in table.items():
        cells = (typical(rounds[name]) if name in rounds else "not run" for name in clients)
        print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
