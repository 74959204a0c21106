"""Whole runs that go well, and the schedule."""

import os
import pty
import signal
import threading
import time
from pathlib import Path

import pytest
from harness import (
    INSTANT,
    not_under_tsan,
    read_lines,
    read_terminal,
    row,
    rows,
    uninstrumented,
    values,
    wait_until,
)
from mock_server import prompt_of

SHIPPED = "synthetic-enterprise-1h"


def test_the_dry_run_sends_exactly_the_rows_due(replay):
    source = Path(__file__).parents[2] / "traces"
    due = [r for r in read_lines(source / f"{SHIPPED}.jsonl") if r["timestamp"] < 30_000]
    result = replay.run(SHIPPED, "--stub", *INSTANT, "--duration", "1", "--speed", "30")
    assert (result.code, result.rows) == (0, {"succeeded": len(due)}), result
    assert values(result.records, "input_sequence_length") == [r["input_length"] for r in due]
    assert values(result.records, "output_sequence_length") == [r["output_length"] for r in due]
    start = result.file("run.json")["start_ns"]
    for record, sent in zip(result.records, due, strict=True):
        meta = record["metadata"]
        assert meta["due_ns"] - start == round(sent["timestamp"] * 1e6 / 30)
        assert meta["due_ns"] <= meta["request_start_ns"] <= meta["request_end_ns"]
        assert meta["kind"] == sent["kind"]
    assert result.out.startswith("VALID") and "dry run against the stub" in result.out
    assert result.summary["stub"] and set(result.summary["by_kind"]) == {r["kind"] for r in due}
    slices = result.file("profile_export_aiperf_timeslices.json")["timeslices"]
    assert sum(s["request_count"]["avg"] for s in slices) == len(due)


@not_under_tsan
def test_the_whole_shipped_hour_replays(replay):
    result = replay.run(SHIPPED, "--stub", *INSTANT, "--speed", "1000")
    count = replay("validate", SHIPPED, "--json").json["rows"]
    assert (result.code, result.rows) == (0, {"succeeded": count}), result


@not_under_tsan
def test_the_whole_conversation_trace_replays(replay, data):
    trace = data / "mooncake/conversation_trace.jsonl"
    result = replay.run(trace, "--stub", *INSTANT, "--speed", "1000")
    assert (result.code, result.rows) == (0, {"succeeded": 12_031}), result
    assert result.summary["total_isl"]["avg"] == 144_793_823
    assert result.summary["total_osl"]["avg"] == 4_122_048
    assert result.summary["cache"]["ideal"] == pytest.approx(0.373624, abs=1e-6)


@pytest.mark.parametrize("endpoint", ["chat", "completions"])
@pytest.mark.parametrize("streamed", [True, False])
def test_both_endpoints_streamed_or_not(replay, endpoint, streamed):
    flags = ["--endpoint-type", endpoint] + ([] if streamed else ["--no-stream"])
    result = replay.run(rows(3, every=10), "--stub", "--json", *flags)
    assert result.code == 0 and result.json == result.summary
    assert values(result.records, "output_sequence_length") == [3] * 3
    assert min(values(result.records, "request_latency")) >= 24  # The stub's 20 + 2 + 2 ms.
    assert ("time_to_first_token" in result.summary) == streamed


def test_prompts_share_what_ids_share_and_nothing_with_another_run(replay, mock):
    trace = [row(0, 32, hash_ids=ids) for ids in ([1, 2], [1, 3], [4, 5])]

    def blocks(*flags):
        server = mock()
        assert replay.run(trace, "--url", server.url, "--concurrency", "1", *flags).code == 0
        prompts = [prompt_of(request["body"]).split(" ") for request in server.requests]
        assert prompt_of(server.probes[0]["body"]).split()[0] not in sum(prompts, [])
        return [" ".join(words[at : at + 16]) for words in prompts for at in (0, 16)]

    first = blocks()
    assert first[0] == first[2] and len(set(first)) == 5
    assert not set(first) & set(blocks())
    assert blocks("--seed", "1") == blocks("--seed", "1")


def test_a_row_with_no_output_length_has_no_limit(replay, mock):
    server = mock()
    trace = [row(output_length=0), row(output_length=None)]
    result = replay.run(trace, "--url", server.url, "--concurrency", "1", "--extra", '{"n": 1}')
    one, free = (request["body"] for request in server.requests)
    assert (one["max_completion_tokens"], one["ignore_eos"], one["n"]) == (1, True, 1)
    assert not {"max_completion_tokens", "ignore_eos"} & set(free)
    assert "inter_token_latency" not in result.records[0]["metrics"]


def test_the_loop_is_open(replay, mock):
    all_arrived = threading.Barrier(20, timeout=60)

    def answer_only_when_all_have_come(request):
        all_arrived.wait()
        request.serve()

    result = replay.run(rows(20, every=5), "--url", mock(answer_only_when_all_have_come).url)
    assert result.rows == {"succeeded": 20}


@pytest.mark.parametrize("threads", [1, 3])
def test_in_flight_never_exceeds_the_cap(replay, threads):
    result = replay.run(
        rows(200), "--stub", "--ttft", "3", "--concurrency", "7", "--threads", threads
    )
    assert (result.code, result.rows) == (0, {"succeeded": 200})
    assert 1 < result.summary["effective_concurrency"]["max"] <= 7
    assert "--concurrency 7 held back" in result.warnings


def test_waiting_at_the_cap_is_not_our_lateness(replay):
    result = replay.run(rows(10, every=10), "--stub", "--ttft", "100", "--concurrency", "1")
    last = result.records[-1]
    wait, late = (values([last], tag)[0] for tag in ("concurrency_wait", "schedule_lateness"))
    behind = (last["metadata"]["request_start_ns"] - last["metadata"]["due_ns"]) / 1e6
    assert wait + late == pytest.approx(behind) and behind >= 810 and wait > 0
    assert values([last], "request_latency_from_due")[0] >= 910


def test_a_pause_of_the_client_is_lateness_and_moves_no_deadline(replay, mock):
    server = mock()
    running = replay.start_run(rows(60, every=50), "--url", server.url, "--max-lateness", "100ms")
    wait_until(lambda: server.requests)
    running.process.send_signal(signal.SIGSTOP)
    time.sleep(0.4)
    running.process.send_signal(signal.SIGCONT)
    result = running.finish()
    assert (result.code, result.failed_checks) == (1, ["lateness"])
    dues = [record["metadata"]["due_ns"] for record in result.records]
    assert [due - dues[0] for due in dues] == [i * 50_000_000 for i in range(60)]


def unread_bytes(server_port):
    """What the kernel holds for the clients of a server."""
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return sum(int(s[4].split(":")[1], 16) for s in sockets if s[2].endswith(f":{server_port:04X}"))


def test_a_paused_client_does_not_inflate_ttft_unnoticed(replay, mock):
    """One reply's token waits alone, and has its own arrival time; the other's has company."""
    paused, sent, resumed = threading.Event(), threading.Semaphore(0), threading.Event()

    def answer(request):
        request.begin()
        paused.wait(60)
        for _ in range(request.body["max_completion_tokens"]):
            request.token()
        sent.release()
        resumed.wait(60)
        request.end(request.body["max_completion_tokens"])

    server = mock(answer)
    running = replay.start_run([row(output_length=1), row(output_length=4)], "--url", server.url)
    wait_until(lambda: len(server.requests) == 2)
    running.process.send_signal(signal.SIGSTOP)
    os.waitpid(running.process.pid, os.WUNTRACED)
    paused.set()
    assert sent.acquire(timeout=60) and sent.acquire(timeout=60)
    time.sleep(0.3)
    resume_ns = time.time_ns()
    running.process.send_signal(signal.SIGCONT)
    wait_until(lambda: unread_bytes(server.server_port) == 0)
    resumed.set()
    result = running.finish()
    alone, shared = result.records
    assert min(values(result.records, "read_delay")) >= 290
    ttft_ns = values([alone], "time_to_first_token")[0] * 1e6
    assert alone["metadata"]["request_start_ns"] + ttft_ns < resume_ns - 250e6
    assert shared["metadata"]["first_read_chunks"] == 4
    assert "slow to read: the TTFT of 1 request" in result.warnings


def test_later_tokens_that_wait_for_the_client_are_counted_and_warned_of(replay, mock):
    has_first, paused, sent = threading.Event(), threading.Event(), threading.Event()

    def answer(request):
        request.begin()
        request.token()
        has_first.set()
        paused.wait(60)
        request.chunk(b'data: {"choices":[{"delta":{"content":"x"}}]}\n\n' * 1100)
        request.end(1101)
        sent.set()

    server = mock(answer)
    running = replay.start_run([row(output_length=1101)], "--url", server.url)
    assert has_first.wait(60)
    wait_until(lambda: unread_bytes(server.server_port) == 0)
    running.process.send_signal(signal.SIGSTOP)
    os.waitpid(running.process.pid, os.WUNTRACED)
    paused.set()
    assert sent.wait(60)
    time.sleep(0.1)
    running.process.send_signal(signal.SIGCONT)
    result = running.finish()
    metadata = result.records[0]["metadata"]
    assert metadata["late_chunks"] > 1090 and "first_read_chunks" not in metadata
    assert "of the chunks shared a read with later ones" in result.warnings


def test_several_servers_take_turns(replay, mock):
    servers = [mock(), mock()]
    result = replay.run(rows(10), "--url", servers[0].url, "--url", servers[1].url + "/base/v1")
    assert result.code == 0 and [len(server.requests) for server in servers] == [5, 5]
    assert servers[1].requests[0]["path"] == "/base/v1/chat/completions"
    sent = {request["headers"]["X-Request-ID"] for server in servers for request in server.requests}
    assert sent == {record["metadata"]["x_request_id"] for record in result.records}


def test_odd_text_cannot_alter_a_file_or_the_terminal(replay):
    odd = 'a"}\n\x1b[2J\\'
    result = replay.run(rows(2, kind=odd), "--stub", "--model", odd)
    assert result.code == 0 and result.file("run.json")["options"]["model"] == odd
    assert list(result.summary["by_kind"]) == ['a"} [2J\\']
    assert "\x1b" not in result.out + result.err


def test_a_terminal_gets_a_live_progress_line(replay):
    ours, theirs = pty.openpty()
    flags = ("--stub", "--ttft", "600")
    running = replay.start_run(rows(2), *flags, stderr=theirs, env={"TERM": "xterm"})
    shown = read_terminal(ours, theirs)
    assert running.finish().code == 0
    assert b"0/2 done" in shown and b"0 errors" in shown and shown.endswith(b"\r\x1b[K")


def test_a_huge_prompt_and_a_huge_reply(replay):
    result = replay.run([row(0, 300_000, 1), row(0, 1, 100_000)], "--stub", *INSTANT)
    assert values(result.records, "input_sequence_length") == [300_000, 1]
    assert len(values(result.records[1:], "inter_chunk_latency")[0]) == 99_999


@uninstrumented
def test_5000_streams_are_open_at_once_under_a_memory_cap(replay):
    """The stub holds every token back until the client has been stopped."""
    stub = replay.stub("--stall-for", "1h")
    running = replay.start_run(rows(5000), "--url", stub.url, shell="ulimit -v 1000000")
    wait_until(lambda: len(os.listdir(f"/proc/{stub.process.pid}/fd")) > 5000)
    running.process.terminate()
    assert "failed" not in running.finish().rows

    result = replay.run(rows(5000), "--stub", "--ttft", "2000", shell="ulimit -v 1000000")
    assert (result.code, result.rows) == (0, {"succeeded": 5000}), result
