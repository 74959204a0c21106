"""Simulated runs with one known cause of slow requests, or with none. A seed varies the arrivals,
the lengths, the server, and the time and size of the trouble."""

import json
import random

from harness import read_lines, row
from models import STEP_TIME, model_file, simulate

LENGTH = 120  # Seconds.


class Scene:
    def __init__(self, replay, seed):
        self.replay, self.random = replay, random.Random(seed)
        self.step_time = STEP_TIME | {
            "floor_ms": self.random.uniform(6, 20),
            "token_us": self.random.uniform(30, 90),
        }
        self.prompt = self.random.choice([500, 1000, 2000])
        self.at = self.random.uniform(0.2, 0.7) * LENGTH
        # The requests a second that would keep one worker prefilling all the time.
        self.capacity = 1e6 / self.step_time["token_us"] / self.prompt

    def between(self, low, high):
        return self.random.uniform(low, high)

    def request(self, second, **fields):
        lengths = {
            "input_length": round(self.prompt * self.between(0.6, 1.4)),
            "output_length": self.random.randint(20, 80),
        }
        return row(round(second * 1000), **lengths | fields)

    def traffic(self, load=None, start=0, end=LENGTH, **fields):
        rate = self.capacity * (load or self.between(0.1, 0.35))
        found = []
        while (start := start + self.random.expovariate(rate)) < end:
            found.append(self.request(start, **fields))
        return found

    def play(self, trace, *flags, **deployment):
        model = model_file(self.replay, self.step_time, **{"kv_tokens": 3_000_000} | deployment)
        trace.sort(key=lambda item: item["timestamp"])
        return simulate(self.replay, trace, "--like", model, "--block-size", 512, *flags)


def healthy(scene, *flags):
    workers = scene.random.choice([1, 1, 2, 4])
    return scene.play(scene.traffic(workers * scene.between(0.05, 0.45)), *flags, workers=workers)


def healthy_closed_loop(scene, *flags):
    trace = [scene.request(0, output_length=scene.random.randint(100, 300)) for _ in range(400)]
    users = scene.random.choice([1, 4, 16, 32])
    return scene.play(trace, "--closed-loop", "--concurrency", users, *flags)


def burst(scene, *flags):
    count, width = round(scene.capacity * scene.between(2, 6)) + 10, scene.between(0, 0.5)
    extra = [scene.request(scene.at + scene.between(0, width)) for _ in range(count)]
    return scene.play(scene.traffic() + extra, *flags)


def long_prompts(scene, *flags):
    times = [scene.between(5, LENGTH) for _ in range(scene.random.randint(3, 8))]
    extra = [
        scene.request(time, input_length=scene.random.randint(25_000, 50_000)) for time in times
    ]
    return scene.play(scene.traffic() + extra, *flags)


def cache_misses(scene, *flags):
    """Either the prefixes change all at once, or the cache is too small to keep them."""
    is_small = scene.random.random() < 0.5
    trace = scene.traffic(2 / scene.capacity, output_length=20)
    for item in trace:
        is_late = item["timestamp"] > scene.at * 1000
        prefix = scene.random.randrange(1, 30) if is_late else 0
        if is_late and not is_small:
            prefix = item["timestamp"] if item["timestamp"] < scene.at * 1000 + 15_000 else 0
        item |= {"input_length": 16 * 512 + 100, "hash_ids": [prefix * 16 + i for i in range(16)]}
    return scene.play(trace, *flags, kv_tokens=100_000 if is_small else 3_000_000)


def kv_pressure(scene, *flags):
    rate, output = 0.25 * scene.capacity, scene.random.randint(300, 600)
    running = rate * output * scene.step_time["floor_ms"] / 1000
    needed = running * (scene.prompt + output / 2)
    pool = max(round(needed * scene.between(0.6, 1)), 2 * scene.prompt + 2 * output)
    engine = scene.random.choice(["vllm", "sglang"])
    trace = scene.traffic(0.25, output_length=output)
    return scene.play(trace, *flags, kv_tokens=pool, engine=engine)


def overload(scene, *flags):
    """From the start, or from some time on."""
    start = scene.random.choice([0, scene.at * 0.8])
    trace = scene.traffic(end=start) + scene.traffic(scene.between(1.15, 2), start=start)
    return scene.play(trace, *flags, engine=scene.random.choice(["vllm", "sglang"]))


def uneven_load(scene, *flags):
    """One prefix draws all its requests to one worker, or every fourth prompt is a long one."""
    if scene.random.random() < 0.5:
        trace = sorted(scene.traffic(0.8), key=lambda item: item["timestamp"])
        for item in trace[::4]:
            item["input_length"] *= 6
        return scene.play(trace, *flags, workers=4)
    trace = scene.traffic(scene.between(1.3, 1.8), end=40, hash_ids=[1, 2, 3, 4])
    for item in trace:
        item["input_length"] += 2048
    return scene.play(trace, *flags, workers=4, router="cache-aware")


def cap(scene, *flags):
    load = scene.between(0.2, 0.35)
    in_flight = load * scene.capacity * 50 * scene.step_time["floor_ms"] / 1000
    return scene.play(scene.traffic(load), "--concurrency", max(int(in_flight * 0.9), 1), *flags)


def server_slowdown(scene, *flags):
    """For some seconds the server's clock runs slow. So the arrivals are moved to that clock, and
    what the simulation records is moved back."""
    start, seconds = scene.at, scene.between(4, 10)
    factor = scene.random.choice([6, 10, 1000])

    def moved(time, length, by):
        return time + min(max(time - start, 0), length) * (by - 1)

    def real(ns):
        return round(1e9 * moved(ns / 1e9, seconds / factor, factor))

    trace = [scene.request(0), *scene.traffic()]
    for item in trace:
        item["timestamp"] = 1000 * moved(item["timestamp"] / 1000, seconds, 1 / factor)
    folder = scene.play(trace).folder
    rewrite(folder / "profile_export.jsonl", lambda record: retime(record, real))
    rewrite(
        folder / "server_metrics.jsonl", lambda line: line.update(time_ns=real(line["time_ns"]))
    )
    again = scene.replay.new_path()
    return scene.replay.start("report", folder, "--out", again, *flags, folder=again).finish()


def unexplained(scene, *flags):
    """A few requests are answered seconds late, while those around them are not."""
    folder = scene.play(scene.traffic()).folder

    def delay(record):
        sent = record["metadata"]["request_start_ns"]
        if record["metadata"]["trace_line"] % 60 == 30:
            retime(record, lambda ns: ns + (ns > sent) * 5_000_000_000)

    rewrite(folder / "profile_export.jsonl", delay)
    again = scene.replay.new_path()
    return scene.replay.start("report", folder, "--out", again, *flags, folder=again).finish()


def rewrite(path, change):
    lines = read_lines(path)
    for line in lines:
        change(line)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def retime(record, real):
    meta, metrics = record["metadata"], record["metrics"]
    times = [meta["request_start_ns"]]
    for ms in [metrics["time_to_first_token"]["value"], *metrics["inter_chunk_latency"]["value"]]:
        times.append(times[-1] + round(ms * 1e6))
    start, *tokens = (real(time) / 1e6 for time in times)
    meta |= {key: real(time) for key, time in meta.items() if key.endswith("_ns")}
    for name, value in {
        "time_to_first_token": tokens[0] - start,
        "time_to_first_token_from_due": tokens[0] - start,
        "request_latency": tokens[-1] - start,
        "request_latency_from_due": tokens[-1] - start,
        "inter_token_latency": (tokens[-1] - tokens[0]) / (len(tokens) - 1),
        "inter_chunk_latency": [b - a for a, b in zip(tokens, tokens[1:], strict=False)],
    }.items():
        metrics[name]["value"] = value


CAUSES = [burst, long_prompts, cache_misses, kv_pressure, overload]
CAUSES += [server_slowdown, uneven_load, cap, unexplained]
