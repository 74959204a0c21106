"""Folders that are incomplete or damaged, and runs that cannot be compared as they stand."""

import json

import pytest
from harness import INSTANT, rows

RECORDS = "profile_export.jsonl"


@pytest.fixture
def run(replay):
    return replay.run(rows(3), "--stub", *INSTANT)


def test_aiperfs_files_are_found_under_a_prefix_and_held_to_their_summary(replay, run):
    folder = replay.folder / "theirs"
    folder.mkdir()
    summary = {"aiperf_version": "0.6.0", "benchmark_id": "b", "request_count": {"avg": 50}}
    (folder / "night.json").write_text(json.dumps(summary))
    refused = replay("report", folder)
    assert refused.code == 2 and "has a summary (night.json) but not the records" in refused.err

    (folder / "night.jsonl").write_bytes((run.folder / RECORDS).read_bytes())
    for _ in ("first", "beside our own report"):
        assert "counts 50 requests, but the folder has 3 records" in replay("report", folder).out
    (folder / "day.jsonl").write_bytes((run.folder / RECORDS).read_bytes())
    assert "several runs (day.jsonl, night.jsonl)" in replay("report", folder).err


@pytest.mark.parametrize("content", [b"", b"\0" * 100])
def test_an_end_that_never_reached_the_disk_gives_a_partial_report(replay, run, content):
    (run.folder / "end.json").write_bytes(content)
    assert "INVALID (partial)  3 of 3 rows succeeded" in replay("report", run.folder).out


def test_a_start_that_cannot_be_is_refused(replay, run):
    (run.folder / "run.json").write_text(json.dumps(run.file("run.json") | {"start_ns": 0}))
    refused = replay("report", run.folder)
    assert refused.code == 2 and "run.json: start_ns" in refused.err


def test_a_comparison_warns_that_the_same_text_found_the_cache_warm(replay):
    url = replay.stub(*INSTANT).url
    trace = [{"timestamp": i, "text_input": f"w{i} " * 64, "output_length": 2} for i in range(12)]
    cold, warm = (replay.run(trace, "--url", url) for _ in range(2))
    compared = replay("compare", cold.folder, warm.folder).out
    assert "the cache was warm for B" in compared and "B: the cache was warm" in compared
    fresh = [replay.run(rows(12, input_length=64), "--url", url).folder for _ in range(2)]
    assert "warm" not in replay("compare", *fresh).out


def test_a_run_that_did_less_work_fails_no_gate_and_passes_none(replay):
    flags = (rows(12, output_length=20), "--stub", "--no-probe")
    honest, short = replay.run(*flags), replay.run(*flags, "--stop-after", 1)
    assert (short.code, short.summary["verdict"]["sound"]) == (1, False)
    compared = replay("compare", honest.folder, short.folder, "--fail-on", "e2e=10%")
    assert compared.code == 2 and compared.out.startswith("NOT RANKED")
    assert "improvement" not in compared.out.lower()


def test_every_option_that_shapes_the_load_is_compared(replay):
    url, trace = replay.stub(*INSTANT).url, replay.trace(rows(4, session_id="s"))
    ours = replay.run(trace, "--url", url, "--concurrency", 8)
    flags = ("--concurrency", 8, "--fixed-schedule", "--streaming", "--use-legacy-max-tokens")
    flags += ("--warmup-request-count", 1, "--endpoint", "/v1/chat/completions")
    theirs = replay.profile("--input-file", trace, "--url", url, *flags)
    warnings = "\n".join(replay("compare", ours.folder, theirs.folder, "--json").json["warnings"])
    for option in ("the path", "legacy_max_tokens", "what the limit counts", "warm-up requests"):
        assert f"{option} differs" in warnings
