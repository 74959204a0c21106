"""Peaks, capacities, hits and gates by default, on models whose answers follow by hand."""

import json
import shutil

import pytest
from harness import row, rows
from models import into_folder, model_file, simulate
from trees import tree, write_trees

FLAT = {"floor_ms": 10, "token_us": 0.001, "context_ns": 0, "attention_ns": 0, "delay_ms": 0}
FAST = {"floor_ms": 6, "token_us": 25, "context_ns": 20, "attention_ns": 1, "delay_ms": 2}
LIVE = ("--max-lateness", "1h", "--min-coverage", 0, "--no-metrics")


def like(replay, steps=FLAT, **changes):
    """With FLAT every step takes 10 ms, so N running requests make 100 N tokens a second."""
    return ("--like", model_file(replay, steps | changes, kv_tokens=1_000_000, batch_tokens=8192))


def sweep(replay, *args):
    folder = replay.new_path()
    return replay.start("sweep", *args, "--out", folder, "--json", folder=folder).finish()


def said(text):
    return " ".join(text.split())


def test_a_curve_is_of_the_steady_window_and_aiperfs_keys_are_of_the_whole_run(replay):
    load = ("--isl", 100, "--osl", 300, "--osl-stddev", 250, "--concurrencies", "8,32")
    result = sweep(replay, *load, *like(replay))
    curve = [point["output_tokens_per_s"] for point in result.json["curve"]]
    assert curve == pytest.approx([800, 3200], rel=0.005)
    summary = result.file("point-c32/profile_export_aiperf.json")
    assert (
        summary["steady"]["output_token_throughput"] == curve[1] and summary["steady"]["sustained"]
    )
    whole = summary["total_osl"]["avg"] / summary["benchmark_duration"]["avg"]
    assert summary["output_token_throughput"]["avg"] == pytest.approx(whole) and whole < 2900


def test_a_loop_whose_length_is_ours_runs_until_chance_is_out_of_its_throughput(replay):
    load = ("--isl", 2000, "--osl", 30, "--osl-stddev", 25, *like(replay, token_us=25))
    (point,) = sweep(replay, *load, "--concurrencies", 4).json["points"]
    long = replay("simulate", *load, "--concurrency", 4, "--max-rows", 8000, "--json").json
    assert point["lengthened_to_s"] and point["steady"]["output_token_throughput"] == pytest.approx(
        long["steady"]["output_token_throughput"], rel=0.02
    )


def test_profile_leaves_its_users_in_step_and_run_spreads_them(replay):
    url = replay.stub("--ttft", 50, "--itl", 0).url
    ours = replay.run("--isl=20", "--osl", 1, "--concurrency", 8, "--max-rows", 40, "--url", url)
    flags = ("--model", "stub", "--isl", 20, "--osl", 1, "--concurrency", 8, "--request-count", 40)
    theirs = replay.profile(*flags, "--url", url)
    spreads = [run.summary["input_config"]["spreads_users"] for run in (ours, theirs)]
    assert spreads == [True, False] and ours.rows == theirs.rows == {"succeeded": 40}
    assert not any(record["metadata"].get("spread") for record in theirs.records)


def test_a_simulated_point_is_lengthened_until_it_can_tell(replay):
    # 64 places that are each held for 6 s take 10.67 requests a second.
    load = ("--isl", 100, "--osl", 600, "--rate", 10, "--arrivals", "constant", "--duration", 3)
    flags = (*load, *like(replay), "--max-running", 64, "--slo", "ttft:p99=1h", "--find-max")
    result = sweep(replay, *flags)
    assert 1.067 / 1.05 <= result.json["max_load"] <= 1.067 * 1.05
    assert result.json["limited_by"] == "server" and "the backlog grew" in said(result.err)
    knee = result.json["knee"]
    command = result.file(f"{knee['folder']}/run.json")["command"].split()[1:]
    assert replay(*command, "--json").json["steady"] == knee["steady"]
    again = replay("sweep", *flags, "--out", result.folder, "--json")
    assert again.json == result.json and "Simulating" not in again.err


def test_a_short_trace_gets_laps_with_prefixes_of_their_own(replay):
    # 20 rows a second that each hold a place for 2 s need 40 places, and so 3 workers of 16.
    trace = replay.trace(rows(20, every=50, input_length=512, output_length=200, hash_ids=[1]))
    flags = (*like(replay), "--max-running", 16, "--slo", "ttft:p99=1s", "--workers", "2,3")
    result = sweep(replay, trace, *flags)
    assert (
        result.json["fewest_workers"] == 3 and "--laps" in result.json["deployments"][1]["command"]
    )
    lapped = simulate(replay, trace, *like(replay), "--laps", 3, "--copies", 2).summary
    assert lapped["rows"]["succeeded"] == 120 and lapped["cache"]["ideal"] == pytest.approx(
        19 / 20, abs=0.002
    )
    assert replay("validate", trace, "--laps", 3, "--json").json["duration_s"] == pytest.approx(
        2.95
    )
    assert "--loop" in replay("validate", trace, "--laps", 3, "--rate", 1).err
    assert "at once" in replay("validate", replay.trace(rows(2)), "--laps", 3).err


@pytest.mark.parametrize(
    ("trace", "capacity"),
    [
        # A conversation a second, of 4 turns that each hold one of the 8 places for 0.2 s.
        (
            [
                {"session_id": f"s{i}", "input_length": 16, "output_length": 20}
                | ({"delay": 10_000} if turn else {"timestamp": 1000 * i})
                for i in range(20)
                for turn in range(4)
            ],
            10,
        ),
        # A row a second. One in 33 takes 30 s and the others 0.1 s, so the mean is 1.006 s.
        ([row(1000 * i, 16, 10 if i % 33 else 3000) for i in range(33)], 8 / 1.006),
        (rows(10, every=1000, output_length=200), 4),
    ],
    ids=["later turns", "a few long replies", "a few rows"],
)
def test_a_short_trace_has_the_capacity_that_its_places_allow(replay, trace, capacity):
    flags = (*like(replay), "--max-running", 8, "--slo", "itl:p90=50", "--find-max")
    found = sweep(replay, replay.trace(trace), *flags).json["max_load"]
    assert 0.9 * capacity <= found <= 1.05 * capacity


def test_users_who_think_between_turns_have_the_throughput_of_their_cycle(replay):
    # 400 tokens in 4 turns of 1 s, with 9 s between them, are 12.9 tokens a second for each user.
    turn = {"session_id": "s", "input_length": 16, "output_length": 100}
    trace = replay.trace([turn, *[turn | {"delay": 9000}] * 3])
    result = sweep(replay, trace, *like(replay), "--concurrencies", 32, "--duration", 90)
    assert result.json["curve"][0]["output_tokens_per_s"] == pytest.approx(412, rel=0.02)


def test_the_window_of_lanes_begins_after_the_gap_that_their_warm_up_leaves(replay):
    trees = write_trees(replay.new_path(".jsonl"), [tree(name) for name in "abcd"])
    flags = (*like(replay), "--lanes", 3, "--duration", 60)
    run = simulate(replay, trees, *flags, "--lane-warmup-requests", 2)
    start = run.file("run.json")["start_ns"]
    firsts = {r["metadata"]["lane"]: r["metadata"]["due_ns"] - start for r in reversed(run.sent)}
    assert 0 < max(firsts.values()) == pytest.approx(run.summary["steady"]["start_s"] * 1e9)
    assert run.summary["steady"]["end_s"] == 60


def test_a_live_point_of_the_users_length_names_the_duration_that_it_needs(replay):
    load = ("--isl", 10, "--osl", 2, "--rate", 200, "--arrivals", "constant", "--duration", 0.3)
    flags = ("--stub", "--ttft", 500, "--slo", "ttft:p99=1h", "--find-max", *LIVE)
    result = sweep(replay, *load, *flags)
    (point,) = result.json["points"]
    assert result.code == 1 and result.json["max_load"] is None
    assert f"--duration {point['duration_needed_s']:.0f}s" in point["reason"]
    assert point["duration_needed_s"] >= 5 and point["steady"] is None and point["steady_reason"]


@pytest.mark.parametrize("factor", [2, 4])
def test_a_swept_trace_hits_as_often_as_the_generators_own_at_that_rate(replay, factor):
    def generated(rate):
        path = replay.new_path(".jsonl")
        replay("synth", "enterprise", "--rate", rate, "--seed", 5, "-o", path)
        return path

    flags = (*like(replay, FAST), "--kv-tokens", "300k", "--duration", "14m")
    swept = sweep(replay, generated(6000), *flags, "--speeds", factor).json
    hits = swept["points"][0]["overall_usage_prompt_cache_read_pct"]["avg"]
    own = simulate(replay, generated(6000 * factor), *flags).summary["cache"]["reported"]
    assert swept["axis"] == "copies" and hits == pytest.approx(100 * own, abs=3)


def test_a_sweep_that_began_with_speed_resumes_with_it(replay):
    command = ("sweep", replay.trace(rows(60, every=500)), *like(replay), "--out", "s", "--json")
    replay(*command, "--speeds", 1, "--scale-by", "speed")
    resumed = replay(*command, "--speeds", "1,2")
    assert resumed.json["axis"] == "speed" and "Resuming, with 1 point done" in resumed.err
    assert replay(*command, "--speeds", "1,2", "--overwrite").json["axis"] == "copies"


def test_rows_with_their_own_text_share_no_prefix_across_points_or_copies(replay, mock):
    server = mock()
    trace = replay.trace([{"timestamp": ms, "text_input": "the same words"} for ms in (0, 10)])
    sweep(replay, trace, "--url", server.url, "--osl", 1, "--speeds", "1,2", *LIVE)
    texts = [json.dumps(request["body"]["messages"]) for request in server.requests]
    assert sorted(texts.count(text) for text in set(texts)) == [2, 2, 2]
    assert "--mark-text" in replay.run(trace, "--stub", "--copies", 2).err


def test_errors_stand_beside_the_figures_of_a_sweep(replay):
    trace = replay.trace([row(i, input_length=102 if i % 25 < 2 else 100) for i in range(50)])
    result = sweep(replay, trace, *like(replay), "--max-context", 104, "--concurrencies", 1)
    assert result.json["points"][0]["error_rate"] == result.json["curve"][0]["error_rate"] == 0.08
    assert "Errors" in result.err and "while 8% of the requests fail" in said(result.err)


def mixed(replay, *flags, chat_prompt=100):
    """Each second a chat request comes, and every fifth one right behind a long batch prompt."""
    trace = [row(1000 * i + 1, chat_prompt, 20, kind="chat") for i in range(100)]
    trace += [row(5000 * i, 24_000, 20, kind="batch") for i in range(20)]
    trace.sort(key=lambda item: item["timestamp"])
    return simulate(replay, trace, *flags).folder


def test_a_comparison_opens_with_the_objectives_and_calls_their_price_a_trade_off(replay):
    slo = ("--slo", "chat:ttft:p90=300")
    a = mixed(replay, *like(replay, token_us=25), *slo)
    b = mixed(replay, *like(replay, token_us=25, floor_ms=20), "--long-prefill-tokens", 2048, *slo)
    opening = (
        "SIMULATED: TRADE-OFF A misses the objective for chat: TTFT p90. B meets the objectives."
    )
    assert said(replay("compare", a, b).out).startswith(opening)
    found = replay("compare", a, b, "--json").json
    assert found["trade_off"] and found["by_kind"]["chat"]["trade_off"]
    assert [found["objectives"][0][side]["passed"] for side in "ab"] == [False, True]

    report = said(replay("report", a, b, shutil.copytree(a, replay.folder / "c")).out)
    assert f"All 3 runs are sound. '{b.name}' meets the objectives." in report
    assert "most output" not in report


def test_a_gate_refuses_a_killed_run_and_a_run_of_other_rows(replay):
    a = mixed(replay, *like(replay))
    killed = shutil.copytree(a, replay.folder / "killed")
    (killed / "end.json").unlink()
    records = (killed / "profile_export.jsonl").read_text().splitlines(keepends=True)
    (killed / "profile_export.jsonl").write_text("".join(records[:30]))
    result = replay("compare", a, killed, "--fail-on", "ttft:p50=3%")
    assert result.code == 2 and "NOT RANKED" in result.out and "not sound" in result.err

    chat = mixed(replay, *like(replay), "--kind", "chat")
    some = replay("compare", chat, a, "--fail-on", "throughput=5%")
    assert some.code == 2 and "the same load" in some.err and "in throughput" not in some.out
    slow = mixed(replay, *like(replay), "--speed", 0.5)
    for lighter in (chat, slow):
        assert replay("compare", a, lighter, "--fail-on", "chat:ttft:p50=5%").code == 2
    assert replay("compare", a, a, "--fail-on", "errors=1%").code == 0
    few = replay("compare", a, a, "--fail-on", "errors=0.1%", "--json")
    assert few.code == 2 and few.json["fail_on"][0]["rows_needed"] >= 1000


def test_a_sweep_of_two_servers_takes_turns_and_is_compared_as_it_is(replay, mock):
    order = []

    def serving(name, fails):
        def serve(request):
            order.append(name)
            is_lost = fails and request.body["max_completion_tokens"] == 2
            request.reply(500, b"no") if is_lost else request.serve()

        return mock(serve).url

    trace = replay.trace([row(i, output_length=3 if i else 2) for i in range(12)])
    urls = f"url={serving('a', False)},{serving('b', True)}"
    folder = sweep(replay, trace, "--vary", urls, "--repeats", 2, *LIVE).folder
    assert order[::12] == ["a", "b", "a", "b"]
    result = replay("compare", folder, "--fail-on", "errors=1%", "--json")
    assert result.code == 1 and (result.json["a_runs"], result.json["b_runs"]) == (2, 2)
    three = sweep(replay, trace, *like(replay), "--workers", "1,2,3").folder
    assert "no sweep of two setups" in replay("compare", three).err


def test_long_prompts_that_hold_up_all_tokens_are_no_pause_of_the_server(replay):
    trace = [*rows(120, every=500, input_length=2000, output_length=200)]
    trace[60:60] = [row(29_990, 22_000, 50)] * 3
    flags = (*like(replay, FAST, token_us=5, attention_ns=10), "--engine", "sglang")
    run = simulate(replay, trace, *flags, "--batch-tokens", 70_000)
    assert [episode["cause"] for episode in run.summary["causes"]] == ["long_prompts"]


def test_chance_among_idle_workers_is_no_uneven_load(replay, data):
    trace = data / "mooncake/conversation_trace.jsonl"
    flags = ("--workers", 32, "--router", "session", "--duration", "10m", "--kv-tokens", "450k")
    run = into_folder(replay, "simulate", trace, *like(replay, FAST), *flags)
    causes = [episode["cause"] for episode in run.summary["causes"]]
    assert causes[0] == "long_prompts" and "uneven_load" not in causes
