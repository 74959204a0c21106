"""The model against public measurements on GPUs, at loads that its fit did not see.

The manual's table of errors is what `pytest -s` prints here.
"""

import math

import pytest
from gpu_data import a100_run, calibrated, closed_loop, curve_file, mean_tpot, poisson, table
from harness import row, uninstrumented
from models import simulate

# The same code runs under the sanitizers on the small curves of test_published_curves.py.
pytestmark = uninstrumented

# No pool is published for these, and none is thought to have filled.
AMPLE = ("--kv-tokens", "10M", "--prefix-caching", "off")


def worst(name, pairs):
    """The largest error among pairs of a simulated and a measured figure."""
    errors = [simulated / measured - 1 for simulated, measured in pairs]
    print(f"\n{name}:", " ".join(f"{error:+.1%}" for error in errors))
    return max(map(abs, errors))


def tpot(summary):
    return summary["inter_token_latency"]["avg"]


def ttft(summary):
    return summary["time_to_first_token"]["p50"]


def throughput(summary):
    return summary["output_token_throughput"]["avg"]


@pytest.mark.parametrize(
    "deployment, flags, spread, limit",
    [
        # The aim is 15%. This curve has a stair between 16 and 32 that no smooth model can foresee.
        ("llama70b-vllm-h200-tp4", ("--async-scheduling", "on"), 1 / 9, 0.22),
        ("deepseek-sglang-h200-tp8", ("--engine=sglang", "--batch-tokens=32768"), 1 / 9, 0.15),
        ("qwen32b-sglang-h100-tp4", ("--engine=sglang",), 0, 0.15),
    ],
)
def test_tpot_at_higher_concurrencies(replay, data, deployment, flags, spread, limit):
    points = table(data, "silicon-curves/curves.csv", deployment=deployment)
    # With a spread, the source's lengths are the longest, and the shortest are 80% of them.
    for point in points:
        for key in ("input_tokens", "output_tokens"):
            point[key] = round(point[key] / (1 + spread))
    seen = [point for point in points if point["concurrency"] <= 16]
    model = calibrated(replay, curve_file(replay, seen), *AMPLE, *flags)
    pairs = [
        (tpot(closed_loop(replay, model, point, spread=spread)), point["tpot_ms"])
        for point in points
        if point not in seen
    ]
    assert worst(deployment, pairs) < limit


def test_throughput_under_speculation(replay, data):
    points = table(data, "speculative/qwen3-8b-eagle3.csv", deployment="sglang-fp8-eagle3")
    for point in points:
        for side in ("input", "output"):
            point[f"{side}_tokens"] = round(point[f"total_{side}_tokens"] / point["requests"])
    length = points[0]["chunk_gap_mean_ms"] / points[0]["tpot_mean_ms"]
    flags = (*AMPLE, "--engine", "sglang", "--accept-length", round(length, 2))
    model = calibrated(replay, curve_file(replay, points[:2]), *flags)
    pairs = [
        (throughput(closed_loop(replay, model, point, spread=0.9)), point["output_tokens_per_s"])
        for point in points[2:]
    ]
    assert worst("EAGLE3", pairs) < 0.15


@pytest.mark.parametrize(
    "gpus, pool, limit",
    [
        # The aim is 10%. Only three requests fit, so the router's luck moves the measured figures
        # too: three replicas gave 243, 219 and 235 tokens/s at loads that all saturate them.
        (2, "35k", 0.14),
        (4, "490k", 0.1),
        (8, "1400k", 0.1),
    ],
)
def test_throughput_of_more_replicas(replay, data, gpus, pool, limit):
    points = table(data, "replicas/llama-70b.csv", tp=gpus)
    one = [point for point in points if point["replicas"] == 1]
    flags = ("--kv-tokens", pool, "--prefix-caching", "off")
    model = calibrated(replay, curve_file(replay, one), *flags)
    pairs = []
    for point in [point for point in points if 1 < point["replicas"] <= 4]:
        service = ("--workers", int(point["replicas"]), "--router", "random")
        summary = closed_loop(replay, model, point, *service)
        pairs.append((throughput(summary), point["output_tokens_per_s"]))
    assert worst(f"Llama replicas of {gpus} GPUs", pairs) < limit


def gemma(data, deployment, **settings):
    points = table(data, "disaggregated/gemma-26b-tcp.csv", deployment=deployment)
    lengths = {"input_tokens": 4096, "output_tokens": 512}
    return [point | lengths | settings for point in points]


# Asynchronous scheduling is the default of that release of vLLM.
GEMMA = (*AMPLE, "--max-running", 256, "--async-scheduling", "on")


def rate_at_one_second(rates, ttfts):
    """Between the two rates around it, on a logarithmic scale of time."""
    above = next(place for place, ms in enumerate(ttfts) if ms > 1000)
    share = math.log(1000 / ttfts[above - 1]) / math.log(ttfts[above] / ttfts[above - 1])
    return rates[above - 1] + share * (rates[above] - rates[above - 1])


def test_two_replicas_of_a_mixture_of_experts_up_to_their_overload(replay, data):
    points = gemma(data, "2-replicas", workers=2)
    model = calibrated(replay, curve_file(replay, [p for p in points if p["rate"] <= 6]), *GEMMA)

    def simulated(point):
        return poisson(replay, model, point, "--batch-tokens", int(point["batch_tokens"]))

    unseen = [point for point in points if point["rate"] > 6]
    summaries = [simulated(point) for point in unseen]
    pairs = zip(map(tpot, summaries), (point["tpot_mean_ms"] for point in unseen), strict=True)
    assert worst("Gemma's TPOT", pairs) < 0.15

    curve = [point for point in unseen if point["batch_tokens"] == 1024]
    rates, ttfts = [point["rate"] for point in curve], [point["ttft_p50_ms"] for point in curve]
    measured = rate_at_one_second(rates, ttfts)
    ttfts = [ttft(summary) for summary in summaries[: len(curve)]]
    while ttfts[-1] <= 1000:
        rates.append(rates[-1] + 1)
        ttfts.append(ttft(simulated(curve[-1] | {"rate": rates[-1], "requests": 180 * rates[-1]})))
    assert worst("Gemma's rate at 1 s", [(rate_at_one_second(rates, ttfts), measured)]) < 0.15


def test_disaggregation_from_replicas_and_its_lightest_load(replay, data):
    lightest, *unseen = gemma(data, "1p1d", prefill_workers=1, decode_workers=1)
    seen = [point for point in gemma(data, "2-replicas", workers=2) if point["rate"] <= 6]
    model = calibrated(replay, curve_file(replay, [lightest, *seen]), *GEMMA)
    both = [(poisson(replay, model, point), point) for point in unseen]
    light = [(ours, point) for ours, point in both if point["rate"] <= 8]
    assert worst("1p1d TTFT", [(ttft(ours), point["ttft_p50_ms"]) for ours, point in light]) < 0.25
    tpots = [(tpot(ours), point["tpot_mean_ms"]) for ours, point in both]
    assert worst("1p1d TPOT up to 8 req/s", tpots[: len(light)]) < 0.15
    # The aim is 15% here too. These batches are three times the calibration's largest, and its
    # prompts of one length cannot tell the cost of a batch from that of its context.
    assert worst("1p1d TPOT at 10 and 12 req/s", tpots[len(light) :]) < 0.27
    assert all(ours["steady"]["sustained"] for ours, _ in light)
    assert both[-1][0]["steady"]["sustained"] is False


@pytest.mark.parametrize("rate", [0.5, 1.17])
def test_a_run_near_a_full_pool_is_fitted_and_predicts_the_others(replay, data, rate):
    runs = {}
    for request in table(data, "a100-70b/one-replica.csv"):
        runs.setdefault(request["rate"], []).append(request)
    flags = ("--kv-tokens", 38000, "--page-size", 16, "--batch-tokens", 2048, "--max-running", 256)
    model = calibrated(replay, a100_run(replay, runs.pop(rate)), *flags)
    pairs = []
    for requests in runs.values():
        trace = [row(r["start_ms"], r["input_tokens"], r["output_tokens"]) for r in requests]
        pairs.append((tpot(simulate(replay, trace, "--like", model).summary), mean_tpot(requests)))
    assert worst(f"A100 at {rate}", pairs) < 0.1
