"""The official SDKs through the proxy. docs/development.md says how to install them."""

import json
import os
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from agents import start_recording, stop
from harness import INSTANT, values


class Wiretap:
    """A plain TCP relay that keeps what passes, for one request at a time."""

    def __init__(self, url, cleanup):
        self.target = url.removeprefix("http://").split(":")
        self.listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.sent, self.received = bytearray(), bytearray()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                client, server = self.listener.accept()[0], socket.create_connection(self.target)
                for way in ((client, server, self.sent), (server, client, self.received)):
                    threading.Thread(target=self.copy, args=way, daemon=True).start()

    @staticmethod
    def copy(source, sink, kept):
        with suppress(OSError):
            while piece := source.recv(65536):
                kept += piece
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_WR)


def bodies(wire):
    """Of the HTTP messages in these bytes. A stream's last chunk may be missing: SDKs leave."""
    found = []
    while wire:
        head, wire = wire.split(b"\r\n\r\n", 1)
        length = head.lower().partition(b"content-length: ")[2].split(b"\r")[0]
        body, wire = wire[: int(length or 0)], wire[int(length or 0) :]
        while not length and wire and not wire.startswith(b"HTTP"):
            size, wire = wire.split(b"\r\n", 1)
            body, wire = body + wire[: int(size, 16)], wire[int(size, 16) + 2 :]
        found.append(body)
    return found


@pytest.mark.parametrize("server", ["stub", "REPLAY_TEST_LLAMA_URL"])
def test_the_sdks_get_the_same_bytes_through_the_proxy(replay, cleanup, server):
    python = os.environ.get("REPLAY_TEST_SDK_PYTHON") or pytest.skip("set REPLAY_TEST_SDK_PYTHON")
    url = replay.stub(*INSTANT).url if server == "stub" else os.environ.get(server)
    if not url:
        pytest.skip(f"needs a server: set {server}")

    def talk(base):
        command = [python, Path(__file__).with_name("sdk_client.py"), base, "stub"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    behind = Wiretap(url, cleanup)
    proxy = start_recording(replay, behind.url)
    in_front = Wiretap(proxy.url, cleanup)
    replies = talk(in_front.url)
    result = stop(proxy)
    assert replies == talk(url)
    assert bodies(in_front.sent) == bodies(behind.sent) and len(bodies(behind.sent)) == 12
    assert bodies(in_front.received) == bodies(behind.received)

    said, prompts, outputs = map(list, zip(*replies, strict=True))
    assert result.rows == {"succeeded": 12}, result
    assert values(result.sent, "usage_prompt_tokens") == prompts
    assert values(result.sent, "usage_completion_tokens") == outputs
    assert not any("xyzzyplugh" in path.read_text() for path in result.folder.iterdir())
    if server == "stub":
        assert all(len(json.loads(arguments)["text"].split()) == 8 for arguments in said[::2])
