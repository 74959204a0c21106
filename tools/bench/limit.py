"""The rows for what a client costs, measured in the same way for those that keep no records."""

import random
import shutil

from bench.clients import Client, play
from bench.rig import Cost, Json, write_lines
from bench.table import Bench, Figure, Figures

TTFT_MS, ITL_MS, PROMPT, OUTPUT = 50, 10, 1024, 100
PACE_MS = TTFT_MS, ITL_MS
LENGTHS: Json = {"input_length": PROMPT, "output_length": OUTPUT}
REPLY_MS = TTFT_MS + (OUTPUT - 1) * ITL_MS
STREAMS = round(500 * REPLY_MS / 1000)  # At 500 req/s.


def poisson_times_ms(rate: float, seconds: float) -> list[float]:
    rng, times = random.Random(1), [0.0]
    while (time := times[-1] + 1000 * rng.expovariate(rate)) < 1000 * seconds:
        times.append(time)
    return times


def hold_streams(
    bench: Bench, client: Client, count: int, pace_ms: tuple[float, float], watched: bool = False
) -> tuple[Cost, list[Json]]:
    """Gives the server's log. The loop is closed unless the client can keep `count` streams open by
    a schedule, as streams that move in step are cheaper to read."""
    command, rows = client.closed_loop, [LENGTHS] * 1000
    if client.on_schedule and any(pace_ms):
        times = poisson_times_ms(1000 * count / REPLY_MS, bench.seconds / 2)
        command, rows = client.on_schedule, [LENGTHS | {"timestamp": t} for t in times]
    assert command
    values: Json = {
        "trace": write_lines(bench.rig.new_path(".jsonl"), rows),
        "concurrency": count,
        "seconds": bench.seconds // 2,
        "pause_ms": 19 if any(pace_ms) else 0,
    }
    cost, log, folder = play(bench.rig, client, command, pace_ms, watched, values)
    shutil.rmtree(folder, ignore_errors=True)
    return cost, log


def middle_ns(log: list[Json]) -> tuple[int, int]:
    """The time in which requests arrived, without its first quarter and its last tenth."""
    first, last = (pick(entry["arrived_ns"] for entry in log) for pick in (min, max))
    return first + (last - first) // 4, last - (last - first) // 10


def tokens_between(log: list[Json], start_ns: int, end_ns: int) -> float:
    total = 0.0
    for entry in log:
        first, last = entry["first_token_ns"], entry["last_token_ns"] + 1
        total += entry["tokens"] * max(min(last, end_ns) - max(first, start_ns), 0) / (last - first)
    return total


def token_cost(bench: Bench) -> Figures:
    if not bench.client.closed_loop or bench.client.is_slow:
        return
    cost, log = hold_streams(bench, bench.client, STREAMS, PACE_MS, watched=True)
    start_ns, end_ns = middle_ns(log)
    first, *_, last = (sample for sample in cost.samples if start_ns <= sample.time_ns <= end_ns)
    micros = 1e6 * (last.cpu_s - first.cpu_s) / tokens_between(log, first.time_ns, last.time_ns)
    yield Figure(f"CPU a token in {STREAMS} streams, without start and results", "{} µs", micros)


def request_rate(bench: Bench) -> Figures:
    if not bench.client.closed_loop:
        return
    _, log = hold_streams(bench, bench.client, 64, (0, 0))
    start_ns, end_ns = middle_ns(log)
    rate = tokens_between(log, start_ns, end_ns) / OUTPUT / ((end_ns - start_ns) / 1e9)
    yield Figure("Streamed requests a second, 64 at a time, instant server", "{}", rate)
