"""Signals, kills, full disks and closed outputs: what was recorded is kept."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import INSTANT, read_lines, row, rows, uninstrumented, wait_until

RESULTS = (
    "profile_export_aiperf.json",
    "profile_export_aiperf.csv",
    "profile_export_aiperf_timeslices.json",
)


def midway(replay):
    """A run with 3 rows recorded, one that never ends, and one due in an hour."""
    trace = [row(0, 10, 1_000_000), *rows(3, output_length=1), row(3_600_000)]
    running = replay.start_run(trace, "--stub", "--itl", "1000", "--no-probe")
    wait_until(lambda: len(running.records()) == 3)
    return running


def parent_of(pid):
    """None for a process that has ended."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[:2]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state == "Z" else int(parent)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_the_results_marked_partial(replay, number):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # In case the tests run under nohup.
    running = midway(replay)
    running.process.send_signal(number)
    result = running.finish()
    assert result.code == 128 + number and "(partial)" in result.out
    assert result.rows == {"succeeded": 3, "cancelled": 1, "unsent": 1}
    assert result.summary["was_cancelled"] and number.name in result.checks["complete"]["detail"]


def test_a_second_signal_exits_at_once(replay):
    running = midway(replay)
    os.mkfifo(running.folder / "end.json")  # Writing it blocks, as on a disk that hangs.
    while running.process.poll() is None:
        running.process.send_signal(signal.SIGINT)
        time.sleep(0.1)
    assert running.finish().code == 130 and len(running.records()) >= 3


def test_a_killed_run_is_rebuilt_and_its_stub_is_gone(replay):
    running = midway(replay)
    (stub,) = (
        p for p in os.listdir("/proc") if p.isdigit() and parent_of(p) == running.process.pid
    )
    running.process.kill()
    killed = running.finish()
    wait_until(lambda: parent_of(stub) is None)
    with (killed.folder / "profile_export.jsonl").open("a") as records:
        records.write('{"metadata":{"session_n')
    rebuilt = replay("report", killed.folder)
    assert rebuilt.code == 1 and "INVALID (partial)" in rebuilt.out
    assert killed.rows == {"succeeded": 3, "unknown": 2} and "cut short" in killed.warnings


def test_a_rebuild_equals_the_live_results(replay):
    live = replay.run(rows(40, every=5, kind="a"), "--stub", "--cut-rate", "0.05")
    elsewhere = replay.new_path()
    assert replay("report", live.folder, "--out", elsewhere).code == live.code
    for name in RESULTS:
        assert (elsewhere / name).read_bytes() == (live.folder / name).read_bytes()
    assert not list(live.folder.glob("*.tmp"))


def test_a_full_disk_stops_the_run_and_keeps_what_was_written(replay):
    trace = [*rows(200), row(3_600_000)]
    result = replay.run(trace, "--stub", *INSTANT, shell="ulimit -f 64")
    assert result.code == 1 and "cannot write" in result.checks["complete"]["detail"], result
    assert result.rows["succeeded"] == len(result.records) > 10 and result.rows["unknown"] > 0


HANGING_DISK = r"""
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int file, const void* bytes, size_t size) {
  const int is_record = size > 11 && memcmp(bytes, "{\"metadata\"", 11) == 0;
  while (is_record && access("disk-is-back", F_OK) != 0) usleep(10000);
  return syscall(SYS_write, file, bytes, size);
}
"""


@uninstrumented
def test_a_disk_that_hangs_stops_the_run_before_memory_is_full_and_no_record_is_lost(replay):
    log = replay.new_path()
    stub = replay.stub(*INSTANT, "--log", log)
    flags = ("--url", stub.url, "--closed-loop", "--loop", "--concurrency", 4, "--duration", "1h")
    options = {"env": replay.preloading(HANGING_DISK), "shell": "ulimit -d 200000"}

    def descriptors():
        return len(os.listdir(f"/proc/{stub.process.pid}/fd"))

    idle = descriptors() + 1  # Its first connection adds an epoll set.
    running = replay.start_run(rows(4, output_length=20_000), *flags, "--no-metrics", **options)
    wait_until(lambda: len(read_lines(log)) > 20)
    wait_until(lambda: descriptors() <= idle)
    (replay.folder / "disk-is-back").touch()
    result = running.finish()
    assert "over 24 MiB of records were waiting" in result.checks["complete"]["detail"], result
    assert result.code == 1 and result.rows["succeeded"] > 90 and "unknown" not in result.rows


@pytest.mark.parametrize("closing", ["exec >&- 2>&- <&-", "exec > >(true) 2>&1"])
def test_closed_outputs_leave_a_complete_folder(replay, closing):
    result = replay.run(rows(3, every=50), "--stub", shell=closing)
    assert (result.code, result.rows) == (0, {"succeeded": 3})
    assert all((result.folder / name).exists() for name in RESULTS)
