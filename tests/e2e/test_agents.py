"""Weka traces, lanes and AgentX's command lines."""

import csv
import hashlib
import json
import signal
import subprocess
import time
from collections import defaultdict

import pytest
from harness import INSTANT, metadata, read_lines, row, values, wait_until
from test_shards import once_in_time, run_shards
from trees import tree, write_trees

FROM_THE_START = ("--start-range", "0,0", "--lane-warmup-requests", 0)
REPO = "semianalysisai/cc-traces-weka-062126"


@pytest.fixture
def trees(replay):
    return write_trees(replay.folder / "traces.jsonl", [tree(name) for name in "pqr"])


def turns(records):
    return sorted((r["metadata"]["conversation_id"], r["metadata"]["turn_index"]) for r in records)


def warmup(run):
    return [r for r in run.records if r["metadata"]["benchmark_phase"] == "warmup"]


def test_a_folder_is_pinned_by_its_files_hashes(replay, trees):
    folder = write_trees(replay.folder / "set", [tree(name) for name in "pqr"])
    by_hand = subprocess.check_output("sha256sum *.json | sha256sum", shell=True, cwd=folder)
    assert by_hand.split()[0].decode() in replay("pin", "set/", "--name", "three").out
    pinned = replay("validate", "three", "--json").json
    assert pinned["verified"] and replay("validate", "set/", "--json").json["verified"]
    assert pinned["trees"] == replay("validate", trees, "--json").json["trees"]
    assert [pinned["kinds"][kind]["rows"] for kind in ("root", "subagent")] == [18, 9]
    (folder / "q.json").write_text(json.dumps(tree("q")).replace('"out": 3', '"out": "x"', 1))
    assert "sha256" in replay("validate", "three").out
    fault = replay("validate", folder, "--lock", "/dev/null").out
    assert 'q.json:1: out: "x" is not a token count' in fault and "'q', requests[0]" in fault


def test_trees_played_once_hit_as_analyze_predicts(replay, trees):
    run = replay.run(trees, "--stub", *INSTANT, "--tier", "gpu=1M", "--concurrency", 1)
    assert (run.code, run.rows) == (0, {"succeeded": 27}), run
    assert values(run.sent, "usage_prompt_tokens") == metadata(run.sent, "input_length")
    cache, agents = run.summary["cache"], run.summary["agents"]
    assert cache["reported"] == cache["ideal"] == cache["predicted"] > 0.5
    assert set(run.summary["by_kind"]) == {"root", "subagent"}
    assert (agents["traces_seen"], agents["whole_tasks"]) == (3, 3)
    assert agents["task_waiting_s"]["sum"] == pytest.approx(
        sum(r["metadata"]["request_end_ns"] - r["metadata"]["request_start_ns"] for r in run.sent)
        / 1e9
    )
    assert sum(band["requests"] for band in agents["by_think_time"]) == 27 - 6
    # A sub-agent has the ids of the root's system message in a user message.
    assert f"the ideal of a run is {cache['ideal']:.1%}" in replay("analyze", trees).err


def test_lanes_keep_their_markers_and_ids_from_the_warm_up_on(replay, mock, trees):
    server = mock()
    flags = ("--lanes", 4, "--lane-warmup-requests", 2, "--max-rows", 40, "--threads", 2)
    run = replay.run(
        trees,
        "--url",
        server.url,
        *flags,
        "--session-header",
        "X-Dynamo-Session-ID",
        "--max-length-error",
        1,
    )
    assert (run.code, run.rows) == (0, {"succeeded": 40}), run
    records = {r["metadata"]["x_request_id"]: r["metadata"] for r in run.records}
    markers, systems = defaultdict(set), defaultdict(set)
    for sent in server.requests:
        record, headers = records.pop(sent["headers"]["X-Request-ID"]), sent["headers"]
        assert headers["X-Dynamo-Session-ID"] == record["x_correlation_id"]
        assert headers["X-Dynamo-Parent-Session-ID"] == record.get("parent_correlation_id")
        is_warmup = record["benchmark_phase"] == "warmup"
        assert sent["body"]["max_completion_tokens"] == (1 if is_warmup else 3)
        first, *rest = sent["body"]["messages"]
        user = rest[0] if record["agent_depth"] == 0 else first
        markers[record["root_correlation_id"]].add(user["content"].split("\n\n")[0])
        if first["role"] == "system":
            systems[record["source_trace_id"]].add(first["content"])
    assert not records and len(markers) > 4
    assert len(set().union(*markers.values())) == len(markers)
    assert [len(texts) for texts in systems.values()] == [1, 1, 1]
    assert set(metadata(warmup(run), "lane")) == {0, 1, 2, 3}


def test_the_primers_count_towards_the_ideal_and_the_report_draws_the_lanes(replay):
    hostile = "<script>x</script>"
    trace = write_trees(replay.folder / "t.json", [tree(hostile, grow=40), tree("q", grow=40)])
    flags = ("--stub", *INSTANT, "--lanes", 2, "--lane-warmup-requests", 0)
    first, second = replay.run(trace, *flags), replay.run(trace, *flags)
    assert first.code == 0 and "cache" not in first.warnings and "prompts" not in first.warnings
    cache = first.summary["cache"]
    assert cache["reported"] == pytest.approx(cache["ideal"], abs=0.01) and cache["ideal"] > 0.6
    assert first.file("data.json")["capacity_curve"][-1]["hit_rate"] == pytest.approx(
        cache["ideal"]
    )
    assert turns(warmup(first)) == turns(warmup(second))
    page = (first.folder / "report.html").read_text()
    assert "lane 1: q" in page and hostile not in page
    before = first.summary
    assert replay("report", first.folder).code == 0 and first.summary == before

    # The same turns, from a file in which their rows have other numbers.
    other = write_trees(replay.folder / "u.json", [tree("z"), tree("q", grow=40)])
    third = replay.run(other, *flags)
    compared = replay("compare", first.folder, third.folder, "--json").json
    assert compared["pairs"] == metadata(first.sent, "source_trace_id").count("q") > 0


def test_a_body_of_megabytes_arrives_whole_also_when_it_is_sent_again(replay, mock):
    def drop_once(request):
        request.close_connection = request.served == 1
        return request.close_connection

    server = mock(early=drop_once)
    big = tree("big", turns=2, grow=3000, block=64)
    del big["requests"][2]
    run = replay.run(
        write_trees(replay.folder / "t.json", [big]),
        "--url",
        server.url,
        "--no-probe",
        "--max-length-error",
        1,
    )
    assert run.rows == {"succeeded": 2} and run.summary["client"]["resent"] == 1
    words = [sum(len(m["content"].split()) for m in r["body"]["messages"]) for r in server.requests]
    assert words == metadata(run.sent, "input_length")


@pytest.mark.parametrize("lanes", [(), ("--lanes", 3, *FROM_THE_START)])
def test_an_overflow_ends_its_stream_in_the_open(replay, trees, lanes):
    limited = ("--stub", *INSTANT, "--max-context", 250, *lanes)
    assert "--max-context-length" in replay.run(trees, *limited).err
    run = replay.run(trees, *limited, "--force", "--max-error-rate", 1)
    agents = run.summary["agents"]
    assert (agents["context_overflows"], agents["skipped_turns"]) == (3, 6), run
    assert run.summary["error_request_count"]["avg"] == 3
    assert "a context overflow ended 3 streams, and 6 later turns never got sent" in run.warnings
    assert "waited behind" not in run.warnings and "held back" not in run.warnings


def test_a_root_that_fails_in_the_warm_up_stops_the_run(replay, mock, trees):
    server = mock(lambda request: request.reply(500, {"error": "no"}))
    run = replay.run(trees, "--url", server.url, "--lanes", 2, "--duration", 600)
    assert run.code == 1 and not run.sent
    assert "stopped in the warm-up" in run.checks["complete"]["detail"]


@pytest.mark.parametrize("limit, unsent", [((), 26), (("--max-rows", 40), 39)])
def test_the_turns_behind_a_lane_that_hangs_count_as_unsent(replay, mock, trees, limit, unsent):
    flags = ("--lanes", 1, *FROM_THE_START, "--grace-period", 1, *limit)
    run = replay.run(trees, "--url", mock(lambda request: request.hang()).url, "--no-probe", *flags)
    assert (run.code, run.rows) == (1, {"cancelled": 1, "unsent": unsent}), run


def test_a_warm_up_that_hangs_ends_with_the_grace_period_or_a_signal(replay, mock, trees):
    server = mock(lambda request: request.hang())
    flags = ("--url", server.url, "--no-probe", "--lanes", 1, "--duration", 600)
    running = replay.start_run(trees, *flags)
    wait_until(lambda: server.requests)
    running.process.send_signal(signal.SIGINT)
    for run, code in (running.finish(), 130), (replay.run(trees, *flags, "--grace-period", 1), 1):
        assert (run.code, run.rows) == (code, {}), run
        assert "did not get past its warm-up" in run.out


def test_a_warm_up_that_takes_every_turn_or_outlasts_the_start_says_so(replay, trees):
    flags = ("--stub", *INSTANT, "--lanes", 3)
    assert "the warm-up used up every turn" in replay.run(trees, *flags).out

    def attempt(start):
        long = ("--lane-warmup-duration", start - time.time(), "--duration", 600)
        run = replay.run(trees, "--stub", "--lanes", 1, *long, "--start-at", start)
        if run.code != 2:
            assert "after --start-at" in run.checks["complete"]["detail"] and not run.sent
        return run.code != 2

    once_in_time(attempt)


def test_a_tree_that_is_cut_short_is_no_whole_task(replay, trees):
    run = replay.run(trees, "--stub", *INSTANT, "--kind", "root")
    assert (run.code, run.summary["agents"]["whole_tasks"]) == (0, 0), run


def test_options_that_contradict_a_weka_trace_are_named(replay, trees):
    said = replay("validate", trees, "--block-size", 8).err
    assert "states a block_size of 16, and is read with 8" in said
    refused = replay("validate", trees, "--history", "append")
    assert refused.code == 2 and "--history has no effect" in refused.err


def test_sharded_lanes_share_a_count_of_rows(replay, trees):
    flags = ("--lanes", 2, *FROM_THE_START, "--max-rows", 15)
    run_shards(replay, trees, "--url", replay.stub(*INSTANT).url, *flags)
    assert replay("merge", "out", "--json").json["rows"]["succeeded"] == 15


def test_sharded_lanes_are_those_of_one_process(replay, trees):
    flags = ("--lanes", 3, "--lane-warmup-requests", 0, "--seed", 7)
    url = replay.stub(*INSTANT).url
    whole = replay.run(trees, "--url", url, *flags)
    run_shards(replay, trees, "--url", url, *flags)
    assert replay("merge", "out").code == 0
    merged = read_lines(replay.folder / "out/profile_export.jsonl")
    assert turns(merged) == turns(whole.records)
    assert set(metadata(merged, "lane")) == {0, 1, 2}


@pytest.mark.parametrize(
    "flags, named",
    [
        ("--idle-cap 1", "--idle-cap is about lanes"),
        ("--lanes 2 --concurrency 2", "--lanes and --concurrency"),
        ("--lanes 2 --closed-loop", "--lanes and --closed-loop"),
        ("--lanes 2 --warmup-requests 2", "--lane-warmup-requests"),
        ("--lanes 2 --start-range 0.8,0.2", "the lower share first"),
        ("--endpoint-type completions", "use --endpoint-type chat"),
    ],
)
def test_options_that_do_not_fit_trees_are_refused(replay, trees, flags, named):
    run = replay.run(trees, "--stub", *flags.split())
    assert run.code == 2 and named in run.err


def test_lanes_need_a_weka_trace(replay):
    assert "is not a Weka trace" in replay.run([row()], "--stub", "--lanes", 2).err


@pytest.fixture
def hub_cache(replay, trees):
    """A cache as `hf download` leaves it, and a lock file that pins the small corpus in it."""
    revision = "23f152f6f0f9399a85901b89a6458def0ef16729"
    snapshot = replay.folder / f"hub/datasets--{REPO.replace('/', '--')}/snapshots/{revision}"
    snapshot.mkdir(parents=True)
    (snapshot / "traces.jsonl").symlink_to(trees)
    sha256 = hashlib.sha256(trees.read_bytes()).hexdigest()
    lock = replay.folder / "small.yaml"
    lock.write_text(
        f"small: {{repo: {REPO}, revision: {revision}, file: traces.jsonl, sha256: {sha256}}}"
    )
    cache = {"HF_HUB_CACHE": "hub", "XDG_CACHE_HOME": "cache", "HF_ENDPOINT": "http://127.0.0.1:1"}
    return cache | {"REPLAY_LOCK": str(lock)}


COMMON = """--model stub --tokenizer T --concurrency 4 --benchmark-duration 3600 --extra-inputs k:v
    --tokenizer-trust-remote-code --max-context-length 1000 --apply-chat-template
    --public-dataset semianalysis_cc_traces_weka_062126 --benchmark-grace-period 60"""
NEWEST = """--scenario agentx --failed-request-threshold 0.1 --warmup-requests-per-lane 1
    --warmup-grace-period 60 --use-dynamo-conv-aware-routing
    --dynamo-session-timeout-seconds 3600"""
AUGUST = """--scenario inferencex-agentx-mvp --endpoint /v1/chat/completions --endpoint-type chat
    --streaming --stats-interval 30 --random-seed 42 --failed-request-threshold 0.1
    --trajectory-start-min-ratio 0.25 --trajectory-start-max-ratio 0.75
    --warmup-requests-per-lane 10 --trace-idle-gap-cap-seconds 300 --warmup-grace-period 1800
    --use-server-token-count --no-gpu-telemetry --num-dataset-entries 393 --slice-duration 1.0"""


@pytest.mark.parametrize("form", [NEWEST, AUGUST], ids=["newest", "august"])
def test_inferencex_s_command_lines(replay, hub_cache, form):
    url = replay.stub(*INSTANT).url
    flags = (*COMMON.split(), *form.split(), "--url", url, "--server-metrics", url + "/metrics")
    # The count ends the hour early, which only the rule on coverage objects to.
    run = replay.profile(*flags, "--request-count", 30, env=hub_cache)
    assert (run.code, run.rows) == (1, {"succeeded": 30}), run
    about = run.summary["metadata"]
    assert about["submission_invalid_reasons"] == ["insufficient_profile_metric_coverage"]
    assert about["dataset"] == {
        "source_type": "public_dataset",
        "loader": "semianalysis_cc_traces_weka_062126",
        "hf_dataset_name": REPO,
        "hf_split": "train",
        "num_dataset_entries": 3,
    }
    hit = run.summary["theoretical_prefix_cache_hit"]
    assert hit["sum"] == sum(metadata(run.sent, "seen_hash_ids")) > 0
    assert hit["avg"] == pytest.approx(100 * hit["sum"] / hit["count"])
    child = next(r["metadata"] for r in run.sent if r["metadata"]["agent_depth"] == 1)
    assert child["conversation_id"] == child["source_trace_id"] + "::sa:a"
    assert (child["source_kind"], child["source_outer_idx"]) == ("weka_subagent", 2)
    assert child["source_inner_idx"] == child["turn_index"]
    table = list(csv.reader((run.folder / "server_metrics_export.csv").open()))
    total = run.file("server_metrics_export.json")["metrics"]["vllm:generation_tokens"]
    line = next(line for line in table if line[2:3] == ["vllm:generation_tokens"])
    assert float(line[table[0].index("total")]) == total["series"][0]["stats"]["total"] == 90


def test_the_corpus_is_checked_against_its_shipped_hash(replay, hub_cache):
    del hub_cache["REPLAY_LOCK"]
    run = replay.profile(
        *COMMON.split(), "--scenario", "agentx", "--url", "127.0.0.1:1", env=hub_cache
    )
    assert run.code == 2 and "expects 29b6a19e751ff523" in run.err


def test_under_a_scenario_an_overflow_is_no_error_and_sessions_are_closed(replay, mock, trees):
    def refuse_long(request):
        if len(request.body["messages"]) > 6:
            return request.reply(400, {"error": {"message": "over the maximum context length"}})
        return request.serve()

    server = mock(refuse_long)
    flags = """--scenario inferencex-agentx-mvp --unsafe-override --trajectory-start-max-ratio 0
        --failed-request-threshold 0 --use-dynamo-conv-aware-routing --concurrency 3
        --num-sessions 3 --benchmark-duration 600"""
    run = replay.profile(
        *flags.split(),
        "--url",
        server.url,
        "--input-file",
        trees,
        "--extra-inputs",
        'nvext:{"a":1}',
    )
    summary = run.summary
    assert run.code == 0 and "error_request_count" not in summary and not summary["error_summary"]
    assert summary["context_overflow_count"]["avg"] == 3
    reasons = ["unsafe_override", "context_overflow_rate_exceeded"]
    assert summary["metadata"]["submission_invalid_reasons"] == reasons
    actions = defaultdict(list)
    for sent in server.requests:
        nvext = sent["body"]["nvext"]
        assert nvext["a"] == 1
        control = nvext["session_control"]
        assert control.pop("session_id") == sent["headers"]["X-Correlation-ID"]
        actions[sent["headers"]["X-Correlation-ID"]].append(control)
    bind = {"action": "bind", "timeout": 300}
    assert list(actions.values()).count([bind, bind, {"action": "close"}]) == 3
