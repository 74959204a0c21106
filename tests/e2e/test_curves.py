"""Sweeps over concurrencies and lanes, and runs that are repeated."""

import json

import pytest
from harness import INSTANT, rows
from models import into_folder, model_file
from trees import tree, write_trees

SYNTHETIC = ("--isl", 200, "--osl", 4)
LIVE = ("--stub", "--ttft", 20, "--itl", 2, "--max-lateness", "1h", "--no-metrics")


def sweep(replay, *args, folder=None):
    folder = folder or replay.new_path()
    return replay.start("sweep", *args, "--out", folder, folder=folder).finish()


def test_the_curve_trades_a_users_speed_for_throughput(replay):
    flags = ("--isl", 1000, "--osl", 100, "--like", model_file(replay), "--gpus", 4)
    result = sweep(replay, *flags, "--concurrencies", "16,1,64")
    data = result.file("data.json")
    assert result.code == 0 and data["axis"] == "concurrency"
    assert [point["concurrency"] for point in data["curve"]] == [1, 16, 64]
    per_gpu = [point["output_tokens_per_s_per_gpu"] for point in data["curve"]]
    per_user = [point["output_tokens_per_s_per_user"] for point in data["curve"]]
    assert per_gpu == sorted(per_gpu) and per_user == sorted(per_user, reverse=True)
    assert per_user[0] == pytest.approx(1000 / 10.06, rel=0.01), "the model's step"
    assert data["curve"][0]["output_tokens_per_s"] == pytest.approx(4 * per_gpu[0])
    assert "SIMULATED: PEAK" in result.out and "per GPU" in result.out
    assert "output tokens/s per user" in (result.folder / "report.html").read_text()
    point = json.loads((result.folder / "point-c16/run.json").read_text())
    assert point["selected"]["rows"] == 160

    again = replay(*point["command"].split()[1:], "--json").json
    assert again["steady"]["output_token_throughput_per_gpu"] == pytest.approx(per_gpu[1])
    reopened = replay("report", result.folder, "--gpus", 8, "--json").json
    assert reopened["curve"][2]["output_tokens_per_s_per_gpu"] == pytest.approx(per_gpu[2] / 2)

    limited = sweep(replay, *flags, "--concurrencies", "1,16,64", "--slo", "itl:p50=25")
    data = limited.file("data.json")
    assert data["max_load"] == 16 and len(data["curve"]) == 3, "a point that misses is still drawn"


def test_a_trace_loops_for_the_duration_and_a_short_one_is_no_point(replay):
    trace = replay.trace(rows(6, every=1000))
    flags = (trace, "--like", model_file(replay), "--concurrencies", "2,32")
    looped = sweep(replay, *flags, "--duration", 2).file("data.json")
    assert [point["finding"] for point in looped["points"]] == ["passed"] * 2
    once = sweep(replay, *flags)
    assert [point["finding"] for point in once.file("data.json")["points"]] == [
        "passed",
        "not_delivered",
    ]
    assert "of the 32 slots were at work" in once.out and len(once.file("data.json")["curve"]) == 1


def test_lanes(replay):
    trees = write_trees(replay.new_path(".jsonl"), [tree(name) for name in "abcd"])
    result = sweep(replay, trees, "--like", model_file(replay), "--lanes", "1,3", "--duration", 20)
    data = result.file("data.json")
    assert data["axis"] == "lanes" and "3 lanes" in result.out
    one, three = (point["output_tokens_per_s"] for point in data["curve"])
    assert three > 2 * one


def test_repeats_give_intervals_and_can_be_added_to(replay):
    flags = (*SYNTHETIC, *LIVE, "--concurrencies", "1,2", "--max-rows", 8)
    first = sweep(replay, *flags, "--repeats", 2)
    order = [(p["folder"], p["run"]) for p in first.file("sweep.json")["points"]]
    assert order == [("point-c1", 1), ("point-c2", 1), ("point-c1", 2), ("point-c2", 2)]
    earlier = (first.folder / "point-c2/run-1/run.json").read_text()

    result = sweep(replay, *flags, "--repeats", 3, folder=first.folder)
    assert (
        result.folder / "point-c2/run-1/run.json"
    ).read_text() == earlier and " ± " in result.out
    rates = [
        result.file(f"point-c2/run-{k}/profile_export_aiperf.json")["output_token_throughput"][
            "avg"
        ]
        for k in (1, 2, 3)
    ]
    mean = sum(rates) / 3
    margin = 4.302653 * (sum((rate - mean) ** 2 for rate in rates) / 2 / 3) ** 0.5
    across = result.file("data.json")["points"][1]["across_runs"]["output_token_throughput_avg"]
    assert across == pytest.approx(
        {"runs": 3, "mean": mean, "low": mean - margin, "high": mean + margin}
    )
    assert replay("report", result.folder, "--json").json == result.file("data.json")
    points = replay(
        "compare", result.folder / "point-c1", result.folder / "point-c2", "--json"
    ).json
    assert (points["a_runs"], points["b_runs"]) == (3, 3)
    assert "holds a sweep" in replay("compare", result.folder, result.folder).err


def test_a_load_passes_only_if_all_its_runs_do(replay, mock):
    def fail_in_second_run(request):
        if len(server.requests) > 60 and len(server.probes) == 2:
            request.reply(500, {"error": "no"})
        else:
            request.serve()

    server = mock(fail_in_second_run)
    flags = ("--url", server.url, "--max-lateness", "1h", "--min-coverage", 0, "--no-metrics")
    result = sweep(replay, replay.trace(rows(60, every=2)), *flags, "--speeds", 1, "--repeats", 3)
    (point,) = result.file("data.json")["points"]
    assert point["finding"] == "failed" and point["reason"].startswith("in 1 of 3 runs")


def test_a_run_is_repeated_with_one_schedule_and_fresh_prompts(replay):
    flags = ("--osl", 3, "--rate", 200, "--max-rows", 10, "--stub", *INSTANT, "--repeats", 3)
    result = replay.run("--isl=50", *flags, "--min-coverage", 0)
    assert result.code == 0 and result.out.startswith("3 OF 3 RUNS VALID")
    infos = [result.file(f"run-{k}/run.json") for k in (1, 2, 3)]
    assert len({info["seed"] for info in infos}) == 3
    assert len({info["options"]["schedule_seed"] for info in infos}) == 1
    assert "--repeats" not in infos[0]["command"]
    assert replay("report", result.folder, "--json").json == result.file("data.json")
    again = replay("run", "--isl=50", *flags, "--out", result.folder)
    assert again.code == 2 and "already holds runs" in again.err
    assert "fresh seed" in replay.run("--isl=50", *flags, "--seed", 1).err


def test_compare_counts_the_noise_between_runs(replay):
    trace = replay.trace(rows(40, every=500))

    def run(floor_ms):
        steps = {
            "floor_ms": floor_ms,
            "token_us": 1,
            "context_ns": 0,
            "attention_ns": 0,
            "delay_ms": 0,
        }
        return into_folder(replay, "simulate", trace, "--like", model_file(replay, steps)).folder

    def itl(*folders):
        result = replay("compare", *folders, "--json", "--fail-on", "itl:p50=5%")
        return result.code, result.json["fail_on"][0]

    steady, noisy, slower = (
        [run(x) for x in (10, 10.1, 9.9)],
        [run(x) for x in (13, 8, 12)],
        [run(x) for x in (12, 12.1, 11.9)],
    )
    assert itl(steady[0], noisy[0])[1]["finding"] == "regression", "one pair cannot tell"
    code, change = itl("--repeats", 3, *steady, *noisy)
    assert (code, change["finding"]) == (2, "inconclusive") and change["repeats_needed"] > 3
    code, change = itl("--repeats", 3, *steady, *slower)
    assert (code, change["finding"]) == (1, "regression")
    assert change["change"] == pytest.approx(0.2, abs=0.001)
    assert change["interval"] == pytest.approx({"low": 0.159, "high": 0.242}, abs=0.002)

    faster = into_folder(replay, "simulate", trace, "--like", model_file(replay), "--speed", 2)
    mixed = replay("compare", "--repeats", 2, steady[0], faster.folder, *slower[:2])
    assert mixed.code == 2 and "the speed differs" in mixed.err
