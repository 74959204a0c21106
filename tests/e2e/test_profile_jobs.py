"""`profile` on what AIPerf's jobs have beside a trace."""

import json
import threading

import pytest
from harness import INSTANT, metadata, read_lines, row, rows, values
from mock_server import MODELS, prompt_of
from trees import tree, write_trees


def profile(replay, server, *args):
    return replay.profile("--url", server.url, "--streaming", "-m", "m", *args)


def scenario(replay, body):
    path = replay.new_path(".yaml")
    path.write_text(f'schemaVersion: "2.0"\nbenchmark:\n{body}')
    return path


def prompts(server):
    return [prompt_of(request["body"]) for request in server.requests]


def test_with_no_dataset_it_sends_aiperfs_default(replay, mock):
    server = mock()
    assert profile(replay, server).rows == {"succeeded": 10}
    assert [len(prompt.split()) for prompt in prompts(server)] == [550] * 10
    assert "max_completion_tokens" not in server.requests[0]["body"]


def test_entries_come_round_again_and_prefixes_come_on_top(replay, mock):
    server = mock()
    flags = ("--isl", 30, "--osl", 2, "--output-tokens-stddev", 0, "--request-count", 40)
    flags += ("--num-dataset-entries", 20, "--shared-system-prompt-length", 10)
    result = profile(replay, server, *flags, "--num-prefix-prompts", 2, "--prompt-prefix-length", 5)
    assert "no bearing" not in result.err and "comes round again" in result.err
    sent = [tuple(prompt.split()) for prompt in prompts(server)]
    assert {len(words) for words in sent} == {45} and sent[:20] == sent[20:]
    assert [len({words[:n] for words in sent}) for n in (10, 15, 45)] == [1, 2, 20]


def test_drawn_lengths_are_rounded_up_only_as_aiperf(replay, mock):
    flags = ("--isl=9", "--osl", 5, "--osl-stddev", 1, "--concurrency", 4, "--max-rows", 200)
    for result, mean in (
        (profile(replay, mock(), *flags), 5.5),
        (replay.run(*flags, "--stub", *INSTANT), 5),
    ):
        lengths = values(result.records, "output_sequence_length")
        assert sum(lengths) / 200 == pytest.approx(mean, abs=0.2)


def test_synthetic_conversations_from_a_file(replay, mock):
    body = """
  dataset:
    type: synthetic
    prompts: {isl: {mean: 20, stddev: 0}, osl: 2}
    turns: {mean: 3}
    turnDelay: 30
  phases: {type: concurrency, concurrency: 2, sessions: 4}
"""
    server = mock()
    result = profile(replay, server, "-f", scenario(replay, body))
    assert result.rows == {"succeeded": 12}
    assert (
        sorted(len(r["body"]["messages"]) for r in server.requests) == [1] * 4 + [3] * 4 + [5] * 4
    )
    mixed = profile(replay, mock(), "--seq-dist", "10,2:25;20,3:75", "--request-count", 200)
    lengths = values(mixed.records, "output_sequence_length")
    assert set(lengths) == {2, 3} and lengths.count(3) == pytest.approx(150, abs=15)


def test_single_and_multi_turn_files(replay, mock):
    def one_token(request):
        request.begin()
        request.token()
        request.event("[DONE]")
        request.chunk(b"")

    single = [{"text": "a", "session_id": 1, "output_length": 2}, {"text": "b", "session_id": 1}]
    single += [{"texts": ["c", "d"], "image": "data:image/png;base64,AA", "extra": {"seed": 1}}]
    flags = ("--input-file", replay.trace(single), "--custom-dataset-type", "single_turn")
    server = mock(one_token)
    profile(replay, server, *flags)
    bodies = [request["body"] for request in server.requests]
    assert [body["messages"] for body in bodies[:2]] == [
        [{"role": "user", "content": t}] for t in "ab"
    ]
    assert [part["type"] for part in bodies[2]["messages"][0]["content"]] == [
        "text",
        "text",
        "image_url",
    ]
    assert (bodies[0]["max_completion_tokens"], bodies[2]["seed"]) == (2, 1)

    turns = [{"role": "system", "text": "s"}, {"text": "a"}, {"text": "b", "delay": 3_600_000}]
    server = mock()
    flags = (
        "--input-file",
        replay.trace([{"turns": turns}]),
        "--custom-dataset-type",
        "multi_turn",
    )
    assert profile(replay, server, *flags, "--inter-turn-delay-cap-seconds", 0.01).code == 0
    last = [(m["role"], m["content"]) for m in server.requests[-1]["body"]["messages"]]
    assert last == [("system", "s"), ("user", "a"), ("assistant", "xxxxx"), ("user", "b")]

    local = profile(replay, server, "--input-file", replay.trace([{"image": "/etc/hostname"}]))
    assert local.code == 2 and ":1: image:" in local.err and "no file that a row names" in local.err


def test_records_in_the_scenario(replay, mock):
    body = """\
  dataset:
    type: file
    format: mooncake_trace
    synthesis: {prefixLenMultiplier: 1.0, promptLenMultiplier: 1.0}
    records:
      - {timestamp: 0, input_length: 30, output_length: 3}
      - timestamp: 5
        input_length: %s
  phases: {type: fixed_schedule}
"""
    server = mock()
    result = profile(replay, server, "-f", scenario(replay, body % 40))
    assert sorted(len(prompt.split()) for prompt in prompts(server)) == [30, 40]
    assert result.file("run.json")["trace"]["shaping"] == []
    assert replay("run", "--config", scenario(replay, body % 40), "--stub", *INSTANT).code == 0
    wrong = scenario(replay, body % "many")
    assert f"{wrong}:9: input_length:" in profile(replay, server, "-f", wrong).err


def test_multipliers_and_cache_busting_on_a_fixed_schedule(replay, mock):
    trace = replay.trace([row(k, 25, 4, hash_ids=[1, 2, 10 + k]) for k in range(12)])
    flags = ("--input-file", trace, "--isl-block-size", 10, "--fixed-schedule")
    server = mock()
    multipliers = ("--synthesis-prefix-len-multiplier", 2, "--synthesis-prompt-len-multiplier", 3)
    multipliers += (
        "--synthesis-output-len-multiplier",
        0.5,
        "--synthesis-prefix-root-multiplier",
        2,
    )
    result = profile(replay, server, *flags, *multipliers)
    sent = [tuple(prompt.split()) for prompt in prompts(server)]
    assert {len(words) for words in sent} == {55}
    assert [len({words[:n] for words in sent}) for n in (40, 44)] == [2, 12]
    assert set(values(result.records, "output_sequence_length")) == {2}

    server = mock()
    result = profile(replay, server, *flags, "--cache-bust", "first_turn_prefix")
    assert len({prompt[:20] for prompt in prompts(server)}) == 12
    assert result.summary["cache"]["ideal"] == 0 and "no bearing" not in result.err


def test_a_list_of_concurrencies_with_several_runs_of_each(replay):
    stub = replay.stub("--model", "m", "--ttft", 10, "--itl", 1)
    flags = ("--isl", 50, "--osl", 3, "--request-count", 8, "--warmup-request-count", 1)
    flags += (
        "--random-seed",
        7,
        "--server-metrics-formats",
        "json",
        "jsonl",
        "--num-profile-runs",
        2,
    )
    result = profile(replay, stub, *flags, "--concurrency", "1,2")
    assert result.code == 0 and "PEAK" in result.out
    runs = [f"profile_runs/trial_000{t}/concurrency_{c}" for t in (1, 2) for c in (1, 2)]
    infos = [result.file(f"{run}/run.json") for run in runs]
    assert [info["seed"] for info in infos] == [7, 8, 7, 8]
    assert [info["options"]["concurrency"] for info in infos] == [1, 2, 1, 2]
    assert [info["options"]["warmup_requests"] for info in infos] == [1, 1, None, None]
    rates = [
        result.file(f"{run}/profile_export_aiperf.json")["request_throughput"]["avg"]
        for run in runs
    ]
    aggregate = result.file("aggregate/concurrency_2/profile_export_aiperf_aggregate.json")
    figure = aggregate["metrics"]["request_throughput_avg"]
    assert figure["mean"] == pytest.approx((rates[1] + rates[3]) / 2)
    assert figure["ci_high"] - figure["mean"] == pytest.approx(
        12.7062 * abs(rates[1] - rates[3]) / 2, rel=1e-4
    )
    whole = result.file("aggregate/sweep_aggregate/profile_export_aiperf_sweep.json")
    assert whole["per_combination_metrics"][1]["metrics"]["request_throughput_avg"] == figure

    first, *_, last = read_lines(result.folder / runs[0] / "server_metrics_export.jsonl")
    counts = [line["metrics"]["vllm:generation_tokens"][0]["value"] for line in (first, last)]
    assert counts[1] - counts[0] == 24 and first["timestamp_ns"] < last["timestamp_ns"]
    assert "+Inf" in last["metrics"]["vllm:request_queue_time_seconds"][0]["buckets"]


def test_a_second_job_sets_the_first_aside_and_can_be_compared(replay, mock):
    server = mock()
    flags = ("profile", "--url", server.url, "--streaming", "--isl", 9, "--request-count", 3)
    for folder, runs in ("a", 3), ("a", 2), ("b", 2):
        assert replay(*flags, "--artifact-dir", folder, "--num-profile-runs", runs).code == 0
    assert len(set(prompts(server))) == 21, "with no seed, no run hits the cache of another"
    assert len(list(replay.folder.glob("a/earlier-*/profile_runs/run_*"))) == 3
    assert replay("compare", "a", "b", "--json").json["a_runs"] == 2


def test_it_waits_for_the_model_and_gives_up_without_it(replay, mock):
    listed = threading.Event()

    def models(request):
        request.reply(200, MODELS if listed.is_set() else {"data": [{"id": "other"}]})
        if len(server.gets) == 3:
            listed.set()

    server = mock(get=models)
    flags = ("--request-count", 1, "--wait-for-model-interval", 0.01, "--wait-for-model-timeout")
    assert profile(replay, server, *flags, 60).code == 0 and len(server.probes) == 1
    assert profile(replay, server, *flags, 60, "--wait-for-model-mode", "models").code == 0
    assert len(server.probes) == 1
    never = mock(get=lambda request: request.reply(503, {}))
    assert profile(replay, never, *flags, 0.05).code == 2 and not never.requests


def test_other_flags_are_harmless_or_refused_with_the_reason(replay, mock):
    server = mock()
    trace = ("--input-file", replay.trace(rows(1)))
    idle = "--isl-stddev 0 --image-batch-size 0 --batch-size 1 --request-cancellation-rate 0.0"
    idle += (
        " --num-profile-runs 1 --conversation-turn-mean 1 --open-loop-replay --export-level records"
    )
    result = profile(replay, server, *trace, *idle.split(), "-vv", "--wandb-project", "secret-name")
    assert result.code == 0 and "--wandb-project: nothing is sent to" in result.err
    assert "--export-level" not in result.err and "secret-name" not in json.dumps(
        result.file("run.json")
    )
    for flags, reason in [
        ("--image-width-mean 64", "only text is generated"),
        ("--search-recipe x", "use `replay sweep`"),
        ("--reset-kv-cache", "no control request"),
        ("--isl 5", "is for synthetic rows"),
        ("--request-rate 1,2", "is a list"),
    ]:
        result = profile(replay, server, *trace, *flags.split())
        assert result.code == 2 and flags.split()[0] in result.err and reason in result.err


@pytest.mark.parametrize("flag", ["--inter-turn-delay-cap-seconds=0.01", "--ignore-trace-delays"])
def test_the_delays_of_agent_trees_are_capped(replay, mock, flag):
    trees = write_trees(replay.new_path(".jsonl"), [tree("a", step=1000)])
    flags = ("--input-file", trees, "--custom-dataset-type", "weka_trace", "--no-fixed-schedule")
    result = profile(replay, mock(), *flags, "--num-sessions", 1, flag)
    assert result.rows == {"succeeded": 9}


def test_gaps_between_rows_are_capped(replay, mock):
    trace = replay.trace([row(0), row(20), row(10**7)])
    flags = ("--input-file", trace, "--fixed-schedule", "--max-idle-gap-cap-seconds", 0.05)
    due = metadata(profile(replay, mock(), *flags).records, "due_ns")
    assert sorted(time - min(due) for time in due) == [0, 20_000_000, 70_000_000]
