"""The public measurements on GPUs, as `calibrate` and `simulate` take them."""

import csv
import json
import math
import random
import statistics

from harness import row
from models import simulate


def table(data, name, **wanted):
    """The rows that have these values, with their numbers as numbers."""

    def value(text):
        return float(text) if text.replace(".", "").isdigit() else text

    with (data / "gpu" / name).open() as file:
        found = [{key: value(text) for key, text in one.items()} for one in csv.DictReader(file)]
    return [one for one in found if one.items() >= wanted.items()]


def curve_file(replay, points):
    path = replay.new_path(".csv")
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for one in points for key in one)))
        writer.writeheader()
        writer.writerows(points)
    return path


def calibrated(replay, source, *flags):
    model = replay.new_path(".yaml")
    result = replay("calibrate", source, *flags, "-o", model)
    assert result.out.startswith(("GOOD FIT", "ROUGH FIT")), result
    return model


def shares(count, seed):
    """Evenly between 0 and 1, so that a small sample has the right mean."""
    return random.Random(seed).sample([(i + 0.5) / count for i in range(count)], count)


def closed_loop(replay, model, point, *flags, spread=0.0):
    """The summary of a simulation of a curve's point, with lengths within `spread` of its own."""
    count = int(point.get("requests", 10 * point["concurrency"]))
    inputs, outputs = (
        [round(point[key] * (1 + spread * (2 * share - 1))) for share in shares(count, key)]
        for key in ("input_tokens", "output_tokens")
    )
    trace = [row(0, *lengths) for lengths in zip(inputs, outputs, strict=True)]
    # A cap on rows that are all due at once, as in the tools that measured the curves. Unlike
    # --closed-loop, it leaves the users in step.
    load = ("--concurrency", int(point["concurrency"]), "--grace-period", "10h", "--timeout", "10h")
    return simulate(replay, trace, "--like", model, *load, *flags).summary


def poisson(replay, model, point, *flags):
    time, trace = 0.0, []
    for share in shares(int(point["requests"]), "gaps"):
        trace.append(row(time, point["input_tokens"], point["output_tokens"]))
        time -= 1000 * math.log(share) / point["rate"]
    return simulate(replay, trace, "--like", model, *flags).summary


def a100_run(replay, requests):
    """A folder with these requests as AIPerf's records."""
    folder = replay.new_path()
    folder.mkdir()
    with (folder / "profile_export.jsonl").open("w") as file:
        for place, one in enumerate(requests):
            start = 1_700_000_000 * 10**9 + round(one["start_ms"] * 1e6)
            metrics = {
                "time_to_first_token": (one["ttft_ms"], "ms"),
                "request_latency": (one["latency_ms"], "ms"),
                "inter_token_latency": (tpot_of(one), "ms"),
                "input_sequence_length": (one["input_tokens"], "tokens"),
                "output_sequence_length": (one["output_tokens"], "tokens"),
            }
            record = {
                "metadata": {
                    "request_start_ns": start,
                    "request_end_ns": start + round(one["latency_ms"] * 1e6),
                    "session_num": place,
                    "benchmark_phase": "profiling",
                },
                "metrics": {tag: {"value": v, "unit": unit} for tag, (v, unit) in metrics.items()},
            }
            file.write(json.dumps(record) + "\n")
    return folder


def tpot_of(request):
    return (request["latency_ms"] - request["ttft_ms"]) / max(request["output_tokens"] - 1, 1)


def mean_tpot(requests):
    return statistics.mean(map(tpot_of, requests))
