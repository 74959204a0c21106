"""Against real engines with the Qwen3 tokenizer; docs/development.md says how to start them."""

import os

import pytest
from harness import read_lines, row, values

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


def test_vllm_reports_the_ideal_hits(replay):
    url = os.environ.get("REPLAY_TEST_VLLM_URL") or pytest.skip("set REPLAY_TEST_VLLM_URL")
    options = ("--rate", "4000", "--duration", "30", "--max-context", "8000", "-o", "t.jsonl")
    assert replay("synth", "enterprise", *options).code == 0
    trace = [r | {"output_length": 2} for r in read_lines(replay.folder / "t.jsonl")]
    result = replay.run(trace, "--url", url)
    cache = result.summary["cache"]
    assert cache["ideal"] > 0.1 and cache["reported"] == pytest.approx(cache["ideal"], abs=0.02)
    assert cache["server"]["overall"] == pytest.approx(cache["reported"], abs=0.01)
    assert "cache was warm" not in result.warnings and "someone else" not in result.warnings
    print(result.out)
