"""One run from several processes, and `replay merge`."""

import os
import shutil
import subprocess
import time

import pytest
from harness import BINARY, INSTANT, PATIENCE, Result, free_port, read_lines, row, rows

ROOMY = ("--max-lateness", "1h")


def conversations():
    trace = [row(i * 10, 128, hash_ids=[i % 3, i], kind="ab"[i % 2]) for i in range(30)]
    turns = [row(i * 25, 20, session_id=f"s{i % 4}") for i in range(12)]
    return trace + turns


def once_in_time(attempt):
    """Calls attempt(start time) with more and more notice, until no shard misses it."""
    for notice in (1, 4, 16, 64):
        if attempt(time.time() + notice):
            return
    pytest.fail("the shards never started in time")


def are_late(shards):
    """Waits for all of them."""
    results = [running.finish() for running in shards]
    return any("--start-at: that was" in r.err or "after --start-at" in r.out for r in results)


def run_shards(replay, trace, *flags, count=2, name="out"):
    """Each is told its place as a different launcher would."""
    places = [
        lambda i: {"SLURM_PROCID": str(i), "SLURM_NTASKS": str(count)},
        lambda i: {"JOB_COMPLETION_INDEX": str(i), "JOB_COMPLETIONS": str(count)},
    ]
    folder, trace = replay.folder / name, replay.trace(trace)

    def attempt(start):
        fixed = ("--shard", "auto", "--start-at", start, "--out", folder, "--overwrite", *ROOMY)
        started = [
            replay.start("run", trace, *fixed, *flags, env=places[i % 2](i)) for i in range(count)
        ]
        return not are_late(started)

    once_in_time(attempt)
    return folder


def merge(replay, *folders):
    out = replay.new_path()
    return replay.start("merge", *folders, "--out", out, folder=out).finish()


def test_four_shards_under_mpirun_send_what_one_run_would(replay):
    mpirun = shutil.which("mpirun") or pytest.skip("needs mpirun")
    trace, log = replay.trace(conversations()), replay.folder / "stub.jsonl"
    stub = replay.stub(*INSTANT, "--log", log)
    launcher = [mpirun, "-n", "4", "--oversubscribe", "--bind-to", "none", "--mca", "btl", "self"]
    launcher += ["--mca", "oob_tcp_if_include", "lo"]
    launcher += ["--allow-run-as-root"] if os.geteuid() == 0 else []

    def attempt(start):
        flags = ["--url", stub.url, "--shard", "auto", "--start-at", str(start + 1), *ROOMY]
        command = [*launcher, BINARY, "run", trace, *flags, "--out", "out", "--overwrite"]
        done = subprocess.run(command, cwd=replay.folder, capture_output=True, timeout=PATIENCE)
        return done.returncode == 0

    once_in_time(attempt)
    merged = replay.start("merge", "out", folder=replay.folder / "out").finish()
    assert merged.code == 0 and "Merged from 4 shards, with a start skew of" in merged.out
    assert merged.summary["server"]["prompt_tokens"] == merged.summary["total_isl"]["avg"]
    assert [path.parent.name for path in merged.folder.glob("*/server_metrics.jsonl")] == [
        "shard-0"
    ]
    whole = replay.run(trace, "--url", stub.url, "--seed", merged.file("run.json")["seed"])
    stub.process.terminate()
    stub.finish()
    hashes = {line["request_id"]: line["prompt_hash"] for line in read_lines(log)}

    def sent(run):
        start = run.file("run.json")["start_ns"]
        return [
            (
                [
                    record["metadata"][key]
                    for key in ("trace_line", "turn_index", "conversation_id")
                ],
                record["metadata"]["due_ns"] - start,
                record["metrics"]["ideal_cached_tokens"],
                hashes[record["metadata"]["x_request_id"]],
            )
            for record in run.records
        ]

    assert sent(merged) == sent(whole) and merged.rows == whole.rows == {"succeeded": 42}
    assert merged.checks.keys() == whole.checks.keys()
    assert merged.checks["coverage"]["observed"] > 0
    # Shards assume an order. One run takes the real one, which matters only to a cache that evicts.
    curve = merged.file("data.json")["capacity_curve"]
    assert curve == replay("analyze", trace, "--json").json["curve"]
    assert curve[-1] == whole.file("data.json")["capacity_curve"][-1]


def test_only_the_merge_judges_coverage_and_a_shard_may_be_empty(replay):
    folder = run_shards(replay, rows(2, every=200), "--stub", *INSTANT, count=3)
    shards = [Result(0, "", "", folder / f"shard-{i}") for i in range(3)]
    assert [shard.rows for shard in shards] == [{"succeeded": 1}, {"succeeded": 1}, {}]
    assert all(shard.summary["verdict"]["valid"] for shard in shards)
    assert shards[0].checks["coverage"]["observed"] is None
    assert "replay merge" in replay("report", folder).err
    assert merge(replay, folder).checks["coverage"]["observed"] == 1


def test_shards_that_are_missing_doubled_foreign_or_killed_are_named(replay):
    ours = run_shards(replay, rows(4), "--stub", *INSTANT)
    other = run_shards(replay, rows(4), "--stub", *INSTANT, name="other")
    first, second = ours / "shard-0", ours / "shard-1"
    assert "these are missing: 1" in merge(replay, first).err
    assert "shard 1 is there twice" in merge(replay, ours, second).err
    assert "not of one run: --start-at" in merge(replay, first, other / "shard-1").err
    assert "is not a shard" in merge(replay, replay.run(rows(1), "--stub").folder).err

    (second / "end.json").unlink()
    records = second / "profile_export.jsonl"
    records.write_bytes(records.read_bytes()[:-20])
    partial = merge(replay, second, first)
    assert partial.code == 1 and partial.rows == {"succeeded": 3, "unknown": 1}


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--shard 0/2", "needs --start-at"),
        ("--shard 2/2", "they count from 0"),
        ("--shard auto", "finds none of"),
        ("--shard 0/2 --start-at 1000", "ago"),
        ("--start-at 1760000000000", "Unix time in seconds"),
    ],
)
def test_a_shard_that_could_not_join_the_others_is_refused(replay, flags, remedy):
    result = replay.run(rows(1), "--stub", *flags.split())
    assert result.code == 2 and remedy in result.err


def test_an_outage_of_one_shards_server_is_named_and_a_rerun_makes_the_merge_stale(replay):
    urls = [replay.stub(*INSTANT).url, f"http://127.0.0.1:{free_port()}"]
    trace, folder = replay.trace(rows(20, every=10)), replay.folder / "out"

    def attempt(start):
        flags = ("--start-at", start, "--out", folder, "--overwrite", "--max-error-rate", 1, *ROOMY)
        flags += ("--model", "stub", "--force")
        started = [
            replay.start("run", trace, "--shard", f"{i}/2", "--url", url, *flags)
            for i, url in enumerate(urls)
        ]
        return not are_late(started)

    once_in_time(attempt)
    merged = replay.start("merge", folder, folder=folder).finish()
    assert f"10 requests in a row could not connect to {urls[1]}" in merged.warnings
    assert merged.checks["complete"]["passed"]

    once_in_time(attempt)
    stale = replay("report", folder)
    assert stale.code == 1 and "this merge is stale: shard-0 has been run again" in stale.out
    assert "stale" not in replay("merge", folder, "--overwrite").out
