"""The model against runs of real engines that its fit did not see."""

import statistics

import pytest
from harness import read_lines, values
from models import STEP_TIME, enterprise, model_file, simulate

H100 = ("--kv-tokens", 40592, "--page-size", 16, "--batch-tokens", 4096, "--max-running", 256)


def percentiles(records):
    """Of TTFT and of ITL: p50, p90 and p99."""
    cuts = (
        statistics.quantiles(
            values([one for one in records if tag in one["metrics"]], tag),
            n=100,
            method="inclusive",
        )
        for tag in ("time_to_first_token", "inter_token_latency")
    )
    return [cut[rank - 1] for cut in cuts for rank in (50, 90, 99)]


def calibrate(replay, run, trace, *flags):
    model = replay.new_path(".yaml")
    result = replay("calibrate", run, "--trace", trace, "--block-size", 16, *flags, "-o", model)
    assert "GOOD FIT" in result.out, result
    return model


@pytest.mark.parametrize(
    "flags, hits, preemptions",
    [(("--kv-tokens", 16384), 0.075, 69), (("--kv-tokens", 40960, "--workers", 2), 0.177, None)],
)
def test_hits_of_a_smaller_pool_and_of_two_replicas(replay, data, flags, hits, preemptions):
    runs = data / "engines/vllm-cpu"
    load = ("--block-size", 16, "--closed-loop", "--concurrency", 32)
    result = simulate(replay, runs / "mix-quarter.jsonl", *load, "--like", runs / "kv4096", *flags)
    assert result.summary["cache"]["reported"] == pytest.approx(hits, abs=0.01)
    if preemptions:
        assert result.summary["server"]["preemptions"] == pytest.approx(preemptions, rel=0.3)


def test_forty_requests_one_at_a_time_predict_an_overload(replay, data):
    run, start = data / "engines/h100-budget4096", replay.new_path()
    start.mkdir()
    lines = (run / "profile_export.jsonl").read_text().splitlines(keepends=True)
    (start / "profile_export.jsonl").write_text("".join(lines[:40]))
    model = calibrate(replay, start, run / "trace.jsonl", *H100)
    assert '- "context_ns"' in model.read_text()  # No such run can show it.
    result = simulate(replay, run / "trace.jsonl", "--block-size", 16, "--like", model)
    measured = percentiles(read_lines(run / "profile_export.jsonl")[40:])
    assert percentiles(result.records[40:]) == pytest.approx(measured, rel=0.1)


def test_a_budget_of_4096_predicts_one_of_64(replay, data):
    run, other = data / "engines/h100-budget4096", data / "engines/h100-budget64"
    model = calibrate(replay, run, run / "trace.jsonl", *H100)
    flags = ("--like", model, "--kv-tokens", 44640, "--batch-tokens", 64, "--max-running", 32)
    result = simulate(replay, other / "trace.jsonl", "--block-size", 16, *flags)
    measured = percentiles(read_lines(other / "profile_export.jsonl"))
    assert percentiles(result.records) == pytest.approx(measured, rel=0.15)

    compared = replay("compare", other, result.folder, "--json").json
    errors = [entry["error"] for entry in compared["model_error"][:6]]
    expected = [a / b - 1 for a, b in zip(percentiles(result.records), measured, strict=True)]
    assert errors == pytest.approx(expected, abs=1e-6)


def test_an_overload_gives_no_delay_and_small_steps_no_cost_of_a_token(replay, data):
    def fit(name, *flags):
        run = data / "engines" / name
        reading = ("--trace", run / "trace.jsonl", "--block-size", 16, "--page-size", 16)
        found = replay("calibrate", run, *reading, *flags, "--json").json
        assert found["fits"] and found["error"] < 0.05
        return found["step_time"], [entry["constant"] for entry in found["unidentified"]]

    times, unidentified = fit("rtx4090", "--kv-tokens", 41408, "--batch-tokens", 2048)
    assert "delay_ms" in unidentified and times["delay_ms"] < 10
    flags = ("--kv-tokens", 44640, "--batch-tokens", 64, "--max-running", 32)
    times, unidentified = fit("h100-budget64", *flags)
    assert "token_us" in unidentified and times["token_us"] < 200  # With large steps it is 97.


def test_hits_of_another_trace_pool_and_budget(replay):
    """vLLM 0.10.2 on a CPU. The model is what `calibrate` made of a third run there, with a pool
    of 49,152 tokens and a budget of 2,048; the figures are what these two runs measured."""
    step_time = dict(zip(STEP_TIME, (8.512, 12.36, 51.22, 0.2212, 19.12), strict=True))
    model = model_file(replay, step_time, max_running=128, template_tokens=8, admission="chunk")
    flags = ("--like", model, "--max-osl", 80)

    mix = ("--mix", "chat=3,rag=1,coding=3,agent=3,api=1")
    trace = enterprise(replay, "6m", "--seed", 12, "--max-context", 6000, "--rate", 3000, *mix)
    load = ("--closed-loop", "--concurrency", 16, "--kv-tokens", 24576, "--batch-tokens", 512)
    tight = simulate(replay, trace, *flags, *load).summary
    assert tight["cache"]["reported"] == pytest.approx(0.103, abs=0.015)
    assert tight["server"]["preemptions"] == pytest.approx(139, rel=0.3)

    trace = enterprise(replay, "3m", "--seed", 13, "--max-context", 5000, "--rate", 4000)
    load = ("--speed", 2, "--kv-tokens", 32768, "--batch-tokens", 1024)
    open_loop = simulate(replay, trace, *flags, *load).summary
    assert open_loop["cache"]["reported"] == pytest.approx(0.142, abs=0.015)
