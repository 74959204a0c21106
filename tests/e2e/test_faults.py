"""Servers that misbehave, and the stub's rehearsals of that."""

import os
import signal
import socket
from collections import Counter

import pytest
from harness import INSTANT, free_port, row, rows, uninstrumented, values, wait_until

ANY_ERRORS = ("--max-error-rate", "1")


def test_the_stubs_faults_are_seeded_and_grouped_by_cause(replay):
    def run(seed):
        faults = ("--error-rate", "10%", "--stream-error-rate", "10%", "--cut-rate", "10%")
        flags = ("--fault-seed", seed, "--error-status", "503", "--concurrency", "1", *ANY_ERRORS)
        result = replay.run(rows(300), "--stub", *INSTANT, *faults, *flags)
        return result, [record.get("error", {}).get("cause") for record in result.records]

    result, causes = run(1)
    assert result.errors == Counter(filter(None, causes))
    assert set(result.errors) == {"http_status", "stream_error", "cut_stream"}
    assert all(15 <= count <= 45 for count in result.errors.values())
    assert result.summary["error_request_count"]["avg"] == result.rows["failed"]
    assert "http_status 503" in result.out
    assert run(1)[1] == causes != run(2)[1]


def test_the_stubs_chunks_reasoning_and_missing_usage(replay):
    trace = rows(1, output_length=20)
    (record,) = replay.run(
        trace, "--stub", "--tokens-per-chunk", "4", "--reasoning-tokens", "8"
    ).records
    found = {tag: metric["value"] for tag, metric in record["metrics"].items()}
    assert (found["output_sequence_length"], found["reasoning_token_count"]) == (20, 8)
    assert len(found["inter_chunk_latency"]) == 4
    assert found["time_to_first_output_token"] >= 20 + 2 * 8

    result = replay.run(trace, "--stub", "--omit-usage")
    assert result.code == 0 and result.records[0]["metadata"]["estimated"]
    assert "are estimates" in result.warnings and "(estimated)" in result.out


def test_a_stall_fails_the_run(replay):
    flags = ("--stall-at", "0", "--stall-for", "1s", "--stall", "300ms")
    result = replay.run(rows(10, every=100), "--stub", *flags)
    assert (result.code, result.failed_checks, result.rows) == (1, ["stall"], {"succeeded": 10})
    assert "stall: no token came" in result.warnings


def test_a_short_reply_is_counted_and_warned_of(replay, mock):
    result = replay.run(rows(1, output_length=100), "--url", mock(lambda r: r.serve(10)).url)
    assert values(result.records, "output_sequence_length") == [10]
    assert result.failed_checks == ["workload"] and "shortfall of 90%" in result.warnings
    assert result.summary["cache"]["reported"] is None
    assert "not reported (vLLM: --enable-prompt-tokens-details" in result.out


def test_truncation_shows_in_appended_history_and_in_a_rows_own_text(replay):
    turns = [row(0, 300, session_id="s"), row(1, 300, session_id="s")]
    flags = ("--stub", *INSTANT, "--history", "append", "--truncate-prompts")
    assert replay.run(turns, *flags, 400).failed_checks == ["workload"]
    assert replay.run(turns, *flags, 700).code == 0
    own = replay.run([{"timestamp": 0, "text_input": "word " * 900}], *flags, 100)
    assert own.code == 0 and "under a third of the tokens" in own.warnings


def test_plain_json_to_a_streaming_request_has_no_ttft(replay, mock):
    whole = {"choices": [{"message": {"content": "x"}, "finish_reason": "stop"}]}
    result = replay.run(rows(2), "--url", mock(lambda request: request.reply(200, whole)).url)
    assert result.code == 0 and "no TTFT" in result.warnings
    assert not {"time_to_first_token", "output_token_throughput"} & set(result.summary)


def test_a_servers_text_is_cleaned_and_cut(replay, mock):
    server = mock(lambda request: request.reply(500, b"\x1b[2Jbad \xff\n" + b"x" * 100_000))
    result = replay.run(rows(1), "--url", server.url)
    message = result.records[0]["error"]["message"]
    assert message.startswith("[2Jbad \ufffd x") and len(message.encode()) <= 4096
    assert "\x1b" not in result.out


def test_an_endless_event_is_cut_off(replay, mock):
    def flood(request):
        request.begin()
        for _ in range(40):
            request.chunk(b"data: " + b"x" * 2**20)
        request.hang()

    result = replay.run(rows(1), "--url", mock(flood).url)
    assert "limit of 16 MiB" in result.records[0]["error"]["message"]


def test_idle_connections_that_the_server_closes_cause_no_failure(replay):
    result = replay.run(rows(6, every=250), "--stub", *INSTANT, "--idle-timeout", "150ms")
    assert result.rows == {"succeeded": 6}


def test_a_request_is_resent_once_if_a_reused_connection_closes(replay, mock):
    def close_on_reuse(request):
        request.close_connection = request.served > 0
        if not request.close_connection:
            request.serve()

    result = replay.run(rows(4), "--url", mock(close_on_reuse).url, "--concurrency", "1")
    assert (result.rows, result.summary["client"]["resent"]) == ({"succeeded": 4}, 3)


def test_a_request_is_not_resent_on_a_new_connection_or_after_a_byte(replay, mock):
    def hang_up(request):
        if len(server.requests) == 3:
            request.wfile.write(b"H")
        request.close_connection = len(server.requests) != 2
        if not request.close_connection:
            request.serve()

    server = mock(hang_up)
    result = replay.run(rows(3), "--url", server.url, "--concurrency", "1", *ANY_ERRORS)
    assert (len(server.requests), result.errors) == (3, {"cut_stream": 2})


@pytest.mark.parametrize("status", [401, 413])
def test_an_answer_before_the_body_is_read_is_recorded(replay, mock, status):
    def refuse(request):
        request.reply(status, b"no")
        request.close_connection = True
        return True

    trace = rows(3, input_length=3_000_000)
    result = replay.run(trace, "--url", mock(early=refuse).url, *ANY_ERRORS)
    assert [record["error"].get("code") for record in result.records] == [status] * 3


def test_a_silent_stream_times_out(replay, mock):
    def go_silent(request):
        request.begin()
        request.hang()

    result = replay.run(rows(2), "--url", mock(go_silent).url, "--timeout", "200ms")
    assert (result.code, result.errors) == (1, {"timeout": 2})


def test_a_body_that_stays_open_after_done_is_a_success(replay, mock):
    def linger(request):
        request.begin()
        request.event({"choices": [{"delta": {"content": "x"}, "finish_reason": "stop"}]})
        request.event("[DONE]")
        request.hang()

    assert replay.run(rows(1), "--url", mock(linger, probe=linger).url).rows == {"succeeded": 1}


def test_the_exit_is_bounded_and_every_row_accounted_for(replay, mock):
    url = mock(lambda request: request.hang()).url
    flags = ("--duration", "200ms", "--grace-period", "100ms", "--concurrency", "2")
    result = replay.run([*rows(5), row(3_600_000)], "--url", url, *flags)
    assert (result.code, result.rows) == (1, {"cancelled": 2, "unsent": 3})
    assert result.failed_checks == ["coverage", "error_rate"]
    assert replay.run(rows(2), "--url", url, "--grace-period", "0").rows == {"cancelled": 2}


def test_a_hopeless_run_stops_early(replay):
    lost = replay.run([*rows(3), *[row(3_600_000)] * 7], "--stub", "--error-rate", "1")
    assert lost.code == 1 and lost.rows["unsent"] == 7
    assert "could no longer pass" in lost.checks["complete"]["detail"]
    dead = replay.run([*rows(100), row(3_600_000)], "--stub", "--error-rate", "1", *ANY_ERRORS)
    assert dead.rows == {"failed": 100, "unsent": 1}


def test_a_server_that_dies_and_comes_back(replay):
    port = free_port()
    first = replay.stub(*INSTANT, port=port)
    running = replay.start_run(rows(3000, every=100), "--url", first.url, *ANY_ERRORS)

    def outcomes():
        return "".join("x" if "error" in record else "." for record in running.records())

    wait_until(lambda: "." in outcomes())
    first.process.kill()
    wait_until(lambda: "xxxx" in outcomes())
    replay.stub(*INSTANT, port=port)
    wait_until(lambda: "xxxx." in outcomes())
    running.process.send_signal(signal.SIGINT)
    result = running.finish()
    assert "in a row could not connect" in result.warnings and result.errors["connect"] >= 3


def test_a_low_descriptor_limit_is_raised(replay):
    result = replay.run(rows(1000), "--stub", "--ttft", "500", shell="ulimit -Sn 256")
    assert result.rows == {"succeeded": 1000}


@uninstrumented
def test_a_limit_that_cannot_be_raised_is_blamed_on_the_client(replay):
    flags = ("--url", replay.stub("--stall-for", "1h").url, "--grace-period", "0", *ANY_ERRORS)
    result = replay.run(rows(300), *flags, shell="ulimit -n 256")
    assert result.code == 1 and list(result.errors) == ["client_resources"], result
    assert "client" in result.failed_checks and "ulimit -n" in result.out


def test_the_stub_refuses_bad_requests_and_serves_on(replay):
    stub = replay.stub()
    address = ("127.0.0.1", int(stub.url.rsplit(":", 1)[1]))

    def ask(text):
        with socket.create_connection(address, timeout=60) as connection:
            connection.sendall(text.encode())
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile().read()

    post = "POST /v1/chat/completions HTTP/1.1\r\nContent-Length: 2\r\n\r\n"
    assert ask("nonsense\r\n\r\n") == ""
    assert "400 Bad Request" in ask(post + "{]") and "no list of messages" in ask(post + "{}")
    both = ask("GET /nothing HTTP/1.1\r\n\r\nGET /health HTTP/1.1\r\n\r\n")
    assert "404 Not Found" in both and "200 OK" in both
    assert "cannot listen" in replay("stub", "--port", address[1]).err
    os.kill(stub.process.pid, signal.SIGTERM)
    assert stub.finish().code == 143
