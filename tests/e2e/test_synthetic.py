"""Synthetic load, and traces whose lengths are scaled."""

import re
import statistics

import pytest
from harness import INSTANT, row, values
from mock_server import prompt_of
from models import enterprise, into_folder, model_file
from test_shards import merge, run_shards
from trees import tree, write_trees


def test_prompts_have_their_length_and_share_only_their_prefix(replay, mock):
    server = mock()
    flags = ("--osl", 4, "--shared-prefix", 37, "--concurrency", 3, "--max-rows", 20)
    result = replay.run("--isl=100", *flags, "--url", server.url, "--gpus", 2)
    assert result.code == 0 and result.rows == {"succeeded": 20}
    prompts = [prompt_of(request["body"]).split() for request in server.requests]
    assert {len(words) for words in prompts} == {100}
    assert len({tuple(words[:37]) for words in prompts}) == 1
    assert len({tuple(words[37:41]) for words in prompts}) == 20
    assert result.summary["cache"]["ideal"] == pytest.approx(0.37 * 19 / 20, rel=0.1)
    rate = result.summary["output_token_throughput"]["avg"]
    assert result.summary["output_token_throughput_per_gpu"]["avg"] == pytest.approx(rate / 2)
    assert re.search(r"[\d,.]+ tokens/s per GPU, and .+ per user", result.out)


def test_lengths_vary_as_asked_and_alike_in_every_run(replay):
    flags = ("--isl", 1000, "--isl-stddev", 100, "--osl", 50, "--osl-stddev", 10)
    found, again = (replay("validate", *flags, "--max-rows", 4000, "--json").json for _ in "ab")
    assert found == again and found["rows"] == 4000
    assert found["input_tokens"] / 4000 == pytest.approx(1000, rel=0.005)
    assert found["input_length"]["p90"] == pytest.approx(1128, rel=0.01)
    assert found["output_length"]["p90"] == pytest.approx(63, abs=1)


def test_a_long_run_keeps_the_prefix_and_repeats_no_prompt(replay):
    flags = ("--osl", 2, "--shared-prefix", 64, "--rate", 1000, "--arrivals", "constant")
    flags += ("--duration", 17, "--kv-tokens", "10M")
    result = into_folder(replay, "simulate", "--isl=128", *flags)
    assert result.rows == {"succeeded": 17_000}, "more rows than are made at once"
    assert result.summary["cache"]["ideal"] == pytest.approx(0.5, abs=1e-4)
    assert result.summary["cache"]["reported"] == pytest.approx(0.5, abs=0.002)


def test_a_duration_at_a_concurrency_after_a_warm_up(replay):
    flags = ("--osl", 3, "--concurrency", 4, "--duration", 0.5, "--warmup-requests", 5)
    result = replay.run("--isl=300", *flags, "--stub", "--ttft", 20, "--min-coverage", 0)
    assert result.code == 0 and len(result.records) - len(result.sent) == 5
    assert "as many as the server gets through" in result.err
    assert statistics.mean(values(result.sent, "usage_prompt_cache_read_tokens")) < 16


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--isl 9 --concurrency 1 --max-rows 1", "--isl needs --osl"),
        ("--isl 9 --osl 1 --max-rows 1", "give --concurrency N, or --rate R"),
        ("--isl 9 --osl 1 --rate 1", "synthetic rows have no end"),
        ("--isl 9 --osl 1 --rate 1 --max-rows 1 --shared-prefix 9", "it must be shorter"),
        ("synthetic-enterprise-1h --isl 9 --osl 1", "--scale-isl"),
        ("synthetic-enterprise-1h --shared-prefix 9", "is for synthetic rows"),
        ("--isl 90 --osl 1 --rate 1 --max-rows 1 --max-context 64", "Lower --isl or --osl"),
    ],
)
def test_what_does_not_go_together(replay, flags, message):
    result = replay("run", *flags.split(), "--stub")
    assert result.code == 2 and message in result.err


def test_scaling_keeps_the_sharing(replay):
    trace = enterprise(replay, "300")
    before = replay("validate", trace, "--json").json
    hits = replay("analyze", trace, "--json").json["ideal"]
    for factor in 0.01, 0.3, 0.5, 1.7:
        flags = (trace, "--scale-isl", factor, "--scale-osl", 2, "--json")
        after = replay("validate", *flags).json
        assert after["input_tokens"] == pytest.approx(factor * before["input_tokens"], rel=0.002)
        assert after["output_tokens"] == 2 * before["output_tokens"]
        assert replay("analyze", *flags).json["ideal"] == pytest.approx(hits, abs=0.01)


def test_a_scaled_run_gets_the_hits_that_it_expects(replay):
    trace = [row(k, 2000, hash_ids=[1, 2, 10 + k % 3, 20 + k]) for k in range(12)]
    flags = ("--stub", *INSTANT, "--closed-loop", "--concurrency", 1)
    plain, scaled = (replay.run(trace, *flags, "--scale-isl", x) for x in (1, 0.3))
    assert set(values(scaled.sent, "input_sequence_length")) == {600}
    for kind in "ideal", "reported":
        assert scaled.summary["cache"][kind] == pytest.approx(
            plain.summary["cache"]["ideal"], abs=0.03
        )
    assert "the shaping differs" in replay("compare", plain.folder, scaled.folder).out


def test_agent_trees_scale_by_whole_blocks(replay):
    trees = write_trees(replay.new_path(".jsonl"), [tree("a", step=0.01)])
    plain, scaled = (replay.run(trees, "--stub", *INSTANT, "--scale-isl", x) for x in (1, 0.49))
    assert scaled.code == 0 and "by 0.5, the nearest that keeps whole blocks" in scaled.err
    assert scaled.summary["cache"]["ideal"] == pytest.approx(
        plain.summary["cache"]["ideal"], abs=0.01
    )


@pytest.mark.parametrize("output, session, scale", [(10, None, 1), (950, None, 2), (10, "s", 1)])
def test_what_the_preflight_suggests_makes_the_rows_fit(replay, output, session, scale):
    trace = replay.trace([row(k, 300 * k + 50, output, session_id=session) for k in range(6)])
    check = ("validate", trace, "--max-context", 1000)
    refusal = replay(*check, "--scale-isl", scale)
    assert refusal.code == 1
    remedies = re.findall(
        r"--scale-isl \S+(?: --scale-osl \S+)?|--max-isl \d+(?: --max-osl \d+)?", refusal.out
    )
    assert len(remedies) == (1 if session else 2)
    assert ("--max-osl" in remedies[-1]) == (output > 500)
    for remedy in remedies:
        kept = () if "--scale-isl" in remedy else ("--scale-isl", scale)
        result = replay(*check, *kept, *remedy.split())
        assert result.code == 0 and "context limit" not in result.err


def test_a_closed_loop_is_simulated(replay):
    flags = ("--osl", 20, "--isl-stddev", 400, "--shared-prefix", 128, "--concurrency", 4)
    flags += ("--max-rows", 60)
    first = into_folder(replay, "simulate", "--isl=900", *flags, "--like", model_file(replay))
    assert first.code == 0 and first.summary["cache"]["reported"] > 0.1


def test_shards_add_up_to_one_run_on_all_its_gpus(replay):
    flags = ("--osl", 3, "--isl-stddev", 20, "--shared-prefix", 64, "--rate", 100, "--max-rows", 21)
    flags += ("--stub", *INSTANT, "--gpus", 4)
    merged = merge(replay, run_shards(replay, "--isl=200", *flags)).summary
    whole = replay.run("--isl=200", *flags).summary
    assert merged["input_sequence_length"] == pytest.approx(whole["input_sequence_length"])
    assert merged["cache"]["ideal"] == whole["cache"]["ideal"] > 0
    per_gpu = merged["output_token_throughput_per_gpu"]["avg"]
    assert per_gpu == pytest.approx(merged["output_token_throughput"]["avg"] / 4)
