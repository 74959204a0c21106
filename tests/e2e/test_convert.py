"""The `convert` command, and what the others say of a log. The unit tests have each format."""

import gzip
import json
import random
import re

import pytest
from harness import INSTANT, values
from logs import EPOCH, chat, chats, column, convert, converted, litellm, table, text, write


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


def test_turns_by_prefix_replay_with_the_hits_that_were_promised(replay):
    log = [litellm(second, messages) for second, messages in chats()]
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


def test_the_summary_says_what_was_skipped_and_what_to_pass(replay):
    log = [litellm(second, messages) for second, messages in chats()]
    log += [litellm(1, chat("a"), status="failure"), litellm(2, chat("b"), model="other")]
    log += [litellm(3, chat(word), session_id="s") for word in "cd"]
    halves = [gzip.compress(json.dumps(half).encode()) for half in (log[:6], log[6:])]
    result = converted(replay, *(write(replay, half) for half in halves))
    assert {k: v for k, v in result.json["skipped"].items() if v} == {"failed": 1}
    for note in "8 requests extended an earlier one; --turns", "2 models", "1 request overlapped":
        assert note in " ".join(result.err.split())
    hidden = converted(replay, [litellm(0, chat("***"), prompt_tokens=900)])
    assert hidden.json["ideal_hit_rate"] is None and "unknown" in hidden.err


def test_a_file_with_no_times_takes_a_rate(replay):
    turns = [{"from": speaker, "value": text(speaker, 40)} for speaker in ["human", "gpt"] * 2]
    log = replay.trace([{"conversations": turns}] * 2)
    refused = convert(replay, log)
    assert refused.code == 2 and "--rate" in refused.err and not refused.path.exists()
    assert "a ShareGPT file" in replay("validate", log).out
    result = converted(replay, log, "--rate", 100, "--arrivals", "constant")
    assert column(result, "timestamp") == [0, None, 10, None]
    assert result.json["estimated"]["input_length"] == 4
    assert replay.run(result.path, "--stub", *INSTANT).rows == {"succeeded": 4}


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
