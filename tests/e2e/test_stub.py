"""The stub, as other clients than ours see it."""

import json
import re
import socket
import urllib.request

import pytest
from harness import read_lines, wait_until
from models import model_file


def ask(stub, stream):
    """Returns the open connection."""
    body = json.dumps({"prompt": "a " * 1000, "max_tokens": 100, "stream": stream})
    connection = socket.create_connection(("127.0.0.1", int(stub.url.rsplit(":", 1)[1])))
    head = f"POST /v1/completions HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall((head + body).encode())
    if stream:
        assert b"200 OK" in connection.recv(4096)
    return connection


def gauges(stub):
    """The requests that run, those that wait, and whether any page is held."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = opener.open(stub.url + "/metrics").read().decode()
    running, waiting, usage = (
        float(re.search(rf"^vllm:{name}\S* (.*)", text, re.M)[1])
        for name in ("num_requests_running", "num_requests_waiting", "kv_cache_usage_perc")
    )
    return running, waiting, usage > 0


@pytest.mark.parametrize("stream", [True, False])
def test_a_modelled_request_is_aborted_when_its_client_leaves(replay, stream):
    # The first step lasts ten minutes, so the stub has nothing to write meanwhile.
    model, log = model_file(replay, {"floor_ms": 600_000, "token_us": 1}), replay.new_path()
    stub = replay.stub("--like", model, "--log", log)
    in_prefill, queued = ask(stub, stream), ask(stub, stream)
    wait_until(lambda: gauges(stub) == (1, 1, True))
    queued.close()
    wait_until(lambda: gauges(stub) == (1, 0, True))
    in_prefill.close()
    wait_until(lambda: gauges(stub) == (0, 0, False))
    stub.process.terminate()
    assert stub.finish().code == 143
    assert ["first_token_ns" in line for line in read_lines(log)] == [False, False]
