"""`replay calibrate`, on runs whose true model is known."""

import json
import re

import pytest
from harness import INSTANT, read_lines, row, rows
from models import STEP_TIME, caveats, enterprise, model_file, simulate

POOL = ("--kv-tokens", "200k", "--page-size", 16)


def as_aiperf(replay, result, change=lambda place, metrics: None):
    """A folder with only what AIPerf's records have: no prefixes, no hits and no scrapes."""
    folder = replay.new_path()
    folder.mkdir()
    tags = ("time_to_first_token", "inter_token_latency", "request_latency")
    tags += ("input_sequence_length", "output_sequence_length")
    with (folder / "profile_export.jsonl").open("w") as file:
        for place, record in enumerate(result.sent):
            metrics = {tag: record["metrics"][tag] for tag in tags if tag in record["metrics"]}
            change(place, metrics)
            times = ("request_start_ns", "request_end_ns")
            metadata = {key: record["metadata"][key] + 1_700_000_000 * 10**9 for key in times}
            metadata |= {"session_num": place, "benchmark_phase": "profiling"}
            file.write(json.dumps({"metadata": metadata, "metrics": metrics}) + "\n")
    return folder


@pytest.mark.parametrize(
    "deployment",
    [{}, {"engine": "sglang", "page_size": 1}, {"workers": 2, "router": "kv", "cpu_tokens": "1M"}],
)
def test_the_constants_of_a_simulation_are_found_again(replay, deployment):
    run = simulate(replay, enterprise(replay, "3m"), "--like", model_file(replay, **deployment))
    found = replay("calibrate", run.folder, "--json").json
    assert found["fits"] and found["deployment"] == run.summary["simulation"]["deployment"]
    unidentified = {entry["constant"] for entry in found["unidentified"]}
    assert unidentified <= {"delay_ms"}
    for key in STEP_TIME.keys() - {"delay_ms"}:
        assert found["step_time"][key] == pytest.approx(STEP_TIME[key], rel=0.15), key
    hits = found["reproduced"]["hit_rate"]
    assert hits["simulated"] == pytest.approx(hits["measured"], abs=0.005)
    assert "no real server was measured" in found["warnings"][0]


def test_another_tools_run_needs_its_pool_and_does_better_with_its_trace(replay):
    trace = enterprise(replay, "2m")
    run = as_aiperf(replay, simulate(replay, trace, "--like", model_file(replay)))
    refused = replay("calibrate", run)
    assert refused.code == 2 and "--kv-tokens" in refused.err and "--page-size" in refused.err
    assert "cannot have held" in replay("calibrate", run, *POOL[2:], "--kv-tokens", 4096).err

    alone = replay("calibrate", run, *POOL, "--json").json
    assert any("calibrate with its trace" in warning for warning in alone["warnings"])
    found = replay("calibrate", run, *POOL, "--trace", trace, "--json").json
    assert found["error"] < 0.05 and found["error"] < alone["error"]
    assert found["deployment"]["batch_tokens"] == 2048
    assert any("taken to be 2048 (which fits it best)" in text for text in found["warnings"])

    other = enterprise(replay, "2m", "--seed", 5)
    assert "do not have the lengths" in replay("calibrate", run, *POOL, "--trace", other).err


def test_a_model_gives_the_same_records_from_its_file_as_from_its_run(replay):
    trace = replay.trace([row(i * 300, 100 + 370 * (i % 7), 8) for i in range(40)])
    run = simulate(replay, trace, "--like", model_file(replay)).folder
    assert replay("calibrate", run, "-o", "m.yaml").code == 0
    by_file, by_run = (simulate(replay, trace, "--like", like) for like in ("m.yaml", run))
    assert [one["metrics"] for one in by_file.records] == [one["metrics"] for one in by_run.records]
    assert "--overwrite" in replay("calibrate", run, "-o", "m.yaml").err

    longer = simulate(replay, rows(30, input_length=9000), "--like", run, "--tier", "cpu=1M")
    for text in ("longer prompts: up to 9,000", "larger batches", "a host tier was never measured"):
        assert text in caveats(longer) and text in longer.out and text not in caveats(by_run)
    tight = simulate(replay, rows(2, output_length=500), "--like", run, "--kv-tokens", 800)
    assert "KV pressure: 1 preemption, and none" in caveats(tight)
    routed = simulate(replay, trace, "--like", run, "--workers", 2, "--router", "kv")
    assert "the kv router was never measured" in caveats(routed)


def test_equal_requests_one_at_a_time_identify_little(replay):
    run = simulate(replay, rows(20, 2000, input_length=1000), "--like", model_file(replay))
    result = replay("calibrate", run.folder, "--json")
    needs = {entry["constant"]: entry["needs_run_with"] for entry in result.json["unidentified"]}
    assert needs.keys() >= {"token_us", "context_ns", "attention_ns"}
    assert f"not identified; it takes a run with {needs['context_ns']}" in result.err


def test_a_bad_fit_gives_cache_figures_and_no_latency(replay):
    def hiccups(place, metrics):
        if place % 3 == 0:
            metrics["time_to_first_token"]["value"] *= 30

    trace = replay.trace(rows(30, 5000, input_length=1024, hash_ids=[1, 2]))
    run = as_aiperf(replay, simulate(replay, trace, "--like", model_file(replay)), hiccups)
    result = replay("calibrate", run, *POOL, "--trace", trace, "-o", "m.yaml")
    assert result.out.startswith("BAD FIT") and "misses the run's own TTFT p90" in result.out
    simulated = simulate(replay, trace, "--like", "m.yaml")
    assert simulated.summary["cache"]["reported"] > 0.9
    assert "time_to_first_token" not in simulated.summary and "was bad" in caveats(simulated)
    assert "no latencies" in simulate(replay, trace, "--like", "m.yaml", "--slo", "ttft=1s").err
    assert "no times to serve" in replay("stub", "--port", 0, "--like", "m.yaml").err


def test_a_run_that_did_not_stream_has_no_fit(replay):
    run = replay.run(rows(12), "--stub", *INSTANT, "--no-stream")
    found = replay("calibrate", run.folder, *POOL, "--json").json
    assert not found["fits"] and found["step_time"] is None and "streamed" in found["reason"]


@pytest.mark.parametrize("engine, page_size", [("vllm", 16), ("sglang", 4)])
def test_the_pool_comes_from_the_scrapes(replay, engine, page_size):
    model = model_file(replay, engine=engine, kv_tokens=48_000, page_size=page_size)
    urls = [f"--url={replay.stub('--like', model).url}" for _ in range(2)]
    run = replay.run(rows(4), *urls)
    found = replay("calibrate", run.folder, "--json").json["deployment"]
    expected = {"engine": engine, "kv_tokens": 48_000, "page_size": page_size, "workers": 2}
    assert found.items() >= expected.items()


def test_disaggregation_is_refused_by_name(replay):
    prefill, decode = (replay.stub(*INSTANT).url for _ in range(2))
    roles = ("--metrics", f"prefill={prefill}", "--metrics", f"decode={decode}")
    by_roles = replay.run(rows(2), "--url", decode, *roles)
    by_hits = replay.run(rows(2), "--url", replay.stub(*INSTANT, "--claim-cached").url)
    for run in (by_roles, by_hits):
        for result in (
            replay("calibrate", run.folder, *POOL),
            simulate(replay, rows(1), "--like", run.folder),
        ):
            assert result.code == 2 and "prefill/decode disaggregation" in result.err


def test_conversations_are_calibrated_on_from_their_records_alone(replay):
    turns = [
        {"session_id": f"s{i}", "input_length": 300 + 40 * i, "output_length": 30}
        | ({"delay": 500} if turn else {"timestamp": 100 * i})
        for i in range(8)
        for turn in range(4)
    ]
    run = simulate(replay, turns, "--like", model_file(replay, template_tokens=8))
    result = replay("calibrate", run.folder)
    measured, simulated = re.search(r"Cache hits +([\d.]+)% +([\d.]+)%", result.out).groups()
    assert float(measured) > 50 and float(simulated) == pytest.approx(float(measured), abs=0.2)
    assert len(read_lines(run.folder / "profile_export.jsonl")) == 32


def test_an_edited_step_time_loses_its_claim_to_accuracy(replay):
    trace, path = replay.trace(rows(20, 300)), replay.new_path(".yaml")
    replay("calibrate", simulate(replay, trace, "--like", model_file(replay)).folder, "-o", path)
    assert "reproduces it within" in simulate(replay, trace, "--like", path).out
    path.write_text(re.sub(r"floor_ms: \S+", "floor_ms: 2", path.read_text()))
    edited = simulate(replay, trace, "--like", path)
    assert "reproduces it" not in edited.out and "edited after the fit" in caveats(edited)


def test_it_says_what_it_left_out_missed_or_was_told_against_the_scrapes(replay):
    run = replay.run(rows(30, 20), "--stub", "--like", model_file(replay), "--error-rate", 0.3)
    (run.folder / "end.json").unlink()
    notes = "\n".join(
        replay("calibrate", run.folder, "--kv-tokens", "1M", "--json").json["warnings"]
    )
    assert f"{run.rows['failed']} requests of the run failed" in notes and "did not finish" in notes
    assert "shows a kv_tokens of 200000, and was calibrated with 1M" in notes


def test_a_good_fit_says_if_it_misses_the_tail(replay):
    def cold_start(place, metrics):
        metrics["time_to_first_token"]["value"] *= 50 if place == 0 else 1

    run = as_aiperf(
        replay, simulate(replay, rows(30, 5000), "--like", model_file(replay)), cold_start
    )
    out = replay("calibrate", run, *POOL).out
    assert out.startswith("GOOD FIT") and "misses the run's own TTFT p99 by -9" in out
