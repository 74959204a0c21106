"""`replay simulate`, crossed with what a live run can do."""

import re

import pytest
from browser import Browser
from harness import INSTANT, metadata, read_lines, row, rows, values
from models import POOLS, caveats, enterprise, into_folder, model_file, simulate
from trees import tree, write_trees

ROUND = {"floor_ms": 10, "token_us": 100}


def conversations(count, turns, **fields):
    return [
        {"session_id": f"s{i}", "input_length": 100, "output_length": 20}
        | ({"delay": 1000} if turn else {"timestamp": 10 * i})
        | fields
        for i in range(count)
        for turn in range(turns)
    ]


def test_times_follow_from_the_steps(replay):
    model = model_file(replay, ROUND | {"delay_ms": 3}, batch_tokens=500)
    trace = [row(0, 1024, 5, hash_ids=[1, 2]), row(9000, 1100, 5, hash_ids=[1, 2, 3])]
    result = simulate(replay, trace, "--like", model, "--slo", "ttft=50")
    assert values(result.records, "time_to_first_token") == [3 + 50 + 50 + 10, 3 + 10]
    assert values(result.records, "inter_token_latency") == [10, 10]
    assert values(result.records, "prefill_rounds") == [3, 1]
    assert result.summary["cache"]["reported"] == 1024 / 2124
    assert result.code == 0 and result.summary["good_request_count"]["avg"] == 1
    missed = simulate(replay, trace, "--like", model, "--slo", "ttft:p99=50")
    assert missed.code == 1 and missed.summary["verdict"]["sound"]


def test_every_output_says_simulated_and_comes_out_the_same(replay, tmp_path):
    flags = ("--like", model_file(replay), "--workers", 2, "--router", "kv", "--rate", 5)
    trace = enterprise(replay, "20")
    first, second = (simulate(replay, trace, *flags, "--shuffle") for _ in range(2))
    files = {file.name: file.read_bytes() for file in first.folder.iterdir()}
    assert files == {file.name: file.read_bytes() for file in second.folder.iterdir()}
    assert first.out.startswith("SIMULATED") and first.summary["source"] == "simulation"
    for name, content in files.items():
        assert name == "end.json" or re.search(rb"(?i)simulat(ed|ion)", content), name
    assert set(metadata(first.records, "url_index")) == {None, 1}

    again = replay("report", first.folder)
    assert again.out.startswith("SIMULATED")
    assert files == {file.name: file.read_bytes() for file in first.folder.iterdir()}
    assert replay("compare", first.folder, second.folder).out.startswith("SIMULATED")
    with Browser(tmp_path / "browser") as browser:
        browser.open(first.folder / "report.html")
        assert "SIMULATED" in browser.value("document.title") and not browser.errors


@pytest.mark.parametrize(
    ("load", "flags"),
    [
        (
            "turns",
            ("--closed-loop", "--concurrency", 3, "--timeout", "250ms", "--max-context", 400),
        ),
        ("turns", ("--duration", 2, "--grace-period", "10ms", "--accept-length", 2.5)),
        ("trees", ("--lanes", 3, "--duration", 20, "--lane-warmup-requests", 2)),
        ("kinds", ("--prefill-workers", 1, "--decode-workers", 2, "--slo", "stall:p90=20ms")),
    ],
)
def test_the_results_made_in_memory_are_those_of_the_folder(replay, load, flags):
    trace = {
        "turns": lambda: conversations(9, 4) + rows(20, every=100, output_length=40),
        "trees": lambda: write_trees(replay.new_path(".jsonl"), [tree(f"t{i}") for i in range(4)]),
        "kinds": lambda: enterprise(replay, "20"),
    }[load]()
    result = simulate(replay, trace, "--like", model_file(replay, ROUND), "--force", *flags)
    files = {file.name: file.read_bytes() for file in result.folder.iterdir()}
    assert result.records and replay("report", result.folder).code == result.code
    assert files == {file.name: file.read_bytes() for file in result.folder.iterdir()}


def test_a_sweep_reads_its_trace_anew_for_a_setting_of_the_reader(replay):
    trace = [row(1000 * i, 512, hash_ids=[1, 2 + i]) for i in range(2)]
    flags = ("--like", model_file(replay), "--vary", "block-size=256,400")
    swept = into_folder(replay, "sweep", trace, *flags).folder
    records = [read_lines(file) for file in sorted(swept.rglob("profile_export.jsonl"))]
    assert [values(one, "ideal_cached_tokens") for one in records] == [[0, 256], [0, 400]]


def test_without_a_step_time_there_are_only_cache_figures(replay):
    result = simulate(replay, enterprise(replay, "20"), "--kv-tokens", "40k")
    summary = result.summary
    assert result.code == 0 and 0 < summary["cache"]["reported"] < summary["cache"]["ideal"]
    assert summary["server"]["evicted_tokens"] > 0 and "no latencies" in caveats(result)
    for figures in (summary, *summary["by_kind"].values(), *(r["metrics"] for r in result.records)):
        units = {value.get("unit") for value in figures.values() if isinstance(value, dict)}
        assert not [unit for unit in units if unit and re.search("ms|sec", unit)]
    assert not re.search(r"TTFT|ITL|req/s", result.out)
    assert "| Kind | OK | Failed | Ideal hits | Hits |" in (result.folder / "report.md").read_text()
    timed = simulate(replay, enterprise(replay, "20"), "--like", model_file(replay))
    assert "TTFT" not in replay("compare", result.folder, timed.folder).out.split("\n")[0]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_a_pool_that_evicts_nothing_hits_the_ideal(replay, engine):
    flags = ("--engine", engine, "--kv-tokens", "100M", "--page-size", 64)
    result = simulate(replay, enterprise(replay, "30"), *flags, "--concurrency", 1)
    cache = result.summary["cache"]
    assert cache["reported"] == pytest.approx(cache["ideal"], abs=0.002) and cache["ideal"] > 0.1


def test_a_host_tier_gives_back_what_was_evicted(replay):
    trace, model = enterprise(replay, "60"), model_file(replay, kv_tokens="50k")
    plain = simulate(replay, trace, "--like", model).summary
    flags = ("--tier", "cpu=100GB", "--kv-bytes-per-token", 100_000)
    result = simulate(replay, trace, "--like", model, *flags)
    cache, server = result.summary["cache"], result.summary["server"]
    assert result.summary["simulation"]["deployment"]["cpu_tokens"] == 1_000_000
    assert cache["server"]["cpu"] > 0.03 and cache["reported"] > plain["cache"]["reported"]
    assert plain["server"]["loaded_back_tokens"] == 0 and "--load-back-rate" in caveats(result)
    for key in ("loaded_back_tokens", "evicted_tokens"):
        assert sum(window[key] for window in server["windows"]) == pytest.approx(server[key])


def test_a_turn_waits_for_its_reply_and_hits_it_on_its_own_worker(replay):
    flags = ("--like", model_file(replay, ROUND), "--workers", 4)
    result = simulate(replay, conversations(7, 3), *flags, "--router", "session")
    first, second, _ = result.records[:3]
    pause = second["metadata"]["request_start_ns"] - first["metadata"]["request_end_ns"]
    assert pause == 1_000_000_000
    assert values(result.records, "usage_prompt_tokens") == [100, 220, 340] * 7
    assert values(result.records, "usage_prompt_cache_read_tokens") == [0, 112, 224] * 7
    scattered = simulate(replay, conversations(7, 3), *flags).summary["cache"]["reported"]
    assert scattered < result.summary["cache"]["reported"] / 2


def test_each_lap_of_a_loop_and_each_copy_has_its_own_prefixes(replay):
    trace = [row(0, 1025, hash_ids=[1, 2, 3]), row(1000, 1025, hash_ids=[1, 2, 4])]
    like = ("--like", model_file(replay))
    flags = ("--closed-loop", "--concurrency", 1, "--loop", "--max-rows", 6)
    looped = simulate(replay, trace, *like, *flags)
    assert values(looped.sent, "usage_prompt_cache_read_tokens") == [0, 1024] * 3
    copied = simulate(replay, trace, *like, "--copies", 3)
    assert sorted(values(copied.sent, "usage_prompt_cache_read_tokens")) == [0] * 3 + [1024] * 3


@pytest.mark.parametrize("flags", [(), ("--lanes", 2, "--lane-warmup-requests", 1)])
def test_agent_trees_send_what_a_live_run_sends(replay, flags):
    trace = write_trees(replay.new_path(".jsonl"), [tree("a"), tree("b", 8)])
    model = model_file(replay, {"floor_ms": 0.01, "token_us": 0.01})
    simulated = simulate(replay, trace, "--like", model, *flags)
    live = replay.run(trace, "--url", replay.stub("--like", model).url, *flags)
    assert simulated.code == 0 and simulated.rows == live.rows
    for key in ("trace_line", "input_length", "benchmark_phase"):
        assert sorted(metadata(simulated.records, key)) == sorted(metadata(live.records, key))
    cache = simulated.summary["cache"]
    assert cache["reported"] == pytest.approx(cache["ideal"], abs=0.01)
    assert cache["reported"] == pytest.approx(live.summary["cache"]["reported"], abs=0.1)


def test_limits_end_requests_as_in_a_live_run(replay):
    like = ("--like", model_file(replay, ROUND))
    trace = [row(0, 10, 5), row(0, 10, 5000), row(1000, 10, 5)]
    timed_out = simulate(replay, trace, *like, "--timeout", "2s")
    assert (timed_out.code, timed_out.errors) == (1, {"timeout": 1})
    cut = simulate(replay, trace, *like, "--grace-period", 1, "--duration", 1)
    assert cut.rows == {"succeeded": 1, "cancelled": 1}
    assert simulate(replay, trace, *like, "--max-context", 1000).code == 2
    refused = simulate(replay, trace, *like, "--max-context", 1000, "--force")
    assert refused.errors == {"context_overflow": 1}
    capped = simulate(replay, rows(3, output_length=5), *like, "--concurrency", 1)
    assert values(capped.records, "concurrency_wait") == [0, 50, 100]


@pytest.mark.parametrize(
    "flags, message",
    [
        ((), "give --like"),
        (("--kv-tokens", 0), "--kv-tokens: "),
        (("--kv-tokens", 20), "less than two pages"),
        (("--kv-tokens", 1000), ".jsonl:2: the request needs 2,003 tokens of KV cache"),
        (("--kv-tokens", "1M", "--workers", 0), "--workers: "),
        (("--kv-tokens", "1M", "--workers", 5000), "4,096"),
        (("--kv-tokens", "1M", "--workers", "2,4"), "--workers: "),
        (("--kv-tokens", "1M", "--batch-tokens", 0), "--batch-tokens: "),
        (("--kv-tokens", "1M", "--max-running", 0), "--max-running: "),
        (("--kv-tokens", "1M", "--router", "fastest"), "least-loaded"),
        (("--kv-tokens", "1M", "--prefill-workers", 1), "give both --prefill-workers and"),
        (("--kv-tokens", "1M", "--decode-workers", 1), "give both --prefill-workers and"),
        (("--kv-tokens", "1M", *POOLS, "--workers", 3), "add up to 2"),
        (("--kv-tokens", "1M", *POOLS, "--transfer-rate", 0), "moves nothing"),
        (("--kv-tokens", "1M", *POOLS, "--prefill-kv-tokens", 1000), "raise --prefill-kv-tokens"),
        (("--kv-tokens", "1M", *POOLS[:2], "--decode-workers", 4096), "over 4,096 workers"),
        (("--kv-tokens", "1M", "--transfer-rate", "1M"), "there are none"),
        (("--kv-tokens", "1M", "--accept-length", 0.5), "--accept-length: "),
        (("--kv-tokens", "1M", "--accept-length", 3, "--draft-tokens", 1), "gains 2 at most"),
        (("--kv-tokens", "1M", "--draft-tokens", 3), "add --accept-length"),
        (("--kv-tokens", "1M", "--gpus", 2, "--gpus-per-worker", 2), "leave one out"),
        (("--kv-tokens", "1M", "--tier", "disk=1M"), "not simulated"),
        (("--kv-tokens", "1M", "--queue-order", "lpm"), "SGLang's"),
        (("--like", "none.yaml"), "none.yaml"),
        (("--like", "."), "is not a run folder"),
    ],
)
def test_impossible_settings_are_refused_before_a_folder_is_made(replay, flags, message):
    result = simulate(replay, [row(), row(1, 2000)], *flags)
    assert result.code == 2 and message in result.err and not result.folder.exists()


def test_both_remedies_for_a_request_larger_than_the_pool_work(replay):
    trace = replay.trace([row(0, 2000, 48), row(1, 900, 200), row(2, 800, 10)])
    error = simulate(replay, trace, "--kv-tokens", 1000).err
    pool, longest = re.search(r"--kv-tokens to (\d+).*--max-isl (\d+)", error).groups()
    assert simulate(replay, trace, "--kv-tokens", pool).rows == {"succeeded": 3}
    cut = simulate(replay, trace, "--kv-tokens", 1000, "--max-isl", longest)
    assert cut.rows == {"succeeded": 1}


def live_and_simulated(replay, model):
    """The simulation is given the times at which the requests really arrived."""
    trace = [
        row(15 * i, 192, 20 + 19 * (i % 4), hash_ids=[0, 1 + i % 3, 10 + i % 9]) for i in range(16)
    ]
    log = replay.new_path()
    stub = replay.stub("--like", model, "--log", log)
    live = replay.run(trace, "--url", stub.url, "--no-probe", "--block-size", 64)
    stub.process.terminate()
    stub.finish()
    arrivals = {entry["request_id"]: entry["arrived_ns"] for entry in read_lines(log)}
    arrived = [arrivals[key] for key in metadata(live.records, "x_request_id")]
    for one, time in zip(trace, arrived, strict=True):
        one["timestamp"] = (time - min(arrived)) / 1e6
    return live, simulate(replay, trace, "--like", model, "--block-size", 64)


def differences(live, simulated):
    hits = [values(run.records, "usage_prompt_cache_read_tokens") for run in (live, simulated)]
    preemptions = [run.summary["server"]["preemptions"] for run in (live, simulated)]
    found = [pair for pair in (hits, preemptions) if pair[0] != pair[1]]
    for tag in ("time_to_first_token", "request_latency"):
        pairs = zip(values(live.records, tag), values(simulated.records, tag), strict=True)
        excess = sorted(measured - expected for measured, expected in pairs)
        if not (excess[0] > -1 and excess[4] < 20):  # A step. The machine can only add to it.
            found.append((tag, excess))
    return found


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize(
    "workers",
    [{"workers": 2}, {"prefill_workers": 2, "decode_workers": 2, "transfer_rate": 5000}],
    ids=["replicas", "pools"],
)
def test_a_live_run_against_the_stub_agrees(replay, engine, workers):
    settings = {
        "engine": engine,
        "kv_tokens": 640,
        "batch_tokens": 256,
        "template_tokens": 8,
    } | workers
    model = model_file(replay, {"floor_ms": 20, "token_us": 400, "delay_ms": 5}, **settings)
    for _ in range(5):  # A stub that is held up sees a request later than its log says.
        live, simulated = live_and_simulated(replay, model)
        if not differences(live, simulated):
            break
    assert not differences(live, simulated)
    assert simulated.summary["time_to_first_token"]["max"] > 500
    assert live.summary["cache"]["server"]["overall"] == simulated.summary["cache"]["reported"]
    assert simulated.summary["cache"]["reported"] > 0.2
    assert engine == "sglang" or simulated.summary["server"]["preemptions"] > 0


def test_the_stub_takes_its_times_from_the_model_alone(replay):
    model = model_file(replay)
    assert "the model sets all times" in replay("stub", "--like", model, "--ttft", 5).err
    assert "give that too" in replay("stub", "--workers", 2).err
    stub = replay.stub("--like", model, "--kv-tokens", 1000, "--error-rate", 0.5)
    result = replay.run([*rows(10), row(0, 2000)], "--url", stub.url, "--force")
    assert result.errors["context_overflow"] == 1 and 0 < result.rows["succeeded"] < 10
    dry_run = replay.run(rows(3), "--stub", "--like", model)
    assert dry_run.summary["source"] == "stub" and "SIMULATED" in dry_run.warnings
    compared = replay("compare", dry_run.folder, simulate(replay, rows(3), "--like", model).folder)
    assert "MODEL ERROR" not in compared.out and "A ran against the stub" in compared.out
    assert min(values(dry_run.records, "time_to_first_token")) >= 14


def test_a_tier_prediction_says_when_it_is_unreliable(replay):
    trace, tier = rows(6, input_length=160, output_length=40), ("--tier", "gpu=1M")
    one, other = (f"--url={replay.stub(*INSTANT).url}" for _ in range(2))
    assert "unreliable" not in replay.run(trace, one, *tier).warnings
    assert re.search("had 2 URLs.*replay simulate", replay.run(trace, one, other, *tier).warnings)
    tight = model_file(replay, ROUND, kv_tokens=400)
    pressed = replay.run(trace, "--url", replay.stub("--like", tight).url, *tier)
    assert re.search("KV pressure.*preemption.*replay simulate", pressed.warnings)


def test_a_template_on_several_workers_is_no_error_in_the_lengths(replay):
    like = ("--like", model_file(replay, template_tokens=8, workers=3))
    result = simulate(replay, rows(9, input_length=20), *like)
    assert result.code == 0 and result.warnings == ""


def test_a_miss_is_put_down_to_a_prefill_only_on_the_same_worker(replay):
    trace = replay.trace(rows(2, 1, input_length=1025, hash_ids=[1, 2, 3]))
    for flags, reason in (
        (("--workers", 2), "another server"),
        (("--prefix-caching", "off"), "not kept the prefix"),
    ):
        result = simulate(replay, trace, "--like", model_file(replay), *flags)
        assert f"{reason} in 1 of 2" in result.out and "still prefilling" not in result.out


def test_compare_calls_it_the_models_error_only_for_the_same_deployment(replay, data):
    runs = data / "engines/vllm-cpu"
    load = ("--block-size", 16, "--closed-loop", "--concurrency", 32, "--like", model_file(replay))

    def compared(*flags):
        run = simulate(replay, runs / "mix-quarter.jsonl", *load, "--kv-tokens", 16384, *flags)
        return replay("compare", runs / "kv1024", run.folder).out

    assert compared().startswith("MODEL ERROR")
    other = compared("--prefix-caching", "off")
    assert other.startswith("SIMULATED") and "includes the model's own error" in other
    assert "prefix caching (on in A, off in B)" in other
