"""Runs whose schedule depends on the server: what is counted, predicted and judged."""

import itertools
import json
import shutil
import threading
import time

import pytest
from harness import CASES, INSTANT, metadata, read_lines, row, rows, values

ROOMY = ("--max-lateness", "1h")


def chats(count, turns, **later):
    """Conversations that begin 20 ms apart."""
    return [
        {"session_id": f"s{i}", "input_length": 8, "output_length": 2}
        | (later if turn else {"timestamp": 20 * i})
        for i in range(count)
        for turn in range(turns)
    ]


@pytest.mark.parametrize(
    ("trace", "flags", "judged"),
    [
        (rows(40, every=25), "", lambda meta: True),
        (chats(20, 3, delay=150), "", lambda meta: meta["turn_index"] > 0),
        (rows(40), "--concurrency 1", lambda meta: meta["trace_line"] > 1),
        (rows(40), "--closed-loop --concurrency 1", lambda meta: meta["trace_line"] > 1),
        (rows(40), "--rate 40 --threads 2", lambda meta: True),
    ],
    ids=["timestamps", "later turns", "cap", "closed loop", "rate"],
)
def test_the_client_is_not_late_with_every_request(replay, mock, trace, flags, judged):
    """By the server's clock. A busy machine delays some of 40 requests, but not all of them."""
    arrivals = {}

    def note(request):
        arrivals[request.headers["X-Request-ID"]] = time.time_ns()
        request.serve()

    run = replay.run(trace, "--url", mock(note).url, *flags.split())
    start = run.file("run.json")["start_ns"]
    late_ms = []
    for before, record in itertools.pairwise([None, *run.records]):
        meta = record["metadata"]
        if not judged(meta):
            continue
        if "--rate" in flags:
            time_ns = meta["due_ns"]
        elif flags or meta["turn_index"] > 0:
            time_ns = before["metadata"]["request_end_ns"] + (0 if flags else 150e6)
        else:
            time_ns = start + trace[meta["trace_line"] - 1]["timestamp"] * 1e6
        late_ms.append((arrivals[meta["x_request_id"]] - time_ns) / 1e6)
    assert len(late_ms) >= 39 and -5 < min(late_ms) < 100


@pytest.mark.parametrize("flags", ["--speed 100", "--closed-loop --concurrency 8"])
def test_copies_of_long_conversations_are_whole(replay, flags):
    trace = CASES / "long-sessions.jsonl"
    run = replay.run(trace, "--stub", *INSTANT, "--copies", 4, *flags.split())
    assert (run.code, run.rows) == (0, {"succeeded": 400})
    assert run.summary["total_isl"]["avg"] == 4 * sum(r["input_length"] for r in read_lines(trace))
    assert replay("validate", trace, "--copies", 4, "--json").json["duration_s"] == 54


@pytest.mark.parametrize(("concurrency", "hits"), [(16, 0), (1, 5 / 7)])
def test_predicted_hits_follow_the_order_in_which_requests_started(replay, concurrency, hits):
    trace = CASES / "growing-chats.jsonl"
    flags = ("--tier", "gpu=6k", "--closed-loop", "--concurrency", concurrency)
    run = replay.run(trace, "--stub", "--ttft", 200 if concurrency > 1 else 0, *flags)
    cache = run.summary["cache"]
    assert cache["ideal"] == pytest.approx(5 / 7)
    assert cache["predicted"] == pytest.approx(cache["reported"], abs=0.05)
    assert cache["predicted"] == pytest.approx(hits, abs=0.15)
    curve = {p["capacity_tokens"]: p["hit_rate"] for p in run.file("data.json")["capacity_curve"]}
    assert curve[7000] == pytest.approx(hits, abs=0.2)
    analysis = replay("analyze", trace, *flags, "--json").json
    assert analysis["hit_rate"] == pytest.approx(hits) and analysis["order"]["assumed"]
    assert f"assumed: a closed loop of {concurrency} " in replay("analyze", trace, *flags).out


def test_the_ideal_hit_goes_to_the_request_that_really_came_second(replay):
    """By the timestamps the turn is first, but it must wait for a slow reply."""
    shared = {"input_length": 64, "hash_ids": [7]}
    trace = [row(0, session_id="s"), row(10, session_id="s", **shared), row(20, **shared)]
    run = replay.run(trace, "--stub", "--ttft", 600, "--history", "none")
    assert values(run.records, "ideal_cached_tokens") == [0, 64, 0]
    assert metadata(run.records, "prefix_from") == [None, 2, None]


def test_turns_that_never_became_due_are_no_errors(replay):
    run = replay.run(CASES / "delayed-turns.jsonl", "--stub", "--ttft", 100, "--duration", 2)
    schedule = run.summary["schedule"]
    assert run.code == 0 and run.rows == {"succeeded": schedule["became_due"]}, run
    assert schedule["never_due"] >= 30 and schedule["became_due"] + schedule["never_due"] == 135
    assert "did not become due" in run.out and "--concurrency" not in run.out
    assert replay("report", run.folder, "--json").json == run.summary


def test_duration_and_offered_load_come_from_what_became_due(replay):
    trace = CASES / "untimed-turns.jsonl"
    run = replay.run(trace, "--stub", "--ttft", 100)
    last_due_s = (max(metadata(run.records, "due_ns")) - run.file("run.json")["start_ns"]) / 1e9
    assert run.code == 0 and last_due_s > 0.9
    (coverage,) = run.summary["metadata"]["metric_duration_coverage"]
    assert coverage["expected_duration_seconds"] == pytest.approx(last_due_s)
    assert run.file("data.json")["offered"]["rps"] == pytest.approx(50 / last_due_s)
    assert "req/s" not in run.err + replay("validate", trace).out

    (run.folder / "end.json").unlink()
    replay("report", run.folder)
    assert run.file("data.json")["offered"]["rps"] <= 50 / last_due_s
    assert run.summary["schedule"]["never_due"] is None


def test_turns_that_fall_behind_draw_a_warning_and_are_judged_from_when_they_could_go(replay):
    trace = [row(10 * i, session_id="s") for i in range(6)]
    run = replay.run(trace, "--stub", "--ttft", 400, "--slo", "ttft:p100=1h")
    assert run.code == 0 and "earlier turns held back 5 requests" in run.warnings
    assert "did not get the trace's load" in run.warnings and "Wait for the turn before" in run.out
    from_due = values(run.records[1:], "time_to_first_token_from_due")
    waits = values(run.records[1:], "turn_wait")
    own = [total - wait for total, wait in zip(from_due, waits, strict=True)]
    own += values(run.records[:1], "time_to_first_token_from_due")
    assert max(waits) > 1900 and run.checks["slo"]["observed"] == pytest.approx(max(own))


def sweep(replay, trace, *flags):
    return replay(
        "sweep", replay.trace(trace), "--stub", *ROOMY, *flags, "--scale-by=speed", "--json"
    )


@pytest.mark.parametrize("cut", [[], ["--duration", "3"]])
def test_a_speed_that_turns_cannot_follow_is_no_capacity(replay, cut):
    """From its timestamp the last turn waits over 1.1 s for its first token."""
    flags = ("--ttft", 0, "--itl", 6, "--slo", "ttft:p99=1s", "--speeds", "0.5,40", *cut)
    result = sweep(replay, CASES / "overlapping-turns.jsonl", *flags)
    assert [point["finding"] for point in result.json["points"]] == ["too_short", "not_delivered"]
    assert "At 40x, the load was not delivered" in " ".join(result.err.split())
    assert "CAPACITY" not in result.err


@pytest.mark.parametrize("cut", [[], ["--duration", "0.6"], ["--duration", "1h"]])
def test_nor_is_one_that_leaves_untimed_turns_as_slow_as_they_were(replay, cut):
    flags = ("--ttft", 100, "--slo", "ttft:p99=1h", "--speeds", "1,40", "--min-coverage", 0.5)
    result = sweep(replay, CASES / "untimed-turns.jsonl", *flags, *cut)
    light, heavy = result.json["points"]
    assert "use --scale-by copies" in result.err and heavy["finding"] == "not_delivered"
    if "0.6" not in cut:  # Which leaves too few rows for a pass.
        assert (light["finding"], result.json["limited_by"]) == ("passed", "turns")


def test_all_series_count_from_the_start_of_the_schedule(replay):
    trace = replay.trace([row(time) for time in (1500, 1510, 2500, 4500, 4510)])
    flags = ("--fixed-schedule", "--fixed-schedule-start-offset", 0, "--streaming")
    data = replay.profile("--url", replay.stub().url, "--input-file", trace, *flags).file(
        "data.json"
    )
    windows = data["timeline"]["slices"]
    assert windows[0]["t_s"] == 1.5 and data["server"]["windows"][0]["start_s"] == 0
    assert windows[0]["offered_rps"] >= 2
    assert data["slowest"] and all(slow["t_s"] >= 1.5 for slow in data["slowest"])


def hangs_first(count):
    calls = itertools.count()
    return lambda request: request.hang() if next(calls) < count else request.serve()


@pytest.mark.parametrize(
    ("trace", "flags", "counts"),
    [
        (rows(2), "--warmup-requests 3", {"succeeded": 2}),
        (chats(1, 3), "", {"cancelled": 1, "unsent": 2}),
        (rows(3), "--concurrency 1", {"cancelled": 1, "unsent": 2}),
        (rows(3), "--closed-loop --concurrency 1", {"cancelled": 1, "unsent": 2}),
    ],
    ids=["warm-up", "later turn", "cap", "closed loop"],
)
def test_a_request_that_hangs_cannot_keep_the_run_open(replay, mock, trace, flags, counts):
    run = replay.run(trace, "--url", mock(hangs_first(1)).url, "--grace-period", 2, *flags.split())
    assert run.rows == counts
    if "unsent" in counts:
        assert run.code == 1 and "2 rows never got sent" in run.warnings
    else:
        assert "2 of 3 requests succeeded" in run.err


def test_a_reply_that_keeps_coming_is_not_taken_for_a_hang(replay, mock):
    def slowly(request):
        request.begin()
        for _ in range(35 if request.body["max_completion_tokens"] > 1 else 1):
            request.token()
            time.sleep(0.1)
        request.end(request.body["max_completion_tokens"])

    trace = [row(output_length=35), row(output_length=1)]
    run = replay.run(trace, "--url", mock(slowly).url, "--grace-period", 3, "--concurrency", 1)
    assert run.rows == {"succeeded": 2}


def test_slots_of_a_closed_loop_that_hang_are_shown(replay, mock):
    flags = ("--closed-loop", "--concurrency", 8, "--loop", "--duration", 2, "--grace-period", 1)
    run = replay.run(rows(3), "--url", mock(hangs_first(7)).url, *flags, "--max-error-rate", 1)
    assert run.summary["schedule"]["working_concurrency"] == pytest.approx(1, abs=0.7)
    assert "slots worked, on average" in run.warnings
    healthy = replay.run(chats(9, 2, delay=200), "--stub", *flags)
    assert healthy.summary["schedule"]["working_concurrency"] > 6
    assert "slots worked" not in healthy.warnings and "of 8 slots at work" in healthy.out


@pytest.mark.parametrize("flags", ["", "--closed-loop --concurrency 2 --loop"])
def test_a_server_that_stops_answering_does_not_shorten_the_schedule_it_must_cover(
    replay, mock, flags
):
    calls = itertools.count()
    server = mock(lambda request: request.serve() if next(calls) < 30 else request.hang())
    timing = ("--duration", 5, "--grace-period", 0, "--history", "none")
    run = replay.run(chats(2, 100, delay=0), "--url", server.url, *timing, *flags.split())
    assert run.failed_checks == ["coverage"] and run.checks["coverage"]["limit"] == 0.95


def test_conversations_that_hang_in_an_open_loop_are_shown(replay, mock):
    flags = ("--duration", 2, "--grace-period", 0, "--history", "none")
    run = replay.run(chats(8, 200, delay=10), "--url", mock(hangs_first(7)).url, *flags)
    assert "open conversations worked, on average" in run.warnings


def test_an_idle_gap_cap_shortens_the_delay_between_turns(replay):
    for name in ("idle-cap.yaml", "session.jsonl"):
        shutil.copy(CASES / name, replay.folder)
    run = replay.profile("--config", "idle-cap.yaml", "--url", replay.stub("--model", "m").url)
    first, second = (record["metadata"] for record in run.sent[:2])
    assert second["due_ns"] - first["request_end_ns"] == 1e9 and "no bearing" not in run.err


def test_a_warm_up_plays_conversations_without_their_delays(replay, mock):
    server = mock()
    trace = chats(1, 3, delay=3_600_000)
    flags = ("--warmup-requests", 5, "--warmup-concurrency", 1, "--duration", 1, "--force")
    replay.run(trace, "--url", server.url, *flags)
    bodies = [request["body"]["messages"] for request in server.requests]
    assert [len(messages) for messages in bodies] == [1, 3, 5, 1, 3, 1]
    assert len({json.dumps(messages[0]) for messages in bodies}) == 3


def test_threads_hand_conversations_over_at_a_cap(replay, mock):
    lock, open_now, most = threading.Lock(), set(), [0]

    def count(request):
        conversation = request.headers["X-Correlation-ID"]
        with lock:
            assert conversation not in open_now
            open_now.add(conversation)
            most[0] = max(most[0], len(open_now))
        time.sleep(0.002)
        with lock:
            open_now.remove(conversation)
        request.serve()

    server = mock(count)
    flags = ("--threads", 4, "--concurrency", 3, "--speed", 20, "--tier", "gpu=1k")
    run = replay.run(chats(30, 4, delay=5), "--url", server.url, *flags)
    assert run.rows == {"succeeded": 120} and most[0] <= 3
    sizes = sorted(len(request["body"]["messages"]) for request in server.requests)
    assert sizes == sorted([1, 3, 5, 7] * 30)
