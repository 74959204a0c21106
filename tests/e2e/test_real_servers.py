"""Against real engines with the Qwen3 tokenizer; docs/development.md says how to start them."""

import json
import os
from itertools import pairwise
from urllib.request import urlopen

import pytest
from agents import PATHS, chat_with_real_replies, post, start_recording, stop, traffic
from harness import CASES, metadata, read_lines, row, values
from trees import tree, write_trees

TEMPLATE_TOKENS = 8


@pytest.fixture(params=["REPLAY_TEST_LLAMA_URL", "REPLAY_TEST_VLLM_URL"])
def url(request):
    return os.environ.get(request.param) or pytest.skip(f"needs a server: set {request.param}")


@pytest.mark.parametrize("endpoint, added", [("chat", TEMPLATE_TOKENS), ("completions", 0)])
@pytest.mark.parametrize("flags", [[], ["--no-stream"]])
def test_token_counts_are_exact(replay, url, endpoint, added, flags):
    lengths = [1, 2, 63, 64, 65, 200, 1000, 3000, 8000]
    trace = [
        row(100 * i, length, 1 + 3 * i, hash_ids=list(range(length // 64)))
        for i, length in enumerate(lengths)
    ]
    result = replay.run(trace, "--url", url, "--endpoint-type", endpoint, *flags)
    assert result.code == 0, result
    assert values(result.records, "usage_prompt_tokens") == [n + added for n in lengths]
    assert values(result.records, "usage_completion_tokens") == [r["output_length"] for r in trace]


def test_idle_gaps_around_the_keep_alive_limit_cause_no_failure(replay, url):
    times = [0, 3900, 8850, 13850, 18900, 24100]
    trace = [row(time, 50, 2) for time in times for _ in range(2)]
    result = replay.run(trace, "--url", url)
    assert (result.code, result.rows) == (0, {"succeeded": 12}), result


@pytest.fixture
def vllm():
    return os.environ.get("REPLAY_TEST_VLLM_URL") or pytest.skip("set REPLAY_TEST_VLLM_URL")


def test_vllm_reports_the_ideal_hits(replay, vllm):
    options = ("--rate", "4000", "--duration", "30", "--max-context", "8000", "-o", "t.jsonl")
    assert replay("synth", "enterprise", *options).code == 0
    trace = [r | {"output_length": 2} for r in read_lines(replay.folder / "t.jsonl")]
    result = replay.run(trace, "--url", vllm)
    cache = result.summary["cache"]
    assert cache["ideal"] > 0.1 and cache["reported"] == pytest.approx(cache["ideal"], abs=0.02)
    assert cache["server"]["overall"] == pytest.approx(cache["reported"], abs=0.01)
    assert "cache was warm" not in result.warnings and "someone else" not in result.warnings
    print(result.out)


@pytest.mark.parametrize(
    "lanes", [(), ("--lanes", 2, "--lane-warmup-requests", 1, "--max-rows", 30)]
)
def test_vllm_reports_the_ideal_hits_of_agent_trees(replay, vllm, lanes):
    trees = [tree(name, turns=8, step=1, grow=40) for name in "pq"]
    result = replay.run(write_trees(replay.folder / "t.jsonl", trees), "--url", vllm, *lanes)
    cache = result.summary["cache"]
    assert result.code == 0 and "prompts" not in result.warnings, result
    assert cache["ideal"] > 0.5 and cache["reported"] == pytest.approx(cache["ideal"], abs=0.02)
    print(result.out)


def test_each_turn_is_sent_after_the_real_replies_before_it(replay, url):
    first = [row(50 * i, 600, 8, session_id=f"s{i}") for i in range(3)]
    later = [r | {"timestamp": None, "delay": 20, "input_length": 200} for r in first * 3]
    result = replay.run(first + later, "--url", url, "--session-header", "X-Session-ID")
    assert (result.code, result.rows) == (0, {"succeeded": 12}), result
    for session in range(3):
        turns = result.records[session::3]
        prompts = values(turns, "usage_prompt_tokens")
        assert all(b - a > 200 for a, b in pairwise(prompts))
        for a, b in pairwise(turn["metadata"] for turn in turns):
            assert b["due_ns"] - a["request_end_ns"] == 20e6
    print(result.out)


@pytest.mark.parametrize(
    "flags",
    [
        "--history append --closed-loop --concurrency 4 --max-rows 24",
        "--closed-loop --concurrency 4 --ramp 1 --shuffle --loop --max-rows 120",
        "--rate 3 --max-rows 36",
    ],
)
def test_vllm_reports_the_ideal_hits_of_conversations(replay, vllm, flags):
    trace = read_lines(CASES / "growing-chats.jsonl")
    if "append" in flags:
        trace = [r | {"input_length": 512, "hash_ids": []} for r in trace]
    result = replay.run(trace, "--url", vllm, "--tier", "gpu=250k", *flags.split())
    cache = result.summary["cache"]
    assert result.code == 0 and cache["ideal"] > 0.6, result
    assert cache["reported"] == pytest.approx(cache["ideal"], abs=0.02)
    assert cache["reported"] == pytest.approx(cache["predicted"], abs=0.02)
    print(result.out)


def test_a_conversation_with_a_failed_turn_and_tool_calls_completes(replay):
    url = os.environ.get("REPLAY_TEST_LLAMA_URL") or pytest.skip("set REPLAY_TEST_LLAMA_URL")
    with urlopen(f"http://{url.removeprefix('http://')}/props") as reply:
        if "roles must alternate" not in json.load(reply)["chat_template"]:
            pytest.skip("needs the model of tiny_gguf.py --strict")
    parameters = {"type": "object", "properties": {"dir": {"enum": ["src"]}}, "required": ["dir"]}
    tools = [{"type": "function", "function": {"name": "ls", "parameters": parameters}}]
    # These steer the random model through `<tool_call>`, a line end and `{"` into the grammar.
    calls = {"tools": tools, "tool_choice": "required", "presence_penalty": 5000}
    calls |= {"logit_bias": [[151657, 10_000], [198, 9000], [4913, 8000]], "repeat_last_n": 4}
    calls |= {"chat_template_kwargs": {"enable_thinking": False}, "seed": 1}
    refused = {"response_format": {"type": "unknown"}}
    turns = [(30, {}), (30, refused), (150, calls), (14, calls), (5, {})]
    trace = [row(0, 100, out, session_id="s", extra=extra) for out, extra in turns]
    result = replay.run(trace, "--url", url, "--max-error-rate", 1, "--max-length-error", 1)
    outcomes = metadata(result.records, "outcome")
    assert outcomes == ["succeeded", "failed", *["succeeded"] * 3], result
    # Five messages of 100 tokens, two replies of 30, and the calls.
    assert values(result.records[-1:], "usage_prompt_tokens")[0] > 600 + 40
    print(result.out)


@pytest.fixture
def llama():
    return os.environ.get("REPLAY_TEST_LLAMA_URL") or pytest.skip("set REPLAY_TEST_LLAMA_URL")


@pytest.mark.parametrize("api", ["messages", "responses"])
@pytest.mark.parametrize("flags", [[], ["--no-stream"]])
def test_llama_takes_turns_and_trees_in_the_other_apis(replay, llama, api, flags):
    options = ("--url", llama, "--endpoint-type", api, *flags)
    result = replay.run([row(0, 200, 6, session_id="s")] * 3, *options)
    assert result.code == 0, result
    prompts = values(result.records, "usage_prompt_tokens")
    assert prompts == [200 + TEMPLATE_TOKENS + turn * (6 + 200 + 10) for turn in range(3)]
    assert values(result.records, "usage_prompt_cache_read_tokens")[2] >= prompts[1]
    trees = write_trees(replay.new_path(".jsonl"), [tree("t")])
    assert replay.run(trees, *options).rows == {"succeeded": 9}


@pytest.mark.parametrize("api", [*PATHS, None])
def test_a_recording_of_llama_replays_with_its_counts_and_hits(replay, llama, api):
    proxy = start_recording(replay, llama)
    fresh = os.urandom(8).hex()  # The cache has seen the other tests.
    if api is None:
        chat_with_real_replies(proxy.url, fresh, turns=6)
    for _, body, _ in traffic(api, conversations=1) if api else ():
        post(proxy.url, PATHS[api], json.dumps(body).replace("Current", fresh).encode())
    result = stop(proxy)
    again = replay.run(result.folder / "trace.jsonl", "--url", llama)
    recorded, replayed = (values(r.records, "usage_prompt_tokens") for r in (result, again))
    assert replayed == [tokens + TEMPLATE_TOKENS for tokens in recorded]
    outputs = [values(r.records, "usage_completion_tokens") for r in (result, again)]
    assert outputs[0] == outputs[1] and result.summary["cache"]["misses"] == []
    hits = [r.summary["cache"]["reported"] for r in (result, again)]
    assert hits[1] == pytest.approx(hits[0], abs=0.02)
