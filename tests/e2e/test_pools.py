"""Prefill and decode pools: simulated, served by the stub, and calibrated."""

import urllib.request

import pytest
from harness import row, rows, values
from models import POOLS, STEP_TIME, caveats, enterprise, model_file, simulate

# A prompt of 1,000 tokens takes 100 ms, and a decode step 10 ms.
ROUND = {"floor_ms": 10, "token_us": 100}
STAGES = ("prefill_queue", "prefill", "transfer", "decode_queue")
ENGINES = pytest.mark.parametrize("engine", ["vllm", "sglang"])


@pytest.mark.parametrize("engine, first_step", [("vllm", 10), ("sglang", 0)])
def test_the_ttft_is_split_into_its_stages(replay, engine, first_step):
    like = ("--like", model_file(replay, ROUND, engine=engine, batch_tokens=1000))
    result = simulate(replay, rows(2, input_length=1000), *like, *POOLS, "--transfer-rate", "20k")
    parts = [values(result.records, f"{stage}_time") for stage in STAGES]
    assert parts == [[0, 100], [100, 100], [50, 50], [first_step] * 2]
    assert values(result.records, "time_to_first_token") == [150 + first_step, 250 + first_step]
    split = result.summary["ttft_split"]
    assert [split[stage]["avg"] for stage in STAGES] == [50, 100, 50, first_step]
    assert "TTFT: prefill queue" in result.out and "link of 20,000 tokens/s" in result.out
    assert replay("report", result.folder, "--json").json["ttft_split"] == split


@ENGINES
@pytest.mark.parametrize("more", [(), ("--local-prefill-tokens", 2048), ("--accept-length", 2)])
def test_each_hit_counts_once(replay, engine, more):
    trace = [row(1000 * i, 1100, hash_ids=[1, 2, 10 + i]) for i in range(4)]
    like = ("--like", model_file(replay, engine=engine), "--prefill-workers", 1)
    result = simulate(replay, trace, *like, "--decode-workers", 2, "--router", "kv", *more)
    cache = result.summary["cache"]
    assert cache["reported"] == cache["server"]["overall"] == pytest.approx(3 * 1024 / 4400)
    assert result.summary["server"]["output_tokens"] == 12 and not cache["misses"]
    assert "--transfer-rate" in caveats(result)


@ENGINES
@pytest.mark.parametrize(
    "pool, flags",
    [
        ("prefill", ("--prefill-workers", 1, "--decode-workers", 4)),
        ("prefill", ("--prefill-workers", 1, "--decode-workers", 1, "--kv-tokens", "30k")),
        ("decode", ("--prefill-workers", 4, "--decode-workers", 1, "--max-running", 4)),
        ("decode", ("--prefill-workers", 2, "--decode-workers", 1, "--kv-tokens", "5k")),
        ("link", ("--prefill-workers", 4, "--decode-workers", 4, "--transfer-rate", "8k")),
        (
            "link",
            (
                "--prefill-workers",
                2,
                "--decode-workers",
                1,
                "--transfer-rate",
                "8k",
                "--kv-tokens",
                "20k",
            ),
        ),
    ],
)
def test_the_causes_name_the_limit_even_where_the_queue_is_elsewhere(replay, engine, pool, flags):
    trace = rows(300, 80, input_length=1000, output_length=50)
    like = ("--like", model_file(replay, ROUND, engine=engine))
    result = simulate(replay, trace, *like, *flags, "--slo", "ttft:p90=1s")
    cause = result.summary["causes"][0]
    assert cause["pool"] == pool and cause["cause"] in ("overload", "kv_pressure")
    assert f"The {pool}" in cause["evidence"] and pool in cause["advice"]


def test_kinds_keep_their_priority_and_their_own_workers_beside_the_pools(replay):
    trace = replay.trace([row(0, 1000, kind=kind) for kind in ("a", "a", "a", "b")])
    like = ("--like", model_file(replay, ROUND | {"delay_ms": 1}, batch_tokens=1000), *POOLS)
    urgent = ("--for", "b:priority=high", "--queue-order", "priority")
    waits = values(simulate(replay, trace, *like, *urgent).records, "prefill_queue_time")
    assert waits == [1, 201, 301, 101]
    apart = simulate(replay, trace, *like, "--for", "b:workers=1")
    assert values(apart.records, "time_to_first_token")[3] == 101
    assert "1 whole, 1 prefill and 1 decode worker" in apart.out
    both = ("--for", "a:workers=1", "--for", "b:workers=1")
    assert "would get no request" in simulate(replay, trace, *like, *both).err


def test_no_kind_is_blamed_for_stalls_that_the_pools_prevent(replay):
    trace, like = enterprise(replay, "2m"), ("--like", model_file(replay))
    together, apart = (
        simulate(replay, trace, *like, *flags).summary["interference"] for flags in ((), POOLS)
    )
    assert any(pair["decode_ms"] for pair in together)
    assert apart and all(pair["decode_ms"] is None for pair in apart)


def test_requests_that_time_out_at_any_stage_leave_nothing_behind(replay):
    trace = [*rows(30, 10, input_length=1000, output_length=50), row(20_000, 1000)]
    like = ("--like", model_file(replay, ROUND, kv_tokens=4000), *POOLS, "--transfer-rate", "20k")
    result = simulate(replay, trace, *like, "--timeout", "1s", "--max-error-rate", 1)
    assert result.errors["timeout"] > 20
    assert values(result.records[-1:], "time_to_first_token") == [160]


@ENGINES
def test_a_disaggregated_run_is_calibrated_with_its_link(replay, engine):
    step_time = STEP_TIME | {"transfer_ms": 15}
    model = model_file(replay, step_time, engine=engine, prefill_workers=1, decode_workers=2)
    run = simulate(replay, enterprise(replay), "--like", model, "--transfer-rate", "60k")
    given = replay("calibrate", run.folder, "--json").json["step_time"]
    # Every request has both, so the run shows only their sum.
    assert given["transfer_ms"] + given["delay_ms"] == pytest.approx(15 + 4, rel=0.25)

    info = run.folder / "run.json"
    info.write_text(info.read_text().replace('"transfer_rate": 60000', '"transfer_rate": 0'))
    found = replay("calibrate", run.folder, "-o", "m.yaml", "--json").json
    assert found["deployment"]["transfer_rate"] == pytest.approx(60_000, rel=0.2)
    whole = simulate(replay, rows(2), "--like", "m.yaml", "--workers", 2)
    assert "2 workers of" in whole.out and "calibration was disaggregated" in caveats(whole)


@ENGINES
def test_the_stub_shows_each_roles_metrics_and_a_run_of_it_finds_the_pools(replay, engine):
    pools = {"prefill_workers": 1, "decode_workers": 2, "prefill_kv_tokens": 64_000}
    stub = replay.stub("--like", model_file(replay, ROUND, engine=engine, **pools))
    trace = replay.trace(
        [row(300 * (i > 0), 1100, hash_ids=[1 + i // 2, 100 + i, 200 + i]) for i in range(14)]
    )
    roles = [f"--metrics={role}={stub.url}/{role}/metrics" for role in ("prefill", "decode")]
    for flags in ((), roles):
        run = replay.run(trace, "--url", stub.url, "--metrics-interval", "100ms", *flags)
        cache, server = run.summary["cache"], run.summary["server"]
        assert cache["server"]["overall"] == cache["reported"] > 0
        assert (server["prompt_tokens"], server["output_tokens"]) == (14 * 1100, 14 * 3)
        assert server["stages"]["prefill_queue"]["max"] > 0 and "Pools" in run.out
        found = replay("calibrate", run.folder, "--json").json["deployment"]
        assert found.items() >= (pools | {"kv_tokens": 200_000, "engine": engine}).items()
    with urllib.request.urlopen(stub.url + "/prefill/metrics") as reply:
        assert b'"decode"' not in reply.read()


def test_the_random_router_is_uneven_and_repeatable(replay):
    flags = ("--like", model_file(replay), "--workers", 4, "--router", "random")
    first, again = (
        [
            one["metadata"].get("url_index", 0)
            for one in simulate(replay, rows(400, 50), *flags).records
        ]
        for _ in range(2)
    )
    assert first == again and all(70 < first.count(worker) < 130 for worker in range(4))
    repeats = sum(a == b for a, b in zip(first, first[1:], strict=False))
    assert 70 < repeats < 130
