"""What earlier releases wrote or accepted still works. The files in released/ are never edited."""

import json
import re
import shutil
from pathlib import Path
from statistics import median

import pytest
from harness import read_lines

RELEASED = Path(__file__).with_name("released")
RUNS = sorted(file.parent for file in RELEASED.glob("**/run.json"))
WORDING_AND_LOCAL_TIMES = {
    "detail",
    "reason",
    "remedy",
    "warnings",
    "server_reason",
    "start_time",
    "end_time",
}


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(RELEASED)))


def read(path):
    return json.loads(path.read_text())


def assert_still_holds(old, new, path=""):
    """Later releases may add keys, but none may go or change."""
    if isinstance(old, dict):
        for key in old.keys() - WORDING_AND_LOCAL_TIMES - {"replay_version"}:
            assert_still_holds(old[key], new[key], f"{path}/{key}")
    elif isinstance(old, list):
        for index, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            assert_still_holds(old_item, new_item, f"{path}/{index}")
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old), path


def with_corrections(old, path):
    """Format 1 counted a turn's wait for the one before it against its objective."""
    if path.name == "format-1-conversations":
        metrics = [record["metrics"] for record in read_lines(path / "profile_export.jsonl")]
        old["slos"][0]["observed"] = old["verdict"]["checks"][-1]["observed"] = median(
            m["request_latency_from_due"]["value"] - m.get("turn_wait", {"value": 0})["value"]
            for m in metrics
        )
    # It also counted a report's windows from the first request, not from the start of the run.
    if path.match("format-1-*/shard-1") and "timeline" in old:
        old["timeline"]["slices"][0]["t_s"] = 0.04
    # Both formats made up percentiles of queue times that were all in the stub's first bucket.
    server = old.get("server", {})
    for activity in (server, *server.get("windows", [])):
        queue = activity.get("queue_time_ms") or {}
        queue |= {rank: None for rank in ("p50", "p90", "p99") if (queue.get(rank) or 0) < 1}
    return old


@each(RUNS)
def test_a_released_run_folder_gives_the_same_figures(replay, path):
    replay("report", path, "--out", "rebuilt")
    for name in ("profile_export_aiperf.json", "data.json"):
        if (path / name).exists():
            old = with_corrections(read(path / name), path)
            assert_still_holds(old, read(replay.folder / "rebuilt" / name))
    assert (path / "profile_export_aiperf.json").exists()


@each(sorted(RELEASED.glob("*-shards")))
def test_released_shards_merge_as_they_did(replay, path):
    merged = replay("merge", *path.glob("shard-*"), "--out", "merged", "--json").json
    assert_still_holds(with_corrections(read(path / "profile_export_aiperf.json"), path), merged)


@each(sorted(RELEASED.glob("*-sweep")))
def test_a_released_sweep_gives_the_same_findings_and_can_be_resumed(replay, path):
    old = read(path / "data.json")
    assert_still_holds(old, replay("report", path, "--out", "rebuilt", "--json").json)
    shutil.copytree(path, replay.folder / "sweep")
    flags = "--stub --max-running 1 --slo ttft:p90=100 --speeds 0.5,4 --out sweep --json"
    resumed = replay("sweep", path / "rows.jsonl", *flags.split())
    assert "Resuming, with 2 points done" in resumed.err
    assert_still_holds(old, resumed.json)


@each(sorted(RELEASED.glob("*-repeats")))
def test_released_repeats_give_the_same_means(replay, path):
    rebuilt = replay("report", path, "--out", "rebuilt", "--json").json
    assert_still_holds(read(path / "data.json"), rebuilt)


@each(sorted(RELEASED.glob("model-*")))
def test_a_released_model_file_gives_the_same_simulation(replay, path):
    shutil.copytree(path, replay.folder, dirs_exist_ok=True)
    simulated = replay("simulate", "rows.jsonl", "--like", "model.yaml", "--json").json
    old = read(path / "simulated.json")
    # The id is a hash of run.json, which has the version.
    del old["benchmark_id"], old["run_info"]["benchmark_id"]
    assert_still_holds(old, simulated)


@each(sorted(RELEASED.glob("*/lock.yaml")))
def test_a_released_lock_file_still_pins(replay, path):
    found = replay("validate", "sample", "--lock", path, "--json").json
    assert found["verified"] and found["block_size"] == 16


def flags_in(help_text):
    """Each name of each flag, and whether it takes a value."""
    entries = re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)( \S+)?", help_text, re.MULTILINE)
    return {
        # A long name pushes its help to one space after it.
        name: bool(word) and not re.fullmatch(r" [A-Z][a-z]+:?", word)
        for names, word in entries
        for name in names.split(", ")
    }


@each(sorted(RELEASED.glob("help-*/*.txt")))
def test_every_released_flag_is_still_accepted(replay, path):
    old = flags_in(path.read_text())
    assert old.items() <= flags_in(replay(path.stem, "--help-all").out).items()
    old.pop("-h", None), old.pop("--help", None)
    words = [word for name, has_value in old.items() for word in (name, "1")[: 1 + has_value]]
    # The first unknown flag is the one that is named.
    refused = replay(path.stem, *words, "--no-such-flag")
    assert refused.code == 2 and "--no-such-flag is not an option" in refused.err
