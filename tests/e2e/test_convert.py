"""Logs into traces, and what the other commands say of a log."""

import csv
import gzip
import io
import json
import random
import re

import pytest
from harness import INSTANT, read_lines, values

EPOCH = 1_760_000_000
WORDS = "the of and to in is that for it as with was on be by at this have from or".split()


def text(seed, words):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def chat(*contents, system=None):
    roles = ["user", "assistant"] * len(contents)
    messages = [{"role": r, "content": c} for r, c in zip(roles, contents, strict=False)]
    return [{"role": "system", "content": system}, *messages] if system else messages


def tokens_of(messages):
    """As a server with ChatML counts our words."""
    return sum(len(message["content"].split()) + 5 for message in messages) + 3


def litellm(second, messages, **more):
    call = {"call_type": "acompletion", "status": "success", "model": "m", "messages": messages}
    times = {"startTime": EPOCH + second, "endTime": EPOCH + second + 0.01}
    usage = {"prompt_tokens": tokens_of(messages), "completion_tokens": 7}
    return call | times | usage | more


def chats(count=4, turns=3, step=0.05):
    """Conversations under one system prompt, as (second, conversation, messages)."""
    for turn in range(turns):
        for number in range(count):
            contents = [text(f"{number} {k}", 60) for k in range(2 * turn + 1)]
            yield (turn * count + number) * step, number, chat(*contents, system=text("s", 200))


def write(replay, content, suffix=".log"):
    path = replay.new_path(suffix)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def table(records, **dialect):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(records[0]), **dialect)
    writer.writeheader()
    for record in records:
        writer.writerow({k: json.dumps(v) if isinstance(v, list) else v for k, v in record.items()})
    return out.getvalue()


def convert(replay, log, *args):
    path = replay.new_path(".jsonl")
    result = replay("convert", replay.trace(log), "-o", path, "--json", *args)
    result.path, result.trace = path, read_lines(path)
    return result


def converted(replay, log, *args):
    result = convert(replay, log, *args)
    assert result.code == 0, result
    return result


def column(result, name):
    return [row.get(name) for row in result.trace]


def shared_blocks(first, second):
    return sum(a == b for a, b in zip(first["hash_ids"], second["hash_ids"], strict=False))


@pytest.mark.parametrize(
    "name, rows, conversations, tokens_in, tokens_out, seconds",
    [
        ("dynamo-request-trace.jsonl.gz", 17, 5, 66_520, 8_094, 162.147),
        ("vllm-otel-spans.jsonl", 197, 197, 597_432, 6_224, None),
        ("vidur-head.csv", 200, 200, 414_215, 4_907, None),
        ("llmservingsim.jsonl", 10, 10, None, None, None),
        ("tracelab.jsonl", 19, 2, None, None, None),
        ("ragpulse-head.jsonl", 50, None, None, None, None),
    ],
)
def test_real_logs(replay, data, name, rows, conversations, tokens_in, tokens_out, seconds):
    log = data / "logs" / name
    found = replay("validate", converted(replay, log).path, "--json").json
    expected = {"valid": True, "rows": rows, "conversations": conversations, "warnings": []}
    expected |= {"input_tokens": tokens_in, "output_tokens": tokens_out, "duration_s": seconds}
    assert {k: found[k] for k, v in expected.items() if v is not None} == {
        k: v for k, v in expected.items() if v is not None
    }
    refusal = replay("validate", log, "--json").json
    assert refusal["error_count"] == 1
    assert f"replay convert {log} -o" in refusal["errors"][0]["message"]


def test_lengths_are_the_logs_and_a_turn_shares_all_of_the_one_before(replay):
    log = [litellm(second, messages) for second, _, messages in chats()]
    result = converted(replay, log)
    assert column(result, "input_length") == [call["prompt_tokens"] for call in log]
    assert column(result, "timestamp") == [50 * k for k in range(12)]
    first, other, *_ = result.trace
    assert first["hash_ids"] == list(range(first["input_length"] // 16))
    assert shared_blocks(first, other) == pytest.approx(208 // 16, abs=1)
    for turn, following in zip(result.trace, result.trace[4:], strict=False):
        assert shared_blocks(turn, following) == len(turn["hash_ids"])
    assert "8 requests extended an earlier one; --turns prefix" in result.err


def test_text_is_shared_within_a_message_too(replay):
    document = text("document", 800)
    log = [litellm(k, chat(f"{document} question {k} {text(k, 50)}")) for k in range(2)]
    assert shared_blocks(*converted(replay, log).trace) == pytest.approx(803 // 16, abs=2)


@pytest.mark.parametrize("order", [list, reversed])
def test_turns_by_prefix_replay_with_the_hits_that_were_promised(replay, order):
    log = list(order([litellm(second, messages) for second, _, messages in chats()]))
    result = converted(replay, log, "--turns", "prefix")
    assert column(result, "session_id") == list("1234" * 3)
    run = replay.run(result.path, "--stub", *INSTANT)
    assert run.code == 0 and run.summary["cache"]["ideal"] == pytest.approx(
        result.json["ideal_hit_rate"]
    )
    # `profile` appends history unless a row says that it has it already.
    flags = ("--input-file", result.path, "--block-size", 16, "--url", replay.stub(*INSTANT).url)
    sent = values(replay.profile(*flags).records, "input_sequence_length")
    assert sent == column(result, "input_length")


def test_calls_that_overlap_are_not_turns_of_one_conversation(replay):
    times = [(0, 5), (1, 2), (3, 4), (6, 7)]
    log = [
        litellm(start, chat(text(start, 9)), endTime=EPOCH + end, session_id="s")
        for start, end in times
    ]
    result = converted(replay, log)
    assert column(result, "session_id") == ["1", "2", "2", "2"]
    assert "1 request overlapped" in result.err
    assert column(converted(replay, log, "--turns", "none"), "session_id") == [None] * 4


def test_what_is_skipped_is_counted(replay):
    plain = chat("hello")
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "u"}}]}]
    log = [
        litellm(0, plain, call_type="aembedding", completion_tokens=0),
        litellm(1, plain, status="failure"),
        litellm(2, plain) | {"messages": picture},
        litellm(3, plain, call_type="aimage_generation"),
        litellm(4, plain, cache_hit=True),
        litellm(5, plain, model="other"),
        litellm(6, plain),
    ]
    result = converted(replay, log, "--model", "m")
    counts = {"failed": 1, "embeddings": 1, "media": 2, "gateway_cache": 1, "other_model": 1}
    assert {k: v for k, v in result.json["skipped"].items() if v} == counts
    assert column(result, "timestamp") == [0]
    assert "2 models" in converted(replay, log).err
    assert "no request is left" in convert(replay, log[:2]).err


def test_hidden_text_is_not_taken_for_shared_text(replay):
    hidden = [{"role": "user", "content": "redacted-by-litellm"}]
    for messages, length in [(hidden, 50), (chat("***"), 900)]:
        result = converted(replay, [litellm(k, messages, prompt_tokens=length) for k in range(3)])
        assert column(result, "hash_ids") == [None] * 3
        assert result.json["ideal_hit_rate"] is None and "unknown" in result.err


def otlp(second, attributes, **more):
    listed = [
        {"key": key, "value": {"intValue" if isinstance(v, int) else "stringValue": str(v)}}
        for key, v in attributes.items()
    ]
    span = {"startTimeUnixNano": str(round((EPOCH + second) * 1000) * 10**6), "attributes": listed}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span | more]}]}]}


def as_spans(second, messages):
    parts = [
        {"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]} for m in messages
    ]
    usage = {"gen_ai.usage.input_tokens": tokens_of(messages), "gen_ai.usage.output_tokens": 7}
    yield otlp(second, {"gen_ai.operation.name": "invoke_agent"} | usage)
    yield otlp(second, {"http.method": "POST"})
    yield otlp(second, usage, status={"code": 2})
    yield otlp(second, {"gen_ai.input.messages": json.dumps(parts)} | usage)


def as_numbered_spans(second, messages):
    attributes = {
        "gen_ai.usage.prompt_tokens": tokens_of(messages),
        "gen_ai.usage.completion_tokens": 7,
    }
    for k, message in enumerate(messages):
        attributes |= {f"gen_ai.prompt.{k}.{name}": value for name, value in message.items()}
    yield otlp(second, attributes)


def as_pair(second, messages):
    usage = {"prompt_tokens": tokens_of(messages), "completion_tokens": 7}
    time = round((EPOCH + second) * 1000)
    yield {"timestamp": time, "request": {"messages": messages}, "response": {"usage": usage}}


def as_spend_log(second, messages):
    stamp = f"2025-10-09T08:53:{20 + second:06.3f}Z"
    row = litellm(second, messages, startTime=stamp, endTime=stamp, session_id=str(second))
    yield row | {"messages": "{}", "proxy_server_request": json.dumps({"messages": messages})}


def test_each_layout_of_one_log_gives_one_trace(replay):
    calls = [(second, messages) for second, _, messages in chats()]
    standard = [litellm(*call) for call in calls]
    spend_logs = [row for call in calls for row in as_spend_log(*call)]
    logs = [
        [row for call in calls for row in form(*call)]
        for form in (as_spans, as_numbered_spans, as_pair)
    ]
    logs += [
        spend_logs,
        write(replay, json.dumps({"data": spend_logs, "total": 12}, indent=2)),
        write(replay, table(spend_logs)),
        write(replay, ("Export\r\n\r\n" + table(spend_logs, delimiter=";")).encode("utf-16")),
        write(replay, gzip.compress(json.dumps(standard).encode())),
    ]
    expected = converted(replay, standard).trace
    for log in logs:
        assert converted(replay, log).trace == expected
    halves = [replay.trace(standard[6:]), replay.trace(standard[:6])]
    assert len(converted(replay, *halves).trace) == 12


def test_files_with_no_times_take_a_rate(replay):
    turns = [text(k, 40 + 10 * k) for k in range(4)]
    speakers = ["human", "gpt"] * 2
    sharegpt = {
        "conversations": [{"from": s, "value": t} for s, t in zip(speakers, turns, strict=True)]
    }
    refused = convert(replay, [sharegpt])
    assert refused.code == 2 and "--rate" in refused.err and not refused.path.exists()
    assert "a ShareGPT file" in replay("validate", replay.trace([sharegpt])).out
    for row in sharegpt, {"messages": chat(*turns)}:
        result = converted(replay, [row] * 2, "--rate", 4, "--arrivals", "constant")
        assert column(result, "timestamp") == [0, None, 250, None]
        assert column(result, "session_id") == list("1122")
        assert column(result, "input_length")[:2] == pytest.approx([48, 168], rel=0.1)
        assert column(result, "output_length")[:2] == pytest.approx([50, 70], rel=0.1)
        assert result.json["estimated"]["input_length"] == 4
        assert replay.run(result.path, "--stub", *INSTANT).rows == {"succeeded": 4}

    body = {"model": "m", "messages": chat(turns[0]), "max_tokens": 9}
    embedding = {"custom_id": "e", "url": "/v1/embeddings", "body": {"input": "x"}}
    for log in [body] * 400, [embedding] + [{"custom_id": "c", "body": body}] * 400:
        result = converted(replay, log, "--rate", 100)
        assert result.json["estimated"]["output_length_from_max_tokens"] == 400
        assert result.json["duration_s"] == pytest.approx(4, rel=0.15)


def test_token_ids_are_cut_into_exact_blocks(replay):
    prompts = [list(range(10)), [*range(7), 99, 98], [*range(10), 5, 5, 5]]
    log = [
        {"arrival_time_ns": 2 * 10**9 * (k + 1), "prompt_token_ids": p, "output_token_ids": [1, 2]}
        for k, p in enumerate(prompts)
    ]
    result = converted(replay, log, "--block-size", 4, "--turns", "prefix")
    assert column(result, "hash_ids") == [[0, 1], [0, 2], [0, 1, 3]]
    assert column(result, "timestamp") == [0, 2000, 4000]
    assert column(result, "output_length") == [2] * 3
    assert column(result, "session_id") == ["1", None, "1"]


def test_map_takes_nested_fields_and_tables(replay):
    log = [
        {"at": k / 2, "u": {"fresh": 1200, "cached": 34, "out": [{"n": 5}]}, "team": "ab"[k % 2]}
        for k in range(3)
    ]
    unknown = replay("validate", replay.trace(log))
    assert "at, u.fresh, u.cached, team" in unknown.out and "--map" in unknown.out
    fields = [
        "timestamp=at",
        "input_length=u.fresh+u.cached",
        "output_length=.u.out[0].n",
        "kind=team",
    ]
    flags = [word for field in fields for word in ("--map", field)]
    assert "pass --time-unit" in convert(replay, log, *flags).err
    expected = [
        {"timestamp": 500 * k, "input_length": 1234, "output_length": 5, "kind": "ab"[k % 2]}
        for k in range(3)
    ]
    assert converted(replay, log, *flags, "--time-unit", "s").trace == expected
    typo = convert(replay, log, *flags, "--time-unit", "s", "--map", "session_id=usr")
    assert typo.code == 2 and "no row has a value at 'usr'" in typo.err

    sheet = "Started (s);Tokens In;Tokens Out;Team\n0;1.234;5;a\n0,5;1.234;5;b\n1;1.234;5;a\n;;;\n"
    fields = [
        "timestamp=Started (s)",
        "input_length=tokens_in",
        "output_length=Tokens Out",
        "kind=team",
    ]
    flags = [word for field in fields for word in ("--map", field)]
    assert converted(replay, write(replay, sheet), *flags).trace == expected
    rounded = convert(replay, write(replay, sheet.replace("0,5", "1,76893E+18")), *flags)
    assert rounded.code == 2 and ":3: Started (s): has lost its last digits" in rounded.err


def test_a_bad_row_stops_it_unless_it_may_be_skipped(replay):
    good = json.dumps(litellm(0, chat("a")))
    log = write(
        replay, f"{good}\n{json.dumps(litellm(1, chat('b'), prompt_tokens=-1))}\n{good[:40]}"
    )
    result = convert(replay, log)
    assert result.code == 2 and not result.path.exists()
    assert (
        f"{log}:2: prompt_tokens: is not a token count" in result.err and f"{log}:3:" in result.err
    )
    assert converted(replay, log, "--skip-bad-rows").json["skipped"]["bad_row"] == 2


def test_no_planted_secret_reaches_the_trace_or_a_message(replay):
    secrets = [f"sk-{random.Random(k).getrandbits(96):024x}" for k in range(6)]
    key, user, session, model, said, error = secrets
    secrets += ["ada@example.com", "Lovelace", str(EPOCH), "8675309123"]
    messages = chat(f"{said} Lovelace {text(1, 80)}", system=f"{key} {text(2, 80)}")
    planted = {"api_key": key, "user": user, "session_id": session, "model": model}
    planted |= {"metadata": {user: 8675309123, "ada@example.com": {"n": 1}}}
    good = [litellm(k, messages, **planted) for k in range(3)]
    bad = [good[0] | {name: said} for name in ("startTime", "prompt_tokens", "endTime")]
    bad += [good[0] | {"error_str": error}, good[0] | {"call_type": said}]
    bad += [good[0] | {"prompt_tokens": 8675309123}]
    lines = "".join(json.dumps(row) + "\n" for row in good + bad)
    lines += f'{{"api_key": "{key}\n{key} Lovelace\n["{user}"]\n"{said}"\n'
    hashes = [
        {"timestamp": 0, "input_length": 16, "hash_ids": ids} for ids in ([8675309123], [key])
    ]
    attempts = [
        (good,),
        (good, "--turns", "prefix", "--model", "none"),
        (good, "--map", "input_length=nowhere"),
        (write(replay, lines),),
        (write(replay, lines), "--skip-bad-rows"),
        (
            write(
                replay,
                table([row | {"metadata": key} for row in good + bad[:3]]) + f"{key},{user}\n",
            ),
        ),
        (write(replay, f"{key},ada@example.com,Lovelace,12\n" * 2),),
        ([{key: said, "ada@example.com": {user: 1}, "note": said}],),
        (hashes, "--block-size", 16),
    ]
    results = [convert(replay, *attempt) for attempt in attempts]
    assert [result.code for result in results] == [0, 2, 2, 2, 0, 2, 2, 2, 0]
    for result in results:
        output = result.out + result.err + json.dumps(result.trace)
        assert not [secret for secret in secrets if secret in output]
        for row in result.trace:
            assert row.pop("context_mode", "message_array").startswith("message_array")
            assert re.fullmatch(r"[\d\[\], .']+", str(list(row.values())))
    assert column(results[-1], "hash_ids") == [[0], [1]]


def test_a_table_with_our_own_names_is_a_trace(replay):
    rows = [
        {
            "timestamp": 0,
            "input_length": 1100,
            "output_length": 3,
            "hash_ids": [1, 2, 3],
            "kind": "a",
            "session_id": "x",
        },
        {
            "timestamp": 1.5,
            "input_length": 1200,
            "output_length": 4,
            "hash_ids": [1, 2, 4],
            "kind": "b",
            "session_id": "x",
        },
    ]

    def figures(trace):
        found = replay("analyze", replay.trace(trace), "--json").json
        return {
            key: value for key, value in found.items() if key not in ("name", "sha256", "trace")
        }

    by_hand = "Timestamp;Input Length;Output Length;Hash IDs;Kind;Session ID\n"
    by_hand += "0;1.100;3;1 2 3;a;x\n1,5;1.200;4;1 2 4;b;x"
    for content in table(rows), by_hand:
        assert figures(write(replay, content)) == figures(rows)
    shortened = replay("validate", write(replay, table(rows).replace("2, 4", "..., 4")))
    assert ":3: hash_ids:" in shortened.out and "shortened" in shortened.out
    other = replay("run", write(replay, "when,size\n1,2\n"), "--stub")
    assert other.code == 2 and "the columns when, size" in other.err
