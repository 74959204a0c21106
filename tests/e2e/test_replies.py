"""Replies that are not plain text: failures within a conversation, tool calls, several choices."""

import gzip
import json
import time
from email.utils import formatdate
from itertools import pairwise
from pathlib import Path

import pytest
from harness import metadata, row, rows, values, wait_until
from trees import tree, write_trees

TOLERANT = ("--max-error-rate", 1, "--min-coverage", 0)


def refusal_of_strict_template(messages):
    """The rules of Gemma's and Mistral's templates, and of vLLM's parsing of calls."""
    spoken = [m["role"] for m in messages if m["role"] != "tool" and not m.get("tool_calls")]
    if spoken != (["user", "assistant"] * len(spoken))[: len(spoken)]:
        return "roles must alternate"
    open_calls = []
    for message in messages:
        if message["role"] == "tool":
            if not open_calls or open_calls.pop(0) != message["tool_call_id"]:
                return "a result without a call"
        elif open_calls:
            return "a call without a result"
        elif not message.get("tool_calls") and not message["content"].strip():
            return "an empty message"
        for call in message.get("tool_calls", []):
            json.loads(call["function"]["arguments"])
            open_calls.append(call["id"])
    return None


def stream(request, deltas, reason, tokens):
    request.begin()
    for delta in deltas:
        request.event({"choices": [{"index": 0, "delta": delta}]})
    request.event({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
    request.event({"choices": [], "usage": {"prompt_tokens": 18, "completion_tokens": tokens}})
    request.event("[DONE]")
    request.chunk(b"")


def call(index=0, **function):
    opening = {"id": f"c{index}", "type": "function"} if "name" in function else {}
    return {"tool_calls": [{"index": index, "function": function} | opening]}


LS = [call(name="ls", arguments=""), call(arguments='{"dir":'), call(arguments='"src"}')]


def second_prompt(replay, mock, first_reply, later=None, *flags):
    """The messages of the turn after `first_reply`, which a strict server has accepted."""

    def answer(request):
        if refusal := refusal_of_strict_template(request.body["messages"]):
            request.reply(400, {"error": {"message": refusal}})
        else:
            first_reply(request) if len(server.requests) == 1 else request.serve()

    server = mock(answer)
    trace = later or [row(0, 10, 40, session_id="s")] + [row(None, 7, session_id="s")] * 2
    run = replay.run(trace, "--url", server.url, *TOLERANT, "--max-length-error", 1, *flags)
    assert metadata(run.records, "outcome")[1:] == ["succeeded"] * (len(trace) - 1), run
    return server.requests[1]["body"]["messages"]


@pytest.mark.parametrize(
    "first_reply",
    [
        lambda request: request.reply(500, {}),
        lambda request: stream(request, [{"content": "half"}], "abort", 1),
        lambda request: stream(request, [{"content": "\n"}], "length", 40),
    ],
    ids=["refused", "aborted", "blank"],
)
def test_a_turn_with_no_reply_gets_one_of_its_planned_length(replay, mock, first_reply):
    messages = second_prompt(replay, mock, first_reply)
    assert [len(message["content"].split()) for message in messages] == [10, 40, 7]


def test_tool_calls_go_back_with_a_result_each(replay, mock):
    deltas = [{"content": "Let me look."}, LS[0], call(1, name="pwd"), *LS[1:]]
    _, assistant, *results, _, _ = second_prompt(
        replay, mock, lambda request: stream(request, deltas, "tool_calls", 20)
    )
    assert assistant["content"] == "Let me look."
    assert assistant["tool_calls"] == [
        {"id": "c0", "type": "function", "function": {"name": "ls", "arguments": '{"dir":"src"}'}},
        {"id": "c1", "type": "function", "function": {"name": "pwd", "arguments": "{}"}},
    ]
    assert [result["tool_call_id"] for result in results] == ["c0", "c1"]


def test_a_whole_reply_with_a_call_goes_back_too(replay, mock):
    message = {"content": None, "tool_calls": [{"function": {"name": "ls", "arguments": {"a": 1}}}]}
    body = {"choices": [{"message": message, "finish_reason": "tool_calls"}]}
    _, assistant, *_ = second_prompt(replay, mock, lambda request: request.reply(200, body))
    (sent,) = assistant["tool_calls"]
    assert sent["function"] == {"name": "ls", "arguments": '{"a":1}'} and len(sent["id"]) == 9


def test_a_call_that_was_cut_goes_back_as_text(replay, mock):
    messages = second_prompt(replay, mock, lambda request: stream(request, LS[:2], "length", 40))
    assert messages[1] == {"role": "assistant", "content": 'ls {"dir":'}


@pytest.mark.parametrize("fails", [False, True])
def test_a_traces_own_tool_result_answers_the_live_call(replay, mock, fails):
    result = {"role": "tool", "tool_call_id": "c0", "content": "a.cpp"}
    turn = {"session_id": "s", "assistant_responses": "live", "output_length": 3}
    trace = [turn | {"timestamp": 0, "messages": [{"role": "user", "content": "go"}]}]
    trace += [turn | {"messages": [result]}]

    def first_reply(request):
        request.reply(500, {}) if fails else stream(request, calls, "tool_calls", 3)

    calls = [*LS, call(1, name="pwd")]
    _, assistant, *_, last = second_prompt(replay, mock, first_reply, trace)
    ids = [one["id"] for one in assistant["tool_calls"]]
    assert last == result and ids[-1] == "c0" and len(set(ids)) == (1 if fails else 2)


def choices(request, count, tokens, counted):
    request.begin()
    for token in range(tokens):
        time.sleep(0.01)
        for index in range(count):
            reason = "length" if token == tokens - 1 else None
            delta = {"content": f" {'abcd'[index]}"}
            request.event({"choices": [{"index": index, "delta": delta, "finish_reason": reason}]})
    if counted:
        request.event({"choices": [], "usage": {"prompt_tokens": 18, "completion_tokens": counted}})
    request.event("[DONE]")
    request.chunk(b"")


def decode_tokens(run):
    """The tokens by which the decode time was divided, so that no clock decides the test."""
    (record,) = run.records
    itl = record["metrics"].get("inter_token_latency")
    return itl and round(values([record], "decode_duration")[0] / itl["value"])


@pytest.mark.parametrize("counted", [80, 20, None], ids=["all", "one", "no usage"])
def test_the_itl_of_several_choices_is_that_of_one(replay, mock, counted):
    server = mock(lambda request: choices(request, 4, 20, counted))
    run = replay.run(rows(1, output_length=20), "--url", server.url, "--extra", '{"n":4}')
    assert decode_tokens(run) == 19
    assert values(run.records, "output_sequence_length") == [counted or 80]


def test_the_history_gets_the_first_choice(replay, mock):
    messages = second_prompt(
        replay, mock, lambda request: choices(request, 2, 3, 6), None, "--extra", '{"n":2}'
    )
    assert messages[1]["content"] == " a a a"


def test_a_call_that_a_parser_held_back_has_no_itl(replay, mock):
    def answer(request):
        def deltas():
            for delta in call(name="ls"), call(arguments='{"dir":"' + "a " * 20 + '"}'):
                time.sleep(0.05)
                yield delta

        stream(request, deltas(), "tool_calls", 30)

    run = replay.run(rows(1, output_length=30), "--url", mock(answer).url)
    assert decode_tokens(run) is None
    assert "tool parser held back" in run.warnings and "one burst" not in run.warnings


def refuse(headers, status=429):
    return lambda request: request.reply(status, {"error": {"message": "slow down"}}, headers())


def pauses_of(run):
    """In seconds, from each request's end to the next one's start."""
    sent = [record["metadata"] for record in run.sent]
    return [(b["request_start_ns"] - a["request_end_ns"]) / 1e9 for a, b in pairwise(sent)]


def test_a_closed_loop_waits_as_it_is_told_and_an_open_loop_never_does(replay, mock):
    url = mock(refuse(lambda: {"Retry-After": "1"})).url
    flags = "--closed-loop", "--concurrency", 2, "--loop", "--duration", 1.9
    loop = replay.start_run(rows(50), "--url", url, *flags)
    open_loop = replay.run(rows(50, every=1), "--url", url, "--concurrency", 2, *TOLERANT)
    assert open_loop.errors == {"http_status": 50}
    assert 2 <= loop.finish().errors["http_status"] <= 4


@pytest.mark.parametrize(
    "headers, status",
    [
        (lambda: {"Retry-After": "100", "retry-after-ms": "400"}, 429),
        (lambda: {"Retry-After": formatdate(time.time() + 2, usegmt=True)}, 503),
    ],
    ids=["ms", "date"],
)
def test_the_wait_holds_between_turns_and_outlasts_the_grace_period(replay, mock, headers, status):
    flags = "--url", mock(refuse(headers, status)).url, "--closed-loop", "--grace-period", 1
    flags += "--concurrency", 1
    run = replay.run([row(0, session_id="s"), row(None, session_id="s")], *flags, *TOLERANT)
    (pause,) = pauses_of(run)
    assert 0.4 <= pause < 100


def test_a_wait_that_the_warm_up_was_told_holds_back_the_run(replay, mock):
    def answer(request):
        is_first = len(server.requests) == 1
        refuse(lambda: {"Retry-After": "0.5"})(request) if is_first else request.serve()

    server = mock(answer)
    flags = "--closed-loop", "--concurrency", 1, "--warmup-requests", 1
    run = replay.run(rows(1), "--url", server.url, *flags)
    first, second = sorted(run.records, key=lambda r: r["metadata"]["request_start_ns"])
    assert second["metadata"]["request_start_ns"] - first["metadata"]["request_end_ns"] >= 0.5e9


def test_a_lane_waits_too_and_the_duration_ends_a_long_wait(replay, mock):
    url = mock(refuse(lambda: {"Retry-After": "3600"})).url
    trace = write_trees(replay.folder / "t.jsonl", [tree("a")])
    flags = "--lanes", 1, "--start-range", "0,0", "--lane-warmup-requests", 0, "--duration", 0.5
    assert replay.run(trace, "--url", url, *flags).errors == {"http_status": 1}


@pytest.mark.parametrize(
    "status, headers, words",
    [
        (200, {"Content-Encoding": "gzip"}, "Content-Encoding: gzip), though we ask for identity"),
        (307, {"Location": "{other}/v2/chat?key=hunter2"}, "redirects to {other}/v2/chat ("),
        (202, {}, "give --url an endpoint that replies at once"),
    ],
)
def test_a_reply_that_is_no_answer_names_its_cause(replay, mock, status, headers, words):
    def answer(request):
        filled = {name: value.format(other=other.url) for name, value in headers.items()}
        request.reply(status, gzip.compress(b"data: {}"), filled)

    other, server = mock(), mock(answer, probe=answer)
    refused = replay.run(rows(1), "--url", server.url, "--api-key", "key")
    run = replay.run(rows(1), "--url", server.url, "--no-probe")
    for message in refused.err, run.records[0]["error"]["message"]:
        assert words.format(other=other.url) in " ".join(message.split())
        assert "hunter2" not in message and "\ufffd" not in message
    assert refused.code == 2 and not other.probes and not other.requests
    assert server.requests[0]["headers"]["Accept-Encoding"] == "identity"


def test_a_silent_connection_is_probed_by_tcp_keepalive(replay, mock):
    def seconds_to_probe():
        for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
            _, _, peer, _, _, timer = line.split()[:6]
            if peer.endswith(f":{server.server_port:04X}") and timer.startswith("02:"):
                return int(timer[3:], 16) / 100
        return None

    server = mock(lambda request: request.hang())
    replay.start_run(rows(1), "--url", server.url)
    wait_until(lambda: server.requests and seconds_to_probe())
    assert seconds_to_probe() <= 15


def test_each_shard_uses_all_urls(replay, mock):
    servers = mock(), mock()
    urls = [word for server in servers for word in ("--url", server.url)]
    flags = "--shard", "0/2", "--seed", 1, "--start-at", time.time() + 1.5
    replay.run(rows(8), *urls, *flags)
    assert [len(server.requests) for server in servers] == [2, 2]
