"""`replay record`: what passes through it, and the folder that it leaves."""

import gzip
import json
import random
import resource
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead

import pytest
from agents import (
    PATHS,
    body_of,
    chat_with_real_replies,
    connect,
    post,
    start_recording,
    stop,
    traffic,
)
from harness import INSTANT, free_port, metadata, read_lines, uninstrumented, values, wait_until
from logs import chat, text
from mock_server import Mock
from models import STEP_TIME, model_file

CHAT = PATHS["chat"]
HELLO = body_of("chat", chat(text(1, 50)))


def trace_of(result):
    return read_lines(result.folder / "trace.jsonl")


def raw(url, request):
    """All that comes back for these bytes, until the connection closes."""
    with socket.create_connection(url.removeprefix("http://").split(":"), 60) as connection:
        connection.sendall(request)
        return connection.makefile("rb").read()


def echo(request):
    """Answers any request with its own line, headers and body."""
    if request.headers["Transfer-Encoding"]:
        body = b""
        while size := int(request.rfile.readline(), 16):
            body += request.rfile.read(size + 2)[:-2]
        request.rfile.readline()
    else:
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
    seen = {"path": request.path, "headers": dict(request.headers), "body": body.hex()}
    request.reply(200, seen, {"Set-Cookie": "a=1", "Connection": "x-hop", "X-Hop": "1"})
    return True


@pytest.fixture
def echoing(replay, mock):
    server = mock(early=echo, get=echo)
    return server, start_recording(replay, server.url)


def test_a_recording_is_a_run_and_its_trace_replays_alike(replay):
    stub = replay.stub("--ttft", 5, "--itl", 1)
    proxy = start_recording(replay, stub.url + "/v1")
    requests = [
        (api, body)
        for k, api in enumerate(PATHS)
        for _, body, _ in traffic(api, seed=k, conversations=2)
    ]
    for k, (api, body) in enumerate(requests):
        assert post(proxy.url, PATHS[api], body | {"stream": k % 4 > 0})[0] == 200
    result = stop(proxy)
    assert result.code == 0 and result.out.startswith("RECORDED  36 of 36"), result
    assert result.summary["source"] == "recording" and result.warnings == ""
    streamed = [r for r in result.records if "time_to_first_token" in r["metrics"]]
    assert len(streamed) == 27 and min(values(streamed, "time_to_first_token")) >= 5
    assert replay("report", result.folder, "--json").json == result.summary

    trace = result.folder / "trace.jsonl"
    assert replay("validate", trace).err == ""
    assert f"give its trace, {trace}" in replay("validate", result.folder).err
    again = replay.run(trace, "--url", stub.url)
    for tag in ("usage_prompt_tokens", "usage_completion_tokens"):
        assert values(again.records, tag) == values(result.records, tag)
    recorded = result.summary["cache"]["reported"]
    assert again.summary["cache"]["reported"] == pytest.approx(recorded, abs=0.02)
    assert recorded > 0.8 and len({r["session_id"] for r in trace_of(result)}) == 6
    assert replay("compare", result.folder, again.folder).code == 0

    simulated = replay("simulate", trace, "--kv-tokens", "1M", "--json")
    assert simulated.json["cache"]["reported"] == pytest.approx(recorded, abs=0.02)
    fitted = replay(
        "calibrate", result.folder, "--kv-tokens", "1M", "--page-size", 16, "-o", "model.yaml"
    )
    assert fitted.code in (0, 1) and (replay.folder / "model.yaml").exists(), fitted


@pytest.mark.parametrize("api", [*PATHS, "completions"])
def test_replies_that_the_server_had_cached_hit_in_the_replay_too(replay, api):
    model = model_file(replay, STEP_TIME | {"floor_ms": 0.3, "token_us": 1, "delay_ms": 0})
    stub = replay.stub("--like", model)
    proxy = start_recording(replay, stub.url)
    chat_with_real_replies(proxy.url, 1, limit=100, repeated_turn=2)
    result = stop(proxy)
    assert [r.get("has_last_reply") for r in trace_of(result)] == [
        None,
        True,
        True,
        None,
        True,
        True,
    ]
    recorded = result.summary["cache"]
    assert recorded["reported"] > recorded["ideal"] + 0.15

    trace = result.folder / "trace.jsonl"
    again = replay.run(trace, "--url", stub.url, "--endpoint-type", api)
    assert again.code == 0 and "cache was warm" not in again.warnings, again
    prompts = [values(r.records, "usage_prompt_tokens") for r in (result, again)]
    assert len({b - a for a, b in zip(*prompts, strict=True)}) == 1  # Only the template is added.
    simulated = replay("simulate", trace, "--like", model, "--json").json
    for cache in (again.summary["cache"], simulated["cache"]):
        assert cache["reported"] == pytest.approx(recorded["reported"], abs=0.02)


def test_a_later_turn_has_its_think_time_and_no_timestamp(replay):
    proxy = start_recording(replay, replay.stub(*INSTANT).url)
    for turns in (["a b"], ["a b", "c", "d"]):
        post(proxy.url, CHAT, body_of("chat", chat(*turns)))
        time.sleep(0.2)
    result = stop(proxy)
    first, second = trace_of(result)
    ended, began = (
        result.sent[0]["metadata"]["request_end_ns"],
        result.sent[1]["metadata"]["request_start_ns"],
    )
    assert first["timestamp"] == 0 and "timestamp" not in second
    assert (
        second["delay"] == pytest.approx((began - ended) / 1e6, abs=0.01) and second["delay"] >= 200
    )


@pytest.mark.parametrize("field", ["previous_response_id", "conversation"])
def test_responses_that_name_the_one_before_are_a_conversation(replay, mock, field):
    def answer(request):
        number = len(server.requests)
        usage = {"input_tokens": 320 * number, "output_tokens": 5}
        output = [{"type": "message", "content": [{"text": "x"}]}]
        request.reply(
            200, {"id": f"r{number}", "status": "completed", "output": output, "usage": usage}
        )

    server = mock(answer)
    proxy = start_recording(replay, server.url)
    for previous in (None, "r1", "r2"):
        post(
            proxy.url,
            PATHS["responses"],
            {"input": text(previous, 300), field: "c" if field == "conversation" else previous},
        )
    result = stop(proxy)
    assert values(result.sent, "ideal_cached_tokens") == [0, 320, 640]
    assert metadata(result.sent, "turn_index") == [0, 1, 2]


def test_a_stream_without_usage_is_estimated_and_its_hits_are_unknown(replay):
    proxy = start_recording(replay, replay.stub(*INSTANT).url)
    _, reply = post(proxy.url, CHAT, HELLO | {"stream_options": None})
    result = stop(proxy)
    assert b"usage" not in reply and "stream_options.include_usage" in result.warnings
    assert result.summary["cache"]["reported"] is None
    [row] = trace_of(result)
    assert row["output_length"] == 4 and 50 < row["input_length"] < 80


@pytest.mark.parametrize("path", [CHAT + "?beta=true", "/v1/unknown/%7e?a=b&c"])
@pytest.mark.parametrize("chunked", [False, True])
def test_bytes_and_headers_pass_and_those_of_one_hop_do_not(echoing, path, chunked):
    server, proxy = echoing
    body = b'{ "z":1,\n "a" : "\\u00e9\xff' + random.Random(1).randbytes(300_000)
    headers = {
        "Authorization": "Bearer k",
        "anthropic-beta": "a,b",
        "Accept-Encoding": "gzip",
        "Host": "elsewhere",
    }
    headers |= {
        "Connection": "x-hop",
        "X-Hop": "1",
        "Proxy-Authorization": "p",
        "Expect": "100-continue",
    }
    connection = connect(proxy.url)
    for _ in range(2):
        connection.request("POST", path, iter([body[:9], body[9:]]) if chunked else body, headers)
        response = connection.getresponse()
        seen = json.load(response)
        assert (seen["path"], bytes.fromhex(seen["body"])) == (path, body)
        assert seen["headers"] == {
            "host": server.url.removeprefix("http://"),
            "authorization": "Bearer k",
            "anthropic-beta": "a,b",
            "accept-encoding": "identity" if "chat" in path else "gzip",
        } | ({"transfer-encoding": "chunked"} if chunked else {"content-length": str(len(body))})
        assert response.headers["Set-Cookie"] == "a=1" and "X-Hop" not in response.headers
    result = stop(proxy)
    assert result.code == 0 and result.records == []
    assert (
        "2 requests passed with no record" if "chat" in path else "no request for chat"
    ) in result.warnings


def test_it_forwards_only_to_its_upstream_and_adds_no_key(replay, mock):
    server, other = mock(get=echo), mock()
    proxy = start_recording(replay, server.url + "/base", env={"OPENAI_API_KEY": "ours"})
    host = other.url.removeprefix("http://")
    ending = f" HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"
    for target in (f"{other.url}/x?y", f"//{host}/x"):
        answer = raw(proxy.url, f"GET {target}{ending}".encode())
        assert answer.startswith(b"HTTP/1.1 200") and b"ours" not in answer
    assert server.gets == ["/base/x?y", f"/base//{host}/x"]
    for line in (f"CONNECT {host}", f"GET @{host}/", "\x16\x03 nonsense"):
        assert raw(proxy.url, f"{line}{ending}".encode()).startswith(b"HTTP/1.1 400")
    assert other.gets == [] and proxy.url.startswith("http://127.0.0.1:")


def test_head_pipelining_and_old_clients(replay):
    proxy = start_recording(replay, replay.stub(*INSTANT).url)
    get = b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n"
    answer = raw(proxy.url, b"HEAD /health HTTP/1.1\r\n\r\n" + get)
    assert answer.count(b"HTTP/1.1 200") == 2 and answer.endswith(b'{"status":"ok"}')
    body = json.dumps(HELLO).encode()
    answer = raw(
        proxy.url,
        b"POST %s HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (CHAT.encode(), len(body), body),
    )
    assert b"chunked" not in answer and answer.endswith(b"data: [DONE]\n\n")


def test_each_token_is_passed_on_before_the_next_is_made(replay, mock):
    got = threading.Semaphore(0)

    def answer(request):
        request.begin()
        for _ in range(3):
            assert got.acquire(timeout=60)
            request.token()
        request.end(3)

    connection = connect(start_recording(replay, mock(answer).url).url)
    connection.request("POST", CHAT, json.dumps(HELLO))
    response = connection.getresponse()
    for _ in range(3):
        got.release()
        assert response.readline().startswith(b"data: ") and response.readline() == b"\n"


@pytest.mark.parametrize("tokens", [0, 1], ids=["in the prefill", "in the reply"])
def test_a_client_that_leaves_ends_the_upstreams_request(replay, mock, tokens):
    closed = threading.Event()

    def answer(request):
        if tokens:
            request.begin()
            request.token()
        request.hang()
        closed.set()

    server = mock(answer)
    proxy = start_recording(replay, server.url)
    connection = connect(proxy.url)
    connection.request("POST", CHAT, json.dumps(HELLO))
    wait_until(lambda: server.requests)
    if tokens:
        with connection.getresponse() as response:
            response.readline()
    connection.close()
    assert closed.wait(60)
    result = stop(proxy)
    assert (result.code, result.rows) == (0, {"cancelled": 1})
    assert [row["output_length"] for row in trace_of(result)] == ([1] if tokens else [])


def test_failures_pass_once_and_a_cut_does_not_look_whole(replay, mock):
    def answer(request):
        if len(server.requests) == 1:
            request.reply(503, b"busy", {"Retry-After": "1"})
            return
        if len(server.requests) == 2:
            request.begin()
            request.token()
        request.close_connection = True

    server = mock(answer)
    proxy = start_recording(replay, server.url)
    assert post(proxy.url, CHAT, HELLO) == (503, b"busy")
    with pytest.raises(IncompleteRead):
        post(proxy.url, CHAT, HELLO)
    assert post(proxy.url, CHAT, HELLO)[0] == 502
    assert stop(proxy).errors == {"http_status": 1, "cut_stream": 2} and len(server.requests) == 3


def test_an_upstream_that_closes_after_each_stream_loses_no_request(replay, mock):
    def answer(request):
        request.serve()
        time.sleep(0.01)
        request.close_connection = True

    connection = connect(start_recording(replay, mock(answer).url).url)
    for _ in range(5):
        connection.request("POST", CHAT, json.dumps(HELLO))
        assert connection.getresponse().read().endswith(b"[DONE]\n\n")


def test_an_upstream_that_is_down_gives_502_until_it_is_up(replay):
    port = free_port()
    proxy = start_recording(replay, f"localhost:{port}")
    status, body = post(proxy.url, CHAT, HELLO | {"padding": "x" * 3_000_000})
    assert status == 502 and "cannot connect" in json.loads(body)["error"]["message"]
    replay.stub(*INSTANT, port=port)
    assert post(proxy.url, CHAT, HELLO)[0] == 200
    result = stop(proxy)
    assert result.errors == {"connect": 1} and "requests get a 502" in result.err


def test_an_answer_before_the_body_has_come_reaches_the_client(replay, mock):
    def refuse(request):
        request.reply(413, b"too large")
        request.hang()
        return True

    proxy = start_recording(replay, mock(early=refuse).url)
    assert post(proxy.url, CHAT, HELLO | {"padding": "x" * 8_000_000}) == (413, b"too large")
    assert stop(proxy).errors == {"http_status": 1}


def test_a_compressed_body_is_read_and_one_over_the_limit_only_passes(replay, mock):
    sizes = []

    def answer(request):
        sizes.append(len(request.rfile.read(int(request.headers["Content-Length"]))))
        request.reply(200, {"choices": [{"message": {"content": "x"}}]})
        return True

    proxy = start_recording(replay, mock(early=answer).url)
    huge = json.dumps(HELLO).encode() + b" " * 2**25
    bodies = [gzip.compress(json.dumps(HELLO).encode()), huge, gzip.compress(huge, 1)]
    assert [post(proxy.url, CHAT, body)[0] for body in bodies] == [200] * 3
    result = stop(proxy)
    assert sizes == [len(body) for body in bodies] and result.rows == {"succeeded": 1}
    assert (
        "2 requests passed with no record, as the body was over the limit of 32 MiB"
        in result.warnings
    )


def test_no_word_key_or_cookie_reaches_the_folder_or_a_message(replay, mock):
    word = "xyzzyplugh"

    def answer(request):
        way, error = len(server.requests) % 5, {"error": {"message": word, "type": word}}
        if way == 0:
            request.reply(401, error, {"Set-Cookie": word})
        elif way == 1:
            request.reply(307, b"", {"Location": f"/{word}"})
        elif way == 2:
            request.close_connection = True
            request.wfile.write(f"{word}\r\n\r\n".encode())
        else:
            request.begin()
            request.event({"id": word, "model": word, "choices": [{"delta": {"content": word}}]})
            request.event(error if way == 3 else {})
            request.end(1)

    server = mock(answer)
    proxy = start_recording(replay, server.url)
    headers = dict.fromkeys(
        ["Authorization", "Cookie", "x-api-key", "session-id", "X-Request-ID"], word
    )
    for _, body, _ in traffic("chat", "system_changed", conversations=2):
        planted = (
            json.dumps(body | {"user": word, word: 1}).replace("the", word).replace("stub", word)
        )
        post(proxy.url, f"/{word}{CHAT}?key={word}", planted.encode(), headers)
    result = stop(proxy)
    assert result.rows == {"succeeded": 2, "failed": 10}
    found = [path.read_text() for path in result.folder.iterdir()] + [result.out, result.err]
    assert len(found) > 10 and not any(word in content for content in found)


def test_after_a_kill_the_folder_opens_and_the_trace_runs(replay):
    stub = replay.stub(*INSTANT)
    proxy = start_recording(replay, stub.url)
    for _, body, _ in traffic("chat", "system_changed", conversations=1):
        post(proxy.url, CHAT, body)
    wait_until(lambda: len(proxy.records()) == 6)
    proxy.process.kill()
    proxy.finish()
    summary = replay("report", proxy.folder, "--json").json
    assert summary["rows"]["succeeded"] == 6 and summary["cache"]["misses"][0]["requests"] == 5
    assert replay.run(proxy.folder / "trace.jsonl", "--url", stub.url).rows == {"succeeded": 6}


@uninstrumented
def test_a_full_disk_costs_records_until_there_is_room_again(replay):
    proxy = start_recording(replay, replay.stub(*INSTANT).url)

    def limit_files(size):
        resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    post(proxy.url, CHAT, HELLO)
    wait_until(proxy.records)
    limit_files((proxy.folder / "profile_export.jsonl").stat().st_size + 100)
    assert post(proxy.url, CHAT, HELLO)[0] == 200
    while "requests still pass" not in proxy.process.stderr.readline():
        assert proxy.process.poll() is None
    limit_files(resource.RLIM_INFINITY)
    post(proxy.url, CHAT, HELLO)
    result = stop(proxy)
    assert (result.code, result.rows) == (1, {"succeeded": 2, "unknown": 1})
    assert metadata(result.records, "trace_line") == [1, 2] and len(trace_of(result)) == 2


def test_ctrl_c_lets_a_short_request_end_and_cancels_one_that_hangs(replay, mock):
    stopping = threading.Event()

    def answer(request):
        if request.body["model"] == "hangs":
            request.hang()
        elif stopping.wait(60):
            request.serve()

    server = mock(answer)
    proxy = start_recording(replay, server.url)
    with ThreadPoolExecutor() as pool:
        short = pool.submit(post, proxy.url, CHAT, HELLO)
        pool.submit(post, proxy.url, CHAT, HELLO | {"model": "hangs"})
        wait_until(lambda: len(server.requests) == 2)
        proxy.process.send_signal(2)
        stopping.set()
        assert proxy.finish().rows == {"succeeded": 1, "cancelled": 1} and short.result()[0] == 200


def test_many_requests_at_once_each_get_one_record(replay):
    proxy = start_recording(replay, replay.stub("--ttft", 5, "--itl", 1).url)
    trace = [
        {"timestamp": 0, "input_length": 40 + k, "output_length": 5, "session_id": str(k % 50)}
        for k in range(200)
    ]
    sent = replay.run(trace, "--url", proxy.url, "--no-probe")
    result = stop(proxy)
    assert sent.rows == result.rows == {"succeeded": 200}
    for tag in ("usage_prompt_tokens", "usage_completion_tokens"):
        assert sorted(values(result.records, tag)) == sorted(values(sent.records, tag))
    assert sorted(metadata(result.records, "turn_index")) == sorted([0, 1, 2, 3] * 50)


@uninstrumented
def test_a_connection_past_the_limit_is_refused_at_once(replay, cleanup):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 4200:
        pytest.skip("needs 4,200 open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4200), hard))
    proxy = start_recording(replay, replay.stub(*INSTANT).url)
    address = proxy.url.removeprefix("http://").split(":")
    held = [cleanup.enter_context(socket.create_connection(address)) for _ in range(4096)]
    assert b"limit of 4,096 connections" in raw(proxy.url, b"")
    held[0].sendall(b"GET /health HTTP/1.1\r\n\r\n")
    assert held[0].recv(12) == b"HTTP/1.1 200"


def test_an_https_upstream_is_checked(replay, cleanup):
    key, certificate = replay.new_path(".key"), replay.new_path(".pem")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *more], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    class Secure(Mock):
        def get_request(self):
            connection, address = self.socket.accept()
            return context.wrap_socket(connection, server_side=True), address

    url = cleanup.enter_context(Secure()).url.replace("http", "https")
    status, body = post(start_recording(replay, url).url, CHAT, HELLO)
    assert status == 502 and b"--ca-file" in body
    proxy = start_recording(replay, url, "--ca-file", certificate)
    assert post(proxy.url, CHAT, HELLO)[0] == 200 and stop(proxy).rows == {"succeeded": 1}


def test_refusals_before_it_listens(replay):
    port = free_port()
    (replay.folder / "trace.jsonl").write_text("mine")
    for flags, message in [
        (["--upstream", "http://me:secret@127.0.0.1:1"], "holds no key"),
        (["--upstream", f"127.0.0.1:{port}", "--port", port], "is the proxy itself"),
        (["--upstream", "127.0.0.1:1", "--out", "."], "--overwrite"),
    ]:
        result = replay("record", *flags)
        assert result.code == 2 and message in result.err and "secret" not in result.err, result
    assert [path.name for path in replay.folder.iterdir()] == ["trace.jsonl"]
