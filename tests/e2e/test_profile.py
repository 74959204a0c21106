"""`replay profile`, in the place of AIPerf."""

import json
import shlex
import signal
from pathlib import Path

import pytest
from harness import INSTANT, row, rows, wait_until

SCENARIO = Path(__file__).parents[2] / "traces/mix-scenario.yaml"
AVERAGES = """request_count error_request_count completed_request_count request_throughput
    input_token_throughput output_token_throughput total_token_throughput request_error_rate
    output_token_throughput_per_user overall_usage_prompt_cache_read_pct""".split()
PER_REQUEST = """time_to_first_token input_sequence_length request_latency output_sequence_length
    usage_prompt_tokens usage_prompt_cache_read_tokens""".split()
PER_TOKEN = {"inter_token_latency", "full_response_inter_token_latency"}


def start(replay, *args, **options):
    folder = replay.folder / "out"
    return replay.start("profile", *args, "--artifact-dir", folder, folder=folder, **options)


def profile(replay, trace, url, *args, **options):
    fixed = ("--url", url, "--input-file", replay.trace(trace))
    return start(
        replay, *fixed, "--custom-dataset-type", "mooncake_trace", *args, **options
    ).finish()


def test_aiperfs_own_command_writes_all_that_its_consumers_read(replay, data):
    faults = ("--error-rate", "5%", "--fault-seed", 1)
    stub = replay.stub("--model", "Qwen/Qwen3-0.6B", "--itl", 30, *faults)
    flags = f"""--model Qwen/Qwen3-0.6B --tokenizer ./qwen3-tokenizer --url {stub.url}
        --endpoint-type chat --streaming --use-server-token-count --fixed-schedule
        --input-file {data}/aiperf-run/trace.jsonl --custom-dataset-type mooncake_trace
        --slice-duration 1 --goodput "time_to_first_token:200 request_latency:900"
        --random-seed 1 --no-gpu-telemetry --ui-type none --synthesis-speedup-ratio 10"""
    run = start(replay, *shlex.split(flags)).finish()
    assert run.code == 0 and "no bearing on this replay: --ui\n" in run.err
    assert "--tokenizer: no tokenizer is used" in run.err
    summary = run.summary
    assert all(summary[tag]["avg"] > 0 for tag in AVERAGES) and "goodput" in summary
    for tag in ("time_to_first_token", "inter_token_latency", "request_latency"):
        assert {"unit", "avg", "p50", "p90", "p95", "p99"} <= summary[tag].keys()
    assert summary["completed_request_count"]["avg"] == 60 and summary["metadata"] == {}
    for record in run.records:
        assert record["metadata"]["benchmark_phase"] == "profiling"
        if "error" not in record and record["metadata"]["output_length"] > 1:
            assert set(PER_REQUEST) <= record["metrics"].keys()
    # A reply that a busy machine delivers in one burst has no ITL.
    assert sum(record["metrics"].keys() >= PER_TOKEN for record in run.records) > 30
    assert run.file("server_metrics_export.json")["metrics"]["vllm:prompt_tokens"]["series"]


def test_requests_have_aiperfs_defaults(replay, mock):
    server = mock(lambda request: request.reply(200, {"choices": [{"message": {"content": "x"}}]}))
    run = profile(replay, rows(1), server.url, env={"OPENAI_API_KEY": "not asked for"})
    (sent,) = server.requests
    assert run.code == 0 and not server.probes and "Authorization" not in sent["headers"]
    assert sent["body"].keys() == {"messages", "model", "stream", "max_completion_tokens"}
    assert sent["body"]["stream"] is False and run.file("run.json")["trace"]["block_size"] == 512


def test_list_flags_take_several_words(replay, mock):
    server = mock()
    extra = ("--extra-inputs", "ignore_eos:true", "top_p:0.5", '{"user": "u"}', "api_key:hunter2")
    more = ("-H", "A:1", "B:hunter3", "--endpoint", "/v1/go", "--server-metrics", "--streaming")
    run = profile(replay, rows(1), server.url + "/v1", *extra, *more, "--gpu-telemetry")
    (sent,) = server.requests
    assert sent["path"] == "/v1/go" and (sent["headers"]["A"], sent["headers"]["B"][0]) == (
        "1",
        "h",
    )
    assert [sent["body"][key] for key in ("ignore_eos", "top_p", "user")] == [True, 0.5, "u"]
    assert not any("hunter" in path.read_text() for path in run.folder.iterdir())


def test_the_mix_scenario_runs_with_its_command_line(replay, mock):
    server = mock()
    trace = replay.trace([row(0, 128, hash_ids=[1, 2]), row(10, 70, hash_ids=[1])])
    flags = f"""--config {SCENARIO} --url {server.url} --model m --tokenizer T --concurrency 512
        --header Authorization:V --no-gpu-telemetry"""
    env = {"IX_CUSTOM_DATASET_FILE": str(trace)}
    run = start(replay, *flags.split(), env=env).finish()
    assert server.requests[0]["body"]["ignore_eos"] and server.requests[0]["body"]["stream"]
    # Ten milliseconds cannot cover the scenario's hour.
    assert run.code == 1 and "ProfileMetricCoverageError" in run.err
    metadata = run.summary["metadata"]
    assert metadata["submission_valid"] is False
    reasons = ["unsafe_override", "insufficient_profile_metric_coverage"]
    assert metadata["submission_invalid_reasons"] == reasons

    short = start(replay, *flags.split(), "--benchmark-duration", 60, env=env).finish()
    assert short.code == 0 and "coverage" in short.failed_checks
    assert "metric_duration_coverage" not in short.summary["metadata"]
    (earlier,) = short.folder.glob("earlier-*")
    assert json.loads((earlier / "profile_export_aiperf.json").read_text())["metadata"] == metadata


def test_run_reads_the_same_scenario_under_its_own_flags(replay):
    flags = ("--stub", *INSTANT, "--speed", 100, "--duration", "200ms", "--min-coverage", 0)
    summary = replay("run", "--config", SCENARIO, *flags, "--json").json
    assert summary["run_info"]["trace"] == "synthetic-enterprise-1h"
    assert summary["run_info"]["random_seed"] == 42
    assert summary["input_config"]["duration_ns"] == 200e6


def test_errors_fail_the_job_only_over_the_threshold_and_from_the_tenth_request(replay):
    url = replay.stub(*INSTANT, "--error-rate", 1).url
    assert profile(replay, rows(12), url).code == 0
    assert profile(replay, rows(9), url, "--failed-request-threshold", 0.1).code == 0
    run = profile(replay, rows(12), url, "--failed-request-threshold", 0.1)
    assert run.code == 1 and run.summary["was_cancelled"]


def test_ctrl_c_exits_0_with_partial_results(replay):
    trace = replay.trace(rows(2, every=3_600_000))
    running = start(replay, "-u", replay.stub().url, "--input-file", trace, "--fixed-schedule")
    wait_until(running.records)
    running.process.send_signal(signal.SIGINT)
    run = running.finish()
    assert run.code == 0 and run.summary["was_cancelled"]


def test_without_timestamps_it_is_a_closed_loop_of_so_many_requests(replay):
    url, trace = replay.stub(*INSTANT).url, [{"input_length": 5}] * 6
    flags = ("--request-count", 4, "--warmup-request-count", 2, "--profile-export-prefix", "p")
    run = profile(replay, trace, url, *flags)
    assert run.rows == {"succeeded": 4} and run.summary["input_config"]["closed_loop"]
    assert run.file("p.json") == run.summary and len(run.records) == 6
    assert "warms the server's cache" not in run.err
    again = profile(replay, trace, url, "--request-count", 7)
    assert again.rows == {"succeeded": 7} and "warms the server's cache" in again.err


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--num-users 5", "--num-users: not supported"),
        ("--request-rate 5 --arrival-pattern gamma", "use poisson or constant"),
        ("--image-width-mean 5", "--image-width-mean: not supported"),
        ("--custom-dataset-type weka_trace", "this is a mooncake_trace, not a weka_trace"),
        ("--max-context-length 9", "is not a Weka trace"),
        ("--public-dataset sharegpt", "'sharegpt' is not supported"),
        ("--scenario agentx --unsafe-override", "agentic_replay"),
        ("--scenario agentx --fixed-schedule", "--unsafe-override"),
        ("--custom-dataset-type bailian_trace", "this is a mooncake_trace"),
        ("--endpoint /v1/go?key=1", "put it in --url"),
        ("--isl-block-size 1024", "too many at block size 1024"),
    ],
)
def test_what_would_change_the_workload_is_refused_by_name(replay, mock, flags, named):
    server = mock()
    run = profile(replay, [row(0, 600, hash_ids=[1, 2])], server.url, *flags.split())
    assert run.code == 2 and named in run.err and not server.requests


def test_one_missing_timestamp_is_a_fault_and_not_a_closed_loop(replay, mock):
    run = profile(replay, [row(0), {"input_length": 5}], mock().url)
    assert run.code == 2 and ":2: timestamp: missing" in run.err


def test_a_prefix_replaces_no_file(replay):
    url, out = replay.stub(*INSTANT).url, replay.folder / "out"
    out.mkdir()
    (out / "p.csv").write_text("mine")
    trace = replay.trace(rows(1)).rename(out / "t.jsonl")
    assert "name of the trace" in profile(replay, trace, url, "--profile-export-prefix", "t").err
    assert profile(replay, trace, url, "--profile-export-prefix", "p").code == 0
    assert [path.read_text() for path in out.glob("earlier-*/*")] == ["mine"]


def test_validate_in_aiperfs_form(replay):
    def validate(path):
        result = replay("validate", "mooncake-trace", "--input", path)
        return result.code, result.out

    passed = "Validation passed: {} rows are Mooncake-compatible.\n"
    assert validate(replay.trace([{"input_length": 1, "hash_ids": [1, 2]}])) == (
        0,
        passed.format(1),
    )
    assert validate(replay.trace([])) == (0, passed.format(0))
    assert validate("nothing") == (1, "Validation failed: nothing is not a file.\n")
    code, text = validate(replay.trace([row(), {"timestamp": 1}]))
    assert code == 1 and text.startswith("Validation failed with 1 error(s):\n  Line 2: ")
