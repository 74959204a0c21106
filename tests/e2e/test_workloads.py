"""Row modes, conversations, closed loops, warm-up and --corpus."""

import random
import re
import signal
import threading
import time
from pathlib import Path

from harness import INSTANT, read_lines, row, rows, values, wait_until
from mock_server import prompt_of

ASK = [{"role": "system", "content": "é\n"}, {"role": "user", "content": "hi"}]


def bodies(server):
    return [request["body"] for request in server.requests]


def turn(session, input_length=4, **more):
    return dict(session_id=session, input_length=input_length, output_length=2, **more)


def times(records, key):
    return [record["metadata"][f"{key}_ns"] / 1e6 for record in records]


def test_each_row_mode_is_sent_as_it_stands(replay, mock):
    server = mock()
    tools = [{"type": "function", "function": {"name": "f"}}]
    payload = {"model": "other", "messages": ASK, "stream": True, "max_tokens": 2, "stop": None}
    trace = [
        {"timestamp": 0, "text_input": 'say "hi"', "output_length": 2},
        {"timestamp": 1, "messages": ASK, "tools": tools, "output_length": 3},
        {"timestamp": 2, "payload": payload},
        row(3, extra={"top_p": 0.5, "ignore_eos": False}),
    ]
    run = replay.run(trace, "--url", server.url, "--concurrency", 1, "--extra", '{"top_p": 1}')
    text, messages, whole, plain = bodies(server)
    assert text["messages"] == [{"role": "user", "content": 'say "hi"'}] and text["top_p"] == 1
    assert (messages["messages"], messages["tools"]) == (ASK, tools)
    assert messages["max_completion_tokens"] == 3 and whole == payload
    assert (plain["top_p"], plain["ignore_eos"]) == (0.5, False)
    assert run.code == 0 and run.summary["cache"]["ideal"] is None
    assert "2% off" not in run.warnings
    refused = replay.run(trace, "--url", server.url, "--endpoint-type", "completions")
    assert refused.code == 2 and ":2: messages" in refused.err


def test_a_turn_waits_for_the_one_before_it_and_that_is_not_lateness(replay):
    trace = [turn("s", timestamp=0), turn("s", timestamp=10), turn("s", delay=400), row(20)]
    run = replay.run(trace, "--stub", "--ttft", 300, "--speed", 2)
    turns = run.records[:3]
    starts, ends, dues = (times(turns, key) for key in ("request_start", "request_end", "due"))
    assert starts[1] >= ends[0] and starts[2] >= ends[1] + 199.9
    assert abs(dues[2] - ends[1] - 200) < 0.01
    wait = turns[1]["metrics"]["turn_wait"]["value"]
    assert wait >= 295
    assert abs(values(turns, "schedule_lateness")[1] - (starts[1] - dues[1] - wait)) < 0.01
    assert [r["metadata"]["turn_index"] for r in run.records] == [0, 1, 2, 0]
    assert {r["metadata"]["conversation_id"] for r in turns} == {"s"}


def test_history_has_the_real_replies_and_a_conversation_keeps_its_server_and_id(replay, mock):
    def answer(request):
        failing = len(request.body["messages"]) == 3
        request.reply(500, {}) if failing else request.serve()

    servers = [mock(answer), mock(answer)]
    trace = [turn(name, timestamp=0) for name in "abcd"] + [turn(name) for name in "aabbccdd"]
    urls = [word for server in servers for word in ("--url", server.url)]
    run = replay.run(trace, *urls, "--max-error-rate", 1, "--threads", 2, "--concurrency", 3)
    assert "history: append" in run.err and run.rows == {"succeeded": 8, "failed": 4}
    for server in servers:
        by_id = {}
        for request in server.requests:
            by_id.setdefault(request["headers"]["X-Correlation-ID"], []).append(request["body"])
        assert len(by_id) == 2
        for first, second, third in by_id.values():
            reply = {"role": "assistant", "content": "xx"}
            assert second["messages"][:2] == [*first["messages"], reply]
            assert third["messages"][:3] == second["messages"] and len(third["messages"]) == 5


def test_history_is_not_added_twice(replay):
    trace = [turn("s", 1000, timestamp=0, hash_ids=[1, 2]), turn("s", 1500, hash_ids=[1, 2, 3])]
    run = replay.run(trace, "--stub", *INSTANT)
    assert values(run.records, "input_sequence_length") == [1000, 1500]
    assert "history: none" in run.err
    forced = replay.run(trace, "--stub", *INSTANT, "--history", "append")
    assert values(forced.records, "input_sequence_length") == [1000, 2502]
    assert "sends it twice" in forced.warnings


def test_a_turn_that_is_not_ready_by_the_duration_is_unsent_only_if_it_was_due(replay):
    flags = ("--stub", "--ttft", 400, "--duration", "200ms", "--force")
    delayed = replay.run([turn("s", timestamp=0), turn("s", delay=0)], *flags)
    assert (delayed.code, delayed.rows) == (0, {"succeeded": 1})
    assert delayed.summary["schedule"]["never_due"] == 1
    timed = replay.run([turn("s", timestamp=0), turn("s", timestamp=100)], *flags)
    assert timed.rows == {"succeeded": 1, "unsent": 1} and "earlier turns held" in timed.warnings
    assert "--concurrency" not in timed.out


def test_a_signal_ends_the_wait_for_a_turn(replay):
    running = replay.start_run([turn("s", timestamp=0), turn("s", delay=3_600_000)], "--stub")
    wait_until(running.records)
    running.process.send_signal(signal.SIGINT)
    assert running.finish().rows == {"succeeded": 1, "unsent": 1}


def test_a_closed_loop_keeps_so_many_conversations_going_whatever_the_timestamps(replay, mock):
    together = threading.Barrier(3)
    server = mock(lambda request: (together.wait(30), request.serve()))
    trace = [turn(name, timestamp=i * 3_600_000) for i, name in enumerate("abcdef")]
    trace += [turn(name) for name in "abcdef"]
    run = replay.run(trace, "--url", server.url, "--closed-loop", "--concurrency", 3)
    assert run.code == 0 and run.rows == {"succeeded": 12} and "held back" not in run.warnings
    ids = [request["headers"]["X-Correlation-ID"] for request in server.requests]
    assert set(ids[:3]) == set(ids[3:6]) and not set(ids[:6]) & set(ids[6:])
    assert "--concurrency" in replay.run(trace, "--stub", "--closed-loop").err


def test_the_rows_that_a_closed_loop_does_not_reach_are_no_failures(replay):
    trace = [{"input_length": 5, "output_length": 1}] * 500
    flags = ("--closed-loop", "--concurrency", 2, "--duration", "500ms", "--min-coverage", 0)
    run = replay.run(trace, "--stub", "--ttft", 50, *flags)
    assert run.code == 0 and list(run.rows) == ["succeeded"] and run.rows["succeeded"] <= 20
    assert "--closed-loop" in replay.run(trace, "--stub").err


def test_a_warm_up_shares_nothing_and_is_in_no_figure(replay):
    trace = rows(3, every=5, input_length=1024, hash_ids=[1, 2])
    cold = replay.run(trace, "--stub", *INSTANT, "--seed", 1)
    warm = replay.run(trace, "--stub", *INSTANT, "--seed", 1, "--warmup-requests", 7)
    records = read_lines(warm.folder / "profile_export.jsonl")
    phases = [record["metadata"]["benchmark_phase"] for record in records]
    assert phases == ["warmup"] * 7 + ["profiling"] * 3
    assert len({record["metadata"]["x_request_id"] for record in records}) == 10
    for key in ("rows", "cache", "total_isl"):
        assert warm.summary[key] == cold.summary[key]
    assert warm.summary["server"]["prompt_tokens"] == 3 * 1024

    began = time.time_ns()
    timed = replay.run(trace, "--stub", "--warmup-duration", "300ms")
    assert timed.file("run.json")["start_ns"] >= began + 300e6 and timed.rows == {"succeeded": 3}


def write_corpus(path, words=30_000, odd=" zzyzx"):
    listed = (Path(__file__).parents[2] / "libreplay/prompt/corpus_words.inc").read_text()
    known = re.findall(r"[A-Za-z]+", listed.split("\n", 1)[1])
    rng = random.Random(1)
    text = "".join(
        f" {rng.choice(known)}{rng.choice(['', '', ',', '.', odd])}" for _ in range(words)
    )
    path.write_text(text)
    return text


def test_a_corpus_gives_runs_of_its_text_with_exact_lengths_and_sharing(replay, mock):
    corpus = replay.folder / "corpus.txt"
    text = write_corpus(corpus).replace(" zzyzx", "")
    trace = [row(0, 192, hash_ids=[1, 2, 3]), row(1, 150, hash_ids=[1, 2, 4]), row(2, 70)]
    stubbed = replay.run(trace, "--stub", *INSTANT, "--corpus", corpus, "--concurrency", 1)
    assert values(stubbed.records, "input_sequence_length") == [192, 150, 70]
    assert values(stubbed.records, "usage_prompt_cache_read_tokens") == [0, 128, 0]
    assert re.search(r"kept 8[78](\.\d)?% ", stubbed.err)
    server = mock()
    replay.run(trace[2:], "--url", server.url, "--corpus", corpus)
    assert prompt_of(bodies(server)[0]).split(" ", 3)[3] in text + text

    write_corpus(corpus, words=100)
    assert "give a longer text" in replay.run(trace, "--stub", "--corpus", corpus).err
    write_corpus(corpus, odd=" 数据 0x1F" * 9)
    assert "half is needed" in replay.run(trace, "--stub", "--corpus", corpus).err


def test_a_conversation_that_the_duration_cuts_keeps_its_place(replay):
    trace = [turn(f"s{i}", delay=3_600_000) for i in range(20) for _ in range(2)]
    run = replay.run(trace, "--stub", "--closed-loop", "--concurrency", 2, "--duration", "1m")
    assert run.rows == {"succeeded": 2}


def test_a_row_limit_takes_whole_conversations_of_a_closed_loop(replay):
    trace = [turn(name, delay=1) for name in "aabbcc"]
    run = replay.run(trace, "--stub", "--closed-loop", "--concurrency", 1, "--max-rows", 4)
    assert [record["metadata"]["conversation_id"] for record in run.records] == list("aabb")


def test_a_warm_up_keeps_a_payloads_limit_and_model_but_not_its_text(replay, mock):
    server = mock()
    payload = {"model": "lora", "messages": ASK, "max_tokens": 2, "stream": True}
    replay.run([{"timestamp": 0, "payload": payload}], "--url", server.url, "--warmup-requests", 1)
    warm = bodies(server)[0]
    assert (warm["model"], warm["max_tokens"]) == ("lora", 2) and warm["messages"] != ASK
