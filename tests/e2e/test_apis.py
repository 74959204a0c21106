"""Anthropic's Messages and OpenAI's Responses, as `run` sends them and the stub serves them."""

import json

import pytest
from harness import INSTANT, row, rows, values
from trees import tree, write_trees

APIS = ["messages", "responses"]
each_api = pytest.mark.parametrize("api", APIS)
READ = {"name": "read", "description": "Reads.", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", "function": READ}]


def send(request, *events):
    request.begin()
    for event in events:
        request.chunk(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
    request.chunk(b"")


def reply(request, tokens=2, call=False):
    """Ends after `tokens`, whatever the limit."""
    if request.path.endswith("messages"):
        block = {"type": "tool_use", "id": "t1", "name": "read"} if call else {"type": "text"}
        deltas = (
            [{"partial_json": '{"a"'}, {"partial_json": ":1}"}]
            if call
            else [{"text": "x"}] * tokens
        )
        send(
            request,
            {
                "type": "message_start",
                "message": {"usage": {"input_tokens": 40, "output_tokens": 1}},
            },
            {"type": "content_block_start", "index": 0, "content_block": block},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {
                "type": "message_delta",
                "delta": {"stop_reason": "end_turn"},
                "usage": {"output_tokens": tokens},
            },
            {"type": "message_stop"},
        )
        return
    item = (
        {"type": "function_call", "call_id": "t1", "name": "read"} if call else {"type": "message"}
    )
    kind = "function_call_arguments" if call else "output_text"
    usage = {"input_tokens": 40, "output_tokens": tokens}
    send(
        request,
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *(
            {"type": f"response.{kind}.delta", "output_index": 0, "delta": d}
            for d in (['{"a"', ":1}"] if call else "x" * tokens)
        ),
        {"type": "response.completed", "response": {"status": "completed", "usage": usage}},
    )


@each_api
@pytest.mark.parametrize("flags", [[], ["--no-stream"]])
def test_counts_and_hits_are_those_of_chat(replay, api, flags):
    trace = [row(0, 100 + k, 5, hash_ids=[1, 2, 3], session_id="a") for k in range(3)]
    trace += [row(0, 30, 5, session_id="b", context_mode="deltas_without_responses")] * 3
    stub = replay.stub(*INSTANT, "--reasoning-tokens", 2)
    common = ("--block-size", 32, *flags)
    expected = replay.run(trace, "--url", stub.url, *common)
    result = replay.run(trace, "--url", f"{stub.url}/v1/{api}", *common)
    assert result.code == 0 and result.summary["input_config"]["endpoint_type"] == api, result
    for tag in ("usage_prompt_tokens", "usage_completion_tokens", "usage_prompt_cache_read_tokens"):
        assert values(result.records, tag) == values(expected.records, tag)
    assert ("cannot be forced" in result.warnings) == (api == "messages")


@each_api
def test_agent_trees_have_the_lengths_and_hits_of_chat(replay, api):
    trees = write_trees(replay.new_path(".jsonl"), [tree("t")])
    chat, other = (
        replay.run(trees, "--stub", *INSTANT, "--speed", 1000, "--endpoint-type", name)
        for name in ("chat", api)
    )
    assert other.code == 0, other
    counts = [sorted(values(result.records, "usage_prompt_tokens")) for result in (chat, other)]
    assert counts[0] == counts[1]


@each_api
@pytest.mark.parametrize(
    "fault, cause",
    [
        ("--error-rate", "http_status"),
        ("--stream-error-rate", "stream_error"),
        ("--cut-rate", "cut_stream"),
        ("--abort-rate", "stream_error"),
    ],
)
def test_the_stubs_faults_are_failures(replay, api, fault, cause):
    result = replay.run(rows(3), "--stub", *INSTANT, fault, 1, "--endpoint-type", api)
    assert result.errors == {cause: 3}


@each_api
def test_a_length_that_cannot_be_forced_is_said_before_and_not_judged(replay, mock, api):
    server = mock(reply, probe=reply)
    result = replay.run(
        rows(3, input_length=32, output_length=50), "--url", server.url, "--endpoint-type", api
    )
    assert result.code == 0 and "cannot be forced" in result.err, result
    assert (
        "96.0% of the output tokens" in result.warnings
        or "96% of the output tokens" in result.warnings
    )
    assert replay("report", result.folder).code == 0
    sent = server.requests[0]
    assert all(probe["body"].get("max_output_tokens", 16) >= 16 for probe in server.probes)
    if api == "messages":
        assert sent["headers"]["anthropic-version"] == "2023-06-01"
        assert set(sent["body"]) == {"model", "stream", "messages", "max_tokens"}
    else:
        assert sent["body"].keys() == {
            "model",
            "stream",
            "input",
            "max_output_tokens",
            "store",
            "ignore_eos",
        }

    endless = mock(lambda request: reply(request, 9), probe=reply)
    too_long = replay.run(rows(3, input_length=32), "--url", endless.url, "--endpoint-type", api)
    assert too_long.failed_checks == ["workload"]


def test_responses_that_were_forced_in_the_probe_are_judged(replay, mock):
    server = mock(reply, probe=lambda request: reply(request, request.body["max_output_tokens"]))
    result = replay.run(
        rows(3, input_length=32, output_length=50),
        "--url",
        server.url,
        "--endpoint-type",
        "responses",
    )
    assert result.failed_checks == ["workload"] and "cannot be forced" not in result.err


@each_api
def test_tool_calls_go_back_in_the_apis_own_form(replay, mock, api):
    server = mock(lambda request: reply(request, call=True), probe=reply)
    turn = {
        "timestamp": 0,
        "output_length": 9,
        "session_id": "s",
        "assistant_responses": "live",
        "tools": TOOLS,
    }
    first = [{"role": "system", "content": "S"}, {"role": "user", "content": "U"}]
    second = [
        {"role": "tool", "tool_call_id": "mine", "content": "R"},
        {"role": "user", "content": "V"},
    ]
    trace = [turn | {"messages": messages} for messages in (first, second)]
    result = replay.run(
        trace, "--url", server.url, "--endpoint-type", api, "--extra", '{"tool_choice":"required"}'
    )
    assert result.code == 0, result
    body = server.requests[1]["body"]
    if api == "messages":
        use = {"type": "tool_use", "id": "mine", "name": "read", "input": {"a": 1}}
        answer = [
            {"type": "tool_result", "tool_use_id": "mine", "content": "R"},
            {"type": "text", "text": "V"},
        ]
        assert body["messages"] == [
            first[1],
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": answer},
        ]
        assert (body["system"], body["tool_choice"]) == ("S", {"type": "any"})
        assert body["tools"] == [
            {"name": "read", "description": "Reads.", "input_schema": {"type": "object"}}
        ]
    else:
        said = [{"type": "message"} | message for message in (*first, second[1])]
        call = {"type": "function_call", "call_id": "mine", "name": "read", "arguments": '{"a":1}'}
        output = {"type": "function_call_output", "call_id": "mine", "output": "R"}
        assert body["input"] == [*said[:2], call, output, said[2]]
        assert (body["tools"], body["tool_choice"]) == ([{"type": "function"} | READ], "required")


def test_what_messages_cannot_carry_is_refused(replay):
    flags = ("--stub", "--endpoint-type", "messages")
    for trace, more, message in [
        ([{"timestamp": 0, "input_length": 5}], [], "needs a limit; give one with --osl"),
        (rows(1, kind="a"), ["--for", "a:priority=high"], "engines drop that field"),
        (rows(1), ["--no-include-usage"], "always send usage"),
    ]:
        result = replay.run(trace, *flags, *more)
        assert result.code == 2 and message in result.err, result
