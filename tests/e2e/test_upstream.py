"""What we assume of vLLM, SGLang, AIPerf and AgentX's harness, as their sources have it."""

import itertools
import json
import re

import pytest
from harness import INSTANT, metadata, read_lines, row, rows, values, wait_until
from mock_server import MODELS
from trees import tree, write_trees


def serving(routes):
    def get(request):
        known = {"/v1/models": lambda: MODELS} | routes
        request.reply(*((200, known[request.path]()) if request.path in known else (404, {})))

    return get


def vllm_counters(queries, hits):
    counts = {"prefix_cache_queries": queries, "prefix_cache_hits": hits, "prompt_tokens": queries}
    return "".join(f'vllm:{name}_total{{engine="0"}} {n}\n' for name, n in counts.items())


@pytest.mark.parametrize("label, pool", [("2796972", 2_796_972), ("None", 187_248 // 2 // 16 * 16)])
def test_vllms_own_count_of_its_pool_wins_over_its_blocks(replay, mock, label, pool):
    labels = f'block_size="16",num_gpu_blocks="11703",kv_cache_size_tokens="{label}"'
    engines = "".join(f'vllm:cache_config_info{{engine="{n}",{labels}}} 1\n' for n in range(2))
    server = mock(get=serving({"/metrics": lambda: (vllm_counters(0, 0) + engines).encode()}))
    settings = replay.run(rows(1), "--url", server.url).summary["engine"]["settings"]
    assert (settings["kv_tokens"], settings["workers"]) == (str(pool), "2")


def test_calibrate_takes_sglangs_recorded_options(replay, mock):
    options = {
        "max_total_num_tokens": 450_000,
        "page_size": 64,
        "chunked_prefill_size": 2048,
        "max_prefill_tokens": 16_384,
        "max_running_requests": None,
        "schedule_policy": "lpm",
        "enable_mixed_chunk": True,
        "disable_radix_cache": False,
        "disable_overlap_schedule": False,
        "dp_size": 2,
        "internal_states": [{"effective_max_running_requests_per_dp": 48}],
    }
    run = replay.run(rows(3), "--url", mock(get=serving({"/server_info": lambda: options})).url)
    replay("calibrate", run.folder, "-o", "m.yaml", "--page-size", 32)
    model = dict(re.findall(r"(?m)^(\w+): ([\w-]+)", (replay.folder / "m.yaml").read_text()))
    expected = {"engine": "sglang", "kv_tokens": "450000", "batch_tokens": "2048", "workers": "2"}
    expected |= {"max_running": "48", "queue_order": "lpm", "mixed_chunk": "true"}
    assert model.items() >= (expected | {"async_scheduling": "true", "page_size": "32"}).items()


LARGE, SMALL = (1_000_000, 900_000), (10_000, 1_000)


@pytest.mark.parametrize(
    "start, rest",
    [([], [LARGE, SMALL]), ([SMALL] * 3 + [LARGE], [SMALL]), ([LARGE] * 3 + [SMALL] * 2, [LARGE])],
    ids=["in turn", "one leap", "one dip"],
)
def test_replicas_that_answer_one_endpoint_give_no_figure(replay, mock, start, rest):
    turns = itertools.chain(start, itertools.cycle(rest))

    def metrics():
        queries, hits = next(turns)
        served = len(server.requests)
        return vllm_counters(queries + 400 * served, hits + 100 * served).encode()

    def answer(request):
        wait_until(lambda: server.gets.count("/metrics") > 8)
        request.serve()

    server = mock(answer, get=serving({"/metrics": metrics}))
    run = replay.run(rows(1), "--url", server.url, "--metrics-interval", 0.1)
    assert run.summary["cache"]["server"]["overall"] is None
    assert run.summary["server"]["prompt_tokens"] is None
    assert "back and forth" in run.warnings and "restarted" not in run.warnings
    (series,) = run.file("server_metrics_export.json")["metrics"]["vllm:prompt_tokens"]["series"]
    assert series["stats"] == {}


def profile(replay, trace, url, *flags, **options):
    source = "--input-file", replay.trace(trace), "--custom-dataset-type", "mooncake_trace"
    return replay.profile(*source, "--url", url, "--streaming", *flags, **options)


def test_the_server_export_has_the_keys_of_schema_1_1(replay):
    url = replay.stub(*INSTANT).url
    run = profile(replay, rows(3), url, "--warmup-request-count", 2, "--no-export-outputs-json")
    export = run.file("server_metrics_export.json")
    assert (export["schema_version"], export["metrics_phase"]) == ("1.1", "profiling")
    phases = export["summary"]["phase_time_ranges"]
    first = min(metadata(run.sent, "request_start_ns"))
    assert phases["warmup"]["end_ns"] <= phases["profiling"]["start_ns"] <= first
    (endpoint,) = export["summary"]["endpoint_info"].values()
    assert endpoint["first_update_ns"] < endpoint["last_update_ns"] <= endpoint["last_fetch_ns"]


def test_per_chunk_usage_is_asked_for_beside_the_users_own_options(replay, mock):
    server = mock()
    flags = "--per-chunk-usage", "--extra-inputs", '{"stream_options":{"a":1}}'
    profile(replay, rows(1), server.url, *flags)
    options = server.requests[0]["body"]["stream_options"]
    assert options == {"include_usage": True, "continuous_usage_stats": True, "a": 1}


@pytest.mark.parametrize("variable", [None, "false"])
def test_session_affinity_is_sent_unless_it_is_turned_off(replay, mock, variable):
    server = mock()
    env = variable and {"AIPERF_HTTP_X_SESSION_AFFINITY_FROM_CORRELATION_ID": variable}
    profile(replay, rows(1), server.url, env=env)
    headers = server.requests[0]["headers"]
    assert headers["X-Session-Affinity"] == (None if variable else headers["X-Correlation-ID"])


def test_a_smaller_prefix_lengthens_no_prompt(replay, mock):
    server = mock()
    trace = [
        row(0, 600, hash_ids=[1, 2]),
        *(row(0, 2100, hash_ids=[3, 4, 5, 6, n]) for n in (7, 8)),
    ]
    run = profile(replay, [*trace, row()], server.url, "--synthesis-prefix-len-multiplier", 0.5)
    assert metadata(run.records, "input_length") == [600, 1076, 1076, 10]


def test_a_measurement_starts_late_and_has_its_windows(replay):
    # Five small requests in the first second, and five large ones in the next.
    trace = [row(200 * k + 50 * (k > 0), 100 if k < 5 else 1000) for k in range(12)]
    flags = "--measurement-start", 1, "--benchmark-duration", 1, "--window-start-interval", 1
    run = profile(replay, trace, replay.stub(*INSTANT).url, *flags)
    start = run.file("run.json")["start_ns"]
    measured = [r for r in run.records if r["metadata"]["request_start_ns"] >= start + 10**9]
    tokens = sum(values(measured, "input_sequence_length"))
    assert run.code == 0 and len(run.records) == 10 and len(measured) >= 5
    assert run.summary["request_count"]["avg"] == len(measured) and "someone" not in run.warnings
    assert run.summary["total_isl"]["avg"] == tokens and run.rows == {"succeeded": 10}
    assert run.summary["metadata"]["measurement_start_seconds"] == 1
    phases = run.file("server_metrics_export.json")["summary"]["phase_time_ranges"]
    assert phases["profiling"]["start_ns"] == start + 10**9

    whole, late, *_ = run.file("windows/manifest.json")["windows"]
    assert (whole["total_request_count"], late["phase_name"]) == (10, "start_1s")
    assert run.file(late["metrics_json"])["total_isl"]["avg"] == tokens
    before = run.summary
    assert replay("report", run.folder).code in (0, 1) and run.summary == before


@pytest.mark.parametrize("warms_up", [False, True])
def test_lanes_with_a_later_measurement_start_cold(replay, warms_up):
    trace = write_trees(replay.folder / "t.jsonl", [tree(name, turns=30) for name in "ab"])
    flags = ["--scenario", "agentx", "--unsafe-override", "--input-file", trace, "--concurrency", 2]
    flags += ["--measurement-start", 0.3, "--benchmark-duration", 0.5]
    flags += ["--url", replay.stub(*INSTANT).url, *["--agentic-warmup"] * warms_up]
    run = replay.profile(*flags)
    phases = set(metadata(read_lines(run.folder / "profile_export.jsonl"), "benchmark_phase"))
    assert run.code == 0 and ("warmup" in phases) == warms_up, run
    assert json.loads((run.folder / "run.json").read_text())["options"]["duration_ns"] == 8 * 10**8


def test_too_many_windows_are_refused_before_the_run(replay):
    flags = "--benchmark-duration", 3600, "--window-start-interval", 10
    refused = profile(replay, rows(1), "http://127.0.0.1:1", *flags)
    assert refused.code == 2 and "limit of 256 windows" in refused.err
