"""Why requests were slow: each cause is planted, and must be the one that is named."""

import json
import re

import planted
import pytest
from harness import INSTANT, row, rows
from planted import Scene

SEEDS = range(20)


def named(result):
    return [episode["cause"] for episode in result.summary["causes"]]


@pytest.mark.parametrize("plant", planted.CAUSES, ids=lambda plant: plant.__name__)
def test_a_planted_cause_is_named_first_in_18_of_20_runs(replay, plant):
    firsts = [named(plant(Scene(replay, seed)))[:1] for seed in SEEDS]
    assert firsts.count([plant.__name__]) >= 18, firsts


@pytest.mark.parametrize("plant", [planted.healthy, planted.healthy_closed_loop])
def test_healthy_runs_get_no_cause(replay, plant):
    assert [named(plant(Scene(replay, seed))) for seed in SEEDS] == [[]] * len(SEEDS)


def test_an_episode_has_its_time_its_share_and_its_evidence(replay):
    scene = Scene(replay, 1)
    result = planted.burst(scene)
    (episode,) = result.summary["causes"]
    assert scene.at - 1 < episode["start_s"] < scene.at + 1 < episode["end_s"] < scene.at + 15
    assert episode["share"] == episode["requests"] / result.summary["tail"]["requests"] > 0.9
    assert re.match(r"\d+ requests arrived within", episode["evidence"])
    assert result.code == 0 and "the likely cause is a burst" in result.out

    slowest = result.file("data.json")["slowest"][0]
    assert slowest["in_flight"] >= slowest["ahead"] > 10
    assert slowest["behind_others"] > 10 * slowest["own_prefill"]
    parts = slowest["own_prefill"] + slowest["behind_others"]
    assert parts == pytest.approx(slowest["time_to_first_token"])


def test_own_prefill_is_what_a_prompt_takes_on_an_idle_server(replay):
    scene = Scene(replay, 2)
    lone = [row(i * 2000, 1000 * (1 + i % 4), 2) for i in range(40)]
    crowd = [row(90_000, 4000, 2) for _ in range(20)]
    alone = scene.play(lone).summary
    split = scene.play(lone + crowd).summary["ttft_split"]
    assert alone["ttft_split"]["behind_others"]["max"] == pytest.approx(0, abs=0.01)
    assert split["own_prefill"]["max"] == pytest.approx(alone["time_to_first_token"]["max"])
    assert split["behind_others"]["max"] > 15 * split["own_prefill"]["max"]


@pytest.mark.parametrize(
    "plant, advice",
    [
        (planted.server_slowdown, "the load did not cause it"),
        (planted.overload, "add capacity"),
        (planted.kv_pressure, "give the KV cache more memory"),
        (planted.cap, "raise --concurrency"),
    ],
)
def test_the_remedy_for_a_missed_objective_follows_the_cause(replay, plant, advice):
    result = plant(Scene(replay, 3), "--slo", "ttft:p99=600")
    assert advice in result.checks["slo"]["remedy"] and result.summary["tail"]["missed_objective"]
    assert ("add capacity" in json.dumps(result.summary)) == (plant is planted.overload)


def test_an_objective_that_an_idle_server_misses_is_not_put_down_to_load(replay):
    result = planted.healthy(Scene(replay, 4), "--slo", "ttft:p50=1")
    assert "add capacity" not in result.checks["slo"]["remedy"]
    assert "even when it is idle" in json.dumps(result.summary["causes"])


@pytest.mark.parametrize(
    "flags", [(), ("--no-stream",), ("--concurrency", 20), ("--metrics-names", "sglang")], ids=str
)
def test_a_pause_of_the_stub_is_a_slowdown_of_the_server(replay, flags):
    pause = ("--stall-at", 2, "--stall-for", 4)
    result = replay.run(rows(160, every=50, output_length=20), "--stub", *pause, *flags)
    episode = result.summary["causes"][0]
    assert episode["cause"] == "server_slowdown", result
    assert episode["start_s"] < 3 and episode["end_s"] > 5


def test_requests_that_hang_alone_are_no_slowdown_of_the_server(replay):
    flags = ("--hang-rate", "5%", "--timeout", 4, "--max-error-rate", 1)
    result = replay.run(rows(120, every=25), "--stub", *flags)
    assert named(result)[0] == "unexplained", result
    assert "later requests were answered first" in result.summary["causes"][0]["evidence"]


def test_each_url_has_its_figures_and_the_slow_one_is_named(replay):
    fast, slow = replay.stub(*INSTANT), replay.stub("--max-running", 1, "--ttft", 200, "--itl", 0)
    result = replay.run(rows(80, every=30), "--url", fast.url, "--url", slow.url)
    by_url = result.summary["by_url"]
    assert list(by_url) == [f"{fast.url}/v1", f"{slow.url}/v1"]
    assert [figures["request_count"]["avg"] for figures in by_url.values()] == [40, 40]
    assert by_url[f"{slow.url}/v1"]["time_to_first_token"]["min"] >= 200
    assert named(result)[0] == "uneven_load", result
    assert result.summary["causes"][0]["evidence"].startswith(slow.url)


def test_a_simulation_with_no_times_has_workers_and_no_causes(replay):
    trace = replay.trace(rows(30, every=10))
    summary = replay("simulate", trace, "--kv-tokens", "10k", "--workers", 3, "--json").json
    assert list(summary["by_url"]) == ["worker 0", "worker 1", "worker 2"]
    assert (summary["causes"], summary["ttft_split"], summary["tail"]["requests"]) == (
        [],
        None,
        None,
    )


@pytest.mark.parametrize(
    "folder, causes",
    [
        ("vllm-cpu/kv1024", {"kv_pressure"}),
        ("vllm-cpu/kv4096", set()),
        ("vllm-cpu/two-kv2560", set()),
        ("h100-budget4096", {"burst"}),
        ("rtx4090", {"overload"}),
    ],
)
def test_real_runs_get_their_known_causes(replay, data, folder, causes):
    summary = replay("report", data / "engines" / folder, "--out", "out", "--json").json
    assert {episode["cause"] for episode in summary["causes"]} == causes
    page = (replay.folder / "out/report.html").read_text()
    assert ('class="banner good"' in page) == (not causes)
