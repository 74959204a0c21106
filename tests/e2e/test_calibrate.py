"""`replay calibrate`, on runs whose true model is known."""

import json
import re

import pytest
from harness import INSTANT, read_lines, row, rows, values
from models import POOLS, STEP_TIME, caveats, enterprise, model_file, simulate

POOL = ("--kv-tokens", "200k", "--page-size", 16)


def as_aiperf(replay, result, change=lambda place, metrics: None):
    """A folder with only what AIPerf's records have: no prefixes, no hits and no scrapes."""
    folder = replay.new_path()
    folder.mkdir()
    tags = ("time_to_first_token", "inter_token_latency", "request_latency")
    tags += ("input_sequence_length", "output_sequence_length", "inter_chunk_latency")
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


def test_a_disaggregated_run_whose_pools_are_not_shown_needs_them_named(replay):
    prefill, decode = (replay.stub(*INSTANT).url for _ in range(2))
    roles = ("--metrics", f"prefill={prefill}", "--metrics", f"decode={decode}")
    by_roles = replay.run(rows(2), "--url", decode, *roles)
    by_hits = replay.run(rows(2), "--url", replay.stub(*INSTANT, "--claim-cached").url)
    for run in (by_roles, by_hits):
        for result in (
            replay("calibrate", run.folder, *POOL),
            simulate(replay, rows(1), "--like", run.folder),
        ):
            assert result.code == 2 and "give --prefill-workers and --decode-workers" in result.err
        named = replay("calibrate", run.folder, *POOL, *POOLS, "--json").json
        assert named["deployment"]["prefill_workers"] == 1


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


def test_the_terms_of_a_mixture_of_experts_are_found_only_where_they_are(replay):
    sizes = (1, 2, 4, 8, 24) * 3
    starts = [3000 * group for group, size in enumerate(sizes) for _ in range(size)]
    trace = replay.trace(
        [row(t, 100 + 997 * i % 3900, 20 + i % 7 * 10) for i, t in enumerate(starts)]
    )
    for terms in ({"batch_ms": 3, "prefill_ms": 30}, {"batch_ms": 0, "prefill_ms": 0}):
        run = simulate(replay, trace, "--like", model_file(replay, STEP_TIME | terms))
        found = replay("calibrate", run.folder, "--json").json["step_time"]
        assert {key: found[key] for key in terms} == pytest.approx(terms, rel=0.15)


def test_the_accept_length_comes_from_counters_or_from_chunks(replay):
    trace = replay.trace([row(400 * i, 100 + 300 * (i % 5), 101) for i in range(30)])
    run = simulate(replay, trace, "--like", model_file(replay), "--accept-length", 2.5)
    assert run.summary["server"]["acceptance_length"] == 2.5
    found = replay("calibrate", as_aiperf(replay, run), *POOL, "--json").json
    assert found["deployment"]["accept_length"] == 2.5 and found["quality"] == "good"
    assert found["step_time"]["floor_ms"] == pytest.approx(10, rel=0.1)

    for engine in ("vllm", "sglang"):
        like = ("--like", model_file(replay, engine=engine, accept_length=2.5))
        live = replay.run(
            rows(2, output_length=201), "--stub", *like, "--metrics-interval", "100ms"
        )
        assert [len(gaps) for gaps in values(live.records, "inter_chunk_latency")] == [80, 80]
        shown = replay("calibrate", live.folder, "--json").json["deployment"]
        assert shown["accept_length"] == pytest.approx(2.5, rel=0.1)


def test_a_stream_that_is_only_sent_less_often_is_no_speculation(replay):
    def in_tens(place, metrics):
        gaps = metrics["inter_chunk_latency"]["value"]
        metrics["inter_chunk_latency"]["value"] = [sum(gaps[i : i + 10]) for i in range(0, 100, 10)]

    trace = [row(400 * i, 100 + 300 * (i % 5), 101) for i in range(30)]
    run = as_aiperf(replay, simulate(replay, trace, "--like", model_file(replay)), in_tens)
    found = replay("calibrate", run, *POOL, "--json").json
    assert found["deployment"]["accept_length"] == 1
    assert any("not taken for speculative" in text for text in found["warnings"])


def test_one_model_is_fitted_to_a_sweep_and_to_other_runs(replay):
    like = ("--like", model_file(replay))
    load = ("--isl", 2000, "--osl", 40, "--max-rows", 40, "--concurrencies", "1,4")
    assert replay("sweep", *load, *like, "--vary", "workers=1,2", "-o", "sweep").code == 0
    short = simulate(replay, rows(12, 500, input_length=50, output_length=20), *like).folder
    found = replay("calibrate", "sweep", short, "--json").json
    assert len(found["measurements"]) == 5 and found["error"] < 0.02
    assert found["step_time"]["delay_ms"] == pytest.approx(4, rel=0.25)
    assert "replay calibrate sweep" in simulate(replay, rows(1), "--like", "sweep").err

    slower = ("--like", model_file(replay, STEP_TIME | {"floor_ms": 30}))
    other = simulate(replay, rows(12, 500, input_length=50, output_length=20), *slower).folder
    assert replay("calibrate", short, other).out.startswith("BAD FIT")
    sglang = simulate(replay, rows(12, 500), *like, "--engine", "sglang").folder
    assert "different engines" in replay("calibrate", short, sglang).err


def test_a_fit_is_worded_by_its_error(replay):
    def slower_now_and_then(place, metrics):
        metrics["time_to_first_token"]["value"] *= 1.25 if place % 4 == 0 else 1

    trace = rows(40, 5000, input_length=1024)
    run = simulate(replay, trace, "--like", model_file(replay))
    result = replay("calibrate", as_aiperf(replay, run, slower_now_and_then), *POOL, "--json")
    assert 0.1 < result.json["error"] < 0.25 and result.json["quality"] == "rough"
    assert result.err.startswith("ROUGH FIT") and result.json["fits"]


def test_a_light_run_gives_no_confident_plan(replay):
    """The true steps grow with the batch, which requests that come one at a time cannot show."""
    true = ("--like", model_file(replay, STEP_TIME | {"batch_ms": 2}))
    load = ("--isl", 500, "--osl", 50, "--max-rows", 160, "--closed-loop", "--concurrency", 16)
    plan = (*load, "--slo", "itl:p90=14", "--workers", "2,3", "--json")
    light = simulate(replay, rows(20, 2000, input_length=500, output_length=50), *true)
    assert replay("calibrate", light.folder, "-o", "light.yaml").code == 0

    truth, guess = (replay("sweep", *plan, *like).json for like in (true, ("--like", "light.yaml")))
    outcomes = [found["deployments"][0]["outcome"] for found in (truth, guess)]
    assert outcomes == ["missed", "narrowly_met"]
    assert guess["step_time_uncertainty"] > 0.4 > truth["step_time_uncertainty"]
    band = simulate(replay, rows(3, 2000, input_length=500), "--like", "light.yaml").summary
    assert band["simulation"]["step_time_band"]["high"] < 1.1  # Its own load is known well.
