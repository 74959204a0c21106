"""Loops, shuffles, ramps, rates and session headers, under `run` and under `profile`."""

import signal

import pytest
from harness import CASES, INSTANT, metadata, row, rows, values, wait_until
from mock_server import prompt_of
from test_shards import merge, run_shards

ONE_AT_A_TIME = ("--closed-loop", "--concurrency", 1)
TWELVE = CASES / "twelve.jsonl"
SHARING = [row(0, 128, hash_ids=[1, 2]), row(10, 200, hash_ids=[1, 3])]


def prompts(server):
    return [prompt_of(request["body"]) for request in server.requests]


def lines(run):
    return metadata(run.sent, "trace_line")


def due_ms(run):
    start = run.file("run.json")["start_ns"]
    return sorted((due - start) / 1e6 for due in metadata(run.sent, "due_ns"))


def profile(replay, url, trace, *flags, **options):
    fixed = ("--url", url, "--streaming", "--input-file", replay.trace(trace))
    return replay.profile(*fixed, *flags, **options)


def test_each_lap_has_its_own_prefixes_and_ids(replay):
    flags = (*ONE_AT_A_TIME, "--loop", "--max-rows", 5, "--block-size", 64, "--duration", "1h")
    run = replay.run(SHARING, "--stub", *INSTANT, *flags, "--tier", "gpu=1M")
    assert run.code == 0 and lines(run) == [1, 2, 1, 2, 1], run
    for tag in ("ideal_cached_tokens", "predicted_cached_tokens", "usage_prompt_cache_read_tokens"):
        assert values(run.sent, tag) == [0, 64, 0, 64, 0]
    assert metadata(run.sent, "lap") == [None, None, 1, 1, 2]
    for key in ("session_num", "x_request_id", "x_correlation_id"):
        assert len(set(metadata(run.sent, key))) == 5


def test_a_loop_fills_its_duration_and_one_pass_does_not(replay):
    flags = ("--stub", "--closed-loop", "--concurrency", 2, "--duration", 2)
    looped = replay.run(rows(3), *flags, "--loop")
    assert looped.code == 0 and looped.rows["succeeded"] > 3 and looped.warnings.count("warm") == 0
    once = replay.run(rows(3), *flags)
    assert once.rows == {"succeeded": 3} and "add --loop" in once.checks["coverage"]["remedy"]
    assert "looping differs" in replay("compare", looped.folder, once.folder).out


def test_a_lap_of_rows_with_their_own_text_gets_a_marker(replay, mock):
    server = mock()
    ask = [{"role": "user", "content": "hi"}]
    trace = [
        {"text_input": "hi", "output_length": 1},
        {"messages": ask, "output_length": 1},
        {"payload": {"messages": ask, "stream": True, "max_tokens": 1}},
    ]
    replay.run(trace, "--url", server.url, *ONE_AT_A_TIME, "--loop", "--max-rows", 9)
    first, second, third = (set(prompts(server)[at : at + 3]) for at in (0, 3, 6))
    assert first == {"hi"} and len(second) == len(third) == 1 and second != third
    assert all(text.startswith("[rid:") and text.endswith("]\n\nhi") for text in second | third)


def test_a_looped_conversation_begins_with_no_history(replay, mock):
    server = mock()
    trace = [row(0, session_id="s"), row(1, session_id="s")]
    flags = ("--closed-loop", "--concurrency", 3, "--threads", 2, "--loop", "--max-rows", 11)
    run = replay.run(trace, "--url", server.url, *flags)
    sizes = sorted(len(request["body"]["messages"]) for request in server.requests)
    assert run.code == 0 and sizes == [1] * 6 + [3] * 5 and len(set(prompts(server))) == 6


def test_a_loop_that_is_killed_or_interrupted_still_has_results(replay):
    for number in (signal.SIGKILL, signal.SIGINT):
        running = replay.start_run(rows(2), "--stub", *ONE_AT_A_TIME, "--loop", "--duration", "1h")
        wait_until(lambda running=running: len(running.records()) > 4)
        running.process.send_signal(number)
        running.finish()
        summary = replay("report", running.folder, "--json").json
        assert summary["verdict"]["partial"] and summary["rows"]["succeeded"] > 4
        assert summary["schedule"]["never_due"] is None


def test_a_shuffle_follows_its_seed_and_a_row_limit_takes_from_all_of_the_trace(replay):
    def shuffled(*flags):
        return replay.run(TWELVE, "--stub", *INSTANT, *ONE_AT_A_TIME, "--shuffle", *flags)

    order = lines(shuffled("--seed", 1))
    assert sorted(order) == list(range(1, 13)) and order != sorted(order)
    assert lines(shuffled("--seed", 2)) != order
    assert lines(shuffled("--schedule-seed", 1, "--max-rows", 6)) == order[:6]
    assert len(lines(shuffled("--max-rows", 4, "--copies", 2))) == 8
    info = shuffled().file("run.json")
    assert info["command"].endswith(f"--schedule-seed {info['seed']}")


def test_a_rate_replaces_the_timestamps(replay):
    trace = rows(5, every=3_600_000)
    constant = replay.run(trace, "--stub", "--rate", 50, "--arrivals", "constant")
    assert constant.code == 0 and due_ms(constant) == [0, 20, 40, 60, 80]
    flags = ("--stub", *INSTANT, "--rate", 200, "--loop", "--duration", 1, "--schedule-seed", 5)
    first, second = (replay.run(CASES / "untimed.jsonl", *flags) for _ in range(2))
    assert first.code == 0 and due_ms(first) == due_ms(second)
    assert first.file("data.json")["offered"]["rps"] == len(first.sent) == pytest.approx(200, 0.2)
    assert "differs" not in replay("compare", first.folder, second.folder).out
    checked = replay("validate", CASES / "untimed.jsonl", *flags[5:], "--json").json
    assert checked["selected_rows"] == len(first.sent)


def test_at_a_rate_a_turns_timestamp_needs_one_on_its_first_turn(replay):
    trace = [row(0), row(None, session_id="s"), row(3_600_000, session_id="s")]
    result = replay.run(trace, "--stub", "--rate", 50)
    assert result.code == 2 and ":2: timestamp: missing, and the turn on line 3" in result.err


def test_a_sweep_multiplies_the_rate(replay):
    flags = ("--stub", *INSTANT, "--rate", 20, "--arrivals", "constant", "--loop", "--duration", 1)
    result = replay("sweep", TWELVE, *flags, "--max-lateness", "1h", "--speeds", "1,3", "--json")
    assert [point["offered"]["rps"] for point in result.json["points"]] == [20, 60]
    assert "do not raise" in replay("sweep", TWELVE, *flags, "--speeds=1", "--scale-by=copies").err


@pytest.mark.parametrize("threads", [1, 3])
def test_a_ramp_opens_one_slot_after_another(replay, threads):
    flags = ("--closed-loop", "--concurrency", 4, "--ramp", "300ms", "--threads", threads)
    run = replay.run(rows(4), "--stub", "--ttft", 2000, *flags)
    assert run.code == 0 and due_ms(run) == [0, 100, 200, 300]
    short = replay.run(rows(2), "--stub", *flags, "--ramp", "1h")
    assert short.rows == {"succeeded": 2}


@pytest.mark.parametrize(
    "flags",
    ["--closed-loop --concurrency 2 --max-rows 25", "--rate 100 --max-rows 25"],
)
def test_shards_of_a_shuffled_loop_send_what_one_run_would(replay, flags):
    trace = [row(i, 128, hash_ids=[i % 2, 10 + i]) for i in range(7)]
    flags = ("--stub", *INSTANT, "--loop", "--shuffle", "--seed", 3, *flags.split())
    merged, whole = merge(replay, run_shards(replay, trace, *flags)), replay.run(trace, *flags)
    assert merged.code == 0 and merged.rows == whole.rows == {"succeeded": 25}
    assert sorted(metadata(merged.sent, "session_num")) == sorted(
        metadata(whole.sent, "session_num")
    )
    assert merged.summary["cache"]["ideal"] == whole.summary["cache"]["ideal"] > 0


def test_shards_of_conversations_add_up_what_became_due(replay):
    flags = ("--stub", "--ttft", 100, "--duration", 1)
    merged = merge(replay, run_shards(replay, CASES / "delayed-turns.jsonl", *flags))
    schedule = merged.summary["schedule"]
    assert merged.code == 0 and merged.rows == {"succeeded": schedule["became_due"]}
    assert schedule["became_due"] + schedule["never_due"] == 70 > schedule["became_due"]


def test_session_headers_repeat_the_conversations_id(replay, mock):
    server = mock()
    trace = [row(0, session_id=name) for name in "aab"]
    flags = ("--session-header", "X-Session-ID", "--session-header", "X-Key")
    run = replay.run(trace, "--url", server.url, *flags, "--session-header", "x-key")
    for request in server.requests:
        headers = request["headers"]
        assert headers.get_all("X-Key") == [headers["X-Session-ID"]]
        assert headers["X-Session-ID"] == headers["X-Correlation-ID"]
    sent = {request["headers"]["X-Key"] for request in server.requests}
    assert sent == set(metadata(run.records, "x_correlation_id")) and len(sent) == 2


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--loop --duration 1", "add --rate R"),
        ("--shuffle", "add --rate R"),
        ("--closed-loop --concurrency 1 --loop", "end it with --max-rows"),
        ("--closed-loop --concurrency 2M --loop --duration 1", "at most"),
        ("--closed-loop --concurrency 1 --rate 1", "leave one out"),
        ("--arrivals poisson", "needs --rate"),
        ("--closed-loop --concurrency 1 --arrivals poisson", "needs --rate"),
        ("--rate 1 --arrivals gamma", "use poisson or constant"),
        ("--rate 1e9", "over the limit"),
        ("--rate 1e-12", "over 50 years"),
        ("--rate 10 --duration 60", "add --loop or leave out --duration"),
        ("--ramp 5", "needs --concurrency"),
        ("--session-header X-A:1", "the name alone"),
        ("--session-header Authorization", "another use"),
        ("--session-header X-A --header x-a:1", "leave one out"),
    ],
)
def test_a_load_that_makes_no_sense_is_refused(replay, flags, remedy):
    result = replay.run(rows(3, every=1), "--stub", *flags.split())
    assert result.code == 2 and remedy in result.err


def test_profile_goes_round_with_the_same_prompts_and_says_so(replay):
    url, trace = replay.stub(*INSTANT).url, CASES / "untimed.jsonl"
    counted = profile(replay, url, trace, "--concurrency", 1, "--request-count", 10)
    assert lines(counted) == [1, 2, 3, 4, 1, 2, 3, 4, 1, 2]
    assert "warms the server's cache" in counted.err and "cache was warm" not in counted.warnings
    assert values(counted.sent, "ideal_cached_tokens")[3:6] == [0, 100, 110]
    assert values(counted.sent, "usage_prompt_cache_read_tokens")[3:6] == [0, 96, 96]
    timed = profile(replay, replay.stub().url, trace, "--concurrency", 2, "--benchmark-duration", 2)
    assert timed.rows["succeeded"] > 4 and timed.checks["coverage"]["passed"]
    assert lines(profile(replay, url, trace, "--num-sessions", 5)) == [1, 2, 3, 4, 1]


@pytest.mark.parametrize("strategy", ["random", "shuffle"])
def test_profile_samples_as_it_is_told(replay, strategy):
    url = replay.stub(*INSTANT).url
    flags = ("--custom-dataset-type", "mooncake_trace", "--dataset-sampling-strategy", strategy)
    run = profile(replay, url, TWELVE, *flags, "--request-count", 6, "--random-seed", 1)
    assert len(lines(run)) == 6 and max(lines(run)) > 6 and "no bearing" not in run.err
    longer = profile(replay, url, TWELVE, *flags, "--random-seed", 1)
    assert (len(set(lines(longer))) == 12) == (strategy == "shuffle")
    fixed = profile(replay, url, rows(3, every=50), *flags)
    assert sorted(lines(fixed)) == [1, 2, 3] and "no bearing on a fixed schedule" in fixed.err


def test_cache_busting_leaves_sharing_only_within_a_conversation(replay):
    trace = [r | {"session_id": name} for name in "ab" for r in SHARING]
    flags = ("--isl-block-size", 64, "--history", "none", "--request-count", 6)
    run = profile(replay, replay.stub().url, trace, *flags, "--cache-bust", "first_turn_prefix")
    for tag in ("ideal_cached_tokens", "usage_prompt_cache_read_tokens"):
        assert values(run.sent, tag) == [0, 64] * 3
    assert "warms the server's cache" not in run.err


@pytest.mark.parametrize(("target", "marked"), [("system_prefix", 0), ("first_turn_prefix", 1)])
def test_cache_busting_marks_the_message_that_it_names(replay, mock, target, marked):
    server = mock()
    messages = [{"role": "system", "content": "é"}, {"content": "é", "role": "user"}]
    trace = [{"messages": messages, "output_length": 1}]
    profile(replay, server.url, trace, "--request-count", 2, "--cache-bust", target)
    first, second = (request["body"]["messages"] for request in server.requests)
    assert first[1 - marked] == second[1 - marked] == messages[1 - marked]
    assert first[marked] != second[marked] and first[marked]["content"].endswith("]\n\né")


def test_profile_takes_a_rate_and_a_ramp_by_aiperfs_names(replay):
    url = replay.stub("--ttft", 1000).url
    flags = ("--request-rate", 50, "--arrival-pattern", "constant", "--request-count", 4)
    assert due_ms(profile(replay, url, rows(3, every=9000), *flags)) == [0, 20, 40, 60]
    scenario = replay.folder / "s.yaml"
    scenario.write_text("benchmark: {phases: {type: constant, rate: 100, requests: 3}}")
    assert due_ms(profile(replay, url, rows(2), "--config", scenario)) == [0, 10, 20]
    flags = ("--concurrency", 3, "--concurrency-ramp-duration", 0.2)
    assert due_ms(profile(replay, url, rows(3), *flags)) == [0, 100, 200]


def test_profile_sends_aiperfs_session_headers(replay, mock):
    names = {
        "X_SESSION_ID": "X-Session-ID",
        "X_SMG_ROUTING_KEY": "X-SMG-Routing-Key",
        "X_DYNAMO_SESSION_ID": "X-Dynamo-Session-ID",
        "X_SESSION_AFFINITY": "X-Session-Affinity",
    }
    for variable, name in names.items():
        server = mock()
        env = {f"AIPERF_HTTP_{other}_FROM_CORRELATION_ID": "false" for other in names}
        env[f"AIPERF_HTTP_{variable}_FROM_CORRELATION_ID"] = "true"
        profile(replay, server.url, rows(1), "-H", f"{name}:fixed", env=env)
        headers = server.requests[0]["headers"]
        assert headers.get_all(name) == [headers["X-Correlation-ID"]]
        assert [other for other in names.values() if other in headers] == [name]
    server = mock()
    run = profile(replay, server.url, rows(1), "--session-header", "X-Mine")
    headers = server.requests[0]["headers"]
    assert [headers["X-Mine"]] == metadata(run.records, "x_correlation_id")
    assert "X-Correlation-ID" not in headers
