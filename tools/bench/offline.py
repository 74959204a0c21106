"""The rows for the commands that need no server."""

import shutil
from functools import cache
from pathlib import Path

from gateway_log import write_log

from bench.rig import Cost, Rig, read_lines, write_lines
from bench.table import Bench, Figure, Figures

GROWTH = "{} × the time, {} × the memory"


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


def reading(bench: Bench) -> Figures:
    rig = bench.rig
    traces = bench.conversation, ten_times(rig, bench.conversation)
    for command in ("validate", "analyze"):
        one, ten = (rig.measure([rig.binary, command, trace]) for trace in traces)
        label = f"`{command}` on the conversation trace"
        yield Figure(label, "{} s, {} MB", one.seconds, one.memory_mb)
        yield Figure(f"`{command}` on ten times as much", GROWTH, *growth(one, ten))


def scrapes(bench: Bench) -> Figures:
    rig, folder = bench.rig, bench.rig.new_path()
    folder.mkdir()
    rig.measure([rig.binary.with_name("scrape_hour"), folder])
    cost = rig.measure([rig.binary, "report", folder])
    size_mb = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    label = "An hour of scrapes, 5 × 5,000 series"
    yield Figure(label, "{} MB on disk; results in {} s", size_mb, cost.seconds)


MODEL = """{kv_tokens: 1M, page_size: 16, step_time:
  {floor_ms: 6, token_us: 25, context_ns: 30, attention_ns: 0.8, delay_ms: 3}}"""


def simulator(bench: Bench) -> Figures:
    rig, model = bench.rig, bench.rig.new_path(".yaml")
    model.write_text(MODEL)

    def simulate(trace: object, *flags: str) -> tuple[Cost, Path]:
        folder = rig.new_path()
        command = [bench.client.binary, "simulate", trace, "--like", model, "--out", folder, *flags]
        return rig.measure(command, both_cores=True), folder

    def figure(label: str, cost: Cost, folder: Path) -> Figure:
        last_step_ns = (folder / "server_metrics.jsonl").stat().st_mtime_ns
        results_s = (cost.exited_ns - last_step_ns) / 1e9
        text = "{} s, {} s of it for the results; {} MB"
        return Figure(label, text, cost.seconds, results_s, cost.memory_mb)

    cost, hour = simulate("synthetic-enterprise-1h")
    yield figure("`simulate` on the shipped hour, one worker", cost, hour)
    fitting = rig.measure([bench.client.binary, "calibrate", hour], both_cores=True)
    yield Figure("`calibrate` on that run", "{} s, {} s of CPU", fitting.seconds, fitting.cpu_s)
    fleet = ("--workers=8", "--router=kv")
    one, folder = simulate(bench.conversation, *fleet)
    yield figure("`simulate` on the conversation trace, 8 workers, `kv` router", one, folder)
    ten, folder = simulate(ten_times(rig, bench.conversation), *fleet)
    shutil.rmtree(folder)
    yield Figure("`simulate` on ten times as much", GROWTH, *growth(one, ten))


def deployments(bench: Bench) -> Figures:
    rig, model = bench.rig, bench.rig.new_path(".yaml")
    model.write_text(MODEL)
    hundred = (
        "--workers=2,3,4,6,8",
        "--router=kv,cache-aware,least-loaded,round-robin",
        "--vary=kv-tokens=200k,400k,600k,800k,1M",
    )
    for label, flags in (
        ("The cheapest of 100 deployments for the shipped hour", ("--gpus-per-worker=1",)),
        ("Every one of those 100", ()),
    ):
        folder = rig.new_path()
        sweep = ["sweep", "synthetic-enterprise-1h", "--like", model, "--slo=ttft:p99=700ms"]
        cost = rig.measure([rig.binary, *sweep, *hundred, *flags, "-o", folder], both_cores=True)
        runs = len(list(folder.rglob("run.json")))
        shutil.rmtree(folder)
        yield Figure(label, "{} s for {} runs; {} MB", cost.seconds, runs, cost.memory_mb)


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
