"""The rows for which a client sends requests."""

import json
import random
import re
from functools import cache
from itertools import islice
from pathlib import Path

from agent_corpus import write_corpus

from bench.clients import WRK, Run, pause_ms, run_client
from bench.limit import LENGTHS, PACE_MS, STREAMS, TTFT_MS, hold_streams, poisson_times_ms
from bench.rig import Json, Rig, percentile, read_lines, write_lines
from bench.table import Bench, Figure, Figures


def poisson(
    bench: Bench,
    rate: float,
    share: float = 1,
    pace_ms: tuple[float, float] = PACE_MS,
    lengths: Json = LENGTHS,
) -> tuple[Run, Path]:
    times = poisson_times_ms(rate, bench.seconds * share)
    trace = write_lines(bench.rig.new_path(".jsonl"), ({"timestamp": t} | lengths for t in times))
    return run_client(
        bench.rig, bench.client, bench.client.on_schedule, pace_ms, trace=trace
    ), trace


def exactness(where: str, lateness_ms: list[float], run: Run) -> Figures:
    late = (percentile(lateness_ms, rank) for rank in (50, 99))
    yield Figure(f"Lateness p50 / p99 {where}", "{} / {} ms", *late)
    yield Figure(f"TTFT error p99 {where}", "{} ms", percentile(run.ttft_errors_ms(), 99))


def bursts(bench: Bench) -> Figures:
    client, trace = bench.client, bench.conversation
    if not client.start_of_trace:
        start = (row for row in read_lines(trace) if row["timestamp"] < 28_000)
        trace = write_lines(bench.rig.new_path(".jsonl"), start)
    command = client.start_of_trace or client.on_schedule
    run = run_client(
        bench.rig, client, command, PACE_MS, needs_memory=True, trace=trace, seconds=28
    )
    yield Figure("Launch to first request, conversation trace", "{} s", run.launch_s)
    yield Figure("Peak memory, first 28 s of it", "{} MB", run.cost.memory_mb)
    yield from exactness("on its bursts", run.lateness_ms(trace), run)
    delay = percentile(run.server_delays_ms(), 99)
    yield Figure("The server's own delay p99 on its bursts", "{} ms", delay)


def moderate(bench: Bench) -> Figures:
    run, trace = poisson(bench, 50)
    yield from exactness("at 50 req/s", run.lateness_ms(trace), run)


def heavy(bench: Bench) -> Figures:
    """What a token costs drifts with the machine, so the client and wrk take turns."""
    run, trace = poisson(bench, 500, share=1 / 2)
    yield from exactness("at 500 req/s", run.lateness_ms(trace), run)
    delay = percentile(run.server_delays_ms(), 99)
    yield Figure("The server's own delay p99 at 500 req/s", "{} ms", delay)
    stolen = 100 * run.cost.stolen_s / run.cost.seconds
    yield Figure("Time stolen by the host meanwhile", "{}%", stolen)
    if not bench.client.binary:
        return  # GNU time misses the processes that a peer does not wait for.
    cpu = run.cost.cpu_s / run.tokens
    cost, log = hold_streams(bench, WRK, STREAMS, PACE_MS)
    floor = cost.cpu_s / sum(entry["tokens"] for entry in log)
    yield Figure(
        "CPU a token at 500 req/s, launch to exit", "{} µs, {} × wrk's", cpu * 1e6, cpu / floor
    )


def heavier(bench: Bench) -> Figures:
    run, trace = poisson(bench, 1000, share=1 / 2)
    yield from exactness("at 1,000 req/s", run.lateness_ms(trace), run)


def events(bench: Bench) -> Figures:
    run, _ = poisson(bench, 6000, share=1 / 4, pace_ms=(TTFT_MS, 0))
    yield Figure("SSE events a CPU-second, 100 at once", "{} M", run.tokens / run.cost.cpu_s / 1e6)


def flood(bench: Bench) -> Figures:
    lengths = {"input_length": 128, "output_length": 1}
    run, trace = poisson(bench, 20_000, share=1 / 2, pace_ms=(0, 0), lengths=lengths)
    failed = sum(1 for _ in read_lines(trace)) - len(run.served)
    late = percentile(run.lateness_ms(trace), 99)
    yield Figure("20,000 req/s offered", "{} failed; p99 {} ms late", failed, late)


def idle(bench: Bench) -> Figures:
    cost = poisson(bench, 4)[0].cost
    yield Figure("Share of a core at 4 req/s", "{}%", 100 * cost.cpu_s / cost.seconds)


def conversations(bench: Bench) -> Figures:
    """A later turn is due a fixed time after the last token of the turn before."""
    delay_ms = 500
    later_turns: list[Json] = [{"delay": delay_ms}] * 4
    rows = (
        LENGTHS | {"session_id": f"s{number}"} | timing
        for number, t in enumerate(poisson_times_ms(20, bench.seconds / 2))
        for timing in [{"timestamp": t}, *later_turns]
    )
    trace = write_lines(bench.rig.new_path(".jsonl"), rows)
    run = run_client(bench.rig, bench.client, bench.client.on_schedule, PACE_MS, trace=trace)
    lateness = [pause_ms(*pair) - delay_ms for pair in run.next_turns()]
    yield from exactness("in conversations", lateness, run)


def closed_loop(bench: Bench) -> Figures:
    """The request that arrives Nth after the first round is due at the Nth end of a reply."""
    client, slots = bench.client, 256
    if not client.closed_loop:
        return
    rng = random.Random(1)
    rows = (LENGTHS | {"output_length": rng.randint(50, 150)} for _ in range(1000))
    trace = write_lines(bench.rig.new_path(".jsonl"), rows)
    values: Json = {"trace": trace, "concurrency": slots, "seconds": bench.seconds // 2}
    run = run_client(bench.rig, client, client.closed_loop, PACE_MS, **values)
    by_end = sorted(run.served, key=lambda one: int(one.server["last_token_ns"]))
    lateness = [pause_ms(*pair) for pair in zip(by_end, run.served[slots:], strict=False)]
    # The first two rounds have the pauses that spread the users.
    del lateness[: min(2 * slots, len(lateness) // 2)]
    yield from exactness(f"in a closed loop of {slots}", lateness, run)


@cache
def agent_corpus(rig: Rig) -> Path:
    return write_corpus(rig.new_path(".jsonl"))


@cache
def first_trees(rig: Rig, count: int) -> Path:
    """In a folder, as AIPerf reads no JSON lines."""
    folder = rig.new_path()
    folder.mkdir()
    with agent_corpus(rig).open() as lines:
        for number, line in enumerate(islice(lines, count)):
            (folder / f"{number:03}.json").write_text(line)
    return folder


@cache
def recorded_times(rig: Rig) -> dict[tuple[str, int, int | None], tuple[float, float]]:
    """When each request of the corpus began and ended, by its trace and its place there."""
    times = {}
    with agent_corpus(rig).open() as lines:
        for tree in (json.loads(re.sub(r'"hash_ids":[^]]*],', "", line)) for line in lines):
            for outer, entry in enumerate(tree["requests"]):
                places = enumerate(entry["requests"]) if "requests" in entry else [(None, entry)]
                for inner, request in places:
                    times[tree["id"], outer, inner] = (
                        request["t"],
                        request["t"] + request["api_time"],
                    )
    return times


def lane_lateness_ms(rig: Rig, run: Run, speed: float) -> list[float]:
    """Of the turns that follow each other in the recording, and so wait for nothing else."""
    times, lateness = recorded_times(rig), []
    for pair in run.next_turns():
        before, after = (
            (m["source_trace_id"], m["source_outer_idx"], m.get("source_inner_idx"))
            for m in (one.metadata for one in pair)
        )
        if after[2] is not None or after[1] == before[1] + 1:
            delay_ms = 1000 * max(times[after][0] - times[before][1], 0) / speed
            lateness.append(pause_ms(*pair) - delay_ms)
    return lateness


def some_agents(bench: Bench) -> Figures:
    """A part of the corpus that a client can load in minutes if it writes all text ahead."""
    rig, client, trees, lanes = bench.rig, bench.client, 6, 64
    if not client.lanes:
        return
    values: Json = {
        "trace": first_trees(rig, trees),
        "concurrency": lanes,
        "seconds": bench.seconds,
    }
    run = run_client(rig, client, client.lanes, (TTFT_MS, 1), needs_memory=True, **values)
    yield Figure(f"Launch to first request, {trees} agent trees", "{} s", run.launch_s)
    yield Figure(f"Peak memory with {lanes} lanes of them", "{} MB", run.cost.memory_mb)
    yield from exactness(f"in those {lanes} lanes", lane_lateness_ms(rig, run, 1), run)


def all_agents(bench: Bench) -> Figures:
    """Five times the recorded pace, so that long bodies often meet other lanes' turns."""
    rig, client, corpus, lanes, speed = bench.rig, bench.client, agent_corpus(bench.rig), 256, 5
    values: Json = {"trace": corpus, "concurrency": lanes, "seconds": 3 * bench.seconds // 2}
    run = run_client(rig, client, f"{client.lanes} --speed {speed}", (TTFT_MS, 1), **values)
    ratio = run.launch_s / rig.measure(["openssl", "sha256", corpus]).seconds
    label = f"Launch to first request, {corpus.stat().st_size / 1e9:.1f} GB of agent trees"
    yield Figure(label, "{} s, {} × its sha256 alone", run.launch_s, ratio)
    yield Figure(f"Peak memory with {lanes} lanes of them", "{} MB", run.cost.memory_mb)
    yield from exactness(f"in those {lanes} lanes", lane_lateness_ms(rig, run, speed), run)


def whole_trace(bench: Bench) -> Figures:
    command = bench.client.on_schedule + " --speed 200 --slice-duration 5ms"
    run = run_client(bench.rig, bench.client, command, (0, 0), trace=bench.conversation)
    assert run.end_ns
    yield Figure(
        "The whole conversation trace, replayed and summed up",
        "{} failed; {} MB; results in {} s",
        sum(1 for _ in read_lines(bench.conversation)) - len(run.served),
        run.cost.memory_mb,
        (run.cost.exited_ns - run.end_ns) / 1e9,
    )
