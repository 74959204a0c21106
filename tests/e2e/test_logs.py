"""Logs as gateways, SDKs and collectors really write them. cases/logs/ has invented content."""

import json
import random

import pytest
from harness import CASES, INSTANT, read_lines, row, values
from logs import EPOCH, chat, chats, column, convert, converted, litellm, text, tokens_of, write

LOGS = CASES / "logs"
# Requests, conversations, tokens in and out, the share of the whole prompts, and what is skipped.
RIGHT = {
    "litellm-cut-overstates.jsonl": (10, 10, 29_388, 917, 0.039, {}),
    "litellm-cut-understates.jsonl": (8, 8, 30_268, 584, 0.833, {}),
    "litellm-system-not-logged.jsonl": (8, 8, 11_201, 246, 0.750, {}),
    "litellm-doubled.jsonl": (6, 6, 3_062, 598, None, {"duplicate": 4}),
    "litellm-trace-id.jsonl": (9, 3, 914, 195, 0.455, {}),
    "litellm-pass-through.jsonl": (6, 6, 15_848, 1_093, None, {"failed": 1}),
    "otel-client-and-server.jsonl": (4, 4, 5_542, 556, None, {"duplicate": 4}),
    "otel-nested.json": (3, 3, 3_630, 270, None, {"duplicate": 6, "other": 3}),
    "otel-cached-apart.jsonl": (2, 2, 82_032, 240, 0.488, {}),
    "otel-structured-messages.json": (6, 6, 894, 120, 0.609, {"media": 1}),
    "otel-tool-result.json": (2, 2, 170, 40, 0, {}),
    "anthropic-cached.jsonl": (4, 4, 4_000, 120, 0.672, {}),
    "anthropic-tool-result.jsonl": (3, 3, 660, 75, 0.097, {"media": 1}),
    "openai-n4.jsonl": (3, 3, 300, 150, 0, {}),
    "jaeger.json": (5, 5, 14_800, 805, None, {"other": 2}),
    "tempo.json": (4, 4, 13_321, 927, None, {"other": 1}),
    "openinference.json": (5, 2, 511, 85, 0.532, {"other": 5}),
    "langfuse-api-page.json": (4, 4, 701, 70, 0.639, {"other": 2}),
    "langfuse-trace.json": (3, 3, 459, 37, 0.558, {"other": 2}),
    "langfuse-blob-export.jsonl": (3, 3, 443, 39, 0.578, {"other": 2}),
    "claude-code.jsonl": (20, 1, 351_786, 4_995, 0.936, {"duplicate": 26, "other": 20}),
    "codex.jsonl": (5, 1, 42_203, 1_728, 0.767, {"duplicate": 4, "other": 19}),
    "vllm-bench-detailed.json": (7, 7, 12_242, 103, None, {"failed": 1}),
}
TRANSCRIPTS = "claude-code.jsonl", "codex.jsonl"  # The order of their lines is their meaning.
# Requests, and tokens in and out.
PUBLIC = {
    "jaeger-helm-2.json": (1, 1_822, 43),
    "tempo-helm.json": (2, 4_648, 129),
    "openinference-rag.json": (1, 629, 19),
    "langfuse-microsoft-agent.json": (2, 293, 106),
    "langfuse-openai-agents.json": (2, 140, 44),
    "langfuse-pydantic-ai.json": (1, 40, 159),
    "claude-code-representative.jsonl": (5, 218, 445),
    "claude-code-ccusage.jsonl": (3, 745, 250),
}


def skipped(result):
    return {reason: count for reason, count in result.json["skipped"].items() if count}


def said(result):
    return " ".join(result.err.split())


def share(result):
    return result.json["ideal_hit_rate"]


@pytest.mark.parametrize("name", RIGHT)
def test_a_log_gives_its_right_counts(replay, name):
    result = converted(replay, LOGS / name)
    *counts, shared, left_out = RIGHT[name]
    keys = "requests", "conversations", "input_tokens", "output_tokens"
    assert [result.json[key] for key in keys] == counts and skipped(result) == left_out
    assert share(result) == (shared and pytest.approx(shared, abs=0.001))
    assert sum(column(result, "input_length")) == result.json["input_tokens"]
    assert ("has cut the text" in said(result)) == ("-cut-" in name)
    if name == "openai-n4.jsonl":
        assert column(result, "extra") == [{"n": 4}] * 3


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_export_gives_its_right_counts(replay, data, name):
    found = converted(replay, data / "logs/traces" / name).json
    assert (found["requests"], found["input_tokens"], found["output_tokens"]) == PUBLIC[name]


@pytest.mark.parametrize("name", [*list(RIGHT)[-9:], "mlperf-agentic.jsonl"])
def test_a_log_that_is_given_as_a_trace_is_sent_to_convert(replay, name):
    assert "make one with `replay convert" in str(replay("validate", LOGS / name))


def test_mlperfs_messages_are_turns_with_their_delays_in_any_order(replay):
    lines = read_lines(LOGS / "mlperf-agentic.jsonl")
    result = converted(replay, lines, "--rate", 1)
    assert (result.json["requests"], result.json["conversations"]) == (13, 3)
    assert column(result, "delay")[:5] == [None, 600, 1300, 1100, None]
    assert (
        converted(
            replay,
            sorted(lines, key=lambda r: -r["turn"] * (r["turn"] > 1) - 99 * (r["turn"] == 1)),
            "--rate",
            1,
        ).trace
        == result.trace
    )
    # It has no times, as it is meant for a closed loop.
    untimed = converted(replay, lines).path
    run = replay.run(
        untimed, "--stub", *INSTANT, "--closed-loop", "--concurrency", 3, "--speed", 100
    )
    assert run.rows == {"succeeded": 13}
    twice = convert(replay, [*lines, lines[0]])
    assert twice.code == 2 and ":27: turn: is there twice" in twice.err


def test_a_call_in_a_transcript_lasts_from_its_input_to_its_last_output(replay):
    def line(second, role, call=None, output=9, **more):
        usage = {"input_tokens": 50, "output_tokens": output} if call else None
        message = {"role": role, "id": call, "usage": usage, "model": call and "m"}
        return {"sessionId": "s", "timestamp": EPOCH + second, "message": message} | more

    lines = [
        line(0, "user"),
        line(2, "assistant", "a", 1),
        line(3, "user"),  # The result of its first call, while it makes the second.
        line(4, "assistant", "a"),
        line(5, "user", agentId="helper"),
        line(6, "user"),
        line(7, "assistant", "b", agentId="helper"),
        line(8, "assistant", "c"),
    ]
    result = converted(replay, lines)
    assert column(result, "timestamp") == [0, 5000, 6000]
    assert column(result, "session_id") == ["1", "2", "1"] and result.json["output_tokens"] == 27
    # A resumed session repeats the lines of the first.
    assert converted(replay, lines, replay.trace(lines[:4])).trace == result.trace
    codex = converted(replay, LOGS / "codex.jsonl", "--model", "gpt-5-codex")
    assert codex.json["requests"] == 5


def span(name, second=0, tokens=(100, 10), parent=None, length=1, **attributes):
    if tokens:
        attributes |= {"usage.input_tokens": tokens[0], "usage.output_tokens": tokens[1]}
    times = [str(int((EPOCH + time) * 1000) * 10**6) for time in (second, second + length)]
    return {
        "traceId": "t",
        "spanId": name,
        "parentSpanId": parent,
        "startTimeUnixNano": times[0],
        "endTimeUnixNano": times[1],
        "attributes": [
            {"key": f"gen_ai.{key}", "value": {"stringValue": str(value)}}
            for key, value in attributes.items()
        ],
    }


def batch(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def with_text(messages):
    return {"input.messages": json.dumps(messages)}


def numbered(messages):
    fields = {f"prompt.{k}.{key}": m[key] for k, m in enumerate(messages) for key in m}
    return dict(sorted(fields.items()))


def long_chat(turns):
    contents = [text(k, 30) for k in range(2 * turns)]
    return [chat(*contents[: 2 * turn + 1], system=text("s", 50)) for turn in range(turns)]


def test_spans_of_one_call_are_joined_and_others_are_not(replay):
    image = [{"role": "user", "parts": [{"type": "uri", "uri": "a.png"}]}]
    spans = [
        # A client without usage, its HTTP span, and the server.
        span("a", 0, None, **with_text(chat(text(1, 90))), **{"conversation.id": "c"}),
        span("a-http", 0.1, None, "a"),
        span("a-server", 0.2, (98, 11), "a-http", 0.5),
        # An agent that reports the sum of its two calls.
        span("b", 10, (300, 30), length=5),
        span("b1", 10, (100, 10), "b"),
        span("b2", 12, (200, 20), "b"),
        # A call whose tool makes a call of its own.
        span("c", 20, (400, 40), length=5),
        span("tool", 21, None, "c", **{"operation.name": "execute_tool"}),
        span("c1", 22, (50, 40), "tool"),
        # No parent, but one id.
        span("d", 30, (600, 60), **{"response.id": "r"}),
        span("d-server", 30.1, (600, 60), **{"request.id": "r"}),
        # Only the client saw the image.
        span("e", 40, (900, 9), **with_text(image)),
        span("e-server", 40.1, (900, 9), "e", 0.5),
    ]
    for copies in 1, 2:  # Exports may overlap.
        result = converted(replay, [batch(one) for one in spans * copies])
        assert column(result, "input_length") == [98, 100, 200, 400, 50, 600]
        assert column(result, "timestamp") == [0, 10_000, 12_000, 20_000, 22_000, 30_000]
        assert result.trace[0]["hash_ids"] and skipped(result)["media"] == 1


def test_numbered_attributes_are_read_by_their_numbers(replay):
    prompts = long_chat(12)
    calls = list(enumerate(prompts))
    spans = [batch(span(str(k), 2 * k, (tokens_of(m), 7), **numbered(m))) for k, m in calls]
    listed = converted(replay, [litellm(2 * k, m) for k, m in calls])
    assert converted(replay, spans).trace == listed.trace
    lengths = [tokens_of(m) for m in prompts]
    assert share(listed) == sum(n // 16 * 16 for n in lengths[:-1]) / sum(lengths)


def test_a_collectors_metrics_and_sglangs_model_are_read(replay):
    models = [span(name, **{"response.model": name}) for name in "ab"]
    result = converted(replay, [{"resourceMetrics": []}, batch(*models)], "--model", "b")
    assert result.json["requests"] == 1 and skipped(result) == {"other": 1, "other_model": 1}


def anthropic(second, system, messages, cached=0, **more):
    fresh = tokens_of(chat(system, *(m["content"] for m in messages))) - cached
    usage = {"input_tokens": fresh, "cache_read_input_tokens": cached, "output_tokens": 7}
    call = {"model": "m", "system": system, "messages": messages, "usage": usage}
    return {"timestamp": EPOCH + second} | call | more


def test_anthropics_usage_and_system_count_at_the_top_of_a_row(replay):
    system = text("s", 2_387)
    log = [anthropic(k, system, chat(text(k, 6)), cached=2_400 * (k > 0)) for k in range(3)]
    result = converted(replay, log)
    assert column(result, "input_length") == [2_406] * 3
    assert share(result) == pytest.approx(2 / 3, abs=0.01)
    changing = [anthropic(k, text(k, 500), chat(text("u", 500))) for k in range(3)]
    assert share(converted(replay, changing)) == 0
    # A sum that --map names is not added to again.
    summed = "input_length=usage.input_tokens+usage.cache_read_input_tokens"
    assert converted(replay, log, "--map", summed).trace == result.trace


def test_anthropics_tools_come_before_its_system_prompt_and_their_marks_do_not_count(replay):
    def call(k):
        tool = {"name": "t", "description": text("t", 1000), "input_schema": {}}
        tools = [tool | {"cache_control": {"type": "ephemeral"}} if k else tool]
        logged = anthropic(k, text(k, 500), chat(text(k, 490)), tools=tools)
        logged["usage"]["input_tokens"] += 1000
        return logged

    assert share(converted(replay, [call(0), call(1)])) == pytest.approx(0.25, abs=0.02)


def responses(turns, instructions=lambda turn: text("s", 300)):
    """Each turn sends only its own 50 words, and gets 30."""
    for turn in range(turns):
        request = {"model": "m", "instructions": instructions(turn), "input": text(turn, 50)}
        request["previous_response_id"] = f"r{turn - 1}" if turn else None
        usage = {"input_tokens": 363 + 90 * turn, "output_tokens": 30}
        response = {"id": f"r{turn}", "usage": usage}
        yield {"timestamp": EPOCH + turn, "request": request, "response": response}


def test_chained_responses_share_their_history_while_the_instructions_stay(replay):
    lengths = [363 + 90 * turn for turn in range(10)]
    for turns in "session", "prefix":
        result = converted(replay, list(responses(10)), "--turns", turns)
        assert column(result, "input_length") == lengths and result.json["conversations"] == 1
        assert share(result) == sum(n // 16 * 16 for n in lengths[:-1]) / sum(lengths)
    assert share(converted(replay, list(responses(10, lambda turn: text(turn, 300))))) == 0
    # The log begins in the middle of the chain.
    assert converted(replay, list(responses(10))[5:]).json["unknown"]["hash_ids"] == 1


def test_a_first_line_that_changes_is_named_with_what_it_costs(replay):
    def log(line):
        for k, (first, *rest) in enumerate(long_chat(10)):
            yield litellm(k, [first | {"content": f"{line(k)}\n{text('s', 900)}"}, *rest])

    steady = converted(replay, list(log(lambda k: "x-anthropic-billing-header: cch=0;")))
    result = converted(replay, list(log(lambda k: f"x-anthropic-billing-header: cch={k};")))
    assert share(result) < 0.02 and "the system prompt changes at byte 32 in 9 of" in said(result)
    assert result.json["cache"]["misses"][0]["hit_rate_if_mended"] == share(steady) > 0.85
    assert steady.json["cache"]["misses"] == []


def test_structure_decides_and_words_within_the_text_do_not(replay):
    def call(arguments):
        use = {"type": "tool_use", "name": "f", "input": arguments}
        return [*chat("a"), {"role": "assistant", "content": [use]}, *chat("b")]

    quote = "... (litellm_truncated skipped 9000 chars) ..."
    log = [
        litellm(0, chat("x")) | {"messages": call({"filters": [{"type": "security"}]})},
        litellm(1, chat("x")) | {"messages": call({"content": [{"type": "image"}]})},
        litellm(2, chat("What is redacted?")),
        litellm(3, chat(f"Why does my log say {quote}?")),
        litellm(4, chat("x"), error_str={"code": None}),
        litellm(5, chat("x"), status="no_error", model="embedded-coder", call_type=None),
    ]
    result = converted(replay, [one | {"prompt_tokens": 32} for one in log])
    assert result.json["requests"] == 6 and result.json["unknown"]["hash_ids"] == 0
    assert result.json["estimated"]["hash_ids_from_cut_text"] == 0
    assert skipped(converted(replay, [*log, log[4] | {"error_str": {"code": 5}}])) == {"failed": 1}


def test_each_file_and_field_has_its_own_unit_of_time(replay):
    def calls(unit, *seconds):
        return replay.trace([litellm(0, chat("a")) | times(unit, second) for second in seconds])

    def times(unit, second):
        return {"startTime": (EPOCH + second) * unit, "endTime": None}

    dated = litellm(0, chat("a"), startTime="2025-10-09T08:53:24Z", endTime=None)
    files = calls(1, 0, 2), calls(1000, 1, 3), replay.trace([dated])
    assert column(converted(replay, *files), "timestamp") == [0, 1000, 2000, 3000, 4000]
    # The second call begins before the first has ended, and the third after both.
    log = [{"start_ms": 1000 * a, "end_s": b, "n": 5, "s": 1} for a, b in [(0, 4), (2, 3), (5, 6)]]
    fields = "timestamp=start_ms", "end_time=end_s", "input_length=n", "session_id=s"
    result = converted(replay, log, *(word for field in fields for word in ("--map", field)))
    assert column(result, "session_id") == ["1", "2", "2"]


@pytest.mark.parametrize(
    "first", ["Lovelace,what is an engine", "2026-03-01 10:00,Lovelace,engine"]
)
def test_a_table_with_no_heading_shows_no_value(replay, first):
    path = write(replay, f"{first}\n{first.replace('Lovelace', 'Babbage')}\n")
    for result in convert(replay, path), replay("validate", path):
        message = result.out + result.err
        assert "no heading" in message and "Lovelace" not in message and "engine" not in message


def test_usage_that_contradicts_the_text_withholds_the_figures(replay):
    log = [litellm(second, messages) for second, messages in chats()]
    assert not any(converted(replay, log).json["contradicted"].values())

    short = converted(replay, [one | {"prompt_tokens": 6} for one in log])
    assert short.json["input_tokens"] is None and share(short) is None
    assert short.json["contradicted"]["usage_below_text"] == 12 and "A+B" in said(short)

    long = converted(replay, [one | {"prompt_tokens": 5_000} for one in log[:4]] + log[4:])
    assert share(long) is None and long.json["contradicted"]["usage_above_text"] == 4
    assert column(long, "hash_ids")[:4] == [None] * 4


def test_cached_tokens_beyond_the_sharing_withhold_the_figure(replay):
    def call(k, words, cached):
        usage = {"usage_object": {"prompt_tokens_details": {"cached_tokens": cached}}}
        return litellm(k, chat(words), metadata=usage)

    result = converted(replay, [call(k, text(k, 1000), 800) for k in range(5)])
    assert share(result) is None and result.json["contradicted"]["cached_above_shared"] == 4
    assert {tuple(ids[:50]) for ids in column(result, "hash_ids")} == {tuple(range(50))}
    # Neither a cache that was warm nor one that missed contradicts anything.
    for cached in 800, 0:
        sound = converted(replay, [call(k, text(0, 1000), cached) for k in range(5)])
        assert share(sound) == pytest.approx(0.8, abs=0.01)


def test_cached_tokens_speak_only_of_their_own_model_and_a_warm_start_of_nothing(replay):
    def call(k, words, cached, **more):
        return litellm(
            k, chat(words), metadata={"usage_object": {"cache_read_input_tokens": cached}}, **more
        )

    warm = [call(k, text(k, 1000), 800) for k in range(3)]
    alike = [call(3 + k, text("s", 1000), 0) for k in range(7)]
    assert share(converted(replay, warm + alike)) == pytest.approx(0.6, abs=0.01)
    hidden = [call(k, "[REDACTED]", 800, model=f"m{k}", prompt_tokens=1000) for k in range(3)]
    assert share(converted(replay, hidden)) == 0


@pytest.mark.parametrize(
    "cut",
    [
        lambda words: chat(words[:1000] + f"... (truncated {len(words) - 1000} chars)"),
        lambda words: json.dumps(chat(words))[:1000],
    ],
    ids=["text", "json"],
)
def test_a_prompt_that_has_lost_its_end_shares_what_is_unknown(replay, cut):
    prompts = [f"{text(0, 300)} {text(k, 150)}" for k in range(1, 4)]
    log = [litellm(k, chat(words)) | {"messages": cut(words)} for k, words in enumerate(prompts)]
    assert share(converted(replay, log)) is None


def test_thinking_that_the_model_drops_contradicts_nothing(replay):
    reply = [{"type": "thinking", "thinking": text(0, 2000)}, {"type": "text", "text": "yes"}]
    messages = chat(text(1, 100), "yes", text(2, 100))
    logged = litellm(0, messages) | {"messages": chat(text(1, 100), reply, text(2, 100))}
    assert converted(replay, [logged]).json["input_tokens"] == tokens_of(messages)


def test_token_ids_in_quotes_are_ids(replay):
    log = [{"input_ids": [str(n) for n in range(40)], "output_ids": ["1", "2"]}]
    (only,) = converted(replay, log, "--rate", 1).trace
    assert (only["input_length"], only["output_length"]) == (40, 2)


def test_rows_of_a_dataset_that_share_an_id_are_separate_requests(replay):
    log = [{"id": "q", "model": "m", "messages": chat("a"), "seed": seed} for seed in range(3)]
    assert converted(replay, log, "--rate", 1).json["requests"] == 3


def test_a_trace_of_any_rows_keeps_their_lengths(replay):
    trace = [row(0, 100, 48, extra={"n": 4}, cached_tokens=512), row(1.5e9, 200, 5, model="m")]
    result = converted(replay, trace)
    assert [(r["timestamp"], r["input_length"], r["output_length"]) for r in result.trace] == [
        (0, 100, 48),
        (1.5e9, 200, 5),
    ]
    assert converted(replay, result.path, "--block-size", 16).trace == result.trace


def lengths_sent(replay, trace):
    run = replay.run(trace, "--stub", *INSTANT, "--speed", 100)
    tags = "input_sequence_length", "output_sequence_length"
    records = sorted(run.records, key=lambda r: (r["metadata"]["turn_index"], values([r], tags[0])))
    return [value for tag in tags for value in values(records, tag)]


@pytest.mark.parametrize("name", ["delta-turns", "delayed-turns", "growing-chats", "session"])
def test_a_converted_trace_sends_the_same_lengths(replay, name):
    original = CASES / f"{name}.jsonl"
    result = converted(replay, original)
    # Only a tokenizer could count a trace's own text exactly.
    tolerance = 0.035 if name == "delta-turns" else 0
    expected = pytest.approx(lengths_sent(replay, original), rel=tolerance)
    assert lengths_sent(replay, result.path) == expected
    assert sorted(column(result, "delay"), key=str) == sorted(
        (one.get("delay") for one in read_lines(original)), key=str
    )


def test_a_traces_turns_stay_turns_whatever_turns_says(replay):
    trace = [row(0, 100, 0, session_id="a"), row(None, 20, session_id="a", delay=250)]
    for flags in ("--turns", "none"), ("--turns", "prefix"), ("--rate", 1):
        result = converted(replay, trace, *flags)
        assert column(result, "delay") == [None, 250] and column(result, "session_id") == ["1"] * 2
        assert result.json["input_tokens"] == 100 + (100 + 1 + 20)


UNORDERED = {"attributes", "spans", "scopeSpans", "resourceSpans"}


def shuffled(value, rng, name=None):
    """With the keys of all objects, and the lists whose order means nothing, in another order."""
    if isinstance(value, dict):
        keys = rng.sample(list(value), len(value))
        return {k: shuffled(value[k], rng, name if name == "kvlistValue" else k) for k in keys}
    if isinstance(value, list):
        items = [shuffled(item, rng) for item in value]
        return rng.sample(items, len(items)) if name in UNORDERED | {"kvlistValue"} else items
    return value


def random_log(rng):
    """Agents with tools, equal times, sessions, rough usage, and some text or usage left out."""
    tools = [{"name": "f", "description": text(0, 40), "input_schema": {"a": 1, "b": [{"c": 2}]}}]
    for agent in range(6):
        messages, second, before = [], rng.randrange(4), 0
        for _ in range(rng.randint(1, 6)):
            use = {"type": "tool_use", "name": "f", "input": {"x": text(rng.random(), 5), "y": 1}}
            messages += [{"role": "assistant", "content": [use]}] * bool(messages)
            messages += chat(text(rng.random(), rng.randint(5, 200)))
            tokens = int(len(json.dumps(messages)) / 4 * rng.uniform(0.9, 1.1)) + 200
            request = {"system": f"day {agent % 3}\n{text(1, 150)}", "tools": tools}
            call = litellm(second, [], session_id=agent or None, prompt_tokens=tokens)
            call |= {"proxy_server_request": request | {"messages": list(messages)}}
            call["metadata"] = {"usage_object": {"cache_read_input_tokens": min(before, tokens)}}
            call.pop(rng.choice(["proxy_server_request", "prompt_tokens", *["messages"] * 6]))
            second, before = second + rng.randrange(2), tokens
            yield call


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_rows_keys_and_attributes_changes_nothing(replay, seed):
    rng = random.Random(seed)
    logs = [list(random_log(rng)) for _ in range(4)] + [list(responses(6))]
    logs += [[batch(span(str(k), k // 2, **numbered(m))) for k, m in enumerate(long_chat(8))]]
    for name in [name for name in RIGHT if name not in TRANSCRIPTS][seed::4]:
        content = (LOGS / name).read_text()
        lines = content.splitlines() if name.endswith("l") else [content]
        logs.append([json.loads(line) for line in lines])
    for log in logs:
        flags = "--turns", rng.choice(["session", "prefix"])
        expected = converted(replay, log, *flags)
        mixed = rng.sample([shuffled(one, rng) for one in log], len(log))
        cut = rng.randint(1, len(mixed))
        files = [replay.trace(part) for part in (mixed[:cut], mixed[cut:]) if part]
        result = converted(replay, *files, *flags)
        assert (result.trace, result.json) == (expected.trace, expected.json)
