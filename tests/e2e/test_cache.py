"""`analyze`, the stub's cache, and what a run says about hits."""

import threading

import pytest
from harness import INSTANT, row, rows, values

SHIPPED = "synthetic-enterprise-1h"
ONE_AT_A_TIME = ("--concurrency", "1", "--speed", "1000")


def test_analyze_gives_tiers_that_add_up(replay):
    tiers = ("--tier", "gpu=300k", "--tier", "cpu=2M", "--pin", "50k")
    found = replay("analyze", SHIPPED, *tiers, "--json").json
    assert [tier["name"] for tier in found["tiers"]] == ["pin", "gpu", "cpu"]
    assert all(tier["hit_tokens"] > 0 for tier in found["tiers"])
    for parts in (found["tiers"], found["windows"], found["by_kind"].values()):
        assert sum(part["hit_tokens"] for part in parts) == found["hit_tokens"]
    rates = [point["hit_rate"] for point in found["curve"]]
    assert rates == sorted(rates) and found["hit_rate"] < rates[-1] == found["ideal"]
    assert "exclusive" in replay("analyze", SHIPPED, *tiers).out
    assert "inclusive" in replay("analyze", SHIPPED, *tiers, "--inclusive").out


def test_analyze_takes_and_shows_gigabytes(replay):
    flags = ("--tier", "gpu=80GB", "--kv-bytes-per-token", "160kB")
    (tier,) = replay("analyze", SHIPPED, *flags, "--json").json["tiers"]
    assert (tier["capacity_tokens"], tier["capacity_gb"]) == (500_000, 80)
    assert "500k (80.0 GB)" in replay("analyze", SHIPPED, *flags).out


def test_analyze_compares_policies_and_counts_prefill_rounds(replay):
    trace = replay.trace(
        [row(i, 64, hash_ids=[0 if i % 3 == 0 or i == 1 else i]) for i in range(30)]
    )
    flags = ("--block-size", "64", "--policy", "lru,slru", "--policy", "lfu", "--chunk-size", "30")
    found = replay("analyze", trace, *flags, "--json").json
    firsts = {policy["name"]: policy["beats_lru_at_tokens"] for policy in found["policies"]}
    assert firsts == {"lru": None, "slru": 150, "lfu": 70}
    assert found["prefill_rounds"]["max"] == 3 and found["prefill_rounds"]["min"] == 0
    (lead,) = found["policies"][2]["leads"]
    assert (lead["winner"], lead["from_tokens"], lead["to_tokens"]) == ("lfu", 70, 150)
    assert lead["max_lead"] == pytest.approx(9 / 30)
    text = replay("analyze", trace, *flags, "--html", "page.html").out
    assert "lfu beats lru from 70 to 150, by up to 30.00 points at 70" in text
    assert "30.00 points" in (replay.folder / "page.html").read_text()


def test_analyze_takes_a_trace_with_no_reuse(replay):
    result = replay(
        "analyze", replay.trace(rows(1)), "--tier", "gpu=1", "--policy", "lfu", "--json"
    )
    assert (result.json["ideal"], result.json["reuse_wait_ms"]) == (0, None)
    assert "holds nothing" in result.err
    assert "0% of the prompt tokens" in replay("analyze", replay.trace(rows(1))).out


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--tier", "3M"], "NAME=CAPACITY"),
        (["--tier", "gpu=80GB"], "needs --kv-bytes-per-token"),
        (["--tier", "gpu=lots"], "--tier: 'lots'"),
        (["--tier", "a=1", "--tier", "a=2"], "given twice"),
        (["--policy", "fifo"], "use lru, slru or lfu"),
        (["--inclusive"], "give them with --tier"),
    ],
)
def test_a_bad_cache_is_refused(replay, flags, message):
    result = replay("analyze", SHIPPED, *flags)
    assert result.code == 2 and message in result.err, result


def test_the_stub_reports_the_ideal_twice_in_a_row(replay, data):
    url = replay.stub(*INSTANT, "--page-size", "64").url
    for flags in (("--speed", "10"), ("--speed", "10"), ONE_AT_A_TIME):
        result = replay.run(data / "mix/head.jsonl", "--url", url, *flags)
        assert result.summary["total_usage_prompt_cache_read_tokens"]["avg"] == 6144
    cached = values(result.records, "usage_prompt_cache_read_tokens")
    assert cached == values(result.records, "ideal_cached_tokens")
    assert result.summary["cache"]["shortfall"]["requests"] == 0


@pytest.mark.parametrize("model", [[], ["--inclusive"], ["--policy", "slru"], ["--policy", "lfu"]])
def test_analyze_the_prediction_and_the_stub_agree(replay, model):
    assert replay("synth", "enterprise", "--duration", "60", "-o", "t.jsonl").code == 0
    tiers = ("--tier", "gpu=10k", "--tier", "cpu=30k", *model)
    analysis = replay("analyze", "t.jsonl", *tiers, "--json").json
    result = replay.run("t.jsonl", "--stub", *INSTANT, "--page-size", "64", *tiers, *ONE_AT_A_TIME)
    cache = result.summary["cache"]
    assert cache["reported"] == cache["predicted"] == analysis["hit_rate"] < cache["ideal"]
    assert cache["shortfall"]["tokens"] == analysis["ideal_tokens"] - analysis["hit_tokens"]
    assert cache["shortfall"]["prefix_in_prefill"]["requests"] == 0
    for kind, group in result.summary["by_kind"].items():
        assert group["cache"]["ideal"] == analysis["by_kind"][kind]["ideal"]


def test_a_pinned_seed_meets_a_warm_cache(replay):
    flags = ("--url", replay.stub(*INSTANT).url, "--seed", "1")
    assert "cache was warm" not in replay.run(rows(5, input_length=100), *flags).warnings
    assert "cache was warm" in replay.run(rows(5, input_length=100), *flags).warnings


def test_a_miss_on_a_prefix_still_in_prefill_is_listed_apart(replay, mock):
    both_arrived = threading.Barrier(2, timeout=60)

    def never_hit(request):
        if request.body["max_completion_tokens"] == 1:
            both_arrived.wait()
        request.serve(prompt_tokens_details={"cached_tokens": 0})

    together = [row(0, 128, 1, hash_ids=[1, 2]), row(0, 128, 1, hash_ids=[1, 3])]
    later = row(0, 128, 2, hash_ids=[1, 2])
    running = ("--url", mock(never_hit).url, "--concurrency", "2")
    result = replay.run([*together, row(0, 9, 1), row(0, 9, 1), later], *running)
    shortfall = result.summary["cache"]["shortfall"]
    assert (shortfall["requests"], shortfall["tokens"]) == (2, 192)
    assert shortfall["prefix_in_prefill"] == {"requests": 1, "tokens": 64, "first_trace_lines": [2]}


def test_uncached_tokens_take_time_and_requests_queue(replay):
    result = replay.run(rows(5, input_length=1000), "--stub", "--prefill-rate", "10k")
    assert max(values(result.records, "time_to_first_token_from_due")) >= 520
    result = replay.run(rows(5), "--stub", "--ttft", "100", "--max-running", "2")
    assert max(values(result.records, "time_to_first_token_from_due")) >= 300
