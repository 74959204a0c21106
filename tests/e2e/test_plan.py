"""`replay sweep --like`."""

import shlex

import pytest
from harness import row
from models import into_folder, model_file, simulate

# One at a time, each of these takes 100 ms, so a worker serves ten a second.
STEP_TIME = {"floor_ms": 10, "token_us": 100}
SLO = ("--slo", "ttft:p90=300")


@pytest.fixture
def like(replay):
    return "--like", model_file(replay, STEP_TIME, max_running=1)


def steady(rate, count=200):
    return [row(1000 * i / rate, 900, 2) for i in range(count)]


def sweep(replay, trace, *args):
    return into_folder(replay, "sweep", trace, *args)


def test_capacity_is_found_with_a_band(replay, like):
    result = sweep(replay, steady(4), *like, *SLO, "--json")
    found = result.json
    assert result.code == 0 and "SIMULATED: CAPACITY" in result.err
    assert found["source"] == "simulation" and found["max_load"] == pytest.approx(2.5, rel=0.05)
    assert found["band"]["low"] == pytest.approx(2.5 / 1.1, rel=0.05)
    assert found["band"]["high"] == pytest.approx(2.5 / 0.9, rel=0.05)
    assert replay("report", result.folder, "--json").json == found
    point = replay("report", result.folder / found["knee"]["folder"])
    assert point.code == 0 and point.out.startswith("SIMULATED")


def test_a_sweep_is_not_resumed_with_a_changed_model(replay, like):
    trace = replay.trace(steady(4, 50))
    flags = (trace, *like, *SLO, "--speeds", "1,2", "--out", "sweep", "--json")
    first = replay("sweep", *flags)
    assert [point["finding"] for point in first.json["points"]] == ["passed", "passed"]
    assert replay("sweep", *flags).json == first.json
    like[1].write_text(like[1].read_text().replace("token_us: 100", "token_us: 900"))
    assert replay("sweep", *flags).code == 2


def test_the_fewest_workers_are_named_for_each_load(replay, like):
    lists = ("--workers", "1,2,3,4", "--router", "round-robin,least-loaded", "--speeds", "1,2")
    result = sweep(replay, steady(14.5, 400), *like, *SLO, *lists, "--json")
    at_1, at_2 = result.json["answers"]
    assert result.code == 0 and len(result.json["deployments"]) == 2 * 7
    assert at_1["fewest"]["workers"] == at_1["fewest_with_slower_steps"]["workers"] == 2
    assert (at_2["fewest"]["workers"], at_2["fewest_with_slower_steps"]["workers"]) == (3, 4)
    assert result.json["fewest_workers"] == 3 and "SIMULATED: 3 WORKERS AT 2x" in result.err
    assert "SIMULATED" in (result.folder / "report.html").read_text()

    none = sweep(replay, steady(100), *like, *SLO, "--workers", "1,2")
    assert none.code == 1 and "none of these setups" in none.out
    assert sweep(replay, steady(100), *like, "--workers", "1,2", "--timeout", "10ms").code == 1


def test_each_setup_has_its_capacity_and_a_command_that_repeats_it(replay, like):
    flags = ("--workers", "1,2", "--find-max", "--rate", 4, "--json")
    one, two = sweep(replay, steady(1), *like, *SLO, *flags).json["deployments"]
    assert two["max_load"] > 2 * one["max_load"] > 1
    again = replay(*shlex.split(two["command"])[1:], "--out", "again", "--json").json
    assert again["time_to_first_token"] == two["time_to_first_token"]


def test_routers_are_compared_by_their_hits_without_a_step_time(replay):
    trace = replay.trace([row(100 * i, 1025, hash_ids=[i % 3, 3, 10 + i]) for i in range(30)])
    flags = ("--kv-tokens", "1M", "--workers", 2)
    result = sweep(replay, trace, *flags, "--router", "round-robin,kv", "--json")
    hits = {entry["router"]: entry["hit_rate"] for entry in result.json["deployments"]}
    assert hits == {"round-robin": 24 * 1024 / 30750, "kv": 27 * 1024 / 30750}
    assert (
        hits["kv"] == simulate(replay, trace, *flags, "--router", "kv").summary["cache"]["reported"]
    )
    assert "TTFT" not in result.err and "no latencies" in sweep(replay, trace, *flags, *SLO).err


def test_a_model_and_a_server_do_not_mix(replay, like):
    assert sweep(replay, steady(4), *like, *SLO, "--url", "127.0.0.1:1").code == 2
    assert "--workers: " in sweep(replay, steady(4), *like, "--workers", "1,,2").err
